"""What refits a model: `fit` with automatic basis sizes, `compare` and `curve`."""
