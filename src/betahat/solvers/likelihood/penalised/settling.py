"""Solving for several nearby penalties at once, on columns few enough for a Hessian.

Each step minimises the penalty plus a quadratic model of the loss (Lee, Sun and Saunders 2014).
The penalties share every pass, which makes it a matrix product, and share a Hessian for many
steps; Anderson's (1965) extrapolation makes up for its being out of date.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.solvers.likelihood.penalised.scaled import Scaled

MOST_PARAMS = 3000
_MOST_HESSIANS = 60
_ROUNDING = 1e-15  # of a gradient
_MEMORY = 6
_DAMPING = 1e-8  # of the Hessian's diagonal. It only guides the steps, so the optimum stays put


class Model(Protocol):
    def minimum(self, which: Ints, points: Array, gradients: Array) -> Array:
        """For these penalties, the model's optimum given the loss's gradients at `points`."""


@dataclass(eq=False, slots=True)
class Batch:
    """A row for each penalty, with the params flattened."""

    points: Array
    losses: Array
    gradients: Array
    l1: Array
    l2: Array

    @classmethod
    def at(cls, problem: Scaled, points: Array, l1: Array, l2: Array) -> Batch:
        losses, gradients = problem.at(points.reshape(len(points), problem.family.n_scores, -1))
        return cls(points, losses, gradients.reshape(points.shape), l1, l2)

    def objectives(self) -> Array:
        sizes = abs(self.points)
        return self.losses + np.vecdot(sizes, self.l1 + self.l2 * sizes / 2)

    def violations(self) -> Array:
        """How far each param's gradient is from its condition for an optimum."""
        slopes = self.gradients + self.l2 * self.points
        at_zero = np.maximum(abs(slopes) - self.l1, 0)
        return np.where(self.points == 0, at_zero, abs(slopes + np.copysign(self.l1, self.points)))

    def gaps(self) -> Array:
        """To first order, a bound on the duality gap at the rescaled residuals."""
        violations, sizes = self.violations(), abs(self.points)
        return np.vecdot(violations, sizes) + violations.max(axis=1) * (1 + sizes.sum(axis=1))

    def unsettled(self, shares: Array, null_loss: float) -> Mask:
        """Whether a gap exceeds its share of the null loss, or of a far smaller objective."""
        allowed = shares * np.minimum(null_loss, 20 * self.objectives())
        return self.gaps() > np.maximum(allowed, _ROUNDING * (1 + abs(self.points).sum(axis=1)))

    def take(self, which: Ints) -> Batch:
        return Batch(*(getattr(self, name)[which] for name in self.__slots__))

    def put(self, which: Ints, other: Batch) -> None:
        self.points[which], self.losses[which] = other.points, other.losses
        self.gradients[which] = other.gradients


class Workspace:
    """Memory that one batch leaves to the next: fresh pages cost more than filling them."""

    def __init__(self) -> None:
        self._cells = np.empty(0)

    def of(self, size: int) -> Array:
        if len(self._cells) < size:
            self._cells = np.empty(4 * size)  # pages cost nothing until they are written
        return self._cells


def settle(problem: Scaled, batch: Batch, tolerances: Array, workspace: Workspace) -> None:
    """Move the batch to its optima, to within these gaps."""
    shape, size = (problem.family.n_scores, -1), batch.points.shape[1]
    patience = 10 + min(size // 25, 20)  # steps, before a new Hessian is the better buy
    null_loss, stuck = problem.totals.entropy, np.zeros(len(tolerances), bool)
    for _ in range(_MOST_HESSIANS):
        if not len(left := np.flatnonzero(batch.unsettled(tolerances, null_loss) & ~stuck)):
            return
        hessian = problem.hessian(batch.points[left[len(left) // 2]].reshape(shape))
        hessian.flat[:: size + 1] = hessian.diagonal().clip(min=1e-30) * (1 + _DAMPING)
        some = batch.take(left)
        _iterate(problem, _model(hessian, some, workspace), some, tolerances[left], patience)
        gain = batch.objectives()[left] - some.objectives()
        stuck[left] = (abs(gain) < _ROUNDING) & (some.gaps() > batch.gaps()[left] / 2)
        stuck[left] &= left == left[len(left) // 2]  # only that one had its own Hessian
        batch.put(left, some)


def _model(hessian: Array, batch: Batch, workspace: Workspace) -> Model:
    if not batch.l1.any():
        return RidgeModel(hessian, batch.l2)
    from betahat.solvers.likelihood.penalised.lasso_model import LassoModel

    return LassoModel(hessian, batch.l1, batch.l2, workspace.of(batch.l1.size * (len(hessian) + 1)))


class RidgeModel:
    """With H + L = RR' for the middle penalty's L, and R⁻¹LR⁻ᵀ = Q diag(d) Q', one decomposition
    gives (H + tL)⁻¹ = V diag(1 / (1 + (t − 1) d)) V' for every penalty, where V = R⁻ᵀQ.
    """

    def __init__(self, hessian: Array, l2: Array) -> None:
        middle = l2[len(l2) // 2]
        scale = (hessian.diagonal() + middle) ** -0.5
        scaled = (hessian + np.diag(middle)) * scale * scale[:, None]
        self._vectors = np.linalg.inv(np.linalg.cholesky(scaled).T) * scale[:, None]
        self._l2, self._gains = l2, np.ones_like(l2)
        if len(l2) > 1 and middle.any():
            root = self._vectors * np.sqrt(middle)[:, None]
            values, rotation = np.linalg.eigh(root.T @ root)
            ratios = l2.sum(axis=1) / middle.sum()
            self._vectors = self._vectors @ rotation
            self._gains = 1 / (1 + np.outer(ratios - 1, values.clip(0, 1)))

    def minimum(self, which: Ints, points: Array, gradients: Array) -> Array:
        slopes = gradients + self._l2[which] * points
        return points - (slopes @ self._vectors * self._gains[which]) @ self._vectors.T


def _iterate(problem: Scaled, model: Model, batch: Batch, tolerances: Array, steps: int) -> None:
    """A step that doesn't lower the objective is retried without extrapolation, ever shorter."""
    (count, size), null_loss = batch.points.shape, problem.totals.entropy
    live, lengths, objectives = np.arange(count), np.ones(count), batch.objectives()
    targets, moves = np.zeros((2, count, _MEMORY, size))  # the latest ones, in a ring
    for step in range(steps):
        here = batch.take(live)
        target = model.minimum(live, here.points, here.gradients)
        move, short = target - here.points, lengths[live] < 1
        forgetting = live[short] if step else live
        targets[live, step % _MEMORY], moves[live, step % _MEMORY] = target, move
        targets[forgetting] = targets[forgetting, step % _MEMORY, None]
        moves[forgetting] = moves[forgetting, step % _MEMORY, None]
        trial = _extrapolated(target, move, targets[live], moves[live])
        trial[(trial * target <= 0) & (here.l1 > 0)] = 0
        trial[short] = here.points[short] + lengths[live[short], None] * move[short]
        there = Batch.at(problem, trial, here.l1, here.l2)
        reached = there.objectives()
        better = reached <= objectives[live] * (1 + 1e-13) + _ROUNDING / 2
        batch.put(live[better], there.take(np.flatnonzero(better)))
        objectives[live[better]] = reached[better]
        lengths[live] = np.where(better, 1.0, np.minimum(0.5, lengths[live] / 3))
        if not len(live := live[~better | there.unsettled(tolerances[live], null_loss)]):
            return


def _extrapolated(target: Array, move: Array, targets: Array, moves: Array) -> Array:
    """The mix of recent targets whose moves most nearly cancel."""
    changes = move[:, None] - moves
    products = changes @ changes.mT
    diagonal = np.einsum("bii->bi", products)
    diagonal += 1e-8 * diagonal + 1e-200
    shares = np.linalg.solve(products, changes @ move[:, :, None])
    return target - (shares.mT @ (target[:, None] - targets))[:, 0]
