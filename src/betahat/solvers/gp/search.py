"""Hyperparameters that maximise the evidence: many starts on few rows, then the best on more."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat import progress
from betahat.arrays import Array
from betahat.solvers.gp import exact, vecchia
from betahat.solvers.gp.climb import Summit, climb, inverse_curvature
from betahat.solvers.gp.kernels import Kernel
from betahat.solvers.gp.observations import Observations
from betahat.solvers.gp.space import Space, describe_space
from betahat.solvers.gp.starts import ROUGH_STARTS, starting_points

EXPLORE_ALL = 500  # up to this many rows, every start sees them all
EXPLORE_ROWS = 250
GROWTH = 3  # of the rows, from stage to stage
EXACT_STAGE_ROWS = 1_200  # the most that an approximate fit takes at once
# Gaps in log evidence. A gap g leaves the hyperparameters √(2g) standard errors from the optimum.
ROUGH, CLOSE, TIGHT = 1e-3, 1e-8, 1e-15
NEXT_TO_NO_NOISE = 0.02  # as a share of the response's variance
DECISIVE = 3  # a lead in log evidence, beyond the ½ that each free value gains by chance
DECISIVE_ROWS = 20  # with fewer, not even a true signal has such a lead


@dataclass(frozen=True, eq=False)
class Choice:
    kernel: Kernel
    gap: float  # the log evidence still to be gained
    noise_assumed: bool = False  # to be half the variance, since the data could not tell


def maximise_evidence(
    space: Space, data: Observations, intercept: bool, approximate: bool, seed: int
) -> Choice:
    """Fill in the kernel's free values."""
    if not len(space.free):
        return Choice(space.kernel, 0.0)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(data))
    starts = starting_points(space, data, rng)
    sizes = _stage_sizes(len(data), approximate)
    stage = _exact_stage(space, data.take(order[: sizes[0]]), intercept)
    best, rivals = _explore(stage, starts)
    for size in sizes[1:]:
        with exact.blas_for(stage.rows):
            inverse = inverse_curvature(stage.objective, best, 0.3)
        inverse = _for_more_rows(space, inverse, size / stage.rows)
        if approximate and size > EXACT_STAGE_ROWS:
            blocks = vecchia.spread_blocks(space.at(best.point)[0], data, order)
            stage = _approximate_stage(space, blocks, intercept, size)
        else:
            stage = _exact_stage(space, data.take(order[:size]), intercept)
        best = _refine(stage, best, inverse, rivals)
    if not _may_be_disguised_noise(stage, best):
        return Choice(space.at(best.point)[0], best.gap)
    values = space.kernel.values
    values[space.moved], values[-1] = np.nan, space.kernel.noise / 2
    noisy = describe_space(space.kernel.with_values(values), data, intercept)
    return replace(maximise_evidence(noisy, data, intercept, approximate, seed), noise_assumed=True)


@dataclass(eq=False)
class _Stage:
    """The evidence of some of the rows, as a function of a point in the space."""

    space: Space
    rows: int
    tolerance: float
    evidence: Callable[[Kernel], float]
    with_gradient: Callable[[Kernel], tuple[float, Array]]
    calls: int = 0

    def objective(self, point: Array) -> tuple[float, Array]:
        self.calls += 1
        if self.rows > EXPLORE_ALL:
            progress.advance(f"Fitting the kernel to {self.rows:,} rows", self.calls, None)
        kernel, jacobian = self.space.at(point)
        value, gradient = self.with_gradient(kernel)
        return value, gradient[self.space.moved] @ jacobian

    def climb_afresh(self, start: Array, tolerance: float) -> Summit:
        """Every row tells of the noise, and far fewer of the rest: a guess at the curvature."""
        curvature = np.where(self.space.settings == "noise", self.rows, np.sqrt(self.rows))
        return climb(self.objective, start, tolerance, np.diag(1 / curvature))


def _exact_stage(space: Space, data: Observations, intercept: bool) -> _Stage:
    value = partial(exact.log_evidence, data=data, intercept=intercept)
    both = partial(exact.evidence_and_gradient, data=data, intercept=intercept)
    return _Stage(space, len(data), CLOSE, value, both)


def _approximate_stage(
    space: Space, blocks: list[vecchia.Conditional], intercept: bool, rows: int
) -> _Stage:
    value = partial(vecchia.log_evidence, blocks, intercept)
    both = partial(vecchia.evidence_and_gradient, blocks, intercept)
    return _Stage(space, rows, ROUGH, value, both)


def _explore(stage: _Stage, starts: list[Array]) -> tuple[Summit, list[Array]]:
    """The highest summit, polished; and the runners-up and rough starts, as its rivals."""
    with exact.blas_for(stage.rows):
        summits = [stage.climb_afresh(start, ROUGH) for start in starts]
        # Rounding must not choose between starts that reached the same summit.
        highest = max(summit.value for summit in summits)
        best = next(summit for summit in summits if summit.value >= highest - ROUGH)
        for tolerance in (CLOSE, TIGHT):
            inverse = inverse_curvature(stage.objective, best, 1e-3)
            best = climb(stage.objective, best.point, tolerance, inverse)
    by_drop = {round(highest - summit.value, 1): summit.point for summit in summits}
    return best, [by_drop[drop] for drop in sorted(by_drop)[1:3]] + starts[ROUGH_STARTS]


def _refine(stage: _Stage, best: Summit, inverse: Array, rivals: list[Array]) -> Summit:
    """Climb on from the last stage. More rows may also show detail that fewer took for noise."""
    with exact.blas_for(stage.rows):
        best = climb(stage.objective, stage.space.loosen(best.point), stage.tolerance, inverse)
        heights = [stage.evidence(stage.space.at(rival)[0]) for rival in rivals]
        if max(heights) <= best.value:
            return best
        other = stage.climb_afresh(stage.space.loosen(rivals[np.argmax(heights)]), stage.tolerance)
    return max(best, other, key=lambda summit: summit.value)


def _may_be_disguised_noise(stage: _Stage, best: Summit) -> bool:
    """A function with a tiny length scale is noise under another name, yet would be reported as
    an exact fit. So a fit that finds next to no noise must clearly beat pure noise.
    """
    space = stage.space
    if stage.rows < DECISIVE_ROWS or not {"noise", "variance", "length_scale"} <= {*space.settings}:
        return False
    if space.at(best.point)[0].noise > NEXT_TO_NO_NOISE * space.kernel.noise:
        return False
    # A coordinate of 0 is its floor.
    flat = space.at(space.locate(np.ones(len(space.free))) * (space.settings == "noise"))[0]
    return best.value < stage.evidence(flat) + DECISIVE + len(space.free) / 2


def _stage_sizes(n: int, approximate: bool) -> list[int]:
    if n <= EXPLORE_ALL:
        return [n]
    top = min(n, EXACT_STAGE_ROWS) if approximate else n
    stages = max(1, round(np.log(top / EXPLORE_ROWS) / np.log(GROWTH)))
    sizes = np.geomspace(EXPLORE_ROWS, top, stages + 1).round().astype(int).tolist()
    return sizes if top == n else [*sizes, min(n, vecchia.SEARCH_ROWS)]


def _for_more_rows(space: Space, inverse: Array, growth: float) -> Array:
    shrink = np.where(space.settings == "noise", growth**-0.5, growth**-0.25)
    return inverse * np.outer(shrink, shrink)
