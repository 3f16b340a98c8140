"""For too many params to hold a Hessian: L-BFGS-B, with b = u − v for u, v ≥ 0 under an L1 part."""

from __future__ import annotations

import numpy as np

from betahat.arrays import Array
from betahat.solvers.likelihood.penalised.scaled import Scaled
from betahat.solvers.likelihood.penalised.settling import Batch

_MOST_STEPS = 5000
_VIOLATION = 1e-8


def settle_without_hessian(problem: Scaled, batch: Batch) -> None:
    """Each penalty starts from the last one's optimum."""
    for at in range(len(batch.points)):
        start, l1, l2 = batch.points[max(at - 1, 0)], batch.l1[at], batch.l2[at]
        point = _minimum(problem, start, l1, l2)
        batch.put(np.array([at]), Batch.at(problem, point[None], l1[None], l2[None]))


def _minimum(problem: Scaled, start: Array, l1: Array, l2: Array) -> Array:
    from scipy.optimize import Bounds, minimize

    size, split = len(start), np.flatnonzero(l1)
    # A large ridge would leave the intercept far flatter than the slopes.
    unit = (0.1 + l2) ** -0.5
    units = np.append(unit, unit[split])

    def joined(halves: Array) -> Array:
        point = halves[:size].copy()
        point[split] -= halves[size:]
        return point * unit

    def objective(halves: Array) -> tuple[float, Array]:
        point = joined(halves)
        loss, gradient = problem.at(point.reshape(problem.family.n_scores, -1))
        slopes, prices = gradient.ravel() + l2 * point, np.append(l1, l1[split]) * units
        value = float(loss + l2 @ point**2 / 2 + prices @ halves)
        return value, np.append(slopes, -slopes[split]) * units + prices

    lower = np.append(np.where(l1 > 0, 0, -np.inf), np.zeros(len(split)))
    halves = np.maximum(np.append(start, -start[split]) / units, lower)
    options = {"ftol": 0, "gtol": _VIOLATION, "maxiter": _MOST_STEPS}
    bounds = Bounds(lower, np.inf) if len(split) else None
    found = minimize(objective, halves, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return joined(found.x)
