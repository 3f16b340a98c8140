"""Reading a file, a glob or a stream: cells are read as text, then typed by whole columns."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from typing import BinaryIO, cast

import polars as pl

from betahat.errors import BetahatError
from betahat.notes import Note, warn
from betahat.rows.files.batches import Batches, Places, Store
from betahat.rows.files.columns import Conventions, Reading, column_notes, convert
from betahat.rows.files.delimited import open_stream, open_text
from betahat.rows.files.header import all_columns, choose_columns
from betahat.rows.files.options import Request, Table
from betahat.rows.files.parquet import read_parquet, verbatim_parquet
from betahat.rows.files.paths import expand, kind_of
from betahat.rows.files.sheet import LINE, Sheet, data_blocks
from betahat.rows.files.survey import Cells, Survey

STREAM_OPENING = 1000
_UNUSED_ROWS = 20_000  # of the columns that are only consulted about conventions
Readings = Mapping[str, Reading]


@dataclass(frozen=True, eq=False)
class _Block:
    """Some data rows of a sheet, with the positions of the wanted columns."""

    rows: pl.DataFrame
    sheet: Sheet
    positions: Mapping[str, int]
    table: Table

    @cached_property
    def cells(self) -> dict[str, Cells]:
        return {name: Cells(self.rows[:, at], self.table) for name, at in self.positions.items()}

    def surveys(self) -> dict[str, Survey]:
        return {name: cells.survey() for name, cells in self.cells.items()}

    def unused_surveys(self) -> list[Survey]:
        unused = set(range(len(self.sheet.header))) - set(self.positions.values())
        return [Cells(self.rows[:_UNUSED_ROWS, at], self.table).survey() for at in unused]

    def typed(self, readings: Readings) -> pl.DataFrame:
        def place(row: int) -> str:
            return self.sheet.place(self.rows[LINE][row])

        columns = [convert(self.cells[name], readings[name], name, place) for name in readings]
        return pl.DataFrame(columns, height=self.rows.height)


def read(table: Table, request: Request) -> Batches:
    """The wanted columns, typed over the whole of every file.

    Blocks are converted as they come, by the readings that the first suggests. Only if the rest
    overturn those, as a late decimal among integers does, is the text read a second time.
    """
    paths = expand(table.path)
    if _are_parquet(paths):
        return read_parquet(paths, table, request)
    sheets = [_open(path, table, request) for path in paths]
    found, notes = choose_columns([(sheet.name, sheet.header) for sheet in sheets], request)
    notes += [note for sheet in sheets for note in sheet.notes]
    blocks = _blocks(sheets, found, table, request, notes)
    first = next(blocks)
    decide = _decider(first, request)
    surveys = first.surveys()
    guessed, places, sums = decide(surveys), Places(), _Sums()
    store: Store | None = Store()
    for block in chain([first], blocks):
        places.add_lines(block.rows[LINE], block.sheet.unit, block.sheet.name)
        if block is not first:
            surveys = {name: surveys[name] + more for name, more in block.surveys().items()}
        try:
            frame = block.typed(guessed) if store else None
        except BetahatError:
            frame = store = None  # later cells may settle it, and if not it is raised again below
        if store and frame is not None:
            store.add(sums.add(frame))
    readings = decide(surveys)
    if not (store and all(guessed[name].covers(readings[name], surveys[name]) for name in surveys)):
        store, sums = Store(), _Sums()
        for block in _blocks(sheets, found, table, request, []):
            store.add(sums.add(block.typed(readings)))
    store.close()
    if sums.end_in_totals():
        raise BetahatError(
            f"{places(places.rows - 1)} holds the sums of the rows above it; "
            "delete it, or if it is data, move it up"
        )
    notes += column_notes(surveys, readings)
    return Batches(tuple(readings), store.loaders, store.lengths, tuple(notes), places)


def read_verbatim(table: Table, request: Request) -> Iterator[pl.DataFrame]:
    """Every column with its cells as written, for exactly the rows that `read` gives."""
    paths = expand(table.path)
    if _are_parquet(paths):
        yield from verbatim_parquet(paths, table)
        return
    sheets = [_open(path, table, request) for path in paths]
    names, found = all_columns([sheet.header for sheet in sheets])
    for block in _blocks(sheets, found, table, request, []):
        absent = pl.repeat(None, block.rows.height, dtype=pl.String, eager=True)
        at = block.positions
        yield pl.DataFrame({n: block.rows[:, at[n]] if n in at else absent for n in names})


def read_stream(stream: BinaryIO, table: Table, request: Request) -> Iterator[pl.DataFrame]:
    """CSV from a pipe. The first frame holds the opening 1,000 rows, which fix the types."""
    sheet = open_stream(cast(io.BufferedIOBase, stream), table, request)
    found, _ = choose_columns([(sheet.name, sheet.header)], request)
    left_out: list[Note] = []
    blocks = _blocks([sheet], found, table, request, left_out)
    gathered, rows = [], 0
    for block in blocks:
        gathered.append(block.rows)
        if (rows := rows + block.rows.height) >= STREAM_OPENING:
            break
    opening = pl.concat(gathered)
    first = replace(block, rows=opening.head(STREAM_OPENING))
    readings = {
        name: reading if name in request.labels else _widened(reading)
        for name, reading in _decider(first, request)(first.surveys()).items()
    }
    yield first.typed(readings)
    for later in chain([replace(block, rows=opening.slice(STREAM_OPENING))], blocks):
        if later.rows.height:
            yield later.typed(readings)
    for note in left_out:
        warn(note.message)


def _widened(reading: Reading) -> Reading:
    """Decimals may follow integers, and times may follow dates."""
    wider: dict[type[pl.DataType], type[pl.DataType]] = {pl.Int64: pl.Float64, pl.Date: pl.Datetime}
    return replace(reading, dtype=wider.get(reading.dtype, reading.dtype))


def _are_parquet(paths: Sequence[str]) -> bool:
    by_kind = {kind_of(path) == "parquet": path for path in paths}
    if len(by_kind) > 1:
        raise BetahatError(
            f"{by_kind[True]} is Parquet but {by_kind[False]} is not; narrow the glob to one kind"
        )
    return True in by_kind


def _open(path: str, table: Table, request: Request) -> Sheet:
    if kind_of(path) == "excel":
        from betahat.rows.files.excel import open_workbook

        return open_workbook(path, table, request)
    if table.sheet is not None:
        raise BetahatError(f"{path} is not a workbook; drop sheet=")
    return open_text(path, table, request)


def _blocks(
    sheets: Sequence[Sheet],
    found: Sequence[Mapping[str, int]],
    table: Table,
    request: Request,
    notes: list[Note],
) -> Iterator[_Block]:
    """The data of all the sheets in turn; one empty block if there is none."""
    levels = {level for trained in request.levels.values() for level in trained}
    empty = True
    for sheet, positions in zip(sheets, found):
        for rows in data_blocks(sheet, levels, notes):
            empty = False
            yield _Block(rows, sheet, positions, table)
    if empty:
        schema = {str(at): pl.String for at in range(len(sheets[0].header))}
        yield _Block(pl.DataFrame(schema={**schema, LINE: pl.Int64}), sheets[0], found[0], table)


def _decider(first: _Block, request: Request) -> Callable[[Mapping[str, Survey]], Readings]:
    unused = cache(first.unused_surveys)

    def decide(surveys: Mapping[str, Survey]) -> Readings:
        conventions = Conventions(first.table, request, first.sheet.sep == ";", surveys, unused)
        return {name: conventions.reading(name) for name in surveys}

    return decide


class _Sums:
    """Column sums, to catch a totals row that has no label."""

    def __init__(self) -> None:
        self._sums: Counter[str] = Counter()
        self._last: dict[str, float] = {}
        self._rows = 0

    def add(self, frame: pl.DataFrame) -> pl.DataFrame:
        for column in frame if frame.height else ():
            if column.dtype.is_numeric():
                self._sums[column.name] += column.cast(pl.Float64).sum()  # type: ignore[assignment]
                self._last[column.name] = column[-1]
        self._rows += frame.height
        return frame

    def end_in_totals(self) -> bool:
        """Small integers add up by chance, so it takes every numeric column and sizeable sums."""
        last = {name: value for name, value in self._last.items() if value}
        return (
            self._rows > (4 if len(last) > 1 else 10)
            and any(abs(value) > 20 or value % 1 for value in last.values())
            and all(abs(self._sums[name] / value - 2) < 1e-9 for name, value in last.items())
        )
