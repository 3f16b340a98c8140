"""Firth's (1993) estimate for two classes: the maximum of log L + ½ log |X'WX|.

It is finite even where the classes are separated (Heinze and Schemper 2002), and free of the
leading term of maximum likelihood's bias.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat.arrays import Array
from betahat.rows.blocks import Block
from betahat.solvers.likelihood.families import Binomial
from betahat.solvers.likelihood.maximum import Problem
from betahat.solvers.likelihood.newton import Minimum, inverted, minimise
from betahat.solvers.likelihood.objective import Evaluation, Likelihood
from betahat.solvers.likelihood.passes import against_columns, scores_of

_QUASI_STEPS = 30
_TOLERANCE = 1e-22  # steps gain only a constant factor, so the last one can't be relied on


@dataclass(frozen=True, eq=False)
class Firth:
    """Each evaluation is two passes. The Hessian is the likelihood's, which BFGS then corrects."""

    likelihood: Likelihood
    n: float  # Σ count: weights are taken to have a mean of 1
    level: float  # log |H| at the start, so that the value has no units

    def at(self, point: Array, hessian: bool = False) -> Evaluation:
        likelihood = self.likelihood
        found = likelihood.at(point, hessian=True)
        assert found.hessian is not None
        if not np.isfinite(found.value) or not (inverse := inverted(found.hessian))[1]:
            return replace(found, value=np.inf)
        pull = partial(_pull, likelihood.params(point), likelihood.among_all(inverse[0]))
        found.value += (self.level - np.linalg.slogdet(found.hessian)[1]) / (2 * self.n)
        found.gradient -= likelihood.rows.reduce(pull)[likelihood.free] / likelihood.mass / self.n
        return found


def firth(problem: Problem, start: Array) -> Minimum:
    level = np.linalg.slogdet(problem.metric)[1]
    objective = Firth(problem.likelihood, problem.totals.rows, level)
    return minimise(objective, start, problem.metric, _QUASI_STEPS, _TOLERANCE)


def _pull(params: Array, inverse: Array, block: Block) -> Array:
    """Σ leverage × (½ − p) × [1, z]."""
    family = Binomial()
    residuals = family.misfit(scores_of(params, block), block.y)[1][0]
    leverage = family.curvature(residuals, block.y) * block.x.with_ones().quadratic(inverse)
    return against_columns(block.weighted(leverage * (0.5 - block.y + residuals)), block.x)
