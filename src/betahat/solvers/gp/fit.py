"""From arrays to a fitted process: collapse, search, condition."""

from typing import Literal

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError
from betahat.rows.threads import single_threaded_blas, thread_map
from betahat.solvers.evidence import interval_df
from betahat.solvers.gp import vecchia
from betahat.solvers.gp.exact import blas_for
from betahat.solvers.gp.expression import Expression, parse
from betahat.solvers.gp.kernels import Kernel
from betahat.solvers.gp.observations import (
    Observations,
    collapse,
    describe_columns,
    weighted_mean,
)
from betahat.solvers.gp.posterior import Patch, Trend, TrendBasis, fit_trend
from betahat.solvers.gp.process import Process
from betahat.solvers.gp.search import maximise_evidence
from betahat.solvers.gp.space import describe_space

# Both count distinct rows of inputs.
APPROXIMATE_PAST = 4_000
MOST_EXACT_ROWS = 20_000
LEAVE_OUT_CELLS = 100  # an approximate fit's leave-one-out figures come from so many cells
METHODS = ("auto", "exact", "approximate")


def fit_process(
    x: Array,
    y: Array,
    *,
    kernel: str,
    noise_variance: float | None,
    method: Literal["auto", "exact", "approximate"],
    weight: Array | None,
    count: Array | None,
    inputs: Ints,
    categorical: Mask,
    intercept: bool,
    standardize: bool,
    seed: int,
) -> Process:
    """Fit y = mean + f(x) + noise, choosing by the evidence whatever is not given.

    Column j belongs to input `inputs[j]`, whose columns share a length scale. Row i occurred
    `count[i]` times, with noise variance `noise_variance / weight[i]`. With `intercept` the mean
    is a constant with a flat prior, and otherwise zero. `standardize` affects only `linear`.
    Every value is finite, and every weight and count above zero.
    """
    expression = parse(kernel, len(categorical))
    noise = np.nan if noise_variance is None else noise_variance
    weight, count = (np.ones(len(y)) if values is None else values for values in (weight, count))
    _check_free_values(expression, noise, count.sum())
    # A flat mean absorbs a linear term's origin, so centring it only saves digits.
    centred = intercept and (standardize or not _multiplies_linear(expression))
    columns = describe_columns(
        x, weight * count, inputs, categorical, centred=centred, scaled=standardize
    )
    offset = float(weighted_mean(y, weight * count)) if intercept else 0.0
    data, group = collapse(x - columns.centre, y - offset, weight, count)
    approximate = _must_approximate(method, len(data), expression)
    space = describe_space(Kernel(expression, noise, columns), data, intercept)
    choice = maximise_evidence(space, data, intercept, approximate, seed)
    fitted = choice.kernel
    if approximate:
        with single_threaded_blas():
            trend, evidence, left_out = _condition_approximately(fitted, data, intercept, seed)
    else:
        with blas_for(len(data)):
            trend, evidence, left_out = _condition_exactly(fitted, data, intercept)
    residual, room = data.uncollapse(left_out, group, y - offset, weight)
    rss, total, loo_error = (
        _mean_square(errors, weight * count, np.isfinite(residual))
        for errors in (residual, y - offset, residual / room)
    )
    fitted_df, linear_df = float(len(data) * (1 - np.nanmean(left_out[:, 1]))), np.inf
    if noise_variance is None:
        linear_df = interval_df(count.sum() - intercept, fitted_df - intercept, x.shape[1])
    return Process(
        kernel=fitted.expression.text(),
        noise_variance=fitted.noise,
        log_evidence=float(evidence + data.within(fitted.noise)[0]),
        r_squared=1 - rss / total if total else np.nan,
        loo_error=loo_error,
        effective_df=fitted_df,
        optimality=choice.gap,
        noise_assumed=choice.noise_assumed,
        approximate=approximate,
        chosen=len(space.free) if set(space.settings) - {"variance", "noise"} else 0,
        tied=len(space.moved) > len(space.free),
        columns=columns,
        offset=offset,
        data=data,
        trend=trend,
        linear_df=linear_df,
    )


def _check_free_values(expression: Expression, noise: float, rows: float) -> None:
    if rows <= 1 and np.isnan(np.append(expression.values, noise)).any():
        raise BetahatError(
            "1 sample (row) can't tell signal from noise; give more rows, or fix noise_variance "
            "and every value in the kernel"
        )


def _multiplies_linear(expression: Expression) -> bool:
    products = (term for term in expression.terms if len(term) > 1)
    return any(expression.parts[i].name == "linear" for term in products for i in term)


def _must_approximate(method: str, n: int, expression: Expression) -> bool:
    if method == "exact" and n > MOST_EXACT_ROWS:
        raise BetahatError(
            f"an exact Gaussian process on {n:,} distinct rows needs {16e-9 * n**2:,.1f} GB of "
            f"memory, and the limit is {MOST_EXACT_ROWS:,} rows; use method='approximate'"
        )
    approximate = method == "approximate" or (method == "auto" and n > APPROXIMATE_PAST)
    if approximate and any(part.name == "periodic" for part in expression.parts):
        raise BetahatError(
            f"the approximation (the default past {APPROXIMATE_PAST:,} distinct rows; here there "
            f"are {n:,}) can't serve a periodic kernel: it conditions on the nearest rows, and "
            "would miss those a whole period away; use method='exact' (up to "
            f"{MOST_EXACT_ROWS:,} rows), or fourier() terms in a linear model"
        )
    return approximate


def _condition_exactly(
    kernel: Kernel, data: Observations, intercept: bool
) -> tuple[Trend, float, Array]:
    """The trend, the log evidence, and `Patch.leave_out` for every row."""
    basis = TrendBasis(data.x[:0], np.empty((0, 0)), intercept)
    patch = Patch.of(kernel, data, basis)
    trend, evidence = fit_trend(basis, [patch.whitened(0)], len(data))
    return trend, evidence, patch.leave_out(trend)


def _condition_approximately(
    kernel: Kernel, data: Observations, intercept: bool, seed: int
) -> tuple[Trend, float, Array]:
    """The same, but only some cells' rows are left out in turn; the rest have NaN."""
    order = np.random.default_rng(seed).permutation(len(data))
    basis = vecchia.choose_basis(kernel, data, order, intercept)
    trend, evidence = fit_trend(basis, vecchia.whitened_rows(kernel, data, order, basis), len(data))
    atlas, left_out = vecchia.Atlas(kernel, data.x), np.full((len(data), 2), np.nan)

    def leave_out(cell: int) -> None:
        patch, own = Patch.of(kernel, data.take(atlas.rows(cell)), basis), atlas.cells[cell]
        left_out[own] = patch.leave_out(trend)[: len(own)]

    list(thread_map(leave_out, vecchia.evenly(list(range(len(atlas.cells))), LEAVE_OUT_CELLS)))
    return trend, evidence, left_out


def _mean_square(values: Array, weight: Array, among: Mask) -> float:
    """Over the values that are known; NaN if none is."""
    known = among & np.isfinite(values)
    return float(np.average(values[known] ** 2, weights=weight[known])) if known.any() else np.nan
