"""Whole-model statistics under Gaussian noise, as R's `lm` counts them."""

from __future__ import annotations

import math
from typing import Any

from betahat.arrays import Array
from betahat.solvers.moments import NEGLIGIBLE, Moments


def fit_statistics(
    moments: Moments, rss: Array, total: Array, rank: float, intercept: bool
) -> dict[str, Any]:
    """For a fit with `rank` parameters. Several responses give a list for each figure."""
    n = moments.rows
    counts = {"rows": whole(n), "df_residual": whole(n - rank)}
    total = total * (total > NEGLIGIBLE**2 * moments.squares[-len(total) :])  # else only rounding
    each = [_figures(moments, *sums, rank, intercept) for sums in zip(rss.tolist(), total.tolist())]
    return counts | (each[0] if len(each) == 1 else {k: [one[k] for one in each] for k in each[0]})


def log_likelihood(moments: Moments, rss: float) -> float:
    """At the maximum-likelihood noise variance, RSS / n."""
    n = moments.rows
    if rss <= 0:
        return math.inf
    return (moments.log_weight - n * (math.log(2 * math.pi * rss / n) + 1)) / 2


def whole(value: float) -> float:
    return int(value) if value == int(value) else value


def _figures(
    moments: Moments, rss: float, total: float, rank: float, intercept: bool
) -> dict[str, float]:
    n, likelihood = moments.rows, log_likelihood(moments, rss)
    variance = rss / (n - rank) if n > rank else math.nan
    unexplained = rss / total if total > 0 else math.nan
    explained = (total - rss) / (rank - intercept) if rank > intercept and total > 0 else math.nan
    return {
        "r_squared": 1 - unexplained,
        "adj_r_squared": 1 - unexplained * (n - intercept) / (n - rank) if n > rank else math.nan,
        "sigma": math.sqrt(variance),
        "noise_variance_ml": rss / n,
        "f_statistic": explained / variance if variance else explained * math.inf,
        "log_likelihood": likelihood,
        "deviance": rss,
        "aic": 2 * (rank + 1) - 2 * likelihood,
        "bic": math.log(n) * (rank + 1) - 2 * likelihood,
    }
