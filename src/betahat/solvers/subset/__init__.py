"""The best subset of terms of each size."""

from betahat.solvers.subset.search import (
    AUTO_EXACT_TERMS,
    MAX_EXACT_COLUMNS,
    MAX_EXACT_TERMS,
    Search,
    Subsets,
    best_subsets,
)

__all__ = [
    "AUTO_EXACT_TERMS",
    "MAX_EXACT_COLUMNS",
    "MAX_EXACT_TERMS",
    "Search",
    "Subsets",
    "best_subsets",
]
