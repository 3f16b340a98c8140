"""Anything that `data` may be, as a source of chunks of named columns."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from betahat.arrays import Ints
from betahat.errors import BetahatError
from betahat.notes import Note
from betahat.rows.blocks import as_array, block_length, row_place, take_index
from betahat.rows.columns import Column, as_column, comes_from, stack_columns
from betahat.rows.source import Source
from betahat.rows.threads import thread_map
from betahat.rows.wanted import Wanted

_THREADED_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some rows of a table."""

    columns: dict[str, Column]
    index: range | Ints  # where each row stands in the table, counted from 0
    place: Callable[[int], str] = row_place

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Ints | slice) -> Chunk:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Chunk(columns, take_index(self.index, rows), self.place)

    def split(self, length: int) -> list[Chunk]:
        if len(self) <= length:
            return [self]
        return [self.take(slice(start, start + length)) for start in range(0, len(self), length)]

    @staticmethod
    def stack(chunks: Sequence[Chunk]) -> Chunk:
        chunks = [chunk for chunk in chunks if len(chunk)] or chunks[:1]
        names = chunks[0].columns
        columns = {name: stack_columns([chunk.columns[name] for chunk in chunks]) for name in names}
        return Chunk(columns, np.concatenate([as_array(c.index) for c in chunks]), chunks[0].place)

    def where(self, row: int | np.integer[Any]) -> str:
        """One of these rows, as the user would look for it."""
        return self.place(int(self.index[row]))


@dataclass(frozen=True, eq=False)
class Chunks:
    """A table, opened. Passing it on as `data` saves reading a file twice."""

    source: Source[Chunk]
    names: tuple[str, ...]
    n_rows: int
    place: Callable[[int], str] = row_place
    notes: tuple[Note, ...] = ()


def open_table(data: Any, wanted: Wanted) -> Chunks:
    if isinstance(data, Chunks):
        return replace(data, names=wanted.among(data.names))
    if is_file(data):
        return _open_files(data, wanted)
    if comes_from(data, "dask"):
        from betahat.rows.cluster import open_frame

        return open_frame(data, wanted)
    whole = chunk_of(data, wanted)
    width = max(1, len(whole.columns))
    pieces = whole.split(block_length(len(whole), width, width))
    return Chunks(Source.of(pieces), tuple(whole.columns), len(whole))


def is_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) or type(data).__module__.startswith(
        "betahat.rows.files"
    )


def chunk_of(
    frame: Any, wanted: Wanted, start: int = 0, place: Callable[[int], str] = row_place
) -> Chunk:
    """The wanted columns of a frame or a dict in memory."""
    keys = _column_keys(frame)
    names = wanted.among([str(key) for key in keys])
    if hasattr(frame, "collect"):
        frame = frame.select(_literal_columns(keys, names)).collect()
    key_of = {str(key): key for key in keys}
    values = {name: frame[key_of[name]] for name in names or list(key_of)[:1]}
    if isinstance(frame, Mapping):  # a single value stands for every row
        length = max((len(v) for v in values.values() if not _is_one_value(v)), default=1)
        values = {name: [v] * length if _is_one_value(v) else v for name, v in values.items()}
    # Coding long text is worth a thread for each column.
    is_long = len(next(iter(values.values()), ())) > _THREADED_ROWS
    converted = (thread_map if is_long else map)(
        lambda name: as_column(values[name], name), list(values)
    )
    columns = dict(zip(values, list(converted)))
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        found = " and ".join(f"{name!r} has {length:,}" for length, name in lengths.items())
        raise BetahatError(f"the columns differ in length: {found} rows")
    index = range(start, start + next(iter(lengths), 0))
    return Chunk({name: columns[name] for name in names}, index, place)


def _column_keys(frame: Any) -> list[Any]:
    if isinstance(frame, Mapping):
        return list(frame)
    if hasattr(frame, "collect_schema"):
        return frame.collect_schema().names()
    for attribute in ("column_names", "columns"):
        if hasattr(frame, attribute):
            return list(getattr(frame, attribute))
    raise BetahatError(
        f"a formula needs named columns, not a {type(frame).__name__}; pass a file's path, a "
        "data frame or a dict of columns"
    )


def _literal_columns(keys: list[str], names: Sequence[str]) -> Any:
    """By position, since Polars reads a name such as '^a$' as a pattern."""
    import polars as pl

    return pl.nth([keys.index(name) for name in names] or [0])


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _open_files(data: Any, wanted: Wanted) -> Chunks:
    from betahat.rows import files

    table = data if isinstance(data, files.Table) else files.table(data)
    batches = files.read(table, wanted)
    parts = list(zip(batches.loaders, accumulate(batches.lengths, initial=0)))
    # Notes end up in reports and saved models, which should not reveal this machine's folders.
    folder = os.path.dirname(re.split(r"[*?[]", os.path.expanduser(table.path))[0])
    notes = tuple(Note(note.code, _without(folder, note.message)) for note in batches.notes)
    place = partial(_place_without, folder, batches.place)
    load = partial(_load_batch, Wanted(batches.names), place)
    source = Source(parts, load) if len(parts) > 1 else Source.of(list(load(parts[0])))
    if table.scheduler:
        from betahat.rows.cluster import on_cluster

        source = on_cluster(source, table.scheduler)
    return Chunks(source, batches.names, sum(batches.lengths), place, notes)


def _without(folder: str, text: str) -> str:
    return text.replace(f" {os.path.join(folder, '')}", " ")


def _place_without(folder: str, place: Callable[[int], str], row: int) -> str:
    return _without(folder, place(row))


def _load_batch(
    wanted: Wanted, place: Callable[[int], str], part: tuple[Callable[[], Any], int]
) -> Iterator[Chunk]:
    loader, start = part
    yield chunk_of(loader(), wanted, start, place)
