"""The sums over rows that every likelihood solver needs. Each function here is one pass.

Params are (..., k, 1 + p): for each score, the multiples of [1, x].
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from betahat.arrays import Array, Ints
from betahat.rows.blocks import Block, Rows
from betahat.rows.matrix import Matrix
from betahat.rows.source import add, merge_all
from betahat.solvers.likelihood.families import Family

_TILE_CELLS = 1 << 17  # of a temporary that stays in cache
_SHORTEST_TILE = 1024
_PAIR_CELLS = 1 << 18
_SHORTEST_PAIRS = 64
_MOST_PAIRED = 128  # columns: past this, Gram matrices are as fast and need less room
_SCREENED = 200  # columns: from here it pays to look whether few of them have slopes
_MANY_PARTS = 8  # from here, one product for all the parts beats a Gram matrix for each


@dataclass(frozen=True, eq=False)
class Totals:
    by_class: Array  # Σ weight × count
    rows: float  # Σ count
    least: float  # the smallest weight × count
    offset: float  # Σ weight × count × offset

    @property
    def mass(self) -> float:
        return float(self.by_class.sum())

    @property
    def shares(self) -> Array:
        """A class that has no rows counts as half of one."""
        return np.maximum(self.by_class, self.least / 2) / self.mass

    @cached_property
    def entropy(self) -> float:
        """The mean loss of predicting the shares."""
        return float(-self.shares @ np.log(self.shares))

    def __add__(self, other: Totals) -> Totals:
        sums = self.by_class + other.by_class, self.rows + other.rows
        return Totals(*sums, min(self.least, other.least), self.offset + other.offset)


def totals_of(rows: Rows) -> Totals:
    return rows.reduce(partial(_block_totals, rows.n_classes))


def loss_sums(rows: Rows, family: Family, params: Array, order: int) -> tuple[Any, ...]:
    """Σ mass × loss and its first `order` derivatives; the Hessian only for one set of params."""
    value, *derivatives = rows.reduce(partial(_block_sums, family, params, order))
    if order == 2:
        derivatives[1] = family.assemble(derivatives[1])
    return value, *derivatives


def scores_of(params: Array, block: Block) -> Array:
    """(..., k, n), with the rows' offsets."""
    flat = params.reshape(-1, params.shape[-1])
    x, slopes = block.x, flat[:, 1:]
    if x.dense.shape[1] >= _SCREENED and 8 * len(used := np.flatnonzero(slopes.any(axis=0))) < len(
        x.dense.T
    ):
        x, slopes = x.select(used).compact(), slopes[:, used]
    scores = x.combined(slopes)
    scores += flat[:, :1]
    if block.offset is not None:
        scores += block.offset
    return scores.reshape(*params.shape[:-1], len(block))


def against_columns(values: Array, x: Matrix) -> Array:
    """values @ [1, X], for values of shape (..., n)."""
    flat = values.reshape(-1, len(x))
    products = np.concatenate((flat.sum(axis=1)[:, None], x.transposed_times(flat.T).T), axis=1)
    return products.reshape(*values.shape[:-1], -1)


def weighted_grams(x: Matrix, weights: Array) -> Array:
    """[1, X]'W[1, X] for each row of weights."""
    m = 1 + x.n_columns
    grams = np.empty((len(weights), m, m))
    grams[:, 0] = grams[:, :, 0] = against_columns(weights, x)
    if len(weights) < _MANY_PARTS or x.sparse is not None or not 0 < m - 1 <= _MOST_PAIRED:
        for gram, weight in zip(grams, weights):
            gram[1:, 1:] = x.gram(weight)
        return grams
    first, second, sums = _pair_sums(x.to_dense(), weights)
    grams[:, 1 + first, 1 + second] = grams[:, 1 + second, 1 + first] = sums
    return grams


def tiles(block: Block, cells_per_row: int) -> Iterator[Block]:
    """The block in pieces short enough for temporaries of this width."""
    step = max(_TILE_CELLS // cells_per_row, _SHORTEST_TILE, 2 * block.x.n_columns)
    if len(block) < 2 * step:
        return iter((block,))
    return (block.take(slice(at, at + step)) for at in range(0, len(block), step))


def _pair_sums(x: Array, weights: Array) -> tuple[Ints, Ints, Array]:
    """Pairs i, j, and Σ w x_i x_j for each row of weights: half the work of Gram matrices.

    With the columns in a ring, turning it up to half way round brings every pair together.
    """
    p, turns = x.shape[1], x.shape[1] // 2 + 1
    sums = np.zeros((turns * p, len(weights)))
    step = max(_PAIR_CELLS // len(sums), _SHORTEST_PAIRS)
    ring = np.empty((p + turns - 1, min(step, len(x))))
    turned = sliding_window_view(ring, p, axis=0).mT
    products = np.empty(turned.shape)
    for at in range(0, len(x), step):
        n = len(part := x[at : at + step])
        ring[:p, :n], ring[p:, :n] = part.T, part.T[: turns - 1]
        np.multiply(turned, ring[:p], out=products)
        sums += products.reshape(len(sums), -1)[:, :n] @ weights[:, at : at + n].T
    turn, first = np.divmod(np.arange(len(sums)), p)
    return first, (first + turn) % p, sums.T


@np.errstate(all="ignore")  # the caller names a cell that is not finite
def _block_sums(family: Family, params: Array, order: int, block: Block) -> Any:
    if len(block) < 2 * _SHORTEST_TILE:
        return _tile_sums(family, params, order, block)
    # A tile of x should still be in cache when it is read again.
    width = params.size // params.shape[-1] + block.x.dense.shape[1] * (block.x.sparse is None) // 4
    if order == 2:  # many parts make large sums, which should be merged seldom
        width = (width + family.n_parts) * 2 // (1 if family.n_parts < _MANY_PARTS else 8)
    return merge_all(add, (_tile_sums(family, params, order, t) for t in tiles(block, width)))


def _tile_sums(family: Family, params: Array, order: int, block: Block) -> tuple[Any, ...]:
    loss, residuals = family.misfit(scores_of(params, block), block.y)
    mass = block.mass
    value = loss.sum(axis=-1) if mass is None else loss @ mass
    if not order:
        return (value,)
    gradient = -against_columns(residuals if mass is None else residuals * mass, block.x)
    if order == 1:
        return value, gradient
    curvature = family.curvature(residuals, block.y)
    return value, gradient, weighted_grams(block.x, curvature if mass is None else curvature * mass)


def _block_totals(n_classes: int, block: Block) -> Totals:
    mass = block.mass
    return Totals(
        np.bincount(block.y, mass, n_classes).astype(np.float64),
        len(block) if block.count is None else float(block.count.sum()),
        1.0 if mass is None else float(mass.min(where=mass > 0, initial=np.inf)),
        0.0 if block.offset is None else float(block.weighted(block.offset).sum()),
    )
