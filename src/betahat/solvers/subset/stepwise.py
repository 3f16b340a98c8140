"""Searches that move a term or two at a time. Each gives a row of terms per size, ascending."""

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.solvers.subset.scaled import Scaled
from betahat.solvers.subset.sweeps import (
    DEPENDENT,
    INFLATED,
    SWEPT,
    TIE,
    best_move,
    rss_after,
    sweep,
)
from betahat.solvers.subset.terms import Terms

NO_TERM = np.array([-1])
NO_COLUMNS = np.empty(0, np.int64)


def forward(problem: Scaled, terms: Terms, largest: int) -> tuple[Mask, Array]:
    """Add the term that helps most, again and again, reading only the joiners' Gram rows.

    Also gives each term's promise: the nearest that its gain came to a step's best, from 0 to 1.
    """
    residuals = _Residuals(problem, terms)
    for term in np.flatnonzero(terms.kept).tolist():
        residuals.add(term)
    chosen = np.tile(terms.kept, (largest - terms.kept.sum() + 1, 1))
    promise = np.zeros(len(terms))
    for step in range(1, len(chosen)):
        gains = np.where(terms.can_join(chosen[step - 1]), residuals.gains(), -1)
        best = gains.max()
        joiner = int(np.argmax(gains >= best - TIE))
        np.maximum(promise, gains / max(best, TIE), out=promise)
        chosen[step:, joiner] = True
        residuals.add(joiner)
    return chosen, promise


class _Residuals:
    """What is left of each column and the response, by Gram-Schmidt on cross-products."""

    def __init__(self, problem: Scaled, terms: Terms) -> None:
        self.problem, self.terms = problem, terms
        self.cross, self.variances = problem.cross[terms.columns], problem.diagonal[terms.columns]
        self.factor, self.rank, self.rss = np.empty((16, len(terms.columns))), 0, 1.0
        self.singles = np.flatnonzero(np.diff(terms.starts) == 1)
        self.groups = {
            term: problem.bordered(terms.columns[self._span(term)])
            for term in np.flatnonzero(np.diff(terms.starts) > 1).tolist()
        }

    def _span(self, term: int) -> slice:
        return slice(self.terms.starts[term], self.terms.starts[term + 1])

    def add(self, term: int) -> None:
        span, before = self._span(term), self.rank
        rows = self.problem.rows(self.terms.columns[span])[:, self.terms.columns]
        for column, row in enumerate(rows, span.start):
            if self.variances[column] <= DEPENDENT:
                continue
            if self.rank == len(self.factor):
                self.factor = np.vstack([self.factor, np.empty_like(self.factor)])
            earlier, length = self.factor[: self.rank], np.sqrt(self.variances[column])
            direction = (row - earlier[:, column] @ earlier) / length
            response = self.cross[column] / length
            self.cross -= response * direction
            self.variances -= direction**2
            self.rss -= response**2
            self.factor[self.rank] = direction
            self.rank += 1
        self.groups.pop(term, None)
        for other, block in self.groups.items():
            new = self.factor[before : self.rank, self._span(other)]
            block[:-1, :-1] -= new.T @ new
            block[-1, :-1] = self.cross[self._span(other)]

    def gains(self) -> Array:
        """How far each term would lower the residual sum of squares."""
        gains, columns = np.zeros(len(self.terms)), self.terms.starts[self.singles]
        variances = self.variances[columns]
        gains[self.singles] = self.cross[columns] ** 2 / np.where(
            variances > DEPENDENT, variances, np.inf
        )
        for term, block in self.groups.items():
            every = np.arange(len(block), dtype=np.uint32)
            gains[term] = 1 - rss_after(block, every, 0, len(block) - 1, np.empty_like(block))
        return np.minimum(gains, max(self.rss, 0))  # beyond an exact fit there is only rounding


def backward(matrix: Array, terms: Terms, largest: int) -> Mask:
    """Start from every term, and drop the one that is missed least, the latest of a tie."""
    fit = _Fit(matrix, terms, np.ones(len(terms), dtype=bool))
    chosen = [fit.chosen.copy()]
    while len(leavers := np.flatnonzero(terms.can_leave(fit.chosen))[::-1].copy()):
        fit.move(*fit.best_move(leavers, NO_TERM, fit.dependent())[:2])
        chosen.append(fit.chosen.copy())
    return np.array(chosen[::-1][: largest - terms.kept.sum() + 1])


def swapped(matrix: Array, terms: Terms, starts: Mask) -> Mask:
    """For each size, swap one term for another while that helps.

    The swaps begin from the previous size's answer plus a term, or from that size's row of
    `starts` (which are nested) if it fits better.
    """
    fit, rival = _Fit(matrix, terms, starts[0]), _Fit(matrix, terms, starts[0])
    chosen = starts.copy()
    for step in range(1, len(starts)):
        fit.move(*fit.best_move(NO_TERM, np.flatnonzero(terms.can_join(fit.chosen)))[:2])
        rival.move(-1, int(np.argmax(starts[step] & ~starts[step - 1])))
        if rival.rss < fit.rss - TIE:
            fit.swept[:], fit.chosen[:] = rival.swept, rival.chosen
        seen = set()  # rounding among nearly dependent columns could otherwise go in circles
        while (key := fit.chosen.tobytes()) not in seen and not fit.chosen.all():
            seen.add(key)
            leaver, joiner, rss = fit.best_move(
                np.flatnonzero(terms.can_leave(fit.chosen)),
                np.flatnonzero(terms.can_join(fit.chosen)),
            )
            if rss < fit.rss - TIE:
                fit.move(leaver, joiner)
        chosen[step] = fit.chosen
    return chosen


class _Fit:
    """The matrix with the chosen terms swept."""

    def __init__(self, matrix: Array, terms: Terms, chosen: Mask) -> None:
        self.matrix, self.terms = matrix, terms
        self.swept, self.chosen = matrix.copy(), chosen.copy()
        self.needs = np.zeros((len(terms), len(terms)), dtype=bool)
        self.needs[tuple(terms.needs)] = True
        self.every, self.work = np.arange(len(matrix), dtype=np.uint32), np.empty(len(matrix))
        self.move(-1, -1)

    @property
    def rss(self) -> float:
        return max(self.swept[-1, -1], 0)

    def dependent(self) -> Ints:
        """The chosen terms' columns that are not swept."""
        return np.flatnonzero(self.chosen[self.terms.owners] & (self.swept.diagonal()[:-1] > SWEPT))

    def best_move(
        self, leavers: Ints, joiners: Ints, spare: Ints = NO_COLUMNS
    ) -> tuple[int, int, float]:
        return best_move(self.swept, self.terms.starts, leavers, joiners, self.needs, spare)

    def move(self, leaver: int, joiner: int) -> None:
        if leaver >= 0:
            self.chosen[leaver] = False
            for k in range(*self.terms.starts[leaver : leaver + 2]):
                if self.swept[k, k] < -INFLATED:
                    self.swept[:] = self.matrix
                elif self.swept[k, k] < SWEPT:
                    self._sweep(k)
        if joiner >= 0:
            self.chosen[joiner] = True
        for k in self.dependent():
            if self.swept[k, k] > DEPENDENT:
                self._sweep(k)

    def _sweep(self, k: int) -> None:
        sweep(self.swept, self.swept, k, self.every, len(self.every), self.work)
