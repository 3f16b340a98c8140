"""One loop for every solver: take steps, record them, and judge where they ended."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from betahat import progress
from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.solvers.descent import steps
from betahat.solvers.descent.objectives import Penalised
from betahat.solvers.descent.space import Space
from betahat.solvers.likelihood.objective import Evaluation, Objective
from betahat.solvers.linear import Linear

NAMES = {
    "gradient": "Gradient descent",
    "cg": "Conjugate gradient",
    "newton": "Newton's method",
    "subgradient": "Subgradient descent",
}
_ROUNDING = 1e-13  # of the objective without slopes
_EXPLODED = 1e12  # times the first value


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    rate: float | None  # None to search
    tolerance: float
    max_steps: int
    standardize: bool  # whether the penalty, and a fixed rate, belong to standardised columns

    @property
    def as_written(self) -> bool:
        """A search has no rate to honour, so it works on standardised columns regardless."""
        return self.rate is not None and not self.standardize


@dataclass(frozen=True, eq=False)
class Task:
    loss: Objective
    space: Space
    size: float  # of the residuals without slopes: their root mean square, or 1 for classes
    l1: Array  # each column's weight in the penalty
    l2: Array
    optimum: Linear | None  # from the default solver, to judge by; None if there is none
    least_loss: float  # there


@dataclass(frozen=True, eq=False)
class Descent:
    linear: Linear
    loss: float  # the mean, without the penalty
    objective: Array  # at the start, and after each step
    optimality: Array
    converged: bool


@np.errstate(all="ignore")  # a rate that overflows is named
def descend(task: Task, method: Method, start: Array | None) -> Descent:
    """Minimise from `start`: (k, 1 + p) multiples of [1, x].

    Optimality is the length of the standardised gradient over `task.size`. A subgradient need not
    vanish, so there it is the objective's excess over its minimum, as a share of that.
    """
    space, rough = task.space, method.name == "subgradient"
    unit = 1.0 if method.standardize else space.scale
    objective = Penalised(task.loss, *map(space.of_slopes, (task.l1 / unit, task.l2 / unit**2)))
    curvature, null = 1 + objective.l2, task.size**2
    least = -np.inf
    if task.optimum:
        best = space.point(task.optimum.params.T, task.optimum.centre)
        least = task.least_loss + objective.penalty(best)

    def optimality(here: Evaluation) -> float:
        if rough:
            return max(here.value - least, 0.0) / max(least, 1e-9 * null)
        return float(np.sqrt(here.gradient**2 @ (1 / curvature))) / task.size

    if start is None and method.as_written:
        start = np.zeros(space.is_free.shape)
    first = np.zeros(len(space.free)) if start is None else space.point(start)
    history: list[tuple[float, float]] = []
    iterates = islice(_iterates(objective, task, method, first), method.max_steps + 1)
    for here in progress.track(iterates, NAMES[method.name], None):
        history.append((here.value, optimality(here)))
        exploded = not here.value < _EXPLODED * (history[0][0] + null)
        if history[-1][1] <= method.tolerance or exploded:
            break
    _refuse_divergence(method, history[0][0], here.value, null * (1 if rough else 1e-9))
    # Where columns are nearly collinear, a small gradient can still be far from the optimum.
    near = here.value - least <= max(method.tolerance, 10 * _ROUNDING) * null
    values, measures = np.array(history).T.copy()
    loss = task.loss.at(here.point).value
    converged = bool(measures[-1] <= method.tolerance and (rough or near))
    return Descent(space.linear(here.point), loss, values, measures, converged)


def _iterates(
    objective: Penalised, task: Task, method: Method, start: Array
) -> Iterator[Evaluation]:
    scale = 1 / (1 + objective.l2) if method.rate is None else np.ones(len(start))
    steer = task.space.as_written if method.as_written else scale.__mul__
    terrain = steps.Terrain(objective, steer, _ROUNDING * task.size**2)
    if method.name == "newton":
        return steps.newton(terrain, start, method.rate)
    if method.rate is not None:
        return steps.at_fixed_rate(terrain, start, method.rate)
    if method.name == "subgradient":
        smooth = Penalised(task.loss, 0 * objective.l1, objective.l2)
        return steps.subgradient_descent(terrain, start, smooth, objective.l1)
    search = steps.conjugate_gradient if method.name == "cg" else steps.gradient_descent
    return search(terrain, start)


def _refuse_divergence(method: Method, first: float, last: float, allowed_rise: float) -> None:
    if not np.isfinite(first):
        raise BetahatError("start is so large that the objective overflows; start nearer to 0")
    if method.rate is not None and not last <= first + allowed_rise:
        others = " or standardize=True" * (method.as_written and method.name != "newton")
        raise BetahatError(
            f"{NAMES[method.name]} diverges at learning_rate={method.rate:g}: the objective rose "
            f"from {first:.3g} to {last:.3g}; use a smaller rate, learning_rate='auto'{others}"
        )
