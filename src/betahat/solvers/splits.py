"""A Gaussian model's data, whole and in folds. On tall data all of them come from one pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from betahat.arrays import Ints, Mask
from betahat.rows.blocks import Block, Rows, as_float, rows_per_block
from betahat.rows.folds import Folds
from betahat.rows.source import Source, merge_all
from betahat.solvers.moments import Moments, block_moments, checked, merge_moments, moments_of
from betahat.solvers.samples import Held, Summed, column_means

MOST_KEPT_NUMBERS = 1 << 26  # half a gigabyte
MOST_CELLS = 1000

Cells = dict[int, Moments]


class SummedSplits:
    """Each fold's moments, merged from those of its cells.

    Subtracting a cell from the total would be quicker, but would leave rounding where a column
    is constant in the training rows.
    """

    def __init__(self, cells: Sequence[Moments | None], train: Mask, test: Mask) -> None:
        self.cells, self._train, self._test = cells, train, test
        self._merged: dict[tuple[int, int], Moments | None] = {}

    def __len__(self) -> int:
        return len(self._train)

    def whole(self) -> Summed:
        return self._of(np.ones(len(self.cells), bool))

    def split(self, fold: int) -> tuple[Summed, Summed]:
        return self._of(self._train[fold]), self._of(self._test[fold])

    def _of(self, wanted: Mask) -> Summed:
        return Summed(self._among(wanted, 0, len(wanted)))  # type: ignore[arg-type]

    def _among(self, wanted: Mask, start: int, stop: int) -> Moments | None:
        """Halves that are wanted whole are remembered, so a fold costs about log K merges."""
        count = np.count_nonzero(wanted[start:stop])
        if not count or stop - start == 1:
            return self.cells[start] if count else None
        if count == stop - start and (start, stop) in self._merged:
            return self._merged[start, stop]
        middle = (start + stop) // 2
        halves = self._among(wanted, start, middle), self._among(wanted, middle, stop)
        merged = merge_all(merge_moments, halves)
        if count == stop - start:
            self._merged[start, stop] = merged
        return merged


class RereadSplits:
    """For folds too many to hold a p × p matrix for each: every fold makes its own pass."""

    def __init__(self, folds: Folds) -> None:
        self._folds = folds

    def __len__(self) -> int:
        return len(self._folds)

    def whole(self) -> Summed:
        return Summed(moments_of(self._folds.rows))

    def split(self, fold: int) -> tuple[Summed, Summed]:
        train, test = self._folds.split(fold)
        return Summed(moments_of(train)), Summed(moments_of(test))


class HeldSplits:
    def __init__(self, rows: Rows, folds: Folds, intercept: bool) -> None:
        self._whole, self._folds, self._means = Held.of(rows.gather(), rows, intercept), folds, None
        self._cell = folds.cell_of_each_row()
        if len(folds) * (rows.n_rows + 2 * rows.n_columns) <= MOST_KEPT_NUMBERS:
            self._means = column_means(self._whole.x, folds.train[:, self._cell] * self._whole.mass)

    def __len__(self) -> int:
        return len(self._folds)

    def whole(self) -> Held:
        return self._whole

    def split(self, fold: int) -> tuple[Held, Held]:
        whole, means = self._whole, None if self._means is None else self._means[fold]
        train = replace(whole, mass=whole.mass * self._folds.train[fold, self._cell], means=means)
        return train, replace(
            whole, mass=whole.mass * self._folds.test[fold, self._cell], means=None
        )


def summed_splits(rows: Rows, folds: Folds) -> SummedSplits | RereadSplits:
    n_cells = len(folds.sizes)
    if n_cells > MOST_CELLS or n_cells * rows.n_columns**2 > MOST_KEPT_NUMBERS:
        return RereadSplits(folds)
    found = _by_cell_in_memory(rows, folds) or cell_moments(folds.rows)
    splits = SummedSplits([found.get(cell) for cell in range(n_cells)], folds.train, folds.test)
    checked(splits.whole().moments, rows)
    return splits


def cell_moments(rows: Rows) -> Cells:
    """One pass over rows that carry their cells."""
    return rows.reduce(_block_by_cell, _merge_cells)


def _by_cell_in_memory(rows: Rows, folds: Folds) -> Cells | None:
    """Where rows can be picked at will, a block holds one cell, and so is K times as long."""
    whole = rows.whole
    if whole is None or whole.x.sparse is not None or not whole.x.dense.flags.c_contiguous:
        return None
    if len(rows.pieces.parts) == 1 or rows.counted:
        return None
    step = rows_per_block(len(whole), whole.x)
    pieces = [
        (cell, part)
        for cell, members in _members(folds.cell_of_each_row())
        for part in np.array_split(members, -(-len(members) // step))
    ]
    return Source.of(pieces).reduce(partial(_picked, whole), _merge_cells)


def _picked(whole: Block, piece: tuple[int, Ints]) -> Cells:
    return {piece[0]: block_moments(as_float(whole.take(piece[1])))}


def _block_by_cell(block: Block) -> Cells:
    return {cell: block_moments(block.take(rows)) for cell, rows in _members(block.cell)}  # type: ignore[arg-type]


def _members(cell: Ints) -> list[tuple[int, Ints]]:
    counts = np.bincount(cell)
    by_cell = np.split(cell.astype(np.uint16).argsort(kind="stable"), counts.cumsum()[:-1])
    return [(label, rows) for label, rows in enumerate(by_cell) if len(rows)]


def _merge_cells(first: Cells, second: Cells) -> Cells:
    for cell, moments in second.items():
        first[cell] = merge_moments(first[cell], moments) if cell in first else moments
    return first
