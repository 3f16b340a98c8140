"""From arrays to a fitted process: check, collapse, search, condition."""

from typing import Literal

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError, suggestion
from betahat.rows.threads import single_threaded_blas, thread_map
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
from betahat.solvers.gp.posterior import Basis, Patch, Trend, fit_trend
from betahat.solvers.gp.process import Process
from betahat.solvers.gp.search import maximise_evidence
from betahat.solvers.gp.space import describe_space

# Both count distinct rows of inputs.
APPROXIMATE_PAST = 4_000
MOST_EXACT_ROWS = 20_000
LEAVE_OUT_CELLS = 100  # an approximate fit's leave-one-out figures come from so many cells
METHODS = ("auto", "exact", "approximate")

LeftOut = tuple[Ints, Array, Array]  # some distinct rows, their residuals, and 1 - their leverage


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
    """
    expression = parse(kernel, len(categorical))
    noise = _checked_noise(noise_variance)
    x, y, weight, count = _checked_rows(x, y, weight, count)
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
    fitted, gap = maximise_evidence(space, data, intercept, approximate, seed)
    if approximate:
        with single_threaded_blas():
            trend, evidence, left_out = _condition_approximately(fitted, data, intercept, seed)
    else:
        with blas_for(len(data)):
            trend, evidence, left_out = _condition_exactly(fitted, data, intercept)
    return Process(
        kernel=fitted.expression.text(),
        noise_variance=fitted.noise,
        log_evidence=float(evidence + data.within(fitted.noise)[0]),
        loo_error=_loo_error(left_out, data, group, y - offset, weight, count),
        effective_df=float(len(data) * (1 - left_out[2].mean())),
        optimality=gap,
        approximate=approximate,
        chosen=len(space.free) if set(space.settings) - {"variance", "noise"} else 0,
        tied=len(space.moved) > len(space.free),
        columns=columns,
        offset=offset,
        data=data,
        trend=trend,
    )


def _checked_noise(noise: float | None) -> float:
    if noise is None:
        return np.nan
    if not 0 < noise < np.inf:
        raise BetahatError(
            f"noise_variance must be a positive number, not {noise!r}; to interpolate, give a "
            "tiny one or leave it to be estimated"
        )
    return float(noise)


def _checked_rows(
    x: Array, y: Array, weight: Array | None, count: Array | None
) -> tuple[Array, Array, Array, Array]:
    """As float64, without the rows that carry no weight."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    weight, count = (
        np.ones(len(y)) if v is None else np.asarray(v, float) for v in (weight, count)
    )
    if not x.shape[1]:
        raise BetahatError("a Gaussian process needs at least one input; add a column")
    for name, values in [("an input", x), ("the response", y[:, None])]:
        if (bad := np.flatnonzero(~(np.abs(values) < 1e60).all(1))).size:
            raise BetahatError(
                f"{name} is NaN, infinite or above 1e60 in row {bad[0]}; mend or drop the row"
            )
    for name, values in [("weight", weight), ("count", count)]:
        if (bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))).size:
            raise BetahatError(f"the {name} of row {bad[0]} is {values[bad[0]]}; give 0 or more")
    if not (kept := (weight > 0) & (count > 0)).any():
        raise BetahatError("there are no rows to fit; give at least one whose weight is not zero")
    return x[kept], y[kept], weight[kept], count[kept]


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
    if method not in METHODS:
        raise BetahatError(f"there is no method {method!r}; {suggestion(str(method), METHODS)}")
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
) -> tuple[Trend, float, LeftOut]:
    basis = Basis(data.x[:0], np.empty((0, 0)), intercept)
    patch = Patch.of(kernel, data, basis)
    trend, evidence = fit_trend(basis, [patch.whitened(0)], len(data))
    return trend, evidence, _leave_out(patch, trend, np.arange(len(data)))


def _condition_approximately(
    kernel: Kernel, data: Observations, intercept: bool, seed: int
) -> tuple[Trend, float, LeftOut]:
    order = np.random.default_rng(seed).permutation(len(data))
    basis = vecchia.choose_basis(kernel, data, order, intercept)
    trend, evidence = fit_trend(basis, vecchia.whitened_rows(kernel, data, order, basis), len(data))
    atlas = vecchia.Atlas(kernel, data.x)

    def leave_out(cell: int) -> LeftOut:
        patch = Patch.of(kernel, data.take(atlas.rows(cell)), basis)
        return _leave_out(patch, trend, atlas.cells[cell])

    cells = vecchia.evenly(list(range(len(atlas.cells))), LEAVE_OUT_CELLS)
    rows, residual, unexplained = map(np.concatenate, zip(*thread_map(leave_out, cells)))
    return trend, evidence, (rows, residual, unexplained)


def _leave_out(patch: Patch, trend: Trend, rows: Ints) -> LeftOut:
    """For the patch's first rows, which are these rows of the data."""
    noise = patch.kernel.row_noise(patch.data.x, patch.data.weight)
    residual, unexplained = noise * patch.dual(trend), noise * patch.precision(trend)
    return rows, residual[: len(rows)], unexplained[: len(rows)].clip(0, 1)


def _loo_error(
    left_out: LeftOut, data: Observations, group: Ints, y: Array, weight: Array, count: Array
) -> float:
    """Leave out one occurrence of one row: its residual grows by 1 / (1 - leverage), where it
    has its weight's share of the leverage of all the rows at its input.
    """
    residual, unexplained = np.full((2, len(data)), np.nan)
    residual[left_out[0]], unexplained[left_out[0]] = left_out[1:]
    share = np.minimum(weight / data.weight[group], 1)
    divisor = 1 - share + share * unexplained[group]
    if not (known := divisor > 0).any():  # a lone row has nothing to be predicted from
        return np.inf
    errors = (y - data.y[group] + residual[group])[known] / divisor[known]
    return float(np.average(errors**2, weights=(weight * count)[known]))
