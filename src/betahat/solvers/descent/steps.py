"""Each solver's iterates, without end. They stop only where no step can be found.

Nocedal and Wright (2006), Numerical Optimization, chapters 3 and 5.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array
from betahat.solvers.likelihood.newton import inverted
from betahat.solvers.likelihood.objective import Evaluation, Objective

_MOST_TRIALS = 50
_POWER_STEPS = 20


@dataclass(frozen=True, eq=False)
class Terrain:
    """An objective, and what a solver needs to know of its scale."""

    objective: Objective
    steer: Callable[[Array], Array]  # a gradient as a move, in the coordinates of the steps
    rounding: float  # in the objective's value


def at_fixed_rate(terrain: Terrain, start: Array, rate: float) -> Iterator[Evaluation]:
    """b ← b − rate × g, for a gradient or a subgradient."""
    while True:
        yield (here := terrain.objective.at(start))
        start = start - rate * terrain.steer(here.gradient)


def gradient_descent(terrain: Terrain, start: Array) -> Iterator[Evaluation]:
    """Each line search starts from one of Barzilai and Borwein's two rates, which avoid the
    zigzag of exact searches: the shorter where they differ much (Zhou, Gao and Dai 2006).
    """
    here, rate = terrain.objective.at(start), 1.0
    while True:
        yield here
        there, rate = _search(terrain, here, -terrain.steer(here.gradient), rate)
        if there is None:
            return
        change = there.gradient - here.gradient
        shorter = float((there.point - here.point) @ change / (change @ terrain.steer(change)))
        here, rate = there, shorter if 0 < shorter < rate / 2 else rate


def conjugate_gradient(terrain: Terrain, start: Array) -> Iterator[Evaluation]:
    """Polak and Ribière's, restarted when its multiple is negative. Linear CG on a quadratic."""
    here = terrain.objective.at(start)
    steered, direction, multiple, rate = terrain.steer(here.gradient), 0 * start, 0.0, 1.0
    while True:
        yield here
        direction = multiple * direction - steered
        if direction @ here.gradient >= 0:
            direction = -steered
        there, rate = _search(terrain, here, direction, rate, exact=True)
        if there is None:
            return
        before, steered = steered @ here.gradient, terrain.steer(there.gradient)
        change = there.gradient - here.gradient
        here, multiple = there, max(float(steered @ change / before), 0.0)


def newton(terrain: Terrain, start: Array, rate: float | None) -> Iterator[Evaluation]:
    """b ← b − rate × H⁻¹g, which is IRLS. Without a rate, a step that overshoots is shortened."""
    here: Evaluation | None = terrain.objective.at(start, hessian=True)
    while here and here.hessian is not None:
        yield here
        step = -inverted(here.hessian)[0] @ here.gradient
        if rate is None:
            here = _search(terrain, here, step, 1.0)[0]
        else:
            here = terrain.objective.at(here.point + rate * step, hessian=True)


def subgradient_descent(
    terrain: Terrain, start: Array, smooth: Objective, l1: Array
) -> Iterator[Evaluation]:
    """Steps along the shortest subgradient, at 1 / the largest curvature of the smooth part.

    A penalised slope that would change sign stops at 0. So every step descends, and the rate need
    not decay, as it must where slopes bounce around 0.
    """
    rate = 1 / _largest_curvature(smooth, terrain.steer, len(start))
    while True:
        yield (here := terrain.objective.at(start))
        shortest = here.gradient - here.gradient.clip(-l1, l1) * (start == 0)
        moved = start - rate * terrain.steer(shortest)
        start = np.where((moved * start < 0) & (l1 > 0), 0.0, moved)


def _search(
    terrain: Terrain, here: Evaluation, direction: Array, length: float, exact: bool = False
) -> tuple[Evaluation | None, float]:
    """A lower point along the direction, if any, and an estimate of the best length.

    Secants on the slope find it, since values lose their differences to rounding near the optimum.
    With `exact` the slope must nearly vanish; otherwise it must only not turn far upwards.
    """
    first = float(here.gradient @ direction)
    short, long, found = (0.0, first), (np.inf, np.inf), None
    for trial in range(_MOST_TRIALS if first < 0 else 0):
        there = terrain.objective.at(here.point + length * direction, here.hessian is not None)
        slope = float(there.gradient @ direction)
        lower = there.value <= here.value + terrain.rounding and np.isfinite(slope)
        flat = abs(slope) <= -first * (0.1 if trial else 1e-9) if exact else slope <= -0.9 * first
        if lower and flat:
            return there, min(_secant((0.0, first), (length, slope)), 1e3 * length)
        if lower and slope < 0:
            onward, short, found = _secant(short, (length, slope)), (length, slope), there
        else:
            long = length, slope if slope > 0 else np.inf
        if long[0] == np.inf:
            length = min(onward, 1e6 * length)
        else:  # the first secant is exact on a quadratic; later ones must shrink the bracket
            margin = (long[0] - short[0]) * (0.1 if trial else 1e-6)
            length = float(np.clip(_secant(short, long), short[0] + margin, long[0] - margin))
    return found, length


def _secant(short: tuple[float, float], long: tuple[float, float]) -> float:
    """Where the line through two (length, slope) pairs has slope 0."""
    rise = long[1] - short[1]
    return short[0] - short[1] * (long[0] - short[0]) / rise if rise > 0 else np.inf


def _largest_curvature(quadratic: Objective, steer: Callable[[Array], Array], size: int) -> float:
    """By the power method; at least 1, which is a standardised column's."""
    origin = quadratic.at(np.zeros(size)).gradient
    reach = float(np.linalg.norm(origin)) or 1.0  # so that the difference isn't lost to rounding
    vector, growth = np.random.default_rng(0).normal(size=size), 1.0
    for _ in range(_POWER_STEPS if size else 0):
        vector *= reach / (np.linalg.norm(vector) or 1.0)
        vector = steer(quadratic.at(vector).gradient - origin)
        growth = float(np.linalg.norm(vector)) / reach
    return max(growth, 1.0)
