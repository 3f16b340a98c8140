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
from betahat.rows.dealing import by_position, deal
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

    def matching(self, rows: Rows) -> Rows:
        """The rows in memory that these folds were made from, split as the folds split counts."""
        return self.rows.held(self.rows.gather()) if rows.counted else rows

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


def _fold_count(cv: Any, rows: Rows) -> int:
    if cv not in ("auto", "loo") and (isinstance(cv, str) or cv < 2):
        raise BetahatError(f"cv must be 'auto', 'loo' or a count of at least 2 folds, not {cv!r}")
    units = rows.n_groups or rows.n_times or (rows.reduce(_copies) if rows.counted else rows.n_rows)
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
        if rows.n_groups:
            raise BetahatError("cross-validation needs at least 2 distinct values of groups")
        # Rows of one time, as in the first fold of a panel, have no order to keep.
        return _one_cell_out(*by_position(rows, min(DEFAULT_FOLDS, rows.n_rows), seed))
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


def _count_labels(field: str, n_labels: int, block: Block) -> tuple[Ints, Any]:
    """Each label's rows, and the rows that they stand for."""
    labels = getattr(block, field)
    return np.bincount(labels, minlength=n_labels), np.bincount(labels, block.count, n_labels)


def _copies(block: Block) -> int:
    return int(block.count.sum())  # type: ignore[union-attr]


def _look_up(cells: Ints, field: str, block: Block) -> Ints:
    return cells[as_array(getattr(block, field))]


def _with_cells(label: Callable[[Block], Ints], block: Block) -> Block:
    return replace(block, cell=label(block))


def _in_cells(cells: Mask, block: Block) -> Block:
    return block.take(np.flatnonzero(cells[block.cell]))
