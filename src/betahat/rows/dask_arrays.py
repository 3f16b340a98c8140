"""What `numeric` does, under the same names, for an X that is a Dask array or frame.

y and the other values per row may be in memory or on Dask, in any chunks. Each becomes a Dask
array of numbers, cut where X is cut.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from distributed import Future

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError
from betahat.rows import numeric
from betahat.rows.blocks import Block, Rows, row_place, rows_per_block
from betahat.rows.cluster import DaskSource, partitions, with_spans
from betahat.rows.columns import Categories, Label, as_column, comes_from, sort_labels
from betahat.rows.matrix import Matrix
from betahat.rows.source import add

Spanned = tuple[Any, range]  # a partition, and where its rows stand


@dataclass(frozen=True, eq=False)
class Partitioned:
    source: DaskSource[Spanned]
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def n_columns(self) -> int:
        return self.shape[1]


def as_matrix(x: Any) -> Partitioned:
    numeric.require_two_axes(x.shape)
    return _partitioned(x)


def as_numbers(values: Any, name: str, n_rows: int, most_axes: int = 1) -> Any:
    """Values on Dask are checked as each pass comes to them."""
    if not comes_from(values, "dask"):
        return numeric.as_numbers(values, name, n_rows, most_axes)
    found = _partitioned(values)
    numeric.require_length(found.shape, name, n_rows, most_axes)
    return found.source.lazily(partial(_numbers, name), np.empty((0, *found.shape[1:])))


def as_ranks(values: Any, name: str, n_rows: int) -> tuple[Any, list[Label]]:
    """The ranks are kept on the workers, in as few bytes as they need."""
    if not comes_from(values, "dask"):
        return numeric.as_ranks(values, name, n_rows)
    found = _partitioned(values)
    numeric.require_length(found.shape, name, n_rows)
    used, orders = found.source.reduce(partial(_labels, name), _unite) or (set(), set())
    declared = orders.pop() if len(orders) == 1 else None
    labels = [label for label in declared if label in used] if declared else sort_labels([*used])
    meta = np.empty(0, np.min_scalar_type(len(labels)))
    rank = {label: position for position, label in enumerate(labels)}
    return found.source.lazily(partial(_ranks, name, rank, meta.dtype), meta).persist(), labels


def array_rows(
    x: Partitioned,
    y: Any,
    names: Sequence[str],
    sample_weight: Any = None,
    counts: Any = None,
    groups: Any = None,
    order: Any = None,
) -> Rows:
    n, labels = len(x), list[Label]()
    numeric.require_cells(n, x.n_columns)
    if order is not None:
        x.source.refuse_order()
    masses = {"sample_weight": sample_weight, "counts": counts}
    masses = {name: _masses(values, name, n) for name, values in masses.items()}
    if groups is not None:
        groups, labels = as_ranks(groups, "groups", n)
    given = {"y": y, "weight": masses["sample_weight"], "count": masses["counts"], "group": groups}
    beside = {field: _cut_like(x, values) for field, values in given.items() if values is not None}
    sources = [x.source, *beside.values()]
    pieces = DaskSource(
        [(*(p[0] for p in parts), parts[0][-1]) for parts in zip(*(s.parts for s in sources))],
        partial(_load_blocks, x.source.load, tuple(beside)),
        {key: task for source in sources for key, task in source.graph.items()},
        n_keys=len(sources),
    )
    rows = Rows(pieces, numeric.without_weightless, names, n, n, n_groups=len(labels))
    rows.persisted = all(isinstance(v, Future) for v in x.source.graph.values())
    if sample_weight is None and counts is None:
        return rows
    n_used = pieces.reduce(_count_with_mass, add) or 0
    numeric.require_some_mass(n_used)
    return replace(
        rows, n_rows=n_used, weighted=sample_weight is not None, counted=counts is not None
    )


def _partitioned(values: Any) -> Partitioned:
    """Unknown lengths cost a pass."""
    if not isinstance(values, da.Array):
        source = partitions(values)
        lengths, others = list(source.each(len)), values.shape[1:]
    else:
        if np.isnan(values.shape).any():
            values = values.copy().compute_chunk_sizes()
        source, lengths, others = partitions(values), values.chunks[0], values.shape[1:]
    return Partitioned(with_spans(source, lengths, _spanned), (sum(lengths), *others))


def _masses(values: Any, name: str, n_rows: int) -> Any:
    if values is None:
        return None
    if np.isscalar(values):
        return da.full(n_rows, _masses([values], name, 1)[0])
    if not comes_from(values, "dask"):
        return _checked_masses(numeric.as_masses(values, name, n_rows), name)
    return as_numbers(values, name, n_rows).map_blocks(_checked_masses, name, meta=np.empty(0))


def _cut_like(x: Partitioned, values: Any) -> DaskSource[Any]:
    """Values in memory are sent once, and not with every pass."""
    chunks = (tuple(len(part[-1]) for part in x.source.parts), *values.shape[1:])
    if isinstance(values, da.Array):
        return partitions(values.rechunk(chunks, method="tasks"))
    return partitions(da.from_array(values, chunks, name=False).persist())


def _spanned(partition: Any, span: range) -> list[Spanned]:
    return [(partition, span)]


def _numbers(name: str, pieces: Iterable[Spanned], span: range) -> Array:
    ((values, _),) = pieces
    return numeric.as_numbers(values, name, len(span), 2, span.start)


def _checked_masses(values: Any, name: str, block_info: Any = None) -> Any:
    start = block_info[0]["array-location"][0][0] if block_info else 0

    def where(row: int) -> str:
        return row_place(start + row)

    numeric.require_not_negative(values, name, where)
    return numeric.require_whole(values, name, where) if name == "counts" else values


def _labels(name: str, piece: Spanned) -> tuple[set[Label], set[Any]]:
    """Those in use, and their declared order if they have one."""
    values, span = piece
    column = as_column(values, name)
    declared = column.labels if isinstance(column, Categories) and column.declared else None
    return set(numeric.as_ranks(values, name, len(span), span.start)[1]), {declared}


def _unite(first: Any, second: Any) -> Any:
    for mine, theirs in zip(first, second):
        mine |= theirs
    return first


def _ranks(
    name: str, rank: dict[Label, int], dtype: Any, pieces: Iterable[Spanned], span: range
) -> Ints:
    ((values, _),) = pieces
    own, labels = numeric.as_ranks(values, name, len(span), span.start)
    if not all(label in rank for label in labels):
        raise BetahatError(f"{name} changes each time that it is computed; call persist() on it")
    return np.array([rank[label] for label in labels], dtype)[own]


def _load_blocks(load: Any, fields: tuple[str, ...], part: Any) -> Iterator[Block]:
    partition, *companions, span = part
    ((partition, _),) = load((partition, span))
    x = numeric.as_matrix(partition)
    widened = (v if v.dtype.kind == "f" else v.astype(np.intp) for v in companions)
    per_row: Any = {"y": np.zeros(len(x))} | dict(zip(fields, widened))
    whole, step = Block(x, index=span, **per_row), rows_per_block(len(x), x)
    spare: list[bytearray] = []
    for start in range(0, len(x), step):
        block = whole.take(slice(start, start + step))
        if not x.dense.flags.aligned or x.dense.dtype != np.float64:
            block.x = Matrix(_aligned(block.x.dense, spare))
        yield block


def _aligned(values: Array, spare: list[bytearray]) -> Array:
    """A float64 copy, since BLAS can't read a chunk that came off the network at an odd address.

    Dask's workers hand freed memory straight back to the system, and getting it again costs more
    than the arithmetic. So a copy's memory joins `spare` once nothing refers to it.
    """
    memory = spare.pop() if spare else bytearray(8 * values.size)  # no block outgrows the first
    flat = np.frombuffer(memory, count=values.size)
    weakref.finalize(flat, spare.append, memory)
    copy = flat.reshape(values.shape, order="F" if values.strides[0] < values.strides[1] else "C")
    copy[:] = values
    return copy


def _count_with_mass(block: Block) -> int:
    return int(np.count_nonzero(block.mass))  # type: ignore[arg-type]
