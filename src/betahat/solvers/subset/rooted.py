"""Subsets from a square root of the Gram matrix, where sweeps of that would lose a column.

Every subset is a least-squares problem of its own, so this is far slower than the other searches.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.solvers.subset.sweeps import TIE

_MOST_FITS = 5000
_DEPENDENT = 1e-13  # singular values, of columns of length 1

Subset = frozenset[int]


class RootedSearch:
    """Remembers the best allowed subset of each size among all that it has fitted."""

    def __init__(
        self, root: Array, terms: Sequence[Ints], parents: Sequence[Sequence[int]], kept: Mask
    ) -> None:
        norms = np.linalg.norm(root[:, :-1], axis=0)
        self._norms = np.where(norms > 0, norms, np.inf)
        self._x, self._y = root[:, :-1] / self._norms, root[:, -1]
        self._terms, self._parents = terms, parents
        self._kept, self._all = (
            frozenset(np.flatnonzero(kept).tolist()),
            frozenset(range(len(terms))),
        )
        self._known: dict[Subset, float] = {}
        self.best: dict[int, Subset] = {}

    def fit(self, subset: Iterable[int]) -> tuple[Array, float, int]:
        """Coefficients for all columns, the RSS, and the rank."""
        columns = [column for term in sorted(subset) for column in self._terms[term]]
        coefs = np.zeros(len(self._norms))
        coefs[columns], _, rank, _ = np.linalg.lstsq(self._x[:, columns], self._y, _DEPENDENT)
        return coefs / self._norms, float(np.sum((self._y - self._x @ coefs) ** 2)), int(rank)

    def rss(self, subset: Subset) -> float:
        if subset not in self._known:
            self._known[subset] = rss = self.fit(subset)[1]
            rival = self._known.get(self.best.get(len(subset)), np.inf)  # type: ignore[arg-type]
            if self._allows(subset) and rss < rival - TIE * (self._y @ self._y):
                self.best[len(subset)] = subset
        return self._known[subset]

    def stepwise(self, forward: bool) -> None:
        subset, end = (self._kept, self._all) if forward else (self._all, self._kept)
        self.rss(subset)
        while subset != end:
            steps = (subset ^ {term} for term in sorted(subset ^ end))
            subset = min(filter(self._allows, steps), key=self.rss)

    def exhaust(self) -> bool:
        """Branch and bound, dropping terms. False if it ran out of fits."""
        self.stepwise(forward=False)
        pending = [(self._all, sorted(self._all - self._kept))]
        while pending and len(self._known) < _MOST_FITS:
            subset, free = pending.pop()
            if free and self.rss(subset) < self._known[self.best[len(subset) - len(free)]]:
                free.sort(key=lambda term: -self.rss(subset - {term}))
                pending += [(subset - {term}, free[at + 1 :]) for at, term in enumerate(free)]
        return not pending

    def _allows(self, subset: Subset) -> bool:
        return all(subset.issuperset(self._parents[term]) for term in subset)
