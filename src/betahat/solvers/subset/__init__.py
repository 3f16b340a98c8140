"""The best subset of terms of each size."""

from betahat.solvers.subset.search import best_subsets

__all__ = ["best_subsets"]
