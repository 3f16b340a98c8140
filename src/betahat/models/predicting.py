"""Predictions, intervals and diagnostics for a numeric response, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.inference.distributions import critical_value
from betahat.inference.influence import influence
from betahat.models.coefficients import Columns, Fitted, NoSuchResult
from betahat.models.result import Result
from betahat.notes import warn
from betahat.rows.blocks import Block, Rows
from betahat.rows.matrix import Matrix
from betahat.rows.outputs import per_row
from betahat.solvers.moments import block_moments, merge_moments


def scores(result: Result, block: Block) -> Array:
    """(n, k): the predictor with the rows' offsets."""
    predictions = result.predictor.predict(block.x)
    return predictions if block.offset is None else predictions + block.offset[:, None]


def over_new_rows(
    fitted: Fitted, rows: Rows, function: Callable[[Result, Block], Array], width: int
) -> Array:
    """(rows in the data, width): function(result, block) for each block."""
    return per_row(rows, partial(_watched, fitted.result, function, rows.names, rows.place), width)


def interval_spread(result: Result, of: str, level: float) -> tuple[float, float]:
    """The multiples of the fit's standard error and of the noise's, if the fit can give them."""
    if of == "mean" and not result.has_mean_interval:
        raise NoSuchResult(
            "this fit has no interval for the mean, whose bias after a penalty or a selection is "
            "unknown; use of='observation', LeastSquares or BayesianLinear"
        )
    if of == "observation" and result.noise is None:
        raise NoSuchResult("this fit left no honest estimate of the noise, so it has no intervals")
    df = getattr(result.covariance or result.predictor, "df", np.inf)
    # Few groups or long lags blur the fit's error, but all the rows still measure the noise.
    noise_df = result.statistics["df_residual"] if result.hat else df
    return critical_value(level, df), critical_value(level, noise_df) if of == "observation" else 0


def bounds(of_fit: float, of_noise: float, result: Result, block: Block) -> Array:
    """(n, 2 k): the lower bounds, then the upper."""
    source: Any = result.covariance or result.predictor
    if getattr(source, "unknown", None) is not None:
        source = replace(source, unknown=None)
    squared = of_fit**2 * source.variance(block.x) if result.has_mean_interval else 0.0
    if of_noise and result.noise:
        squared = squared + of_noise**2 * result.noise.variance / block.weight_column
    centre, margin = scores(result, block), np.sqrt(squared)
    return np.hstack([centre - margin, centre + margin])


def diagnostics(fitted: Fitted, rows: Rows) -> Columns:
    names, n_responses = ["fitted", "residual"], fitted.n_responses
    if fitted.result.hat:
        names += ["leverage", "studentized", "cooks_distance"]
    if n_responses > 1:
        names = [f"{name}_{response}" for name in names for response in range(n_responses)]
    values = per_row(rows, partial(block_diagnostics, fitted.result), len(names))
    return dict(zip(names, np.asarray(values).T))


def block_diagnostics(result: Result, block: Block) -> Array:
    """On the model's scale. Leverage is that of one copy of a row with a count."""
    fitted = scores(result, block)
    residual = block.y.reshape(fitted.shape) - fitted
    if result.hat is None:
        return np.hstack([fitted, residual])
    weight = block.weight_column
    leverage = np.broadcast_to(weight * result.hat.variance(block.x), fitted.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        scaled = residual * np.sqrt(weight / (result.noise.variance if result.noise else np.nan))
    df = result.statistics["df_residual"]
    measures = influence(scaled, leverage, df, result.statistics["rows"] - df)
    return np.hstack([fitted, residual, leverage, *measures])


def r_squared(fitted: Fitted, rows: Rows) -> float:
    """1 − RSS / total, averaged over the responses. A constant response scores 1 or 0."""
    moments = rows.reduce(partial(_error_moments, fitted.result), merge_moments)
    if not moments.scatter.trace() < np.inf:
        rows.refuse_non_finite()
    k = len(moments.mean) // 2
    rss, total = moments.squares[:k], moments.scatter.diagonal()[k:]
    return float(np.mean(np.where(total > 0, 1 - rss / np.where(total > 0, total, 1), rss == 0)))


def require_weights(result: Result, rows_have_weights: bool) -> None:
    if result.noise and result.noise.weighted and not rows_have_weights:
        raise BetahatError(
            "this model was fitted with weights, so an interval for a new row needs its weight; "
            "pass sample_weight, or use of='mean'"
        )


@np.errstate(all="ignore")
def _error_moments(result: Result, block: Block) -> Any:
    errors = block.y.reshape(len(block), -1) - scores(result, block)
    return block_moments(Block(Matrix(errors), block.y, block.index, block.weight, block.count))


def _watched(
    result: Result,
    function: Callable[[Result, Block], Array],
    names: Sequence[str],
    place: Callable[[int], str],
    block: Block,
) -> Array:
    if result.dependencies and len(broken := result.dependencies.broken_by(block.x)):
        row, dependency = broken[0]
        warn(
            f"In {place(int(block.index[row]))}, "
            f"{names[result.dependencies.aliased[dependency]]!r} "
            "departs from the dependency for which it was left out; the prediction takes its "
            "effect to be 0, which the data never showed."
        )
    return function(result, block)
