"""Conjugate gradients within an orthant, for active sets too large to factor.

Between changes of sign the objective is a quadratic, on which this is plain conjugate gradients
with a diagonal preconditioner. A coefficient that would cross zero stops there, and one whose
gradient exceeds l1 starts to move, without the others losing their momentum. Every step lowers
the objective. The orthant rule is that of Andrew and Gao (2007).
"""

import numpy as np

from betahat.arrays import Array
from betahat.solvers.compiled import vectorised
from betahat.solvers.lasso.columns import Columns
from betahat.solvers.lasso.gap import duality_gaps

TARGET_GAP = 3e-11
STEPS_PER_CHECK = 20
MOST_STEPS = 50_000


def minimise(
    columns: Columns, norms: Array, response: Array, l1: Array, l2: Array, start: Array,
    most_steps: int,
) -> tuple[Array, bool]:  # fmt: skip
    """The coefficients, and whether they reached the optimum within `most_steps`."""
    b, total = np.where(norms > 0, start, 0), float(response @ response)
    curvature = norms**2 + l2
    scaling = np.divide(1, curvature, out=np.zeros_like(b), where=curvature > 0)
    slope, direction, overshoot = np.zeros((3, len(b)))
    for _ in range(0, most_steps, STEPS_PER_CHECK):
        residual = response - columns.times(b)  # afresh, so that rounding can't build up
        gradient = columns.correlate(residual)
        rss = np.array([residual @ residual])
        if duality_gaps(b[None], gradient[None], rss, l1, l2, norms, total)[0] <= TARGET_GAP:
            return b, True
        for _ in range(STEPS_PER_CHECK):
            descent, ridge = _turn(gradient, b, l1, l2, scaling, slope, direction)
            if descent <= 0:
                return b, True
            change = columns.times(direction)
            length = descent / max(float(change @ change) + ridge, 1e-15 * descent)
            change *= length
            while _overshoot(b, direction, length, l1, overshoot):
                step = length * direction - overshoot
                stopped = change - columns.times(overshoot)
                if stopped @ stopped + (l2 * step) @ step < 1.99 * (slope @ step):
                    change = stopped
                    break
                length /= 2
                change /= 2
            _move(b, direction, length, overshoot)
            residual -= change
            gradient = columns.correlate(residual)
    return b, False


@vectorised
def _turn(
    gradient: Array, b: Array, l1: Array, l2: Array, scaling: Array, slope: Array, direction: Array
) -> tuple[float, float]:
    """Update the downhill slope and (by Polak and Ribière) the direction d.

    Returns slope'd and Σ l2 d².
    """
    old_square, square, overlap, carried = 0.0, 0.0, 0.0, 0.0
    for j in range(len(b)):
        g = gradient[j] - l2[j] * b[j]
        new = g - (min(max(g, -l1[j]), l1[j]) if b[j] == 0 else np.copysign(l1[j], b[j]))
        direction[j] = direction[j] if b[j] != 0 else 0.0
        old_square += scaling[j] * slope[j] * slope[j]
        square += scaling[j] * new * new
        overlap += scaling[j] * new * slope[j]
        carried += new * direction[j]
        slope[j] = new
    momentum = max(square - overlap, 0.0) / old_square if old_square > 0 else 0.0
    if momentum * carried < -square / 2:
        momentum = 0.0
    ridge = 0.0
    for j in range(len(b)):
        direction[j] = scaling[j] * slope[j] + momentum * direction[j]
        ridge += l2[j] * direction[j] * direction[j]
    return square + momentum * carried, ridge


@vectorised
def _overshoot(b: Array, direction: Array, length: float, l1: Array, overshoot: Array) -> int:
    """Store how far past zero a step would carry each coefficient, and count those it would."""
    count = 0
    for j in range(len(b)):
        moved = b[j] + length * direction[j]
        crosses = (moved * b[j] < 0) & (l1[j] > 0)
        overshoot[j] = moved if crosses else 0.0
        count += crosses
    return count


@vectorised
def _move(b: Array, direction: Array, length: float, overshoot: Array) -> None:
    for j in range(len(b)):
        b[j] = b[j] + length * direction[j] if overshoot[j] == 0 else 0.0
