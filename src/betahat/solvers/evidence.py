"""The Bayesian linear model's prior precision α and noise variance σ², set by the evidence.

With λ = ασ² / Σw, m = n less one for a flat intercept, and Q = Σw × (y'Wy − Σ c² / (d + λ)):
−2 log evidence = m log 2πσ² + Σ log(1 + d / λ) + Q / σ² − Σ log w, plus log Σw with an intercept.
Whichever of α and σ² is free, the other follows from λ, so the search has one dimension.
MacKay (1992), Bayesian interpolation.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array
from betahat.solvers.moments import NEGLIGIBLE, Moments
from betahat.solvers.spectrum import Spectrum

_GRID = 200
_REFINEMENTS = 10  # each narrows the bracket 32 times


def interval_df(m: float, fitted: float, n_columns: float) -> float:
    """For Student's t, when the evidence has set the noise: m less the effective slopes.

    With more columns than rows, that share of a prediction's variance is the prior's, on which all
    m rows bear. Checked by simulation; a normal interval covers 84% at 30 rows by 30 columns.
    """
    return max(m - fitted, m * (1 - m / max(n_columns, 1)), min(m, 2))


@dataclass(frozen=True)
class Hyperparameters:
    penalty: float  # λ
    prior_precision: float
    noise_variance: float
    log_evidence: float
    edge: int = 0  # −1 or 1 if the evidence still rises as λ falls to 0 or grows without bound


@dataclass(frozen=True, eq=False)
class Evidence:
    found: Spectrum
    response: Moments
    intercept: bool
    prior_precision: float | None  # None if free
    noise_variance: float | None

    def best(self) -> Hyperparameters:
        if self.prior_precision and self.noise_variance:
            return self._at(self.prior_precision * self.noise_variance / self.response.weight)
        low, high = np.log(self._bounds())
        logs = np.linspace(low, high, _GRID)
        best = int(self._deviance(np.exp(logs)).argmin())
        slopes = self._slope(np.exp(logs[[0, -1]]))
        if best in (0, _GRID - 1) or (best > _GRID - 10 and slopes[1] <= 0):
            return self._at(float(np.exp(logs[-1 if best else 0])), 1 if best else -1)
        low, high = logs[best - 1], logs[best + 1]
        for _ in range(_REFINEMENTS):  # on the slope, since a maximum is too flat to find precisely
            logs = np.linspace(low, high, 33)
            rising = np.count_nonzero(self._slope(np.exp(logs[1:-1])) < 0)
            low, high = logs[rising], logs[rising + 1]
        return self._at(float(np.exp(low)))

    def _bounds(self) -> tuple[float, float]:
        """Wide enough that beyond them the fit no longer changes."""
        values = self.found.values[: self.found.rank]
        largest, smallest = (values[0], values[-1]) if len(values) else (1.0, 1.0)
        low, high = smallest * 1e-12, largest * 1e8
        if self.prior_precision:  # then λ stands for σ², which is at most about y's variance
            typical = (
                self.prior_precision * self._squares / self.response.weight / self.response.rows
            )
            low, high = typical * 1e-16, typical * 1e3
        return low, high

    def _at(self, penalty: float, edge: int = 0) -> Hyperparameters:
        penalties, weight = np.array([penalty]), self.response.weight
        noise = float(self._noise(penalties)[0])
        constant = self.intercept * np.log(weight) - self.response.log_weight
        evidence = -float(self._deviance(penalties)[0] + constant) / 2
        return Hyperparameters(
            penalty, self.prior_precision or penalty * weight / noise, noise, evidence, edge
        )

    def _deviance(self, penalties: Array) -> Array:
        noise = self._noise(penalties)
        volume = np.log1p(self._values / penalties[:, None]).sum(axis=1)
        return self._m * np.log(2 * np.pi * noise) + volume + self._misfit(penalties) / noise

    def _slope(self, penalties: Array) -> Array:
        """Of the deviance, in log λ."""
        gains, noise = 1 / (self._values + penalties[:, None]), self._noise(penalties)
        growth = self.response.weight * penalties * (gains**2 @ self._cross**2)
        slope = growth / noise - gains @ self._values
        return slope + (self._m - self._misfit(penalties) / noise) * bool(self.prior_precision)

    def _noise(self, penalties: Array) -> Array:
        if self.noise_variance:
            return np.full(len(penalties), self.noise_variance)
        if self.prior_precision:
            return penalties * self.response.weight / self.prior_precision
        return self._misfit(penalties) / self._m

    def _misfit(self, penalties: Array) -> Array:
        """Q, as what least squares leaves plus what shrinking adds, so that it never cancels."""
        least = self.found.rss(self.found.ridge_gains(np.zeros(1)))[0]
        shrunk = penalties[:, None] / (self._values + penalties[:, None])
        added = shrunk @ (self._cross**2 / self._values)
        return np.maximum(self.response.weight * (least + added), NEGLIGIBLE**2 * self._squares)

    @property
    def _squares(self) -> float:
        """The size of y: its variation, or failing that anything positive."""
        return self.response.weight * self.found.total or float(self.response.squares[0]) or 1.0

    @property
    def _m(self) -> float:
        return self.response.rows - self.intercept

    @property
    def _values(self) -> Array:
        return self.found.values[: self.found.rank]

    @property
    def _cross(self) -> Array:
        return self.found.cross[: self.found.rank]
