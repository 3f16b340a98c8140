"""Following the path on raw columns, most of which never matter.

A batch of penalties is solved on the columns that look about to enter. One matrix product then
checks all the others for the whole batch, and shows which to look at next. Only solutions that
pass are kept, so a poor guess costs time and never accuracy.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from betahat.arrays import Array, Ints, Mask
from betahat.solvers.lasso.columns import gather
from betahat.solvers.lasso.gap import LassoPath, duality_gaps, gradient_rounding
from betahat.solvers.lasso.working_set import FactoredSet, IterativeSet
from betahat.solvers.standardised import ColumnProblem

BATCH = 12
BATCH_RATIO = 0.55  # gradients are not extrapolated further down the path than this
MARGIN = 0.3
MOST_FACTORED = 2_000


def most_factored(problem: ColumnProblem) -> int:
    """The most columns whose Gram matrix is formed: more, where x itself takes as much room."""
    return max(MOST_FACTORED, int(np.sqrt(problem.x.size)))


class ScreenedSolver:
    """Holds the latest solution, from which each call of `solve` goes on."""

    def __init__(self, problem: ColumnProblem, factors: Array, start: Array) -> None:
        self._problem, self._factors, self._coefs = problem, factors, start
        self._total = problem.total
        residual = problem.y - problem.times(start) if start.any() else problem.y
        self.gradient = problem.correlate(residual)
        self._slope = np.zeros_like(start)  # of the gradient, against the l1 penalty
        self._level: float | None = None  # the l1 penalty at which `gradient` was taken
        self._norms = np.full_like(start, np.nan)  # filled in as needed
        self._working: FactoredSet | IterativeSet = FactoredSet(
            problem, np.empty(0, np.int64), start
        )

    def solve(self, l1: Array, l2: Array) -> list[LassoPath]:
        """Solve for each pair of penalties, which multiply the factors. Returns stretches."""
        stretches, missed = [], np.empty(0, np.int64)
        stuck = False
        while len(l1):
            count = np.count_nonzero(l1[:BATCH] >= BATCH_RATIO * l1[0])
            self._hold(self._wanted(l1[:count], l2[0] > 0, missed), stuck)
            stretch, missed = self._solve_batch(l1[:count], l2[:count])
            stretches.append(stretch)
            l1, l2, stuck = l1[len(stretch.gaps) :], l2[len(stretch.gaps) :], not len(stretch.gaps)
        return stretches

    def _wanted(self, l1: Array, has_ridge: bool, missed: Ints) -> Mask:
        """The active columns, those that the last batch lacked, and those likely to enter."""
        wanted, limit = self._coefs != 0, most_factored(self._problem)
        n_active = np.count_nonzero(wanted)
        urgency = self._urgency(l1[-1] if isinstance(self._working, FactoredSet) else l1[0])
        # Only the exact solver breaks ties itself, and sparse data can hold repeats by the hundred.
        if not has_ridge and (sparse.issparse(self._problem.x) or n_active >= limit / 4):
            urgency[self._repeats] = 0
            missed = missed if self._repeats[missed].all() else missed[~self._repeats[missed]]
        most = min(200 + 2 * n_active, max(limit * 3 // 4, 200 + n_active * 3 // 2))
        wanted[missed] = wanted[_largest(urgency, np.flatnonzero(urgency > 0), most)] = True
        return wanted

    def _hold(self, wanted: Mask, stuck: bool) -> None:
        """Bring these columns into the working set, which starts afresh if it gets too large."""
        working, limit = self._working, most_factored(self._problem)
        held = np.zeros_like(wanted)
        held[working.columns] = True
        if stuck:  # columns leave only after progress, so the search can't go round in circles
            wanted = wanted | held
        room = min(limit, 1000 + 2 * np.count_nonzero(wanted))
        if isinstance(working, FactoredSet) and held.any() and (wanted | held).sum() <= room:
            working.add(np.flatnonzero(wanted & ~held))
        else:
            kind = FactoredSet if wanted.sum() <= limit else IterativeSet
            self._working = kind(self._problem, np.flatnonzero(wanted), self._coefs)

    def _urgency(self, l1: float) -> Array:
        """Positive for the columns that may be active at this penalty; larger for the likelier."""
        fall = 0.0 if self._level is None else max(self._level - l1, 0.0)
        expected = np.abs(self.gradient - fall * self._slope)
        free = np.where(expected > 0, np.inf, 0)
        reach = np.divide(expected, self._factors, out=free, where=self._factors > 0)
        return reach - max(l1 - MARGIN * fall if fall else 0.9 * l1, 0)

    def _solve_batch(self, l1_levels: Array, l2_levels: Array) -> tuple[LassoPath, Ints]:
        """The solutions up to the first that fails, and the columns that the batch lacked."""
        problem, working = self._problem, self._working
        columns, factors = working.columns, self._factors[working.columns]
        l1, l2 = np.outer(l1_levels, factors), np.outer(l2_levels, factors)
        coefs, residuals = working.solve(l1, l2)
        weighted = problem.weight > 0
        unweighted = np.zeros((len(weighted), len(coefs)))
        unweighted[weighted] = (residuals / np.sqrt(problem.weight[weighted])).T
        gradients = problem.correlate(unweighted).T

        l1_levels = l1_levels[: len(coefs)]
        rounding = gradient_rounding(coefs, working.norms, self._total)
        # A column no further over the bound than one already in, such as a repeat of it, leaves
        # the lasso's dual point and gap as they are.
        inside = np.abs(gradients[:, columns]) - rounding * working.norms / 4
        counted = (factors > 0) & (l2_levels[0] == 0)
        bounds = np.maximum(l1_levels, (inside[:, counted] / factors[counted]).max(1, initial=0))
        good, missed = self._check(gradients, bounds, rounding)
        self._coefs = np.zeros_like(self._coefs)
        self._coefs[columns] = coefs[-1]
        # The slope is taken over several penalties, which evens out the path's kinks.
        level, gradient = (l1_levels[0], gradients[0])
        if len(coefs) == 1:
            level, gradient = self._level, self.gradient
        if level is not None and level > l1_levels[-1]:
            self._slope = (gradient - gradients[-1]) / (level - l1_levels[-1])
        self._level, self.gradient = l1_levels[-1], gradients[-1]

        coefs, rss = coefs[:good], np.vecdot(residuals, residuals)[:good]
        # The other columns meet their conditions with a coefficient of 0, so add nothing to a gap.
        gaps = duality_gaps(
            coefs, gradients[:good, columns], rss, l1[:good], l2[:good], working.norms, self._total
        )
        order = np.argsort(columns)
        local = sparse.csr_array(coefs[:, order])
        parts = local.data, columns[order][local.indices], local.indptr
        df = np.minimum(np.diff(local.indptr), np.count_nonzero(weighted))
        return LassoPath(sparse.csr_array(parts, (good, len(self._coefs))), gaps, rss, df), missed

    def _check(self, gradients: Array, l1: Array, rounding: Array) -> tuple[int, Ints]:
        """How many solutions in a row hold for the columns left out, and the worst of those."""
        suspect = (np.abs(gradients) > np.outer(l1, self._factors)).any(axis=0)
        suspect[self._working.columns] = False
        suspects = np.flatnonzero(suspect)
        unknown = suspects[np.isnan(self._norms[suspects])]
        for first in range(0, len(unknown), MOST_FACTORED):
            some = unknown[first : first + MOST_FACTORED]
            self._norms[some] = gather(self._problem, some).norms()
        suspects = suspects[self._norms[suspects] > 0]
        excess = np.abs(gradients[:, suspects]) - np.outer(l1, self._factors[suspects])
        excess = excess / self._norms[suspects] - rounding / 2
        failed = (excess > 0).any(axis=1)
        worst = excess.max(axis=0)
        most = 200 + np.count_nonzero(self._coefs)
        missed = suspects[_largest(worst, np.flatnonzero(worst > 0), most)]
        return (int(failed.argmax()) if failed.any() else len(l1)), missed

    @cached_property
    def _repeats(self) -> Mask:
        """Columns that seem to repeat an earlier one, as rare words in one document do.

        Repeats have equal products with a random vector. They are passed over, but still checked.
        """
        probe = np.random.default_rng(0).standard_normal(len(self._problem.y))
        keys = np.abs(self._problem.correlate(probe)) / np.where(self._factors, self._factors, 1)
        order = np.argsort(keys)
        keys = keys[order]
        rounding = 1e-13 * (keys + keys[len(keys) // 2])
        firsts = np.flatnonzero(np.diff(keys, prepend=-np.inf) > rounding)
        repeats = self._factors > 0
        repeats[np.minimum.reduceat(order, firsts)] = False
        return repeats


def _largest(scores: Array, among: Ints, count: int) -> Ints:
    """About `count` of these positions, those with the largest scores; ties stay together."""
    if len(among) <= count:
        return among
    cut = np.partition(scores[among], -count)[-count]
    return among[scores[among] >= cut * (1 - 1e-9)][: 2 * count]
