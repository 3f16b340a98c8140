"""Passes that run on Dask: over a frame's partitions, an array's chunks or a file's batches.

A pass adds a task per part to the data's own graph. Tasks never change their inputs, so the
scheduler may run one again when a worker dies.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar, TypeVar
from uuid import uuid4

from betahat import notes, progress
from betahat.errors import BetahatError, BetahatWarning
from betahat.rows.columns import Categories
from betahat.rows.source import PASS_LABEL, Source, merge_all, summarise_part
from betahat.rows.tables import Chunk, Chunks, chunk_of
from betahat.rows.threads import core_count, single_threaded_blas
from betahat.rows.wanted import Wanted

try:
    import cloudpickle
    import dask
    import distributed
    from dask.optimization import cull
    from dask.task_spec import Task, TaskRef
except ImportError as error:
    raise BetahatError(f"this needs Dask ({error}); install 'betahat[dask]'") from error

T = TypeVar("T")
S = TypeVar("S")
Graph = dict[Any, Any]

_FAN_IN = 8  # summaries that one task merges
_WAVE_BYTES = 128 << 20  # of results that `each` holds at a time
_SHARED_BYTES = 64 << 10  # a larger function is sent once, and not with every task
_CONNECT_SECONDS = 10


@dataclass(frozen=True, eq=False)
class DaskSource(Source[T]):
    """Each part is a tuple that starts with `n_keys` keys of `graph`; `load` gets their values."""

    graph: Graph = field(default_factory=dict)
    n_keys: int = 0
    client: Any = None  # by default, whichever scheduler Dask itself would use

    on_dask: ClassVar[bool] = True

    @property
    def is_lazy(self) -> bool:
        return self.n_keys > 0

    def reduce(self, summarise: Callable[[T], S], merge: Callable[[S, S], S]) -> S | None:
        """A tree over neighbouring parts, whose shape depends only on how many there are."""
        if not self.parts:
            return None
        layer, leaves = self._tasks(partial(summarise_part, self.load, summarise, merge))
        level = leaves
        while len(level) > 1:
            groups = [level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN)]
            level = _keys("merge", len(groups))
            for key, group in zip(level, groups):
                layer[key] = Task(key, _merge, merge, *map(TaskRef, group))
        if self.client is None:
            return self._compute(layer, level)[0]
        root, *waiting = self.client.get(layer, [*level, *leaves], sync=False)
        finished = distributed.as_completed(waiting, loop=self.client.loop)
        del waiting  # a summary stays on its worker for as long as its future lives
        try:
            for future in progress.track(finished, PASS_LABEL, len(leaves)):
                if future.status != "finished":
                    break
            return root.result()
        finally:
            # Else the client would hold an error, and through its traceback this source.
            finished.clear()
            root.release()

    def lazily(self, function: Callable[[Iterable[T], range], Any], meta: Any) -> Any:
        """A Dask array with a chunk for each part: function(its pieces, its rows).

        `meta` is such a chunk without rows.
        """
        import dask.array as da

        if not self.parts:
            return da.from_array(meta, chunks=-1)
        layer, keys = self._tasks(partial(_of_whole_part, self.load, function), meta.ndim)
        chunks = (tuple(len(part[-1]) for part in self.parts), *((n,) for n in meta.shape[1:]))
        return da.Array(cull(self.graph | layer, keys)[0], keys[0][0], chunks, meta=meta)

    def _run(self, task: Callable[[Any], S]) -> Iterable[S]:
        return progress.track(self._in_waves(task), PASS_LABEL, len(self.parts))

    def _in_waves(self, task: Callable[[Any], S]) -> Iterator[S]:
        """Results may be as large as the data, so each wave's size sets the next one's length."""
        done, length = 0, 2 * core_count()
        while wave := self.parts[done : done + length]:
            results = self._compute(*replace(self, parts=wave)._tasks(task))
            done += length
            if done < len(self.parts):
                length = max(1, min(32 * length, length * _WAVE_BYTES // _size(results)))
            yield from results

    def _tasks(self, task: Callable[[Any], Any], n_axes: int = 1) -> tuple[Graph, list[Any]]:
        layer: Graph = {}
        work: Any = task
        if _size(task) > _SHARED_BYTES:
            (shared,) = _keys("function", 1)
            layer[shared], work = Task(shared, partial, task), TaskRef(shared)
        keys, n = _keys("pass", len(self.parts), n_axes), self.n_keys
        for key, part in zip(keys, self.parts):
            layer[key] = Task(key, partial(_on_worker, part[n:]), work, *map(TaskRef, part[:n]))
        return layer, keys

    def _compute(self, layer: Graph, keys: list[Any]) -> Sequence[Any]:
        get = self.client.get if self.client else dask.base.get_scheduler() or dask.threaded.get
        return get(cull(self.graph | layer, keys)[0], keys)


def partitions(collection: Any) -> DaskSource[Any]:
    """A frame's partitions, or an array's chunks of whole rows, as they are."""
    if hasattr(collection, "rechunk") and len(collection.chunks) > 1:
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        collection = collection.rechunk(whole_rows, method="tasks")
    delayed = collection.to_delayed()
    delayed = list(getattr(delayed, "flat", delayed))
    # Persisted data lasts only as long as its futures, which optimising takes out of a graph.
    persisted = {future.key: future for future in distributed.futures_of(collection)}
    graph = dict(delayed[0].dask) | persisted
    return DaskSource([(one.key,) for one in delayed], list, graph, n_keys=1)


def with_spans(
    source: DaskSource[Any], lengths: Iterable[int], load: Callable[[Any, range], Iterable[T]]
) -> DaskSource[T]:
    """The partitions that have rows, each opened by load(partition, where its rows stand)."""
    spans = (range(*ends) for ends in pairwise(accumulate(lengths, initial=0)))
    parts = [(*part, span) for part, span in zip(source.parts, spans) if span]
    return replace(source, parts=parts, load=partial(_load_with_span, load))


def open_frame(frame: Any, wanted: Wanted) -> Chunks:
    """One pass counts the rows, since a row's fold and its name in messages need its position."""
    if not hasattr(frame, "columns"):
        raise BetahatError(
            f"a formula needs named columns, not a Dask {type(frame).__name__}; pass a Dask "
            "DataFrame, or call the model's own fit(X, y)"
        )
    key_of = {str(key): key for key in frame.columns}
    names = wanted.among([str(key) for key in frame.columns])
    source = partitions(frame[[key_of[name] for name in names] or list(frame.columns[:1])])
    lengths, levels = zip(*source.each(_length_and_levels))
    # Where partitions list a column's categories differently, no order was declared.
    unordered = frozenset(n for n in names if len({of[n] for of in levels if n in of}) > 1)
    load = partial(_load_partition, Wanted(names), unordered)
    return Chunks(with_spans(source, lengths, load), names, sum(lengths))


def on_cluster(source: Source[T], address: str) -> Source[T]:
    """A file's batches, read by the workers. A file of one batch has nothing to share out."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BetahatError(
            f"no Dask scheduler answers at {address!r} ({error}); start one with "
            "'dask scheduler', or correct the address"
        ) from error
    load = partial(_load_shared, source.load)
    weakref.finalize(load, client.close)  # every source made from this one refers to `load`
    if len(source.parts) == 1:
        return source
    if not client.nthreads():
        progress.say(f"Waiting for a worker to join {address}")
    return DaskSource(source.parts, load, client=client)


def _keys(step: str, count: int, n_axes: int = 1) -> list[Any]:
    name = f"betahat-{step}-{uuid4().hex}"
    return [(name, at, *[0] * (n_axes - 1)) for at in range(count)]


def _size(value: Any) -> int:
    """The bytes that it takes to send, counted without copying its arrays."""
    buffers: list[Any] = []
    rest = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(rest) + sum(memoryview(buffer).nbytes for buffer in buffers)


def _on_worker(details: tuple[Any, ...], task: Callable[[Any], S], *values: Any) -> S:
    with single_threaded_blas(), notes.relayed(partial(distributed.warn, category=BetahatWarning)):
        return task((*values, *details))


def _merge(merge: Callable[[S, S], S], *summaries: S | None) -> S | None:
    """On copies: `merge` may write to them, and the originals may be needed again."""
    return merge_all(merge, map(deepcopy, summaries))


def _of_whole_part(
    load: Callable[[Any], Iterable[T]], function: Callable[[Iterable[T], range], S], part: Any
) -> S:
    return function(load(part), part[-1])


def _load_with_span(load: Callable[[Any, range], Iterable[T]], part: Any) -> Iterable[T]:
    partition, span = part
    if partition.shape[0] != len(span):
        raise BetahatError(
            f"the partition at row {span.start} had {len(span):,} rows and now has "
            f"{partition.shape[0]:,}; call persist() on data that changes when it is recomputed"
        )
    return load(partition, span)


def _length_and_levels(frame: Any) -> tuple[int, dict[str, tuple[Any, ...]]]:
    categorical = [name for name, dtype in frame.dtypes.items() if dtype.name == "category"]
    levels = {str(name): tuple(frame[name].cat.categories) for name in categorical if len(frame)}
    return len(frame), levels


def _load_partition(
    wanted: Wanted, unordered: frozenset[str], frame: Any, span: range
) -> Iterator[Chunk]:
    chunk = chunk_of(frame, wanted, span.start)
    for name in unordered:
        if isinstance(column := chunk.columns[name], Categories):
            chunk.columns[name] = replace(column, declared=False)
    yield chunk


def _load_shared(load: Callable[[Any], Iterable[T]], part: Any) -> list[T]:
    try:
        return list(load(part))
    except (BetahatError, FileNotFoundError) as error:
        if not isinstance(error.__cause__ or error, FileNotFoundError):
            raise
        raise BetahatError(
            f"a worker can't find the data ({error.__cause__ or error}); every worker needs "
            "Parquet files at the same path, and for other files TMPDIR set to a shared folder"
        ) from None
