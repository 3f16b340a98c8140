"""All that an online model remembers, and how blocks of rows reach the loops that change it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError
from betahat.rows.blocks import Block, Rows, require_finite
from betahat.rows.matrix import Matrix
from betahat.solvers.linear import Linear
from betahat.solvers.online import Diverged, layout, newton
from betahat.solvers.online.adaptive import adapt
from betahat.solvers.online.layout import MEAN, ORIGIN, SHRINK, SPAN, STEPS, Y_ORIGIN
from betahat.solvers.online.textbook import descend

HISTORY_SIZE = 256
_NONE = np.zeros(0)
_NO_ENTRIES = (np.zeros(0, np.int64), np.zeros(0, np.int64), _NONE)
_SAFE = 1e25  # products of a few values below this are far from overflowing


@dataclass(eq=False, slots=True)
class State:
    """Columns have *slots*: the dense ones first, which are centred, then the sparse ones."""

    slots: Ints  # of each column
    n_dense: int
    columns: Array  # (6, slots): running sums
    slopes: Array  # (outputs, learners, slots), in the user's units
    levels: Array  # (outputs, learners), at the means
    blend: Array  # (5, learners): shares of the prediction, and recent losses
    tally: Array
    history: Array  # (2, HISTORY_SIZE): Σ weight × loss and Σ weight, in equal stretches of rows
    sums: Array | None  # the Newton learner's, unless there were always too many columns
    weighted: bool = False

    @classmethod
    def start(cls, is_sparse: Mask, n_outputs: int, adaptive: bool, logistic: bool) -> State:
        p, k = len(is_sparse), layout.NEWTON + 1 if adaptive else 1
        tally = np.zeros(SPAN + 1)
        tally[[SHRINK, SPAN, layout.CURVATURE]] = 1, 1, 0.25 if logistic else 1
        n_dense = tally[layout.USED] = p - int(is_sparse.sum())
        narrow, blend = adaptive and n_dense <= newton.MOST_COLUMNS, np.zeros((5, k))
        blend[layout.SHARE, : layout.NEWTON] = 1 / min(k, layout.NEWTON)
        blend[layout.ALLOWED, : layout.NEWTON + narrow] = 1
        return cls(
            slots=is_sparse.argsort(kind="stable").argsort(),
            n_dense=n_dense,
            columns=np.zeros((6, p)),
            slopes=np.zeros((n_outputs, k, p)),
            levels=np.zeros((n_outputs, k)),
            blend=blend,
            tally=tally,
            history=np.zeros((2, HISTORY_SIZE)),
            sums=newton.start(n_outputs, n_dense) if narrow else None,
        )

    @property
    def adaptive(self) -> bool:
        return self.levels.shape[1] > 1

    @property
    def rows(self) -> float:
        return float(self.tally[layout.ROWS])

    @property
    def weight(self) -> float:
        return float(self.tally[layout.WEIGHT])

    @property
    def forgets_sorted_rows(self) -> bool:
        """With no Newton learner. In random order, a column sets about 1 + ln n records."""
        if not self.adaptive or self.blend[layout.ALLOWED, layout.NEWTON]:
            return False
        expected = len(self.slots) * (1 + np.log(self.tally[STEPS]))
        return bool(self.tally[layout.RECORDS] > 2 * expected)

    @property
    def changing(self) -> tuple[Array, ...]:
        return self.columns, self.slopes, self.levels, self.blend, self.tally, self.history

    def copy(self) -> State:
        copies: Any = map(np.ndarray.copy, self.changing)
        sums = None if self.sums is None else self.sums.copy()
        return State(self.slots, self.n_dense, *copies, sums, self.weighted)  # type: ignore[call-arg]

    def with_columns(self, earlier: Ints) -> State:
        """`earlier` is where each column stood, or −1 for a new one, which must be sparse."""
        added = np.flatnonzero(earlier < 0)
        slots = np.append(self.slots, 0)[earlier]
        slots[added] = len(self.slots) + np.arange(len(added))
        columns = np.pad(self.columns, ((0, 0), (0, len(added))))
        slopes = np.pad(self.slopes, ((0, 0), (0, 0), (0, len(added))))
        return replace(self.copy(), slots=slots, columns=columns, slopes=slopes)

    def with_scores(self, mix: Array, shift: Array) -> State:
        """The state whose scores are mix @ these scores + shift."""
        slopes, levels = np.tensordot(mix, self.slopes, 1), mix @ self.levels + shift[:, None]
        sums = None if self.sums is None else newton.with_scores(self.sums, mix, shift)
        return replace(self.copy(), slopes=slopes, levels=levels, sums=sums)

    def linear(self) -> Linear:
        """The blend of the learners."""
        shares, dense = self.blend[layout.SHARE], slice(self.n_dense)
        slopes, centre = self.tally[SHRINK] * (shares @ self.slopes), np.zeros(len(self.slots))
        centre[dense] = self.columns[ORIGIN, dense]
        levels = self.levels @ shares - slopes[:, dense] @ self.columns[MEAN, dense]
        params = np.vstack([levels + self.tally[Y_ORIGIN], slopes.T[self.slots]])
        return Linear(centre[self.slots], params)

    def errors(self) -> tuple[Array, Array, Array]:
        """For each stretch so far: the row that ends it, Σ weight × loss, and Σ weight."""
        losses, weights = self.history[:, : np.count_nonzero(self.history[1])]
        ends = np.minimum(1 + self.tally[SPAN] * np.arange(1, len(losses) + 1), self.tally[STEPS])
        return ends * (self.rows / self.tally[STEPS]), losses, weights


def learn(state: State, rows: Rows, settings: Array) -> State:
    """The state after these rows. If they are refused, the one given is as it was."""
    if not _can_skip_copy(state, rows):
        state = state.copy()
    state.weighted |= rows.weighted
    for block, x, sparse in rows.each(partial(_split, state.slots, state.n_dense)):
        outcomes = (block.y, block.offset, block.weight, block.count)
        if (failed := _run(state, x, sparse, tuple(map(_plain, outcomes)), settings)) >= 0:
            require_finite(block.x, block.index, rows.names, rows.place)
            if state.adaptive:
                rows.refuse_non_finite()
            raise _diverged(rows.place(int(block.index[failed])))
    if not state.adaptive and not np.isfinite(state.slopes).all():
        raise _diverged("the last row")
    return state


def learn_plain(state: State, x: Array, y: Array, settings: Array) -> State | None:
    """As `learn`, with the least overhead, for dense float64 rows. None if they need `learn`."""
    if state.n_dense < len(state.slots) or not (x.flags.carray and y.flags.carray):
        return None
    state = state.copy()
    failed = _run(state, x, _NO_ENTRIES, (y, _NONE, _NONE, _NONE), settings)
    return state if failed < 0 else None


def _run(state: State, x: Array, sparse: Any, outcomes: Any, settings: Array) -> int:
    n_scores = len(state.levels) if settings[layout.LOGISTIC] else None
    if state.adaptive:
        sparse = None if sparse is _NO_ENTRIES else sparse
        return adapt(x, sparse, outcomes, state.changing, settings, n_scores, state.sums)
    return descend(x, sparse, outcomes, state.changing, settings, n_scores)


def _can_skip_copy(state: State, rows: Rows) -> bool:
    """Whether a few sparse rows are sure to be accepted: a copy would cost more than they do."""
    block = rows.whole
    if block is None or block.x.sparse is None or state.n_dense or not state.adaptive:
        return False
    if 10 * block.x.sparse.nnz > len(state.slots):
        return False
    given = (block.x.sparse.data, block.y, _plain(block.mass))
    return all(abs(values).max(initial=0) < _SAFE for values in given)


def _split(slots: Ints, n_dense: int, block: Block) -> tuple[Block, Array, Any]:
    """The dense slots' values and the sparse slots' entries, however the block stores them."""
    x = block.x
    if n_dense == len(slots):
        return block, _plain(x.to_dense()), _NO_ENTRIES
    dense = np.empty((len(x), 0))
    if n_dense:
        dense = _dense_part(x, np.flatnonzero(slots < n_dense))
        slots, x = slots[slots >= n_dense], x.select(np.flatnonzero(slots >= n_dense))
    if x.sparse is None:
        stored = x.to_dense()
        row, column = np.nonzero(stored)
        starts, values = np.searchsorted(row, np.arange(len(x) + 1)), stored[row, column]
    else:
        entries = x.to_sparse()
        starts, column, values = entries.indptr, entries.indices, entries.data
    return block, dense, (starts.astype(np.int64), slots[column].astype(np.int64), _plain(values))


def _dense_part(x: Matrix, columns: Ints) -> Array:
    """A formula's dense terms are always stored densely, so its sparse ones need no expanding."""
    return _plain(x.dense[:, columns if x.order is None else x.order[columns]])


def _plain(values: Any) -> Array:
    """In the one layout that the loops are compiled for."""
    return _NONE if values is None else np.require(values, np.float64, ("C", "A", "W"))


def _diverged(place: str) -> BetahatError:
    return Diverged(
        f"the steps diverged by {place}: this learning_rate is too large for the scale of these "
        "columns; use a smaller one, or learning_rate='auto', which needs no scaling"
    )
