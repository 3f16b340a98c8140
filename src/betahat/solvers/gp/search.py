"""Hyperparameters that maximise the evidence: many starts on few rows, then the best on more."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np

from betahat import progress
from betahat.arrays import Array
from betahat.rows.threads import single_threaded_blas
from betahat.solvers.gp import exact, vecchia
from betahat.solvers.gp.climb import Objective, Summit, climb, inverse_curvature
from betahat.solvers.gp.kernels import Kernel
from betahat.solvers.gp.observations import Observations
from betahat.solvers.gp.space import Space, describe_space
from betahat.solvers.gp.starts import starting_points

Evidence = Callable[[Kernel], tuple[float, Array]]

EXPLORE_ALL = 500  # up to this many rows, every start sees them all
EXPLORE_ROWS = 250
GROWTH = 3  # of the rows, from stage to stage
EXACT_STAGE_ROWS = 1_200  # the most that an approximate fit takes at once
# Gaps in log evidence. A gap g leaves the hyperparameters √(2g) standard errors from the optimum.
ROUGH, CLOSE, TIGHT = 1e-3, 1e-8, 1e-15


def maximise_evidence(
    kernel: Kernel, data: Observations, intercept: bool, approximate: bool, seed: int
) -> tuple[Kernel, float]:
    """Fill in the kernel's free values. Also returns the log evidence still to be gained."""
    space = describe_space(kernel, data, intercept)
    if not len(space.free):
        return space.kernel, 0.0
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(data))
    starts = starting_points(space, data, rng)
    sizes = _stage_sizes(len(data), approximate)
    sample = data.take(order[: sizes[0]])
    with single_threaded_blas():
        objective = _objective(space, _exact(sample, intercept), sizes[0])
        summits = [
            climb(objective, start, ROUGH, _first_guess(space, sizes[0])) for start in starts
        ]
        # Rounding must not choose between starts that reached the same summit.
        highest = max(summit.value for summit in summits)
        best = next(summit for summit in summits if summit.value >= highest - ROUGH)
        for tolerance in (CLOSE, TIGHT):
            best = climb(objective, best.point, tolerance, inverse_curvature(objective, best, 1e-3))
    rivals = _distinct([s for s in summits if s.value < highest - 0.1])[:2] + starts[2:5]
    for previous, size in zip(sizes, sizes[1:]):
        with _blas_for(previous):
            inverse = inverse_curvature(objective, best, 0.3)
        inverse = _for_more_rows(space, inverse, size / previous)
        if approximate and size > EXACT_STAGE_ROWS:
            blocks = vecchia.spread_blocks(space.at(best.point)[0], data, order)
            evidence: Evidence = partial(vecchia.evidence_and_gradient, blocks, intercept)
            height: Callable[[Kernel], float] = partial(vecchia.log_evidence, blocks, intercept)
            tolerance = ROUGH
        else:
            sample = data.take(order[:size])
            evidence = _exact(sample, intercept)
            height = partial(exact.log_evidence, data=sample, intercept=intercept)
            tolerance = CLOSE
        objective = _objective(space, evidence, size)
        with _blas_for(size):
            best = climb(objective, space.loosen(best.point), tolerance, inverse)
            # More rows may show fine detail that fewer took for noise.
            heights = [height(space.at(rival)[0]) for rival in rivals]
            if max(heights) > best.value:
                start = space.loosen(rivals[int(np.argmax(heights))])
                other = climb(objective, start, tolerance, _first_guess(space, size))
                best = max(best, other, key=lambda summit: summit.value)
    return space.at(best.point)[0], best.gap


def _stage_sizes(n: int, approximate: bool) -> list[int]:
    if n <= EXPLORE_ALL:
        return [n]
    top = min(n, EXACT_STAGE_ROWS) if approximate else n
    stages = max(1, round(np.log(top / EXPLORE_ROWS) / np.log(GROWTH)))
    sizes = np.geomspace(EXPLORE_ROWS, top, stages + 1).round().astype(int).tolist()
    return sizes if top == n else [*sizes, min(n, vecchia.SEARCH_ROWS)]


def _blas_for(rows: int):  # type: ignore[no-untyped-def]
    return nullcontext() if rows > exact.THREADS_PAST else single_threaded_blas()


def _exact(data: Observations, intercept: bool) -> Evidence:
    return partial(exact.evidence_and_gradient, data=data, intercept=intercept)


def _objective(space: Space, evidence: Evidence, rows: int) -> Objective:
    calls = 0

    def objective(point: Array) -> tuple[float, Array]:
        nonlocal calls
        if rows > EXPLORE_ALL:
            progress.advance(f"Fitting the kernel to {rows:,} rows", calls := calls + 1, None)
        kernel, slope = space.at(point)
        value, gradient = evidence(kernel)
        return value, gradient[space.free] * slope

    return objective


def _first_guess(space: Space, rows: int) -> Array:
    """At the inverse curvature: every row tells of the noise, far fewer of the rest."""
    return np.diag(np.where(space.settings == "noise", 1 / rows, 1 / np.sqrt(rows)))


def _for_more_rows(space: Space, inverse: Array, growth: float) -> Array:
    shrink = np.where(space.settings == "noise", growth**-0.5, growth**-0.25)
    return inverse * np.outer(shrink, shrink)


def _distinct(summits: list[Summit]) -> list[Array]:
    """One point per height, highest first."""
    by_height = {round(summit.value - summits[0].value, 1): summit.point for summit in summits}
    return [by_height[height] for height in sorted(by_height, reverse=True)]
