"""The path: minimise ½ Σ w (y - Zb)² + λ Σ factor (l1_weight |b| + l2_weight b² / 2) for each λ."""

import numpy as np
from scipy import sparse

from betahat.arrays import EPSILON, Array, Ints
from betahat.solvers.lasso import active_set
from betahat.solvers.lasso.gap import LassoPath, duality_gaps
from betahat.solvers.lasso.rooted import finished
from betahat.solvers.lasso.screening import ScreenedSolver
from betahat.solvers.samples import DENSE_COLUMNS
from betahat.solvers.standardised import ColumnProblem, GramProblem

PROHIBITIVE = 1e150  # a penalty that no column can pay, yet which doesn't overflow
WIDEST_STEP = 0.6  # longer steps are split, since they let in many columns that must then leave
MOST_STEPS = 40  # from one given penalty to the next


def largest_penalty(
    problem: GramProblem | ColumnProblem, factors: Array, l1_weight: float
) -> float:
    """The smallest penalty at which every penalised coefficient is 0; inf if there is none."""
    factors = np.asarray(factors, float)
    level = _fit_unpenalised(_solver(problem, factors, None), factors)
    return level / l1_weight if l1_weight else np.inf


def lasso_path(
    problem: GramProblem | ColumnProblem,
    penalties: Array,
    factors: Array,
    l1_weight: float = 1.0,
    l2_weight: float = 0.0,
    start: Array | None = None,
) -> LassoPath:
    """Solve at each penalty, in descending order. `start` is a guess at the first solution.

    Gaps are near 1e-14 while the active columns can be factored, and below 1e-10 beyond that,
    which a sparse elastic net reaches sooner. A larger gap is the caller's to report.

    Products of columns are formed, so coefficients that cancel, being k times the size of y, leave
    a gap near 1e-16 k². That takes nearly collinear columns with next to no penalty, for
    which a problem's `root` restores the digits.
    """
    penalties, factors = np.asarray(penalties, float), np.asarray(factors, float)
    solver = _solver(problem, factors, start)
    top = penalties[0]
    if start is None and l1_weight:
        top = _fit_unpenalised(solver, factors) / l1_weight
    steps, given = with_stepping_stones(top, penalties)
    stretches = solver.solve(steps * l1_weight, steps * l2_weight)
    if len(stretches) == 1 and len(steps) == len(penalties):
        return stretches[0]
    stored = stretches[0].stored
    if len(stretches) > 1:
        stored = sparse.vstack([stretch.coefs for stretch in stretches], format="csr")
    return LassoPath(
        stored[given],
        np.concatenate([stretch.gaps for stretch in stretches])[given],
        np.concatenate([stretch.rss for stretch in stretches])[given],
        np.concatenate([stretch.df for stretch in stretches])[given],
    )


class GramSolver:
    """As `ScreenedSolver`, when every product of two columns is already known."""

    def __init__(self, problem: GramProblem, factors: Array, start: Array) -> None:
        # One memory layout, so that the kernels are compiled once.
        self._gram = np.require(problem.gram, float, ["C", "W"])
        self._cross = np.require(problem.cross, float, ["C", "W"])
        self._total, self._factors, self._root = float(problem.total), factors, problem.root
        self._state = active_set.empty_active_set(len(factors))
        self._state.coefs[:] = start
        self.gradient = self._cross - self._gram @ start if start.any() else self._cross

    def solve(self, l1_levels: Array, l2_levels: Array) -> list[LassoPath]:
        gram, cross, total = self._gram, self._cross, self._total
        l1, l2 = np.outer(l1_levels, self._factors), np.outer(l2_levels, self._factors)
        coefs, gradients = active_set.solve_each(gram, cross, total, l1, l2, self._state)
        self.gradient = gradients[-1]
        rss = (total - np.vecdot(coefs, cross + gradients)).clip(min=0)
        norms = np.sqrt(gram.diagonal().clip(min=0))
        rounding = EPSILON * (np.abs(coefs) @ norms) ** 2  # or a clipped rss would certify itself
        gaps = duality_gaps(coefs, gradients, rss + rounding, l1, l2, norms, total)
        stored = coefs if len(cross) <= DENSE_COLUMNS else sparse.csr_array(coefs)
        path = LassoPath(stored, gaps, rss, np.count_nonzero(coefs, axis=1))
        return [path if self._root is None else finished(path, self._root, l1, l2)]


def _solver(
    problem: GramProblem | ColumnProblem, factors: Array, start: Array | None
) -> GramSolver | ScreenedSolver:
    start = np.zeros(len(factors)) if start is None else np.asarray(start, float)
    if isinstance(problem, GramProblem):
        return GramSolver(problem, factors, start)
    return ScreenedSolver(problem, factors, start)


def _fit_unpenalised(solver: GramSolver | ScreenedSolver, factors: Array) -> float:
    """Fit the unpenalised columns, and return the l1 penalty below which another would enter."""
    penalised = factors > 0
    if not penalised.all():
        solver.solve(np.array([PROHIBITIVE]), np.zeros(1))
    return float((np.abs(solver.gradient[penalised]) / factors[penalised]).max(initial=0))


def with_stepping_stones(top: float, penalties: Array) -> tuple[Array, Ints]:
    """The penalties with stepping stones from `top` down, and where the given ones lie in them."""
    above = np.minimum(np.concatenate([[top], penalties[:-1]]), top)
    far = np.flatnonzero((penalties < WIDEST_STEP * above) & (penalties > 0))
    steps, given = penalties, np.arange(len(penalties))
    for at in far[::-1]:
        count = (np.log(penalties[at]) - np.log(above[at])) / np.log(WIDEST_STEP)
        stones = np.geomspace(above[at], penalties[at], min(int(count), MOST_STEPS) + 2)[1:-1]
        steps = np.insert(steps, at, stones)
        given[at:] += len(stones)
    return steps, given
