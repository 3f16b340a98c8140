"""The choice of one value along a path, for every tuned setting.

Values always run from the simplest model to the richest: penalties down, sizes up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np

from betahat.arrays import Array, Sparse, as_dense
from betahat.errors import BetahatError
from betahat.models.settings import is_auto
from betahat.models.validation import Validation
from betahat.notes import Note
from betahat.report.text import figure, setting_value

P = TypeVar("P")

CHOICES = ("cv", "cv_1se", "aic", "bic")
MOST_VALUES = 10_000
_TIE = 1e-10  # scores this close differ only by rounding, and the simpler model wins
_RESOLVED = 3e-14  # of the largest score: well above the rounding in one taken from moments
_STILL_FALLING = 1e-4  # over the last few values, as a share of the score


@dataclass(frozen=True, eq=False)
class Path:
    """The candidates that a tuned model chose among, simplest first."""

    values: Array
    stored: Array | Sparse  # `coefs` with a flat row per value; CSR if most are zero
    intercepts: Array
    scores: Array  # held-out errors, or AIC or BIC
    score_errors: Array  # NaN for AIC and BIC
    setting: str  # its name
    chosen: int  # positions in `values`
    simplest_within_error: int | None
    criterion: str  # in words

    @property
    def coefs(self) -> Array:
        """A row per value, each shaped as `coef_` is."""
        dense = as_dense(self.stored)
        return dense.reshape(*self.intercepts.shape, dense.shape[1] // self.intercepts[0].size)


@dataclass(frozen=True, eq=False)
class Tuning(Generic[P]):
    values: Array
    path: P
    chosen: int
    scores: Array
    criterion: str  # in words
    validation: Validation | None = None
    simplest_within_error: int | None = None
    richest_allowed: int = 0

    def record(self, setting: str, coefs: Array | Sparse, intercepts: Array) -> Path:
        errors = self.validation.errors if self.validation else np.full(len(self.values), np.nan)
        choice = (setting, self.chosen, self.simplest_within_error, self.criterion)
        return Path(self.values, coefs, intercepts, self.scores, errors, *choice)

    def statistics(self) -> dict[str, float]:
        if self.validation is None:
            return {}
        return {
            "cv_error": self.scores[self.chosen],
            "cv_error_se": self.validation.errors[self.chosen],
        }

    def facts(self, setting: str, loss: str) -> list[str]:
        value, n_values = setting_value(self.values[self.chosen]), len(self.values)
        choice = f"Chose {setting} = {value} among {n_values:,} values, by {self.criterion}."
        if self.validation is None:
            return [choice]
        error, spread = self.statistics().values()
        if self.simplest_within_error is None:
            return [choice, f"Held-out {loss}: {figure(error)}."]
        return [
            f"{choice} The simplest within one standard error of the best is "
            f"{setting_value(self.values[self.simplest_within_error])}.",
            f"Held-out {loss}: {figure(error)} ± {figure(spread, 2)}.",
        ]

    def edge_notes(self, nothing_left: bool, richest: str | None) -> list[Note]:
        """For an automatic grid. `richest` says what a choice at its far end means."""
        if len(self.values) > 1 and nothing_left:
            return [
                Note(
                    "no_predictor",
                    "No predictor is best: none of the terms that could be left out earns its "
                    "place.",
                )
            ]
        if richest and 0 < self.chosen == self.richest_allowed:
            limited = self.chosen < len(self.values) - 1
            cause = (
                f"{self.criterion} still falls at the limit of one parameter for two rows; prefer "
                "choose='cv'."
            )
            return [Note("grid_edge", cause if limited else richest)]
        return []


def tune(
    values: Array,
    fit: Callable[[Array], P],
    judge: Callable[[Array, P], Validation | tuple[Array, Array]],
    choose: str,
    n: float,
    grow: Callable[[Array], Array | None] | None = None,
) -> Tuning[P]:
    """Fit the path on all the data, and choose a value.

    `judge` gives a `Validation` or, for "aic" and "bic", −2 log-likelihood and the number of
    parameters. While the richest value wins, `grow` is asked for a longer grid.
    """
    while True:
        path = fit(values)
        verdict = judge(values, path)
        if isinstance(verdict, Validation):
            tuning, best = _by_validation(values, path, verdict, choose)
        else:
            tuning = _by_criterion(values, path, *verdict, choose, n)
            best = tuning.chosen
        earlier, last = tuning.scores[-min(5, len(values))], tuning.scores[-1]
        falling = earlier - last > (_STILL_FALLING * last if tuning.validation else 0.1)
        longer = (
            grow(values)
            if grow and best >= len(values) - 1 - len(values) // 30 and falling
            else None
        )
        if longer is None:
            return tuning
        values = longer


def candidates(name: str, setting: Any, check: Callable[[str, Any], float]) -> Array | None:
    """The values that a tuned setting lists, ascending; None for "auto"."""
    if is_auto(setting):
        return None
    if is_fixed(setting):
        return np.array([check(name, setting)])
    if (
        isinstance(setting, str)
        or not isinstance(setting, Iterable)
        or getattr(setting, "ndim", 1) != 1
    ):
        raise BetahatError(f"{name} must be a number, a list of numbers or 'auto', not {setting!r}")
    listed = [check(name, value) for value, _ in zip(setting, range(MOST_VALUES + 1))]
    if not 0 < len(listed) <= MOST_VALUES:
        raise BetahatError(f"{name} must list from 1 to {MOST_VALUES:,} values")
    return np.unique(listed)


def is_fixed(setting: Any) -> bool:
    return isinstance(setting, Real)


def _by_validation(values: Array, path: P, found: Validation, choose: str) -> tuple[Tuning[P], int]:
    scores = np.where(np.isnan(found.scores), np.inf, found.scores)
    if not np.isfinite(least := scores.min()):
        raise BetahatError("no value has a finite held-out error; use a larger penalty, or cv=10")
    best = int(
        np.argmax(scores <= least + _TIE * least + _RESOLVED * scores[np.isfinite(scores)].max())
    )
    if np.isnan(found.errors[best]):
        if choose == "cv_1se":
            raise BetahatError("choose='cv_1se' needs at least 2 folds, for a standard error")
        return Tuning(values, path, best, scores, found.method, found, None, len(values) - 1), best
    simplest = int(np.argmax(scores <= scores[best] + found.errors[best]))
    rule = " and the one-standard-error rule" * (choose == "cv_1se")
    chosen = simplest if rule else best
    return Tuning(
        values, path, chosen, scores, found.method + rule, found, simplest, len(values) - 1
    ), best


def _by_criterion(
    values: Array, path: P, deviance: Array, parameters: Array, choose: str, n: float
) -> Tuning[P]:
    """Near n parameters the likelihood grows without bound, so only up to n / 2 may compete."""
    scores = deviance + (2 if choose == "aic" else np.log(n)) * parameters
    allowed = np.flatnonzero(parameters <= max(n / 2, parameters.min()))
    best = allowed[np.argmax(scores[allowed] <= scores[allowed].min() + _TIE * n)]
    return Tuning(values, path, int(best), scores, choose.upper(), richest_allowed=int(allowed[-1]))
