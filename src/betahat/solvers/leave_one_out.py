"""Ridge's leave-one-out error without refitting: a row's residual over 1 − its leverage.

The columns' scales and n × penalty stay as they are in the whole fit. Of a row with a count, one
copy is left out.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from betahat.arrays import Array
from betahat.rows.blocks import Block, Rows
from betahat.rows.matrix import Matrix
from betahat.rows.source import add
from betahat.solvers.samples import Held, Sample, Standardised
from betahat.solvers.spectrum import RowSpectrum, Spectrum

_LEAST_ROOM = 1e-13  # below this a leverage is 1 but for rounding
_TILE_ROWS = 384  # with a column for each penalty, these stay in cache


def leave_one_out(
    rows: Rows,
    sample: Sample,
    data: Standardised,
    found: Spectrum,
    penalties: Array,
    intercept: bool,
) -> tuple[Array, Array]:
    """For each penalty, the weighted mean squared error and its standard error. One pass."""
    gains, response = found.ridge_gains(penalties), sample.response
    if isinstance(found, RowSpectrum) and isinstance(sample, Held):
        squares, fourths = _from_rows(found, sample.block, gains, intercept)
    else:
        in_block = partial(_from_block, data, found, gains, response.weight, intercept)
        squares, fourths = rows.reduce(in_block)
    n, mean = response.rows, squares / response.weight
    with np.errstate(invalid="ignore"):
        variance = (fourths * n / response.weight**2 - mean**2).clip(min=0)
    return mean, np.sqrt(variance / max(n - 1, 1))


def _from_block(
    data: Standardised, found: Spectrum, gains: Array, weight: float, intercept: bool, block: Block
) -> tuple[Array, Array]:
    loadings = found.vectors / data.scale[:, None]
    scores = block.x.shifted(data.centre).times(loadings)
    scores -= data.mean @ loadings
    fits, scored = (gains * found.cross).T, replace(block, x=Matrix(scores))

    def in_tile(start: int) -> tuple[Array, Array]:
        tile = scored.take(slice(start, start + _TILE_ROWS))
        residuals = (tile.target - data.level)[:, None] - tile.x.dense @ fits
        share = tile.weight_column / weight
        return _sums(tile, residuals, 1 - share * (intercept + tile.x.dense**2 @ gains.T))

    return reduce(add, map(in_tile, range(0, len(block), _TILE_ROWS)))


def _from_rows(
    found: RowSpectrum, block: Block, gains: Array, intercept: bool
) -> tuple[Array, Array]:
    share, unfitted = found.problem.weight[:, None], (1 - gains * found.values).T
    residuals = found.vectors @ (unfitted * found.response[:, None]) / np.sqrt(share)
    room = found.vectors**2 @ unfitted - share * intercept
    if block.count is not None:
        room = 1 - (1 - room) / block.count[:, None]
    return _sums(block, residuals, room)


def _sums(block: Block, residuals: Array, room: Array) -> tuple[Array, Array]:
    """Σ count × loss and Σ count × loss², for loss = weight × (residual / room)²."""
    losses = np.divide(residuals, room, np.full_like(room, np.inf), where=room > _LEAST_ROOM)
    losses *= losses
    if block.weight is not None:
        losses *= block.weight[:, None]
    count = np.ones(len(block)) if block.count is None else block.count
    with np.errstate(invalid="ignore"):
        return count @ losses, count @ (losses * losses)
