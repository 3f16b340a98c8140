"""Blocks of design rows, and `Rows`: all the blocks of one data set, as every solver sees it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError
from betahat.rows.matrix import Matrix
from betahat.rows.source import Source, add

S = TypeVar("S")

BLOCK_CELLS = 1 << 19  # 4 MB: large enough to hide Python's overhead, small enough for the cache
_PER_ROW = ("y", "weight", "count", "offset", "group", "time", "cell")


@dataclass(eq=False, slots=True)
class Block:
    """Some rows, none of which has a weight or a count of zero."""

    x: Matrix
    y: Array  # (n,), or (n, k) for several responses; a class is its number
    index: range | Ints  # where each row stands in the user's data, counted from 0
    weight: Array | None = None
    count: Array | None = None
    offset: Array | None = None
    group: Ints | None = None  # the rank of the row's label
    time: Ints | None = None  # the rank of the row's value of `order`
    cell: Ints | None = None  # see `Folds`

    def __len__(self) -> int:
        return len(self.index)

    @property
    def mass(self) -> Array | None:
        """weight × count: the row's share of any sum. None if every row has 1."""
        if self.weight is None or self.count is None:
            return self.count if self.weight is None else self.weight
        return self.weight * self.count

    @property
    def total_mass(self) -> float:
        return len(self) if (mass := self.mass) is None else float(mass.sum())

    @property
    def weight_column(self) -> Array:
        """(n, 1): the weight of one copy of each row."""
        return np.ones((len(self), 1)) if self.weight is None else self.weight[:, None]

    @property
    def classes(self) -> Ints:
        """y, where it holds the numbers of classes."""
        return self.y  # type: ignore[return-value]

    @property
    def target(self) -> Array:
        """What is left for a linear model of the mean to explain."""
        return self.y if self.offset is None else self.y - self.offset

    def weighted(self, values: Array) -> Array:
        """Values of shape (n,) or (n, k), each row times its mass."""
        mass = self.mass
        return values if mass is None else (values.T * mass).T

    def take(self, rows: Ints | slice) -> Block:
        taken = (None if (v := getattr(self, name)) is None else v[rows] for name in _PER_ROW)
        y, *others = taken
        return Block(self.x.take(rows), y, take_index(self.index, rows), *others)  # type: ignore[arg-type]

    def without_columns(self) -> Block:
        return replace(self, x=Matrix(np.empty((len(self), 0))))

    @staticmethod
    def stack(blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        columns = {
            name: np.concatenate([getattr(block, name) for block in blocks])
            for name in _PER_ROW
            if getattr(blocks[0], name) is not None
        }
        index = np.concatenate([as_array(block.index) for block in blocks])
        return Block(Matrix.stack([block.x for block in blocks]), index=index, **columns)


def row_place(row: int) -> str:
    return f"row {row}"


@dataclass(eq=False, slots=True)
class Rows:
    """Pieces of the user's data, and how to make each into a block.

    A piece is anything with `index` and `take`, so that rows can be chosen before they are built.
    """

    pieces: Source[Any]
    build: Callable[[Any], Block]
    names: Sequence[str]  # of the columns of x
    n_rows: int  # that are used
    n_source_rows: int  # in the user's data
    n_classes: int = 0
    n_groups: int = 0
    n_times: int = 0
    weighted: bool = False
    counted: bool = False
    dealt: bool = False  # whether `build` deals rows to folds, and so needs each piece entire
    place: Callable[[int], str] = row_place  # an index as the user would look for it
    whole: Block | None = None  # all the rows, where that costs nothing
    persisted: bool = False  # whether the blocks lie ready in the memory of Dask's workers
    origin: Any = None  # a formula's `Origin`, from which a fold can build its test rows again

    @property
    def n_columns(self) -> int:
        return len(self.names)

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S] = add) -> S:
        """One pass: summarise every block, and merge the summaries."""
        if self.whole is not None and len(self.pieces.parts) == 1:
            return summarise(self.build(self.pieces.parts[0]))
        summary = self.blocks.reduce(summarise, merge)
        if summary is None:
            raise BetahatError("no rows are left to fit")
        return summary

    def each(self, function: Callable[[Block], S]) -> Iterator[S]:
        """One pass: function(block) for every block, in order."""
        return self.blocks.each(function)

    def map(self, change: Callable[[Block], Block], **changes: Any) -> Rows:
        """The rows with every block changed as it is built, and these fields changed to match."""
        return replace(self, build=partial(_then, self.build, change), whole=None, **changes)

    def select(self, columns: Ints) -> Rows:
        """The same rows with only some columns."""
        names = [self.names[column] for column in columns]
        return self.map(lambda block: replace(block, x=block.x.select(columns)), names=names)

    def held(self, block: Block, least_pieces: int = 1) -> Rows:
        """Rows like these that consist of one block in memory."""
        step = min(rows_per_block(len(block), block.x), -(-len(block) // least_pieces) or 1)
        pieces = [block.take(slice(at, at + step)) for at in range(0, len(block), step)]
        return replace(
            self,
            pieces=Source.of(pieces),
            build=as_float,
            dealt=False,
            n_rows=len(block),
            whole=block,
        )

    def gather(self) -> Block:
        """All the rows in one block, for methods that need them together."""
        if self.whole is not None:
            return as_float(self.whole)
        blocks: list[Block] = []
        for block in self.each(_unchanged):
            if not blocks:
                require_memory(8 * self.n_rows * _cells_per_row(block.x), self)
            blocks.append(block)
        return Block.stack(blocks)

    def spread(self, size: int, run: int = 1) -> Block:
        """About `size` rows from all over the data, in runs of neighbours; all, if there are fewer.

        The choice depends only on the rows' positions, never on the chunks.
        """
        if self.n_rows <= size:
            return self.gather()
        chosen = spread_index(self.n_source_rows, size * self.n_source_rows // self.n_rows, run)
        choose = partial(take_chosen, chosen)
        if self.dealt:
            return Block.stack(list(self.blocks.flat_map(choose).each(_unchanged)))
        thinned = self.pieces.flat_map(choose)
        if thinned.in_memory:  # such pieces are of one kind, and one build costs less than many
            pieces = [piece for part in thinned.parts for piece in thinned.load(part)]
            return self.build(type(pieces[0]).stack(pieces))
        return Block.stack(list(replace(self, pieces=thinned).each(_unchanged)))

    def refuse_non_finite(self) -> NoReturn:
        """Name the cell that made a summary NaN or infinite. Saves a scan of all clean data."""
        largest: Array = self.reduce(partial(_largest_finite, self.names, self.place), np.maximum)
        too_large = largest.max(initial=0) > 1e140
        culprit = f"column {self.names[int(largest.argmax())]!r}" if too_large else "the response"
        raise BetahatError(f"{culprit} is too large to square; express it in larger units")

    @property
    def blocks(self) -> Source[Block]:
        return self.pieces.flat_map(partial(_build_unless_empty, self.build))


def rows_per_block(n_rows: int, x: Matrix) -> int:
    return block_length(n_rows, x.n_columns, _cells_per_row(x))


def block_length(n_rows: int, n_columns: int, cells_per_row: float) -> int:
    """Cache-sized, but long enough that merging p × p summaries costs less than making them."""
    worth_merging = min(16 * n_columns**2 / cells_per_row, max(n_rows // 32, 2 * n_columns))
    return int(max(min(BLOCK_CELLS / cells_per_row, 1 << 16), worth_merging, 1))


def spread_index(n_rows: int, size: int, run: int = 1) -> Ints:
    """One run of rows at a seeded place in each of size / run equal stretches of the data."""
    n_runs = min(size, n_rows) // run
    edges = np.arange(n_runs + 1) * n_rows // n_runs
    starts = np.random.default_rng(0).integers(edges[:-1], edges[1:] - run + 1)
    return (starts[:, None] + np.arange(run)).ravel()


def take_chosen(chosen: Ints, piece: Any) -> list[Any]:
    """The piece's rows whose index is among the sorted `chosen`."""
    if not len(index := piece.index):
        return []
    near = chosen[slice(*np.searchsorted(chosen, [index[0], index[-1] + 1]))]
    rows = near - index.start if isinstance(index, range) else np.flatnonzero(np.isin(index, near))
    return [piece.take(rows)]


def take_index(index: range | Ints, rows: Ints | slice) -> range | Ints:
    if isinstance(index, range) and not isinstance(rows, slice):
        return rows + index.start
    return index[rows]  # type: ignore[return-value]


def as_array(index: range | Ints) -> Ints:
    return np.arange(index.start, index.stop) if isinstance(index, range) else index


def as_float(block: Block) -> Block:
    x = block.x.as_float()
    return block if x is block.x else replace(block, x=x)


def compacted(block: Block) -> Block:
    return replace(block, x=block.x.compact())


def require_finite(
    x: Matrix, index: range | Ints, names: Sequence[str], place: Callable[[int], str] = row_place
) -> None:
    if (bad_rows := np.flatnonzero(~x.finite_rows())).size:
        values = x.take(bad_rows[:1]).to_dense()[0]
        column = int(np.flatnonzero(~np.isfinite(values))[0])
        found = "NaN" if np.isnan(values[column]) else "infinite (inf)"
        raise BetahatError(
            f"column {names[column]!r} is {found} in {place(int(index[bad_rows[0]]))}; drop the "
            "row or fill in the value (bh.fit with a formula does that for missing values)"
        )


def require_memory(n_bytes: float, rows: Rows) -> None:
    """Refuse to hold what would take more than a third of the machine: solvers need room too."""
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if 3 * n_bytes > memory:
            raise BetahatError(
                f"this fit needs all {rows.n_rows:,} rows × {rows.n_columns:,} columns in memory: "
                f"{n_bytes / 1e9:,.1f} GB and room to work, of the machine's {memory / 1e9:,.0f} "
                "GB; fit a sample, use fewer columns, or choose a model that works in passes"
            )


def _largest_finite(names: Sequence[str], place: Callable[[int], str], block: Block) -> Array:
    require_finite(block.x, block.index, names, place)
    return abs(block.x.to_sparse()).max(axis=0).toarray().ravel()


def _cells_per_row(x: Matrix) -> float:
    return max(1, x.dense.shape[1] + (0 if x.sparse is None else 2 * x.sparse.nnz / max(1, len(x))))


def _build_unless_empty(build: Callable[[Any], Block], piece: Any) -> list[Block]:
    return [block] if len(piece.index) and len(block := build(piece)) else []


def _then(build: Callable[[Any], Block], change: Callable[[Block], Block], piece: Any) -> Block:
    return change(build(piece))


def _unchanged(block: Block) -> Block:
    return block
