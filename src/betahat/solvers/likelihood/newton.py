"""Newton's method, with BFGS steps in between wherever a Hessian costs many gradients.

It stops on the decrement g'H⁻¹g, which is twice what is left to gain, whatever the units. A step
that fails is damped as by Levenberg and Marquardt. That reins in a rare level whose curvature has
vanished without holding the other params back, as a shorter step would.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array
from betahat.solvers.likelihood.objective import Evaluation, Objective

# Of the objective. One more step is then free, and the Hessian is already right to 8 digits.
TOLERANCE = 1e-17
# Below this decrement a Hessian's rounding can hide a direction in which the optimum recedes.
FAINT = 1e-13
FAINT_IF_SINGULAR = 1e-9
MOST_STEPS = 200
_ROUNDING = 1e-13  # of a sum over rows
_MOST_AMPLIFICATION = 1e13


@dataclass(eq=False, slots=True)
class Minimum:
    last: Evaluation
    inverse: Array  # of its Hessian
    step: Array  # Newton's, from there
    decrement: float
    reliable: bool  # False if the Hessian was singular to rounding

    @property
    def point(self) -> Array:
        return self.last.point + self.step if self.converged else self.last.point

    @property
    def faint(self) -> float:
        return FAINT if self.reliable else FAINT_IF_SINGULAR

    @property
    def converged(self) -> bool:
        return self.decrement <= FAINT


def minimise(
    objective: Objective,
    start: Array,
    metric: Array,
    between: int = 0,
    tolerance: float = TOLERANCE,
    floor: float = -np.inf,
    stretch: bool = False,
) -> Minimum:
    """`metric` gives a step's mean square in the scores. Up to `between` BFGS steps follow each
    Hessian. A value below `floor` ends the search.

    `stretch` is for two classes and a start without slopes. The first step is then least squares,
    its decrement is R², and dividing it by 1 − R² gives the discriminant, which is far nearer.
    """
    here, before, damping = objective.at(start, hessian=True), np.inf, 0.0
    for _ in range(MOST_STEPS):
        found = _newton_step(here)
        crawling = before / 100 < found.decrement <= found.faint
        if not found.decrement > tolerance * abs(here.value) or crawling or here.value < floor:
            break
        before, guess = found.decrement, here.point + found.step
        if stretch:
            stretch, guess = False, here.point + found.step / max(1 - found.decrement, 1 / 3)
        if between and not damping and found.reliable:
            guess = quasi_newton(objective, here, found.inverse, between, tolerance)
        moved, damping = _descend(objective, here, guess, metric, damping)
        if moved is None:
            break
        here = moved
    return found


def quasi_newton(
    objective: Objective, here: Evaluation, inverse: Array, most: int, tolerance: float = TOLERANCE
) -> Array:
    """A better point, by BFGS from a guess at the inverse Hessian. Gives up if steps fail twice.

    Nocedal and Wright (2006), Numerical Optimization, algorithm 7.4.
    """
    pairs: list[tuple[Array, Array, float]] = []
    failures, before = 0, np.inf
    for _ in range(most):
        step = -_times_inverse(inverse, pairs, here.gradient)
        decrement = -float(step @ here.gradient)
        # The step itself will gain about as much as the last one did.
        shrinkage = min(1, 10 * decrement / before) if pairs else 1
        if decrement * shrinkage <= tolerance * abs(here.value) / 4:
            return here.point + step
        there, before = objective.at(here.point + step), decrement
        change = there.gradient - here.gradient
        if (bend := float(step @ change)) > 0:
            pairs.append((step, change, bend))
        if _no_worse(there, here):
            here = there
        elif (failures := failures + 1) == 2:
            break
    return here.point


def inverted(hessian: Array) -> tuple[Array, bool]:
    """The inverse, and whether rounding left it any meaning; if not, that of a nearby matrix."""
    scale = np.maximum(hessian.diagonal(), 1e-200) ** -0.5
    scales = scale * scale[:, None]
    scaled = hessian * scales
    try:
        inverse = np.linalg.inv(scaled)
        amplification = inverse.diagonal()
        if ((amplification > 0) & (amplification < _MOST_AMPLIFICATION)).all():
            return inverse * scales, True
    except np.linalg.LinAlgError:
        pass
    return np.linalg.inv(scaled + 10 * np.eye(len(scale)) / _MOST_AMPLIFICATION) * scales, False


@np.errstate(all="ignore")
def _newton_step(here: Evaluation) -> Minimum:
    assert here.hessian is not None
    inverse, reliable = inverted(here.hessian)
    step = -inverse.dot(here.gradient)
    return Minimum(here, inverse, step, abs(float(step.dot(here.gradient))), reliable)


def _descend(
    objective: Objective, here: Evaluation, guess: Array, metric: Array, damping: float
) -> tuple[Evaluation | None, float]:
    """A point that is no worse, and the damping to try next.

    A damping of 1 keeps the step to about the size of the scores themselves.
    """
    assert here.hessian is not None
    while damping < 1e12:
        if damping or guess is here.point:
            damping, size = damping or 1.0, max(1.0, float(here.point @ metric @ here.point))
            unit = float(np.sqrt(here.gradient**2 @ (1 / metric.diagonal()) / size))
            guess = here.point - inverted(here.hessian + damping * unit * metric)[0] @ here.gradient
        if _no_worse(there := objective.at(guess, hessian=True), here):
            return there, damping / 30 if damping >= 10 else 0.0
        damping = max(10 * damping, 1.0)
    return None, damping


def _no_worse(there: Evaluation, here: Evaluation) -> bool:
    return there.value <= here.value + _ROUNDING * abs(here.value) + 1e-16


def _times_inverse(inverse: Array, pairs: list[tuple[Array, Array, float]], vector: Array) -> Array:
    multiples = []
    for step, change, bend in reversed(pairs):
        multiples.append(step @ vector / bend)
        vector = vector - multiples[-1] * change
    vector = inverse @ vector
    for (step, change, bend), multiple in zip(pairs, reversed(multiples)):
        vector += (multiple - change @ vector / bend) * step
    return vector
