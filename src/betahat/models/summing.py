"""Exact `partial_fit` for the models that are functions of the moments: add, and solve afresh."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.formula import extending
from betahat.formula.design import Design
from betahat.formula.extending import CONSTANT, Combination
from betahat.formula.survey import Tally
from betahat.inference.gaussian import whole
from betahat.models.inputs import AnyDesign
from betahat.models.regressor import Regressor
from betahat.models.result import Result
from betahat.models.settings import count
from betahat.models.sums import Data, Sums
from betahat.models.updating import Deferred, Learnt, Updatable
from betahat.notes import Note
from betahat.rows.blocks import Rows
from betahat.solvers.conditioning import MOST_COLUMNS
from betahat.solvers.linear import Linear
from betahat.solvers.moments import Moments
from betahat.solvers.splits import MOST_CELLS, MOST_KEPT_NUMBERS


class Summing(Updatable, Regressor):
    def _from_data(self, data: Data, design: AnyDesign) -> Result:
        raise NotImplementedError

    def _n_cells(self) -> int:
        """The folds to keep apart, or 1. Refuses the settings that need the old rows."""
        return 1

    def _needs_two_rows(self) -> bool:
        return self._n_cells() > 1

    def _recall(self, result: Result, design: AnyDesign) -> Sums:
        self._n_cells()
        if result.sums is None:
            raise BetahatError(
                "partial_fit needs the sums of the earlier rows, and this model has none: it was "
                "saved without updatable=True, or fitted with groups, order, its own folds, or too "
                "many columns for its rows; fit it again, or start with partial_fit"
            )
        return result.sums

    def _extended(self, before: Learnt, design: Design, tally: Tally) -> Design:
        grown = super()._extended(before, design, tally)
        self._require_room(grown)
        if self._coding() != "neutral" or extending.conversion(design, grown) is not None:
            return grown
        return extending.with_centres_of(design, grown)

    def _absorb(self, before: Learnt, design: AnyDesign, rows: Rows) -> Sums:
        self._require_room(design)
        n_cells, seed = self._n_cells(), count("seed", getattr(self, "seed", 0))
        sums: Sums = before.memory or Sums([None] * n_cells, 0, False)
        if isinstance(before.design, Design) and isinstance(design, Design):
            sums = _converted(sums, before.design, design)
        return sums.in_cells(n_cells, seed).adding(rows, seed)

    def _defer(self, learnt: Learnt) -> Deferred:
        return Deferred(learnt, self._conclude)

    def _conclude(self, sums: Sums, design: AnyDesign) -> Result:
        data = sums.data()
        if sums.n_rows == 1 and self._needs_two_rows():
            return _first_row(data.whole.response, design, sums)
        return self._from_data(data, design)

    def _require_room(self, design: AnyDesign) -> None:
        if (n_cells := self._n_cells()) > MOST_CELLS:
            raise BetahatError(f"partial_fit keeps at most {MOST_CELLS:,} folds; use cv=10")
        most = MOST_COLUMNS if n_cells == 1 else int((MOST_KEPT_NUMBERS / n_cells) ** 0.5)
        if design.n_columns > most:
            raise BetahatError(
                f"{design.explain_width()}, and partial_fit can keep the sums of {most:,}; leave "
                "out identifiers, or use OnlineLinear"
            )


def needs_old_rows(setting: str, way_out: str) -> BetahatError:
    return BetahatError(
        f"{setting} needs the old rows again, which partial_fit doesn't keep; use {way_out}, or "
        "fit all the rows at once"
    )


def _first_row(response: Moments, design: AnyDesign, sums: Sums) -> Result:
    params = np.zeros((1 + design.n_columns, 1))
    params[0] = response.mean * design.intercept
    note = Note(
        "too_few_rows", "One row says nothing of the slopes, so they are 0 until more come."
    )
    linear = Linear(np.zeros(design.n_columns), params)
    return Result(linear, {"rows": whole(response.rows)}, (note,), sums=sums)


def _converted(sums: Sums, old: Design, new: Design) -> Sums:
    if old is new or old.columns == new.columns:
        return sums
    if (columns := extending.conversion(old, new)) is None:
        raise BetahatError("the model's settings have changed its columns; fit it again")
    columns.append({old.n_columns: Fraction(1)})  # the response
    return replace(sums, cells=[cell and _combined(cell, columns) for cell in sums.cells])


def _combined(moments: Moments, columns: Sequence[Combination]) -> Moments:
    """The moments of combinations of the columns. Means are combined exactly: they may be 1e9."""
    from scipy.sparse import csr_array

    means: dict[int, Any] = {CONSTANT: 1}
    means |= enumerate(Fraction(a) + Fraction(b) for a, b in zip(moments.shift, moments.offset))
    exact = [sum(times * means[at] for at, times in column.items()) for column in columns]
    shift = np.array(exact, np.float64)
    offset = np.array([mean - Fraction(near) for mean, near in zip(exact, shift)], np.float64)
    entries = (
        (row, at, float(times))
        for row, column in enumerate(columns)
        for at, times in column.items()
        if at != CONSTANT
    )
    row, at, times = zip(*entries)
    mix = csr_array((times, (row, at)), (len(columns), len(moments.shift)))
    scatter = mix @ (mix @ moments.scatter).T
    scatter = (scatter + scatter.T) / 2
    # Where a level is absent its columns cancel to rounding, which standardising would blow up.
    spread = abs(mix) @ np.sqrt(moments.scatter.diagonal().clip(min=0))
    flat = (scatter.diagonal() <= 1e-14 * spread**2) & (np.diff(mix.indptr) > 1)
    scatter[flat] = scatter[:, flat] = 0
    size = abs(mix) @ abs(moments.mean) + spread / np.sqrt(moments.weight)
    vanished = flat & (abs(shift) <= 2e-15 * size)
    shift[vanished] = offset[vanished] = 0
    return replace(moments, shift=shift, offset=offset, scatter=scatter)
