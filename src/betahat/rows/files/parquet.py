"""Parquet files, whose batches are loaded straight from the file with its own types."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import polars as pl

from betahat.errors import BetahatError
from betahat.rows.files import batches
from betahat.rows.files.batches import Batches, Places
from betahat.rows.files.header import all_columns, choose_columns
from betahat.rows.files.options import Table
from betahat.rows.files.paths import reading
from betahat.rows.wanted import Wanted

_MAPPED_BYTES = 24 << 20


@dataclass(frozen=True)
class _File:
    path: str
    schema: pl.Schema
    rows: int
    columns_at_once: int


@dataclass(frozen=True)
class _Slice:
    path: str
    columns_at_once: int
    start: int
    length: int
    columns: dict[str, int]  # positions in the file
    schema: dict[str, pl.DataType]

    def __call__(self) -> pl.DataFrame:
        present = [pl.nth(at).cast(self.schema[n]).alias(n) for n, at in self.columns.items()]
        with reading(self.path):
            rows, step = _scan(self.path).slice(self.start, self.length), self.columns_at_once
            parts = [rows.select(present[at : at + step]) for at in range(0, len(present), step)]
            loaded = {column.name: column for part in parts for column in part.collect()}
        if any(len(column) != self.length for column in loaded.values()):
            raise BetahatError(f"{self.path} is damaged, or has changed since it was opened")
        columns = [
            loaded[name]
            if name in loaded
            else pl.Series(dtype=dtype).clear(self.length).alias(name)
            for name, dtype in self.schema.items()
        ]
        return pl.DataFrame(columns or None, height=self.length)


def read_parquet(paths: Sequence[str], table: Table, wanted: Wanted) -> Batches:
    files = _open(paths, table)
    found, notes = choose_columns([(file.path, file.schema.names()) for file in files], wanted)
    slices = _slices(files, list(found[0]), found)
    places = Places()
    for file in files:
        places.add_run(file.rows, 1, "row", file.path)
    return Batches(tuple(found[0]), slices, [part.length for part in slices], tuple(notes), places)


def verbatim_parquet(paths: Sequence[str], table: Table) -> Iterator[pl.DataFrame]:
    files = _open(paths, table)
    for part in _slices(files, *all_columns([file.schema.names() for file in files])):
        yield part()


def _scan(path: str) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _open(paths: Sequence[str], table: Table) -> list[_File]:
    for option, value in asdict(table).items():
        if option not in ("path", "scheduler") and value is not None:
            raise BetahatError(f"{paths[0]} is Parquet, which has its own types; drop {option}=")
    files = []
    for path in paths:
        with reading(path):
            scan = _scan(os.path.abspath(path))
            schema, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
            files.append(_File(path, schema, rows, _columns_at_once(path)))
    return files


def _columns_at_once(path: str) -> int:
    """Polars maps whole column chunks to read any of their rows, so large ones go a few at a time.

    It doesn't tell their size, but the footer spends roughly 100 bytes on describing each.
    """
    with open(path, "rb") as file:
        size = file.seek(-8, os.SEEK_END)
        chunks = max(1, int.from_bytes(file.read(4), "little") // 100)
    return max(1, _MAPPED_BYTES * chunks // size)


def _slices(files: list[_File], names: list[str], found: list[dict[str, int]]) -> list[_Slice]:
    dtypes = [file.schema.dtypes() for file in files]
    schema = {
        name: _shared_type(
            name,
            {own[at[name]]: file.path for file, own, at in zip(files, dtypes, found) if name in at},
        )
        for name in names
    }
    # A page that two slices share is decompressed twice, so they are as large as memory allows.
    step = max(1, 4 * batches.BATCH_BYTES // (8 * max(1, len(names))))
    slices = []
    for file, columns in zip(files, found):
        path = os.path.abspath(file.path)  # a worker may have another working folder
        for start in range(0, max(1, file.rows), step):
            length = min(step, file.rows - start)
            slices.append(_Slice(path, file.columns_at_once, start, length, columns, schema))
    return [part for part in slices if part.length] or slices[:1]


def _shared_type(name: str, file_by_type: dict[pl.DataType, str]) -> pl.DataType:
    """The type that holds this column of every file: numbers widen, but never turn into text."""
    dtypes = [dtype for dtype in file_by_type if dtype != pl.Null] or [pl.Null()]
    if len(dtypes) == 1:
        return dtypes[0]
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in dtypes):
        return pl.String()
    if all(dtype.is_numeric() for dtype in dtypes):
        return pl.Int64() if all(dtype.is_integer() for dtype in dtypes) else pl.Float64()
    if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
        return pl.Datetime("us")
    where = " but ".join(f"{dtype} in {file_by_type[dtype]}" for dtype in dtypes[:3])
    raise BetahatError(f"column {name!r} is {where}; save the files with one type")
