"""What every model of a numeric response offers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.arrays import Array
from betahat.models import predicting
from betahat.models.base import Estimator
from betahat.models.coefficients import as_frame
from betahat.models.inputs import AnyDesign
from betahat.models.result import Result
from betahat.models.settings import one_of
from betahat.rows.blocks import Rows

if TYPE_CHECKING:
    import polars as pl


class Regressor(Estimator):
    def predict(self, data: Any, unseen: str = "error", scale: str = "original") -> Array:
        """A prediction for each row; NaN where an input is missing and not filled.

        `unseen` ("error", "nan" or "average") is what a new level gets. `log(y) ~ ...` predicts
        the median of y; scale="model" gives log y.
        """
        rows = self._rows(data, unseen)
        values = predicting.over_new_rows(self._fit, rows, predicting.scores, self._fit.n_responses)
        return self._shaped(values, scale)

    def predict_interval(
        self,
        data: Any,
        level: float = 0.95,
        of: str = "observation",
        *,
        unseen: str = "error",
        scale: str = "original",
        sample_weight: Any = None,
    ) -> tuple[Array, Array]:
        """(lower, upper) for a new observation, or with of="mean" for the regression function.

        After a weighted fit an observation needs its weight: the same column of `data` for a
        formula, or `sample_weight` for arrays.
        """
        fitted, k = self._fit, self._fit.n_responses
        with_noise = one_of("of", of, ("observation", "mean")) == "observation"
        multiples = predicting.interval_spread(fitted.result, of, level)
        if with_noise and fitted.design.formula is None:
            predicting.require_weights(fitted.result, sample_weight is not None)
        rows = self._rows(data, unseen, weights=with_noise, sample_weight=sample_weight)
        both = predicting.over_new_rows(fitted, rows, partial(predicting.bounds, *multiples), 2 * k)
        ends = self._shaped(both[:, :k], scale), self._shaped(both[:, k:], scale)
        return np.minimum(*ends), np.maximum(*ends)  # a response such as -log(y) swaps them

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² on these rows, on the model's scale. A formula finds y among them."""
        return predicting.r_squared(self._fit, self._observed(X, y, sample_weight))

    def diagnostics(self, data: Any, y: Any = None, sample_weight: Any = None) -> pl.DataFrame:
        """A row per row, on the model's scale: fitted, residual, and influence where defined."""
        rows = self._observed(data, y, sample_weight, "nan")
        return as_frame(predicting.diagnostics(self._fit, rows))

    def _checked(self, result: Result, rows: Rows, design: AnyDesign) -> Result:
        from betahat.models.checks import residual_notes

        return replace(result, notes=(*result.notes, *residual_notes(result, rows, design)))

    def _shaped(self, values: Array, scale: str) -> Array:
        return self._on_scale(values[:, 0] if self._is_flat else values, scale)

    def _on_scale(self, values: Array, scale: str) -> Array:
        if one_of("scale", scale, ("original", "model")) == "original":
            return self._fit.design.original_scale(values)
        return values
