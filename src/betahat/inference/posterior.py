"""The Gaussian posterior of a linear model's parameters, held as the prior less what was learnt."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.inference.covariance import Covariance
from betahat.rows.matrix import Matrix, with_values
from betahat.solvers.conditioning import MOST_COLUMNS
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.linear import uncentred

Restate = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Posterior:
    """As `Covariance`, with no p × p matrix. The standardised slopes have the covariance

        V diag(variances) V' + prior × (I − V V'),

    and the predictor at the mean of x is independent of them.
    """

    centre: Array
    mean: Array  # of x − centre
    scale: Array
    directions: Array  # V, (p, r)
    variances: Array
    prior: float  # 0 if V is square
    level_variance: float
    df: float = np.inf  # finite if the noise variance was estimated

    kind: ClassVar[str] = "posterior"

    def variance(self, x: Matrix) -> Array:
        x, loadings = x.shifted(self.centre), self.directions / self.scale[:, None]
        scores = (x.times(loadings) - self.mean @ loadings) ** 2
        variance = self.level_variance + scores @ self.variances
        if self.prior:
            squared = Matrix(
                x.dense**2,
                None if x.sparse is None else with_values(x.sparse, x.sparse.data**2),
                x.order,
            )
            weights = self.scale**-2
            length = (
                squared.times(weights) - 2 * x.times(self.mean * weights) + self.mean**2 @ weights
            )
            variance += self.prior * (length - scores.sum(axis=1)).clip(min=0)
        return variance[:, None]

    def standard_errors(self, restate: Restate) -> Array:
        probe = np.arange(1.0, 2 + len(self.centre))[:, None]
        if not np.array_equal(restate(probe), probe):
            return self._dense().standard_errors(restate)
        squares = self.directions**2
        slopes = squares @ self.variances + self.prior * (1 - squares.sum(axis=1)).clip(min=0)
        intercept = self.variance(Matrix(np.zeros((1, len(self.centre)))))
        return np.sqrt(np.vstack([intercept, (slopes / self.scale**2)[:, None]]))

    def restated(self, restate: Restate | None) -> Array:
        return self._dense().restated(restate)

    def deviations(self, n: int, rng: np.random.Generator) -> Array:
        """(1 + p, n): draws of the multiples of [1, x − centre], less their mean."""
        normal = rng.standard_normal((1 + len(self.centre), n))
        narrowing = np.sqrt(self.variances) - np.sqrt(self.prior)
        along = (self.directions.T @ normal[1:]) * narrowing[:, None]
        slopes = (np.sqrt(self.prior) * normal[1:] + self.directions @ along) / self.scale[:, None]
        return uncentred(self.mean, np.vstack([np.sqrt(self.level_variance) * normal[0], slopes]))

    def _dense(self) -> Covariance:
        if (p := len(self.centre)) > MOST_COLUMNS:
            raise BetahatError(
                f"the covariance of {p:,} slopes would take {8e-9 * p * p:,.0f} GB; use "
                "coefficients(), predict_interval or sample"
            )
        matrix = np.zeros((1 + p, 1 + p))
        slopes = (self.directions * (self.variances - self.prior)) @ self.directions.T
        matrix[1:, 1:] = (slopes + self.prior * np.eye(p)) / self.scale / self.scale[:, None]
        matrix[0, 0] = self.level_variance
        matrix = uncentred(self.mean, uncentred(self.mean, matrix).T)
        return Covariance(Coordinates(self.centre), matrix[None], kind=self.kind)
