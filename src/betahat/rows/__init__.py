"""Sources of rows, blocks with their products, and the one map-and-merge."""
