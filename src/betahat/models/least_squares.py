"""Ordinary and weighted least squares."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.formula.coding import Coding
from betahat.inference.covariance import Covariance
from betahat.inference.gaussian import fit_statistics
from betahat.inference.sandwich import ERRORS, Scores, error_kind, sandwich
from betahat.models.coefficients import Fitted, joint_tests
from betahat.models.collinearity import aliased_note, inflation_notes
from betahat.models.inputs import AnyDesign
from betahat.models.result import Noise, Result
from betahat.models.settings import count, one_of
from betahat.models.single_pass import with_losses
from betahat.models.stepping import SolverSettings, one_response
from betahat.models.summing import Summing, needs_old_rows
from betahat.models.sums import Data, Sums
from betahat.notes import Note
from betahat.rows.blocks import Block, Rows
from betahat.rows.matrix import Matrix
from betahat.solvers.conditioning import MOST_COLUMNS
from betahat.solvers.least_squares import FEW_CELLS, Solution, least_squares
from betahat.solvers.linear import Linear
from betahat.solvers.minimum_norm import MOST_CELLS, MOST_WORK, minimum_norm, minimum_norm_of
from betahat.solvers.moments import ALWAYS_SUMMED, NEGLIGIBLE, Moments, moments_of


@dataclass(eq=False, repr=False, kw_only=True)
class LeastSquares(SolverSettings, Summing):
    """Minimise Σ w (y − b₀ − x'b)²: maximum likelihood under Gaussian noise.

    Args:
        errors: "auto" (clustered with `groups`, Newey–West with `order`, else classical),
            "classical", or "HC0" to "HC3" for uneven variance.
        lags: For Newey–West errors; by default chosen from the data.
        solver: "auto", or "gradient" or "cg", with the settings of `SolverSettings`.
        standardize: Whether a named solver's fixed rate belongs to standardised columns.
        intercept: Whether to fit a constant.
    """

    errors: str = "auto"
    lags: int | None = None
    standardize: bool = True
    intercept: bool = True

    title: ClassVar[str] = "Least squares"
    _response: ClassVar[str] = "numbers"

    def _coding(self) -> Coding:
        return "literal" if self._steps_as_written else "reference"

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        if self._method() is None:
            return self._directly(rows, design)
        sample = one_response(rows, design)
        return self._descend_squares(self._directly(rows, design), sample, design)

    def _directly(self, rows: Rows, design: AnyDesign) -> Result:
        kind = error_kind(one_of("errors", self.errors, ERRORS), rows)
        lags = None if self.lags is None else count("lags", self.lags)
        if rows.n_columns + design.intercept > rows.n_rows > 1:
            result = _minimum_norm(rows, design)
            if rows.n_columns <= ALWAYS_SUMMED and kind == "classical":  # for `partial_fit`
                result.sums = Sums([moments_of(rows)], rows.n_rows, rows.weighted)
            return result
        if rows.n_columns > MOST_COLUMNS:
            raise BetahatError(
                f"{design.explain_width()}, and least squares takes at most {MOST_COLUMNS:,}; "
                "leave out identifiers, or use Lasso"
            )
        moments = moments_of(rows)
        # Expanding centred powers cancels digits, so a formula needs the last ones.
        polish = design.formula is not None and rows.n_rows * rows.n_columns <= FEW_CELLS
        solution = least_squares(rows, moments, rows.n_columns, design.intercept, polish)
        result = _classical(solution, moments, design, rows.weighted)
        if kind != "classical" and result.covariance:
            return _robust(result, solution, rows, design, kind, lags)
        result.sums = Sums([moments], rows.n_rows, rows.weighted)
        return result

    def _n_cells(self) -> int:
        if one_of("errors", self.errors, ERRORS) not in ("auto", "classical"):
            raise needs_old_rows(f"errors={self.errors!r}", "classical errors")
        return 1

    def _from_data(self, data: Data, design: AnyDesign) -> Result:
        sums: Any = data.sums
        moments, p = data.whole.moments, design.n_columns  # type: ignore[union-attr]
        if p + design.intercept > sums.n_rows > 1:
            result = _wide(*minimum_norm_of(moments, p, design.intercept), sums.n_rows, design)
        else:
            solution = least_squares(None, moments, p, design.intercept)
            result = with_losses(_classical(solution, moments, design, data.weighted), solution)
        return self._descend_squares(replace(result, sums=sums), data.whole, design)


def _classical(solution: Solution, moments: Moments, design: AnyDesign, weighted: bool) -> Result:
    found, rss, p = solution.conditioned, solution.rss, design.n_columns
    df, hat = moments.rows - found.rank, Covariance(found.coordinates, solution.inverse[None])
    result = Result(
        solution.linear,
        fit_statistics(moments, rss, solution.total, found.rank, design.intercept),
        hat=hat,
        dependencies=found.dependencies,
        sample=(
            moments.weight,
            *moments.mean[p:].tolist(),
            *moments.scatter.diagonal()[p:].tolist(),
        ),
    )
    if df > 0:
        result.noise = Noise(rss / df, weighted)
        matrix = result.noise.variance[:, None, None] * solution.inverse
        result.covariance = Covariance(found.coordinates, matrix, df)
    notes = [aliased_note(design, found.dependencies)] if found.dependencies else []
    if df <= 0 or np.count_nonzero(rss <= NEGLIGIBLE**2 * moments.squares[p:]):
        notes.append(_exact_note(result, df))
    elif design.intercept:
        root = (
            found.coordinates.centred(solution.inverse)
            if found.coordinates.weak is not None
            else None
        )
        inverse = solution.inverse if root is None else found.coordinates.centred(root.T)
        notes += inflation_notes(design, inverse.diagonal()[1:] * moments.scatter.diagonal()[:p])
    result.notes = tuple(notes)
    return result


def _exact_note(result: Result, df: float) -> Note:
    if df <= 0:
        cause = "There are no more rows than coefficients, so there are no standard errors."
    elif np.isnan(result.statistics["r_squared"]).any():
        cause = "The response is constant, so R² and the tests mean nothing."
    else:
        cause = (
            "Only rounding is left, so the tests mean nothing. Was the response computed from the "
            "terms?"
        )
    return Note("exact_fit", f"The fit passes through every row. {cause}")


def _robust(
    result: Result, solution: Solution, rows: Rows, design: AnyDesign, kind: str, lags: int | None
) -> Result:
    n, found = result.statistics["rows"], solution.conditioned
    by_response = []
    for response in range(len(solution.rss)):
        residuals = partial(_weighted_residuals, solution.linear, response)
        leverage = partial(_leverage, solution.inverse)
        scores = Scores(
            found.coordinates, solution.inverse, residuals, leverage, n, found.rank, n - found.rank
        )
        scores = replace(
            scores, precision=attrgetter("weight_column"), noise=solution.rss[response] / scores.df
        )
        by_response.append(sandwich(rows, scores, kind, lags))
        lags = by_response[0].statistics.get("lags")  # type: ignore[assignment]
    first = by_response[0]
    matrix = np.concatenate([each.covariance.matrix for each in by_response])
    result = replace(result, covariance=replace(first.covariance, matrix=matrix))
    result.notes += first.notes
    # The classical F would contradict the robust errors beside it.
    tests = joint_tests(Fitted(design, result), [1 + np.arange(design.n_columns)])[0]
    statistics = [test.statistic for test in tests]
    result.statistics |= first.statistics | {
        "f_statistic": statistics if len(tests) > 1 else statistics[0]
    }
    return result


def _weighted_residuals(linear: Linear, response: int, block: Block) -> Array:
    residuals = (block.target.reshape(len(block), -1) - linear.predict(block.x))[:, [response]]
    return residuals * block.weight_column


def _leverage(inverse: Array, block: Block, z: Matrix) -> Array:
    return z.quadratic(inverse) * block.weight_column[:, 0]


def _minimum_norm(rows: Rows, design: AnyDesign) -> Result:
    cells = rows.n_rows * rows.n_columns
    if cells > MOST_CELLS or cells * rows.n_rows > MOST_WORK:
        raise BetahatError(
            f"{design.explain_width()}, for {rows.n_rows:,} rows: too many to determine, and too "
            "large for a minimum-norm fit; leave out identifiers, or use Lasso"
        )
    return _wide(*minimum_norm(rows, design.intercept), rows.n_rows, design)


def _wide(
    linear: Linear, moments: Moments, rss: Array, rank: int, n_rows: int, design: AnyDesign
) -> Result:
    total = moments.scatter.diagonal() if design.intercept else moments.squares
    statistics: dict[str, Any] = fit_statistics(moments, rss, total, rank, design.intercept)
    note = Note(
        "aliased",
        f"There are more columns ({design.n_columns:,}) than {n_rows:,} rows can determine. Of "
        "all the best fits this has the smallest standardised coefficients, and it has no "
        "standard errors. Ridge or Lasso will predict better.",
    )
    kept = ("rows", "df_residual", "r_squared", "noise_variance_ml")
    return Result(linear, {key: statistics.get(key, math.nan) for key in kept}, (note,))
