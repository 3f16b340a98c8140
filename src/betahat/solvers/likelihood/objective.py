"""What a solver minimises: the mean negative log-likelihood, as a function of a flat vector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from betahat.arrays import Array, Ints
from betahat.rows.blocks import Rows
from betahat.solvers.likelihood.families import Family
from betahat.solvers.likelihood.passes import loss_sums


@dataclass(eq=False, slots=True)
class Evaluation:
    point: Array
    value: float
    gradient: Array
    hessian: Array | None = None


class Objective(Protocol):
    def at(self, point: Array, hessian: bool = False) -> Evaluation: ...


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Σ mass × −log p(y) / Σ mass. A point holds the free params; the others are 0."""

    rows: Rows
    family: Family
    free: Ints  # positions in the flattened (k, 1 + p) params
    mass: float

    def at(self, point: Array, hessian: bool = False) -> Evaluation:
        """One pass."""
        value, gradient, *second = loss_sums(
            self.rows, self.family, self.params(point), 1 + hessian
        )
        found = Evaluation(point, value / self.mass, gradient.take(self.free) / self.mass)
        if hessian:
            found.hessian = self.among_free(second[0]) / self.mass
        return found

    def params(self, point: Array) -> Array:
        params = np.zeros((self.family.n_scores, 1 + self.rows.n_columns))
        params.put(self.free, point)
        return params

    def among_free(self, matrix: Array) -> Array:
        all_free = len(matrix) == len(self.free)
        return matrix if all_free else matrix.take(self.free, 0).take(self.free, 1)

    def among_all(self, matrix: Array) -> Array:
        """The reverse of `among_free`, with zeros for the params that are not free."""
        size = self.family.n_scores * (1 + self.rows.n_columns)
        if size == len(matrix):
            return matrix
        padded = np.zeros((size, size))
        padded[np.ix_(self.free, self.free)] = matrix
        return padded


@dataclass(frozen=True, eq=False)
class WithPrior:
    """An objective plus (point − mean)' precision (point − mean) / 2."""

    objective: Objective
    mean: Array
    precision: Array

    def at(self, point: Array, hessian: bool = False) -> Evaluation:
        found, pull = self.objective.at(point, hessian), self.precision @ (point - self.mean)
        found.value += float(pull @ (point - self.mean)) / 2
        found.gradient += pull
        if found.hessian is not None:
            found.hessian += self.precision
        return found
