"""What every model offers. A model adds its settings, as dataclass fields, and `_solve`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from betahat.arrays import Array
from betahat.formula.coding import Coding
from betahat.models import coefficients as tables
from betahat.models.coefficients import Fitted, NoSuchResult
from betahat.models.inputs import AnyDesign, ArrayDesign, new_rows, training_arrays
from betahat.models.result import Result
from betahat.models.scikit import ScikitProtocol, not_fitted
from betahat.models.settings import flag
from betahat.notes import Note, warn_about
from betahat.rows.blocks import Rows
from betahat.rows.threads import single_threaded_blas

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

    from betahat.report.summary import Summary
    from betahat.storage import FilePath

SUMMARY_ROWS = 24
_SMALL_CELLS = 1 << 18
_UNTHREADED_COLUMNS = 16  # BLAS starts no threads for so few


class Estimator(ScikitProtocol):
    title: ClassVar[str]  # the model in words
    _pairs_rows: ClassVar[bool] = False  # whether its work goes by pairs of rows
    intercept: bool

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        counts: Any = None,
        groups: Any = None,
        order: Any = None,
    ) -> Self:
        """Fit to arrays. The keywords take a value per row, and mean what they do in `bh.fit`."""
        intercept = flag("intercept", self.intercept)
        roles = {"sample_weight": sample_weight, "counts": counts, "groups": groups, "order": order}
        design, rows = training_arrays(X, y, intercept, self._response, **roles)
        return self._adopt(design, self._solved(rows, design))

    def summary(self, rows: int | None = SUMMARY_ROWS) -> Summary:
        """One screen: the model, the rows used, notes, coefficients and fit. Print it.

        A table of more than `rows` keeps the most important; None keeps all.
        """
        from betahat.models.describing import summary

        return summary(self.title, self._fit, rows)

    def coefficients(
        self, level: float = 0.95, expand: bool = False, exponentiate: bool = False
    ) -> pl.DataFrame:
        """A row per term. What has no honest value is null.

        `expand` restates centred powers and products as ordinary ones; `exponentiate` gives odds
        ratios.
        """
        return tables.as_frame(tables.coefficient_table(self._fit, level, expand, exponentiate))

    def test_terms(self) -> pl.DataFrame:
        """A joint Wald test of each term given all the others: F, or χ² for classes."""
        return tables.as_frame(tables.term_tests(self._fit))

    def statistics(self) -> dict[str, Any]:
        """Figures for the fit as a whole: those that apply."""
        from betahat.models.describing import statistics

        return statistics(self._fit.result)

    def plot(
        self,
        kind: str | None = None,
        data: Any = None,
        y: Any = None,
        *,
        ax: Any = None,
        inputs: str | Sequence[str] | None = None,
        standardize: bool = False,
        sample_weight: Any = None,
        response: int = 0,
    ) -> Figure:
        """A Matplotlib figure. Without `kind`, the one that suits the model.

        Args:
            kind: "fit", "effects", "surface", "boundary", "draws", "predicted", "residuals", "qq",
                "influence", "roc" or "calibration", which need `data`; or "coefficients", "path",
                "cv", "convergence" or "running_error".
            data: The rows to draw. For a model of arrays this is X, with `y` and `sample_weight`.
            ax: Axes to draw on; for "effects", one for each input.
            inputs: What to draw the fit along. By default, the inputs with the largest effects.
            standardize: Whether "coefficients" and "path" are per standard deviation in `data`.
            response: Which column of y to draw, if it had several.
        """
        from betahat.models.viewing import plot

        rows = {"y": y, "sample_weight": sample_weight, "response": response}
        return plot(self, kind, data, ax, inputs, standardize, **rows)

    def report(
        self,
        path: FilePath,
        data: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        response: int = 0,
    ) -> None:
        """Write one HTML page: the findings in words, notes, tables and plots of `data`."""
        from betahat.models.viewing import report

        report(self, path, data, y=y, sample_weight=sample_weight, response=response)

    def save(self, path: FilePath, updatable: bool = False) -> None:
        """Write one file for `bh.load`. `updatable` adds the sums that `partial_fit` needs."""
        from betahat.models.saving import save

        save(self, path, updatable)

    @property
    def coef_(self) -> Array:
        slopes = self._fit.estimates[1:].T.copy()
        return slopes[0] if self._is_flat else slopes

    @property
    def intercept_(self) -> Any:
        levels = self._fit.estimates[0].copy()
        return levels[0] if self._is_flat else levels

    @property
    def covariance_(self) -> Array:
        """Of the estimates, in the order of `coefficients()`."""
        return tables.covariance_matrix(self._fit)

    @property
    def notes_(self) -> Sequence[Note]:
        return list(self._fit.result.notes)

    @property
    def formula_(self) -> str | None:
        return self._fit.design.formula

    @property
    def n_features_in_(self) -> int:
        return self._fit.design.n_columns

    @property
    def feature_names_in_(self) -> Any:
        design = self._fit.design
        if isinstance(design, ArrayDesign) and not design.frame_names:
            raise NoSuchResult("X had no column names")
        return np.array(design.names, object)

    def __getattr__(self, name: str) -> Any:
        """The fitted attributes that only some models have, such as `penalty_`."""
        if isinstance(known := getattr(type(self), name, None), property):
            return known.__get__(self)  # to raise its own error
        if name.endswith("_") and not name.startswith("_"):
            result = self._fit.result
            found = {"path_": result.path, **result.attributes}.get(name)
            if found is not None:
                return found
        raise AttributeError(f"this {type(self).__name__} has no attribute {name!r}")

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        """Check the settings and fit. Changes nothing, so that folds can call it side by side."""
        raise NotImplementedError

    def _solved(self, rows: Rows, design: AnyDesign) -> Result:
        """On small data BLAS's threads gain nothing, and on a busy machine they cost tenfold."""
        small = rows.n_rows * rows.n_columns <= _SMALL_CELLS and not self._pairs_rows
        if not small or rows.n_columns <= _UNTHREADED_COLUMNS:
            return self._solve(rows, design)
        with single_threaded_blas():
            return self._solve(rows, design)

    def _coding(self) -> Coding:
        """How a formula's terms become columns for this model."""
        return "reference"

    def _checked(self, result: Result, rows: Rows, design: AnyDesign) -> Result:
        """The result with whatever a look at the residuals adds. Only `bh.fit` asks."""
        return result

    def _adopt(self, design: AnyDesign, result: Result) -> Self:
        warn_about(result.notes)
        self._fitted = Fitted(design, result)
        return self

    def _rows(self, data: Any, unseen: str = "error", **wanted: Any) -> Rows:
        return new_rows(self._fit.design, data, type(self).__name__, unseen, **wanted)

    def _observed(self, data: Any, y: Any, sample_weight: Any, unseen: str = "error") -> Rows:
        """New rows with their responses and weights."""
        roles = {"y": y, "sample_weight": sample_weight}
        return self._rows(data, unseen, response=True, weights=True, **roles)

    @property
    def _fit(self) -> Fitted:
        if (fitted := vars(self).get("_fitted")) is None:
            raise not_fitted(type(self).__name__)
        return fitted

    @property
    def _is_flat(self) -> bool:
        """Whether there is one response, given as a plain vector."""
        return not self._fit.design.classes and not self._fit.response_shape
