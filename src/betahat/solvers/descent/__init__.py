"""The textbook's iterative solvers, each written once over an objective."""
