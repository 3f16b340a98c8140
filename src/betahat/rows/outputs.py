"""Values computed block by block, put back where their rows stand in the user's data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints
from betahat.rows.blocks import Block, Rows, require_finite


def per_row(rows: Rows, function: Callable[[Block], Array], width: int) -> Array:
    """(rows in the data, width), with NaN for the rows that were passed over.

    For a Dask collection it is a Dask array, not yet computed.
    """
    compute = partial(_checked, function, rows.names, rows.place)
    if rows.whole is not None and len(rows.pieces.parts) == 1:
        return compute(rows.gather())[1]
    if rows.pieces.is_lazy:
        source: Any = rows.blocks
        return source.lazily(partial(_for_part, compute, width), np.empty((0, width)))
    return _placed(rows.each(compute), range(rows.n_source_rows), width)


def _for_part(compute: Any, width: int, blocks: Iterable[Block], span: range) -> Array:
    return _placed(map(compute, blocks), span, width)


def _placed(computed: Iterable[tuple[range | Ints, Array]], span: range, width: int) -> Array:
    result, first = np.full((len(span), width), np.nan), span.start
    for index, values in computed:
        if isinstance(index, range):
            result[index.start - first : index.stop - first] = values
        else:
            result[index - first] = values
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
