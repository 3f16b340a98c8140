"""Mean losses as functions of a point in a `Space`, and the penalty that is added to them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array, Mask
from betahat.rows.blocks import Rows
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.descent.space import Space
from betahat.solvers.likelihood.families import family_for
from betahat.solvers.likelihood.objective import Evaluation, Likelihood, Objective
from betahat.solvers.moments import MOST_SUMMED_COLUMNS, moments_of
from betahat.solvers.samples import Held, Summed
from betahat.solvers.standardised import ColumnProblem, GramProblem

_MOST_HELD_CELLS = 1 << 22
_SLIGHT = 1e-7


@dataclass(frozen=True, eq=False)
class Squares:
    """Half the mean squared error. On tall data a step needs the moments, and no pass."""

    problem: GramProblem | ColumnProblem
    space: Space

    def at(self, point: Array, hessian: bool = False) -> Evaluation:
        problem, full = self.problem, self.space.unpack(point)[0]
        level, slopes = full[0], full[1:].copy()
        if isinstance(problem, GramProblem):
            full[1:] = problem.gram @ slopes - problem.cross
            squares = max(problem.total + slopes @ (full[1:] - problem.cross), 0.0)
        else:
            errors = problem.times(slopes) - problem.y
            full[1:], squares = problem.correlate(errors), problem.weight @ errors**2
        # The columns are centred, so the level's derivative is the level itself.
        return Evaluation(point, float(squares + level**2) / 2, full.take(self.space.free))


@dataclass(frozen=True, eq=False)
class LogLoss:
    """The mean negative log-likelihood. Each evaluation is a pass."""

    likelihood: Likelihood  # of the rows less the space's centre, with every param free
    space: Space

    @classmethod
    def of(cls, rows: Rows, mass: float, fitted: Mask, intercept: bool) -> LogLoss:
        """Few rows are held in memory, since there may be thousands of passes."""
        wide = rows.n_columns > MOST_SUMMED_COLUMNS
        if wide or rows.n_rows * rows.n_columns <= _MOST_HELD_CELLS:
            rows = rows.held(rows.gather())
        sample = Held.of(rows.gather(), rows, intercept) if wide else Summed(moments_of(rows))
        space = Space.of(sample.standardised(True, intercept), 0.0, fitted)
        if space.centre.any():
            centred = Coordinates(space.centre).apply_to_block
            small = rows.whole is not None and rows.whole.x.dense.size <= _MOST_HELD_CELLS
            rows = rows.held(centred(rows.gather())) if small else rows.map(centred)
        family = family_for(rows.n_classes)
        return cls(Likelihood(rows, family, np.arange(fitted.size), mass), space)

    def at(self, point: Array, hessian: bool = False) -> Evaluation:
        pull_back = self.space.pull_back
        found = self.likelihood.at(self.space.params(point).ravel(), hessian)
        second = None if found.hessian is None else pull_back(pull_back(found.hessian).T)
        is_free = self.space.is_free
        if second is not None and len(is_free) > 1 and is_free.any(axis=1).all():
            # Moving every class alike changes no probability; a slight curvature stops a drift.
            column = self.space.free % is_free.shape[1]
            second += _SLIGHT * (column == column[:, None])
        return Evaluation(point, found.value, pull_back(found.gradient), second)


@dataclass(frozen=True, eq=False)
class Penalised:
    """loss + Σ l1 |u| + Σ l2 u² / 2. The subgradient of |u| at 0 is taken to be 0."""

    loss: Objective
    l1: Array
    l2: Array

    def penalty(self, point: Array) -> float:
        return float(self.l1 @ abs(point) + self.l2 @ point**2 / 2)

    def at(self, point: Array, hessian: bool = False) -> Evaluation:
        found = self.loss.at(point, hessian)
        found.value += self.penalty(point)
        found.gradient += self.l1 * np.sign(point) + self.l2 * point
        if found.hessian is not None:
            found.hessian += np.diag(self.l2)
        return found
