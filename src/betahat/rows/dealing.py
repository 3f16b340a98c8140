"""Rows dealt to K folds like cards: every run of K positions is a seeded permutation of the folds.

A row with a count takes that many positions, as its copies would. Holding all of them out
together would leave a fold of a table of counts without any row like the ones it must predict.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from betahat.arrays import Ints
from betahat.rows.blocks import Block, Rows


def by_position(rows: Rows, n_folds: int, seed: int, rows_before: int = 0) -> tuple[Rows, Ints]:
    """Deal the rows in turn, within each class if there are classes; and count each fold's.

    A row with a count becomes a row for each fold that gets any of its copies.
    """
    n_strata = max(1, rows.n_classes)
    starts: dict[int, Ints] | None = None
    totals = np.array([rows.n_rows])
    if rows.n_classes or rows.counted or rows.n_rows < rows.n_source_rows:
        counts = dict(rows.each(partial(_count_strata, n_strata)))
        running = np.cumsum([np.zeros(n_strata, int), *counts.values()], axis=0)
        starts, totals = dict(zip(counts, running)), running[-1]
    # One class follows another in a single deal, so that the folds also end up equally large.
    firsts = rows_before + np.cumsum(totals) - totals
    dealt = rows.map(partial(_deal_block, starts, firsts, n_folds, seed), dealt=True)
    if not rows.counted:
        before, after = _dealt_by(rows_before + np.array([0, rows.n_rows]), n_folds, seed)
        return dealt, after - before
    sizes = dealt.reduce(partial(_count_cells, n_folds))
    return replace(dealt, n_rows=int(sizes.sum())), sizes


def deal(positions: Ints, n_folds: int, seed: int) -> Ints:
    """The fold at each position."""
    if not len(positions):
        return positions
    runs = np.arange(positions.min() // n_folds, positions.max() // n_folds + 1)
    return _permutations(runs, n_folds, seed).ravel()[positions - runs[0] * n_folds]


def _permutations(runs: Ints, n_folds: int, seed: int) -> Ints:
    keys = np.add.outer(runs * n_folds, np.arange(n_folds)).astype(np.uint64)
    keys += np.uint64(seed % 2**24 << 40)
    # SplitMix64 (Steele, Lea and Flood 2014): any run can be made without those before it.
    keys *= np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(multiplier)
    return keys.argsort(axis=1)


def _dealt_by(positions: Ints, n_folds: int, seed: int) -> Ints:
    """A row for each position: how many of the earlier ones each fold has."""
    runs, places = np.divmod(positions, n_folds)
    return runs[:, None] + (_permutations(runs, n_folds, seed).argsort(axis=1) < places[:, None])


def _copies(block: Block) -> Ints:
    return np.ones(len(block), int) if block.count is None else block.count.astype(int)


def _count_strata(n_strata: int, block: Block) -> tuple[int, Ints]:
    strata = block.y if n_strata > 1 else np.zeros(len(block), int)
    return int(block.index[0]), np.bincount(strata, block.count, n_strata).astype(int)


def _count_cells(n_folds: int, block: Block) -> Ints:
    return np.bincount(block.cell, minlength=n_folds)  # type: ignore[arg-type]


def _deal_block(
    starts: dict[int, Ints] | None, firsts: Ints, n_folds: int, seed: int, block: Block
) -> Block:
    cell, copies = np.empty(len(block), int), _copies(block)
    if not len(block):
        return replace(block, cell=cell)
    before = firsts + (block.index[0] if starts is None else starts[int(block.index[0])])
    ends = np.empty(len(block), int)
    for stratum, start in enumerate(before):
        members = np.flatnonzero(block.y == stratum) if len(before) > 1 else slice(None)
        ends[members] = start + copies[members].cumsum()
        if block.count is None:
            cell[members] = deal(ends[members] - 1, n_folds, seed)
    if block.count is None:
        return replace(block, cell=cell)
    shares = _dealt_by(ends, n_folds, seed) - _dealt_by(ends - copies, n_folds, seed)
    row, cell = np.nonzero(shares)
    return replace(block.take(row), count=shares[row, cell].astype(np.float64), cell=cell)
