"""Folds for cross-validation. A row's fold depends on its place in the data, never on chunks.

Rows are labelled with *cells*, and a fold trains on some cells and tests on others. That covers
K folds, time order and a user's own splits alike, and a cell needs summarising only once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np

from betahat.arrays import Ints, Mask
from betahat.errors import BetahatError
from betahat.rows.blocks import Block, Rows, as_array
from betahat.rows.numeric import as_ranks

DEFAULT_FOLDS = 10
MOST_FOLDS = 10_000


@dataclass(frozen=True, eq=False)
class Folds:
    rows: Rows  # whose blocks carry `cell`
    sizes: Ints  # rows in each cell
    train: Mask  # (folds, cells)
    test: Mask

    def __len__(self) -> int:
        return len(self.train)

    def split(self, fold: int) -> tuple[Rows, Rows]:
        """The rows to train on, and those to test on."""
        return self.only(self.train[fold]), self.only(self.test[fold])

    def cell_of_each_row(self) -> Ints:
        return np.concatenate(list(self.rows.each(attrgetter("cell"))))

    def only(self, cells: Mask) -> Rows:
        """The rows of some cells, such as `train[fold]`."""
        return self.rows.map(partial(_in_cells, cells), n_rows=int(self.sizes[cells].sum()))


def make_folds(rows: Rows, cv: Any, seed: int) -> Folds:
    """`cv` is "auto", a count, "loo", a label per row, (train, test) pairs or a splitter."""
    if rows.n_rows < 2:
        raise BetahatError(
            "cross-validation needs at least 2 rows, but there is 1 sample; fix the setting"
        )
    if isinstance(cv, str | Integral):
        return _counted(rows, _fold_count(cv, rows), seed)
    if hasattr(cv, "split"):
        return _from_pairs(rows, _split_by(cv, rows))
    if not isinstance(cv, Iterable):
        raise BetahatError(
            f"cv must be a count, 'loo', a label per row, pairs or a splitter, not {cv!r}"
        )
    cv = cv if hasattr(cv, "__len__") else list(cv)
    if np.iterable(first := next(iter(cv), None)) and not isinstance(first, str):
        return _from_pairs(rows, cv)
    labels, distinct = as_ranks(cv, "cv", rows.n_source_rows)
    return _one_cell_out(*_label_by_row(rows, labels, len(distinct)))


def repeatable(cv: Any, rows: Rows) -> Any:
    """`cv` in a form that gives each of these rows the same part, however often it is used."""
    if hasattr(cv, "split") and not isinstance(cv, str):
        return _split_by(cv, rows)
    return list(cv) if isinstance(cv, Iterator) else cv


def deal(positions: Ints, n_folds: int, seed: int) -> Ints:
    """The fold at each position: every run of K positions is a seeded permutation of the folds."""
    if not len(positions):
        return positions
    first, last = positions.min() // n_folds * n_folds, positions.max() // n_folds * n_folds
    keys = np.arange(first, last + n_folds, dtype=np.uint64) + np.uint64(seed % 2**24 << 40)
    # SplitMix64 (Steele, Lea and Flood 2014): any stretch can be made without those before it.
    keys *= np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(multiplier)
    return keys.reshape(-1, n_folds).argsort(axis=1).ravel()[positions - first]


def by_position(rows: Rows, n_folds: int, seed: int, rows_before: int = 0) -> tuple[Rows, Ints]:
    """Deal the rows in turn, within each class if there are classes; and count each fold's."""
    n_strata = max(1, rows.n_classes)
    starts: dict[int, Ints] | None = None
    totals = np.array([rows.n_rows])
    if rows.n_classes or rows.n_rows < rows.n_source_rows:
        counts = dict(rows.each(partial(_count_strata, n_strata)))
        running = np.cumsum([np.zeros(n_strata, int), *counts.values()], axis=0)
        starts, totals = dict(zip(counts, running)), running[-1]
    # One class follows another in a single deal, so that the folds also end up equally large.
    firsts = rows_before + np.cumsum(totals) - totals
    label = partial(_deal_block, starts, firsts, n_folds, seed)
    return rows.map(label), _dealt_sizes(rows_before + rows.n_rows, n_folds, seed) - _dealt_sizes(
        rows_before, n_folds, seed
    )


def _dealt_sizes(n_rows: int, n_folds: int, seed: int) -> Ints:
    last_run = deal(np.arange(n_rows - n_rows % n_folds, n_rows), n_folds, seed)
    return n_rows // n_folds + np.bincount(last_run, minlength=n_folds)


def _fold_count(cv: Any, rows: Rows) -> int:
    if cv not in ("auto", "loo") and (isinstance(cv, str) or cv < 2):
        raise BetahatError(f"cv must be 'auto', 'loo' or a count of at least 2 folds, not {cv!r}")
    units = rows.n_groups or rows.n_times or rows.n_rows
    count = min(units, {"auto": DEFAULT_FOLDS, "loo": units}.get(cv, cv))
    if count > MOST_FOLDS:
        raise BetahatError(
            f"cv={cv!r} asks for {count:,} refits, and the limit is {MOST_FOLDS:,}; use cv=10"
        )
    return int(count)


def _counted(rows: Rows, n_folds: int, seed: int) -> Folds:
    if not rows.n_groups and not rows.n_times:
        return _one_cell_out(*by_position(rows, n_folds, seed))
    field = "group" if rows.n_groups else "time"
    sizes, counts = rows.reduce(partial(_count_labels, field, rows.n_groups or rows.n_times))
    if np.count_nonzero(sizes) < 2:
        name = "groups" if rows.n_groups else "order"
        raise BetahatError(f"cross-validation needs at least 2 distinct values of {name}")
    if rows.n_groups:
        cells, n_cells = deal(np.maximum(np.cumsum(sizes > 0) - 1, 0), n_folds, seed), n_folds
    else:  # a time goes to the block in which its middle row falls
        n_cells = n_folds + 1
        cells = ((2 * np.cumsum(counts) - counts) * n_cells // (2 * counts.sum())).astype(int)
        cells = np.minimum(cells, n_folds)
    labelled = rows.map(partial(_with_cells, partial(_look_up, cells, field)))
    cell_sizes = np.bincount(cells, sizes, n_cells).astype(int)
    if rows.n_groups:
        return _one_cell_out(labelled, cell_sizes)
    return _usable(
        labelled, cell_sizes, np.tri(n_cells, k=-1, dtype=bool), np.eye(n_cells, dtype=bool)
    )


def _one_cell_out(rows: Rows, sizes: Ints) -> Folds:
    if len(sizes) > MOST_FOLDS:
        raise BetahatError(
            f"cv has {len(sizes):,} different labels, and the limit is {MOST_FOLDS:,}"
        )
    test = np.eye(len(sizes), dtype=bool)
    return _usable(rows, sizes, ~test, test)


def _usable(rows: Rows, sizes: Ints, train: Mask, test: Mask) -> Folds:
    train, test = train & (sizes > 0), test & (sizes > 0)
    if not (usable := train.any(axis=1) & test.any(axis=1)).any():
        raise BetahatError("cv leaves no fold with rows both to train on and to test on")
    return Folds(rows, sizes, train[usable], test[usable])


def _split_by(splitter: Any, rows: Rows) -> list[tuple[Ints, Ints]]:
    index, y, groups = zip(*rows.each(lambda block: (as_array(block.index), block.y, block.group)))
    used = np.concatenate(index)
    labels = np.concatenate(groups) if rows.n_groups else None
    try:
        pairs = list(splitter.split(np.zeros((len(used), 1)), np.concatenate(y), labels))
    except ValueError as error:
        raise BetahatError(f"cv={splitter!r} can't split these rows: {error}") from None
    return [(used[train], used[test]) for train, test in pairs]


def _from_pairs(rows: Rows, pairs: Sequence[Any]) -> Folds:
    """Rows that play the same part in every fold form a cell."""
    roles = np.zeros((rows.n_source_rows, len(pairs), 2), bool)
    try:
        for fold, (train, test) in enumerate(pairs):
            roles[train, fold, 0] = roles[test, fold, 1] = True
    except (IndexError, ValueError) as error:
        raise BetahatError(f"cv must be (train, test) pairs of row numbers: {error}") from None
    packed = np.packbits(roles.reshape(len(roles), -1), axis=1)
    keys = packed.view(np.dtype((np.void, packed.shape[1]))).ravel()
    _, examples, labels = np.unique(keys, return_index=True, return_inverse=True)
    return _usable(*_label_by_row(rows, labels, len(examples)), *roles[examples].T)


def _label_by_row(rows: Rows, labels: Ints, n_cells: int) -> tuple[Rows, Ints]:
    labelled = rows.map(partial(_with_cells, partial(_look_up, labels, "index")))
    return labelled, labelled.reduce(partial(_count_labels, "cell", n_cells))[0]


def _count_strata(n_strata: int, block: Block) -> tuple[int, Ints]:
    counts = np.bincount(block.y, minlength=n_strata) if n_strata > 1 else np.array([len(block)])
    return int(block.index[0]), counts


def _count_labels(field: str, n_labels: int, block: Block) -> tuple[Ints, Any]:
    """Each label's rows, and the rows that they stand for."""
    labels = getattr(block, field)
    return np.bincount(labels, minlength=n_labels), np.bincount(labels, block.count, n_labels)


def _deal_block(
    starts: dict[int, Ints] | None, firsts: Ints, n_folds: int, seed: int, block: Block
) -> Block:
    cell = np.empty(len(block), int)
    if len(block):
        before = firsts + (block.index[0] if starts is None else starts[int(block.index[0])])
        for stratum, start in enumerate(before):
            members = (
                np.flatnonzero(block.y == stratum) if len(before) > 1 else np.arange(len(block))
            )
            cell[members] = deal(start + np.arange(len(members)), n_folds, seed)
    return replace(block, cell=cell)


def _look_up(cells: Ints, field: str, block: Block) -> Ints:
    return cells[as_array(getattr(block, field))]


def _with_cells(label: Callable[[Block], Ints], block: Block) -> Block:
    return replace(block, cell=label(block))


def _in_cells(cells: Mask, block: Block) -> Block:
    return block.take(np.flatnonzero(cells[block.cell]))
