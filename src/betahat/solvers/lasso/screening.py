"""Following the path on raw columns, most of which never matter.

A batch of penalties is solved on the columns that look about to enter. One matrix product then
checks all the others for the whole batch, and shows which to look at next. Only solutions that
pass are kept, so a poor guess costs time and never accuracy.
"""

from contextlib import nullcontext
from functools import cached_property

import numpy as np
from scipy import sparse

from betahat.arrays import Array, Ints, Mask
from betahat.rows.threads import single_threaded_blas
from betahat.solvers.lasso.columns import gather, weighted_response
from betahat.solvers.lasso.gap import LassoPath, duality_gaps, gradient_rounding
from betahat.solvers.lasso.working_set import (
    MOST_FACTORED,
    FactoredSet,
    IterativeSet,
    most_factored,
)
from betahat.solvers.standardised import ColumnProblem

BATCH = 12
SPARSE_BATCH = 4  # a batch's gradients are dense, and could outweigh x
BATCH_RATIO = 0.55  # gradients are not extrapolated further down the path than this
MARGIN = 0.3  # of the fall in the penalty: how far a predicted gradient may be out
# A ridge part needs a new factor at each penalty, so on sparse columns iterating pays sooner.
MOST_REFACTORED = 600
CROWD = 600  # columns about to enter, beyond four per active one, that shorten a sparse batch


class ScreenedSolver:
    """Holds the latest solution, from which each call of `solve` goes on."""

    def __init__(self, problem: ColumnProblem, factors: Array, start: Array) -> None:
        self._problem, self._factors, self._coefs = problem, factors, start
        self._total, self._sparse = problem.total, sparse.issparse(problem.x)
        self.gradient = self._gradient_at(start) if start.any() else problem.cross
        self._slope = np.zeros_like(start)  # of the gradient, against the l1 penalty
        self._level: float | None = None  # the l1 penalty at which `gradient` was taken
        self._norms = np.full_like(start, np.nan)  # filled in as needed
        self._most_refactored = MOST_REFACTORED if self._sparse else len(start)
        self._working: FactoredSet | IterativeSet = FactoredSet(
            problem, np.empty(0, np.int64), start
        )

    def solve(self, l1: Array, l2: Array) -> list[LassoPath]:
        """Solve for each pair of penalties, which multiply the factors. Returns stretches."""
        # Sparse columns leave BLAS only dot products, between which its threads would spin.
        with single_threaded_blas() if self._sparse else nullcontext():
            return self._follow(l1, l2)

    def _follow(self, l1: Array, l2: Array) -> list[LassoPath]:
        stretches, stuck, limit = [], False, most_factored(self._problem)
        missed: Ints = np.empty(0, np.int64)
        while len(l1):
            count, urgency = self._plan(l1)
            wanted = self._wanted(urgency, l2[0] > 0, missed)
            # With far to go and most columns in, holding the rest costs less than missing some.
            if len(l1) > BATCH and len(wanted) <= min(2 * _count(wanted), limit):
                wanted[:] = True
            self._hold(wanted, l2[0] > 0, stuck)
            coefs, residuals = self._solve_held(l1[:count], l2[:count])
            if not len(coefs):  # iterating proved slow
                self._most_refactored = 2 * len(self._working.columns)
                continue
            stretch, missed = self._accept(coefs, residuals, l1[: len(coefs)], l2[: len(coefs)])
            stretches.append(stretch)
            l1, l2, stuck = l1[len(stretch.gaps) :], l2[len(stretch.gaps) :], not len(stretch.gaps)
        return stretches

    def _plan(self, l1: Array) -> tuple[int, Array]:
        """How many of these penalties to solve together, and each column's urgency at the last."""
        if isinstance(self._working, IterativeSet):
            return 1, self._urgency(l1[0])
        count = _count(l1[: SPARSE_BATCH if self._sparse else BATCH] >= BATCH_RATIO * l1[0])
        if not self._sparse:
            return count, self._urgency(l1[count - 1])
        room = min(CROWD + 4 * _count(self._coefs), most_factored(self._problem))
        # Where columns are about to flood in, a long batch would lack some and be wasted.
        while _count((urgency := self._urgency(l1[count - 1])) > 0) > room and count > 1:
            count //= 2
        return count, urgency

    def _wanted(self, urgency: Array, has_ridge: bool, missed: Ints) -> Mask:
        """The active columns, those that the last batch lacked, and those likely to enter."""
        wanted, limit = self._coefs != 0, most_factored(self._problem)
        n_active = _count(wanted)
        # Only the exact solver breaks ties itself, and sparse data can hold repeats by the hundred.
        if not has_ridge and (self._sparse or n_active >= limit / 4):
            urgency[self._repeats] = 0
            missed = missed if self._repeats[missed].all() else missed[~self._repeats[missed]]
        most = min(200 + 2 * n_active, max(limit * 3 // 4, 200 + n_active * 3 // 2))
        wanted[missed] = wanted[_largest(urgency, np.flatnonzero(urgency > 0), most)] = True
        return wanted

    def _hold(self, wanted: Mask, has_ridge: bool, stuck: bool) -> None:
        """Bring these columns into the working set, which starts afresh if it gets too large."""
        working, most = self._working, most_factored(self._problem)
        limit = min(most, self._most_refactored) if has_ridge else most
        held = np.zeros_like(wanted)
        held[working.columns] = True
        if stuck:  # columns leave only after progress, so the search can't go round in circles
            wanted = wanted | held
        size = _count(wanted)
        fits = _count(wanted | held) <= min(limit, 1000 + 2 * size)
        if isinstance(working, FactoredSet) and held.any() and fits:
            working.add(np.flatnonzero(wanted & ~held))
            return
        del working, self._working  # make room for the next
        layout = self._problem, np.flatnonzero(wanted), self._coefs
        if size <= limit:
            self._working = FactoredSet(*layout)
        else:
            self._working = IterativeSet(*layout, could_factor=size <= most)

    def _urgency(self, l1: float) -> Array:
        """Positive for the columns that may be active at this penalty; larger for the likelier."""
        fall = 0.0 if self._level is None else max(self._level - l1, 0.0)
        expected = np.abs(self.gradient - fall * self._slope)
        free = np.where(expected > 0, np.inf, 0)
        reach = np.divide(expected, self._factors, out=free, where=self._factors > 0)
        return reach - max(l1 - MARGIN * fall if fall else 0.9 * l1, 0)

    def _solve_held(self, l1_levels: Array, l2_levels: Array) -> tuple[Array, Array]:
        factors = self._factors[self._working.columns]
        return self._working.solve(np.outer(l1_levels, factors), np.outer(l2_levels, factors))

    def _gradient_at(self, coefs: Array) -> Array:
        active = np.flatnonzero(coefs)
        fitted = gather(self._problem, active).times(coefs[active])
        return self._gradients((weighted_response(self._problem) - fitted)[None])[0]

    def _gradients(self, residuals: Array) -> Array:
        """Every column's gradient, for each row of weighted residuals."""
        problem, weighted = self._problem, self._problem.weight > 0
        unweighted = np.zeros((len(residuals), len(weighted)))
        unweighted[:, weighted] = residuals / np.sqrt(problem.weight[weighted])
        if not self._sparse:
            return problem.correlate(unweighted.T).T
        # Singly is as quick, and needs no temporary copies of the whole batch.
        gradients = np.empty((len(residuals), len(self._coefs)))
        for gradient, residual in zip(gradients, unweighted):
            gradient[:] = problem.correlate(residual)
        return gradients

    def _accept(
        self, coefs: Array, residuals: Array, l1_levels: Array, l2_levels: Array
    ) -> tuple[LassoPath, Ints]:
        """The solutions up to the first that fails, and the columns that the batch lacked."""
        working, gradients = self._working, self._gradients(residuals)
        columns, factors = working.columns, self._factors[working.columns]
        rounding = gradient_rounding(coefs, working.norms, self._total)
        # A column no further over the bound than one already in, such as a repeat of it, leaves
        # the lasso's dual point and gap as they are.
        inside = np.abs(gradients[:, columns]) - rounding * working.norms / 4
        counted = (factors > 0) & (l2_levels[0] == 0)
        bounds = np.maximum(l1_levels, (inside[:, counted] / factors[counted]).max(1, initial=0))
        good, missed = self._check(gradients, bounds, rounding)
        self._coefs = np.zeros_like(self._coefs)
        self._coefs[columns] = coefs[-1]
        self._note_gradients(gradients, l1_levels)

        coefs, rss = coefs[:good], np.vecdot(residuals, residuals)[:good]
        # The other columns meet their conditions with a coefficient of 0, so add nothing to a gap.
        l1, l2 = np.outer(l1_levels[:good], factors), np.outer(l2_levels[:good], factors)
        gradients = gradients[:good, columns]
        gaps = duality_gaps(coefs, gradients, rss, l1, l2, working.norms, self._total)
        order = np.argsort(columns)
        local = sparse.csr_array(coefs[:, order])
        parts = local.data, columns[order][local.indices], local.indptr
        df = np.minimum(np.diff(local.indptr), residuals.shape[1])
        return LassoPath(sparse.csr_array(parts, (good, len(self._coefs))), gaps, rss, df), missed

    def _note_gradients(self, gradients: Array, l1: Array) -> None:
        """The slope is taken over several penalties, which evens out the path's kinks."""
        level, gradient = (l1[0], gradients[0]) if len(l1) > 1 else (self._level, self.gradient)
        if level is not None and level > l1[-1]:
            self._slope = (gradient - gradients[-1]) / (level - l1[-1])
        self._level, self.gradient = l1[-1], gradients[-1].copy()

    def _check(self, gradients: Array, l1: Array, rounding: Array) -> tuple[int, Ints]:
        """How many solutions in a row hold for the columns left out, and the worst of those."""
        suspect = np.zeros(len(self._factors), bool)
        for gradient, level in zip(gradients, l1):
            suspect |= np.abs(gradient) > level * self._factors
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
        most = 200 + _count(self._coefs)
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


def _count(values: Array | Mask) -> int:
    return int(np.count_nonzero(values))


def _largest(scores: Array, among: Ints, count: int) -> Ints:
    """About `count` of these positions, those with the largest scores; ties stay together."""
    if len(among) <= count:
        return among
    cut = np.partition(scores[among], -count)[-count]
    return among[scores[among] >= cut * (1 - 1e-9)][: 2 * count]
