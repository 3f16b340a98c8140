"""Ridge, lasso and elastic-net paths of a likelihood."""
