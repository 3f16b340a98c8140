"""Covariances that don't trust the model's noise: bread × meat × bread.

A row's *score* is its weighted residual times [1, z]. The meat is the sum of squared scores: by
row (White 1980; MacKinnon and White 1985), by group (Liang and Zeger 1986), or over nearby times
(Newey and West 1987). A row with a count stands for that many rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError
from betahat.inference.covariance import Covariance
from betahat.notes import Note
from betahat.rows.blocks import Block, Rows, require_memory
from betahat.rows.matrix import Matrix
from betahat.solvers.coordinates import Coordinates

ERRORS = ("auto", "classical", "HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True, eq=False)
class Scores:
    """What a sandwich needs to know of a fit with k outputs that covary, and m = 1 + p."""

    coordinates: Coordinates
    bread: Array  # (k m, k m): the inverse Hessian for the multiples of [1, z]
    residuals: Callable[[Block], Array]  # (n, k), times each row's weight but not its count
    leverage: Callable[[Block, Matrix], Array]  # of one copy of each row, given its [1, z]
    n: float  # Σ count
    rank: int
    df: float  # of independent rows' tests: n − rank, or infinite
    precision: Callable[[Block], Array] | None = None  # (n, 1): a row's weight in the Hessian
    noise: float = 1.0  # the variance of a score of precision 1


@dataclass(frozen=True, eq=False)
class Sandwich:
    covariance: Covariance
    statistics: dict[str, float]
    notes: tuple[Note, ...] = ()


def error_kind(errors: str, rows: Rows) -> str:
    """What "auto" stands for: "clustered", "Newey–West" or "classical"."""
    if errors != "auto":
        return errors
    return "clustered" if rows.n_groups else "Newey–West" if rows.n_times else "classical"


def sandwich(rows: Rows, scores: Scores, kind: str, lags: int | None = None) -> Sandwich:
    if kind == "clustered":
        return _clustered(rows, scores)
    if kind == "Newey–West":
        return _newey_west(rows, scores, lags)
    meat, alone = rows.reduce(partial(_by_row, scores, {"HC2": 1, "HC3": 2}.get(kind, 0)))
    meat *= scores.n / (scores.n - scores.rank) if kind == "HC1" else 1
    matrix = scores.bread @ meat @ scores.bread
    covariance = Covariance(scores.coordinates, matrix[None], scores.df, f"robust ({kind})")
    if not alone:
        return Sandwich(covariance, {})
    # Such a row has no residual, so nothing says how far off the estimates that rest on it are.
    typical = np.sqrt(meat[0, 0] / scores.n)
    _leave_open(covariance, typical * scores.bread @ np.array([z for _, z in alone]).T)
    places = ", ".join(rows.place(index) for index, _ in alone[:5])
    message = (
        f"The fit passes through {places}{' and others' if len(alone) > 5 else ''} whatever the "
        "response there (leverage 1, as for a level seen once). Estimates that rest on such a row "
        f"have no {kind} standard error."
    )
    return Sandwich(covariance, {}, (Note("leverage_one", message),))


def _by_row(scores: Scores, power: int, block: Block) -> tuple[Array, list[tuple[int, Array]]]:
    z, residuals = scores.coordinates.apply(block.x).with_ones(), scores.residuals(block)
    leverage = scores.leverage(block, z)
    full = leverage >= FULL_LEVERAGE
    factor = ~full / (1 - leverage * ~full) ** power * (1 if block.count is None else block.count)
    if residuals.shape[1] > 1:
        joint = np.hstack([z.scale_rows(residual).to_dense() for residual in residuals.T])
        return Matrix(joint).gram(factor), []
    alone = np.flatnonzero(full)
    found = [
        (int(block.index[row]), values) for row, values in zip(alone, z.take(alone).to_dense())
    ]
    return z.gram(factor * residuals[:, 0] ** 2), found


def _clustered(rows: Rows, scores: Scores) -> Sandwich:
    """CR1: scaled by G / (G − 1) × (n − 1) / (n − rank), with t on G − 1 degrees of freedom."""
    totals = _totals(rows, scores, "group", rows.n_groups)
    if (n_groups := len(totals)) < 2:
        raise BetahatError("clustered errors need at least 2 groups, but all rows are in one")
    scale = n_groups / (n_groups - 1) * (scores.n - 1) / (scores.n - scores.rank)
    matrix = scale * Matrix(totals @ scores.bread).gram()
    kind = f"clustered ({n_groups:,} groups)"
    covariance = Covariance(scores.coordinates, matrix[None], n_groups - 1, kind)
    if (steps := _own_levels(rows, scores, totals[:, 0])) is None:
        return Sandwich(covariance, {"groups": n_groups})
    _leave_open(covariance, steps)
    message = (
        f"The terms give {steps.shape[1]:,} of the {n_groups:,} groups a level of their own. One "
        "group says nothing of how far off its level is, so those estimates have no clustered "
        "standard error. The other slopes are not affected."
    )
    return Sandwich(covariance, {"groups": n_groups}, (Note("fixed_effects", message),))


def _own_levels(rows: Rows, scores: Scores, residual_sums: Array) -> Array | None:
    """A step for each group whose indicator the columns span, so that its residuals sum to 0."""
    vanishing = residual_sums**2 * scores.bread[0, 0] <= 1e-12 * scores.noise
    if scores.precision is None or not vanishing.any():
        return None
    sums = _totals(rows, replace(scores, residuals=scores.precision), "group", rows.n_groups)
    steps = sums @ scores.bread / np.sqrt(sums[:, :1])
    spanned = np.vecdot(steps, sums) / np.sqrt(sums[:, 0]) > 1 - 1e-8
    return np.sqrt(scores.noise) * steps[spanned].T if spanned.any() else None


def _leave_open(covariance: Covariance, steps: Array) -> None:
    """Estimates that move along these get no error. Prediction intervals use the typical size."""
    covariance.matrix += steps @ steps.T
    covariance.unknown = steps


def _newey_west(rows: Rows, scores: Scores, lags: int | None) -> Sandwich:
    """Bartlett weights, scaled by n / (n − rank). Rows that share a time are added up first."""
    totals = _totals(rows, scores, "time", rows.n_times)
    if (n_times := len(totals)) < 3:
        raise BetahatError(
            f"Newey–West errors need at least 3 distinct times, but order has {n_times}"
        )
    lags = min(n_times - 1, _lag_count(totals) if lags is None else lags)
    # Sums over every window of lags + 1 times weight each pair of rows just as Bartlett does.
    running = np.cumsum(np.pad(totals, ((lags + 1, lags), (0, 0))), axis=0)
    windows = running[lags + 1 :] - running[: -lags - 1]
    scale = scores.n / (scores.n - scores.rank) / (lags + 1)
    matrix = scale * Matrix(windows @ scores.bread).gram()
    # Long windows make the errors themselves uncertain (Kiefer and Vogelsang 2005). These degrees
    # of freedom were set by simulation, for the hard case of a trend.
    df = min(scores.df, 1 + 0.5 * n_times / (lags + 1))
    kind = f"Newey–West ({lags:,} lags)"
    message = (
        f"The residuals stay alike over {lags:,} of the {n_times:,} times, which leaves little to "
        "judge the errors by, so the intervals are wide. A bending trend or a cycle may be missing."
    )
    notes = (Note("persistent", message),) if 3 * lags > max(n_times, 4 * np.sqrt(n_times)) else ()
    return Sandwich(Covariance(scores.coordinates, matrix[None], df, kind), {"lags": lags}, notes)


def _lag_count(totals: Array) -> int:
    """1.3 √T (Lazarus, Lewis, Stock and Watson 2018), or more if the residuals are persistent.

    Persistence is judged by Andrews's (1991) rule on the residuals alone, so that the answer
    doesn't depend on how the columns are coded.
    """
    n_times, residuals = len(totals), totals[:, 0]
    squares = float(residuals @ residuals)
    rho = np.clip(residuals[1:] @ residuals[:-1] / squares, 0, 0.99) if squares else 0.0
    andrews = 1.1447 * (n_times * (2 * rho / (1 - rho**2)) ** 2) ** (1 / 3)
    return int(max(1.3 * np.sqrt(n_times), 2 * andrews))


def _totals(rows: Rows, scores: Scores, field: str, n_labels: int) -> Array:
    """The summed scores of each group or time that has any rows, in order."""
    require_memory(8 * n_labels * len(scores.bread), rows)
    totals, seen = np.zeros((n_labels, len(scores.bread))), np.zeros(n_labels, bool)
    for labels, sums in rows.each(partial(_block_totals, scores, field)):
        totals[labels] += sums
        seen[labels] = True
    return totals if seen.all() else totals[seen]


def _block_totals(scores: Scores, field: str, block: Block) -> tuple[Ints, Array]:
    z, residuals = scores.coordinates.apply(block.x).with_ones(), scores.residuals(block).T
    labels, positions = np.unique(getattr(block, field), return_inverse=True)
    counted = residuals if block.count is None else residuals * block.count
    return labels, np.hstack([z.sums_by(positions, len(labels), residual) for residual in counted])
