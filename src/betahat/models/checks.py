"""A look at a numeric model's residuals, on rows from all over the data."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from betahat.arrays import Array
from betahat.inference.residuals import autocorrelation, uneven_spread
from betahat.models.inputs import AnyDesign
from betahat.models.predicting import block_diagnostics
from betahat.models.result import Result
from betahat.notes import Note
from betahat.rows.blocks import Block, Rows, as_array

CHECKED_ROWS = 20_000
_RUN = 20  # neighbours are needed to see autocorrelation
_MOST_CELLS = 1 << 25
_MOST_SPREAD_COLUMNS = 50
_DOMINANT = 1.0  # Cook's distance: leaving the row out moves the fit to the edge of its 50% region


def checked_rows(rows: Rows, design: AnyDesign, run: int = 1) -> Block:
    affordable = max(1000, _MOST_CELLS // max(1, getattr(design, "entries", 1)))
    return rows.spread(min(CHECKED_ROWS, affordable), run)


def residual_notes(result: Result, rows: Rows, design: AnyDesign) -> Iterator[Note]:
    if result.noise is None or any(note.code == "exact_fit" for note in result.notes):
        return
    block = checked_rows(rows, design, _RUN)
    fitted, residuals, *influence = block_diagnostics(result, block).T
    if block.weight is not None:
        residuals = residuals * np.sqrt(block.weight)
    if not residuals.std() > 1e-9 * fitted.std():
        return
    tested = result.covariance is not None and result.covariance.kind == "classical"
    yield from _uneven(residuals, fitted, block, rows, tested)
    if influence and np.nan_to_num(influence[-1]).max() > _DOMINANT:
        row = int(np.nanargmax(influence[-1]))
        yield Note(
            "influential",
            f"One row dominates the fit: {rows.place(int(block.index[row]))} (Cook's distance "
            f"{influence[-1][row]:.3g}). Check it, and see whether the findings hold without it.",
        )
    if rows.n_times or rows.n_groups:
        return
    if correlation := autocorrelation(residuals, as_array(block.index)):
        yield Note(
            "autocorrelated",
            f"Neighbouring rows have similar residuals (correlation {correlation:.2f}), so the "
            "fit may look surer than it is. If the rows follow time, name that column as order; if "
            "they come in groups, name it as groups.",
        )


def _uneven(
    residuals: Array, fitted: Array, block: Block, rows: Rows, tested: bool
) -> Iterator[Note]:
    columns = block.x.dense_columns[:_MOST_SPREAD_COLUMNS]  # a large factor's levels are too thin
    against = np.column_stack([fitted, block.x.dense[:, : len(columns)]])
    if found := uneven_spread(residuals, against):
        column, ratio = found
        cause = repr(rows.names[columns[column - 1]]) if column else "the fitted value"
        yield Note(
            "uneven_variance",
            f"The scatter about the fit changes with {cause}, by a factor of about {ratio:.2g}, so "
            "prediction intervals are too wide for some rows and too narrow for others."
            + ' errors="HC3" gives standard errors that allow for this.'
            * tested,
        )
