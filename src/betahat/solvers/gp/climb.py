"""Quasi-Newton ascent of a smooth function whose last digits may be rounding noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array

Objective = Callable[[Array], tuple[float, Array]]  # the value and its gradient
LONGEST_STEP = 1.5  # in any coordinate; longer ones leap into other basins
MOST_STEPS = 500
ROUNDING = 1e-5  # a fall in value this small may be rounding, so the slopes decide


@dataclass(frozen=True, eq=False)
class Summit:
    point: Array
    value: float
    gradient: Array
    gap: float  # the rise that the quadratic model still promises: ½ g'H⁻¹g


def climb(objective: Objective, point: Array, tolerance: float, inverse: Array) -> Summit:
    """BFGS from a guess at the inverse curvature, until the gap is below the tolerance.

    SciPy's stops on the gradient's size, which means nothing along the evidence's long ridges,
    and spends dozens of factorisations on a line search that rounding has defeated.
    Nocedal and Wright (2006), Numerical Optimization, §6.1.
    """
    value, gradient = objective(point)
    for _ in range(MOST_STEPS):
        direction = inverse @ gradient
        if gradient @ direction / 2 <= tolerance:
            break
        if not (found := _line_search(objective, point, value, gradient, direction)):
            break
        step, value, new_gradient = found
        change = gradient - new_gradient
        point, gradient = point + step, new_gradient
        if (bend := step @ change) > 0:
            projector = np.eye(len(point)) - np.outer(step, change) / bend
            inverse = projector @ inverse @ projector.T + np.outer(step, step) / bend
    return Summit(point, value, gradient, float(gradient @ inverse @ gradient / 2))


def inverse_curvature(objective: Objective, summit: Summit, flattest: float) -> Array:
    """The inverse of minus the Hessian, by differences of the gradient, made positive definite."""
    nudge = 1e-3
    rows = [objective(summit.point + step)[1] for step in nudge * np.eye(len(summit.point))]
    hessian = (np.array(rows) - summit.gradient) / nudge
    curvatures, axes = np.linalg.eigh(hessian + hessian.T)
    return axes / np.hypot(curvatures / 2, flattest) @ axes.T


def _line_search(
    objective: Objective, point: Array, value: float, gradient: Array, direction: Array
) -> tuple[Array, float, Array] | None:
    """A step that rises enough and, unless it is the longest allowed, flattens the slope."""
    slope = gradient @ direction
    longest = LONGEST_STEP / np.abs(direction).max()
    length, found = min(1.0, longest), None
    for _ in range(3 if slope < ROUNDING else 8):
        new_value, new_gradient = objective(point + length * direction)
        rise, new_slope = new_value - value, new_gradient @ direction
        if rise > 1e-4 * length * slope or (rise > -ROUNDING and abs(new_slope) < 0.9 * slope):
            found = length * direction, new_value, new_gradient
            if new_slope < 0.9 * slope or length >= longest:
                break
            length = min(4 * length, longest)
        elif found:
            break
        else:
            peak = slope * length / (2 * (slope * length - rise))  # of the parabola, as a share
            longest = length = length * float(np.clip(peak, 0.1, 0.5))
    return found
