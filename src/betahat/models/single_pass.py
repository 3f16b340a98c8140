"""What least squares loses when the rows can't be read a second time, and how the user is told."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from betahat.models.result import Result
from betahat.notes import Note
from betahat.solvers.conditioning import TRUSTED
from betahat.solvers.least_squares import Solution

_DIGITS = 15.5  # that sums of squares start with
_ENOUGH_DIGITS = 8  # with fewer, the note is also a warning
_UNKNOWN = 1e13  # an RSS this many times smaller than what it was left over from is only rounding
_WITHOUT_RSS = ("rows", "df_residual", "r_squared", "adj_r_squared")
_WAY_OUT = "One fit on all the rows would read them again, and do better."


def with_losses(result: Result, solution: Solution) -> Result:
    """The result with a note on each loss, and without the figures that are only rounding."""
    found, notes = solution.conditioned, list(result.notes)
    if found.amplification >= TRUSTED:
        cause = "The columns are nearly collinear, so from the sums alone the estimates have"
        notes.append(_digits_note(cause, found.amplification))
    if (gone := found.dependencies) and np.count_nonzero(gone.nulls[1:]) > len(gone.aliased):
        message = "From the sums alone, a dependency that holds to 6 digits counts as exact."
        notes.append(Note("single_pass", message))
    varies = solution.total > 0
    if result.noise is None or not varies.any():
        return replace(result, notes=tuple(notes))
    worst = float(np.min(solution.rss[varies] / solution.cancelled[varies]))
    if worst * _UNKNOWN < 1:
        message = (
            "The residuals are too small to measure from the sums alone, so there is no noise "
            f"estimate, and there are no standard errors. {_WAY_OUT}"
        )
        notes = [*(n for n in notes if n.code != "exact_fit"), Note("approximate", message)]
        statistics = {key: result.statistics[key] for key in _WITHOUT_RSS}
        result = replace(result, statistics=statistics, noise=None, covariance=None)
    elif worst * TRUSTED < 1:
        cause = "The residuals are small, so from the sums alone sigma and the standard errors have"
        notes.append(_digits_note(cause, 1 / worst))
    return replace(result, notes=tuple(notes))


def _digits_note(cause: str, amplification: float) -> Note:
    digits = int(_DIGITS - np.log10(amplification))
    code = "single_pass" if digits >= _ENOUGH_DIGITS else "approximate"
    return Note(code, f"{cause} about {digits} correct digits. {_WAY_OUT}")
