"""Values computed block by block, put back where their rows stand in the user's data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from betahat.arrays import Array, Ints
from betahat.rows.blocks import Block, Rows, require_finite


def per_row(rows: Rows, function: Callable[[Block], Array], width: int) -> Array:
    """(rows in the data, width), with NaN for the rows that were passed over."""
    compute = partial(_checked, function, rows.names, rows.place)
    if rows.whole is not None and len(rows.pieces.parts) == 1:
        return compute(rows.gather())[1]
    result = np.full((rows.n_source_rows, width), np.nan)
    for index, values in rows.each(compute):
        result[slice(index.start, index.stop) if isinstance(index, range) else index] = values
    return result


@np.errstate(all="ignore")
def _checked(
    function: Callable[[Block], Array],
    names: Sequence[str],
    place: Callable[[int], str],
    block: Block,
) -> tuple[range | Ints, Array]:
    """A NaN in x shows in the result, so clean data needs no scan."""
    values = function(block)
    if not abs(values.sum()) < np.inf:
        require_finite(block.x, block.index, names, place)
    return block.index, values
