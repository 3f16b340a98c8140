"""Reading a file, a glob or a stream: cells are read as text, then typed by whole columns."""

import io
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import BinaryIO, cast

import polars as pl

from betahat.errors import BetahatError
from betahat.notes import Note, warn
from betahat.rows.files.batches import Batches, Places, Store
from betahat.rows.files.columns import Conventions, Reading, column_notes, convert
from betahat.rows.files.delimited import open_stream, open_text
from betahat.rows.files.header import all_columns, choose_columns
from betahat.rows.files.options import Table
from betahat.rows.files.parquet import read_parquet, verbatim_parquet
from betahat.rows.files.paths import expand, kind_of
from betahat.rows.files.sheet import LINE, Sheet, block_schema, data_blocks
from betahat.rows.files.survey import Cells, Survey, cells_of
from betahat.rows.files.totals import Sums
from betahat.rows.threads import thread_map
from betahat.rows.wanted import Wanted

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
        columns = self.rows.get_columns()
        text = pl.DataFrame({str(n): columns[at] for n, at in enumerate(self.positions.values())})
        return dict(zip(self.positions, cells_of(text, self.table)))

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        return {name: cells.survey() for name, cells in self.cells.items()}

    def unused_surveys(self) -> list[Survey]:
        unused = set(range(len(self.sheet.header))) - set(self.positions.values())
        text = self.rows.head(_UNUSED_ROWS).select(map(str, unused))
        return [cells.survey() for cells in cells_of(text, self.table)]

    def typed(self, readings: Readings) -> pl.DataFrame:
        def place(row: int) -> str:
            return self.sheet.place(self.rows[LINE][row])

        columns = [convert(self.cells[name], readings[name], name, place) for name in readings]
        return pl.DataFrame(columns or None, height=self.rows.height)


@dataclass
class _Pass:
    """One reading of the text, which surveys the blocks and stores them under given readings."""

    readings: Readings
    final: bool = False
    failed: bool = False
    surveys: dict[str, Survey] = field(default_factory=dict)
    store: Store = field(default_factory=Store)
    places: Places = field(default_factory=Places)
    sums: Sums = field(default_factory=Sums)

    def run(self, blocks: Iterator[_Block]) -> None:
        """Each block is typed while the next is split. A small file never starts a thread."""
        self._add(next(blocks))
        block = next(blocks, None)
        while block is not None:
            tasks = [partial(self._add, block), partial(next, blocks, None)]
            _, block = thread_map(operator.call, tasks)

    def stands_under(self, final: Readings) -> bool:
        return not self.failed and all(
            self.readings[name].covers(final[name], self.surveys[name]) for name in final
        )

    def _add(self, block: _Block) -> None:
        self.places.add_lines(block.rows[LINE], block.sheet.unit, block.sheet.name)
        for name, survey in () if self.final else block.surveys.items():
            self.surveys[name] = self.surveys.get(name, Survey()) + survey
        if self.failed:
            return
        try:
            frame = block.typed(self.readings)
        except BetahatError:
            if self.final:
                raise
            self.failed = True  # later cells may yet make this column text, or settle its form
        else:
            self.sums.add(frame)
            self.store.add(frame)


def read(table: Table, wanted: Wanted) -> Batches:
    """The wanted columns, typed over the whole of every file.

    Blocks are converted as they come, by the readings that the first suggests. Only if the rest
    overturn those, as a late decimal among integers does, is the text read a second time.
    """
    paths = expand(table.path)
    if _are_parquet(paths):
        return read_parquet(paths, table, wanted)
    sheets = [_open(path, table, wanted) for path in paths]
    found, notes = choose_columns([(sheet.name, sheet.header) for sheet in sheets], wanted)
    notes += [note for sheet in sheets for note in sheet.notes]
    blocks = _blocks(sheets, found, table, wanted, notes)
    first = next(blocks)
    decide = _decider(first, wanted)
    done = _Pass(decide(first.surveys))
    done.run(chain([first], blocks))
    surveys, readings = done.surveys, decide(done.surveys)
    if not done.stands_under(readings):
        done = _Pass(readings, final=True)
        done.run(_blocks(sheets, found, table, wanted, []))
    store, places = done.store, done.places
    store.close()
    if done.sums.end_in_totals():
        raise BetahatError(
            f"{places(places.rows - 1)} holds the sums of the rows above it; "
            "delete it, or if it is data, move it up"
        )
    notes += column_notes(surveys, readings)
    return Batches(tuple(readings), store.loaders, store.lengths, tuple(notes), places)


def read_verbatim(table: Table, wanted: Wanted) -> Iterator[pl.DataFrame]:
    """Every column with its cells as written, for exactly the rows that `read` gives."""
    paths = expand(table.path)
    if _are_parquet(paths):
        yield from verbatim_parquet(paths, table)
        return
    sheets = [_open(path, table, wanted) for path in paths]
    names, found = all_columns([sheet.header for sheet in sheets])
    for block in _blocks(sheets, found, table, wanted, []):
        absent = pl.repeat(None, block.rows.height, dtype=pl.String, eager=True)
        at = block.positions
        yield pl.DataFrame({n: block.rows[:, at[n]] if n in at else absent for n in names})


def read_stream(stream: BinaryIO, table: Table, wanted: Wanted) -> Iterator[pl.DataFrame]:
    """CSV from a pipe. The first frame holds the opening 1,000 rows, which fix the types."""
    sheet = open_stream(cast(io.BufferedIOBase, stream), table, wanted)
    found, _ = choose_columns([(sheet.name, sheet.header)], wanted)
    left_out: list[Note] = []
    blocks = _blocks([sheet], found, table, wanted, left_out)
    gathered, rows = [], 0
    for block in blocks:
        gathered.append(block.rows)
        if (rows := rows + block.rows.height) >= STREAM_OPENING:
            break
    opening = pl.concat(gathered)
    first = replace(block, rows=opening.head(STREAM_OPENING))
    readings = {
        name: reading if name in wanted.labels else _widened(reading)
        for name, reading in _decider(first, wanted)(first.surveys).items()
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


def _open(path: str, table: Table, wanted: Wanted) -> Sheet:
    if kind_of(path) == "excel":
        from betahat.rows.files.excel import open_workbook

        return open_workbook(path, table, wanted)
    if table.sheet is not None:
        raise BetahatError(f"{path} is not a workbook; drop sheet=")
    return open_text(path, table, wanted)


def _blocks(
    sheets: Sequence[Sheet],
    found: Sequence[Mapping[str, int]],
    table: Table,
    wanted: Wanted,
    notes: list[Note],
) -> Iterator[_Block]:
    """The data of all the sheets in turn; one empty block if there is none."""
    levels = {level for trained in wanted.levels.values() for level in trained}
    empty = True
    for sheet, positions in zip(sheets, found):
        for rows in data_blocks(sheet, levels, notes):
            empty = False
            yield _Block(rows, sheet, positions, table)
    if empty:
        nothing = pl.DataFrame(schema=block_schema(len(sheets[0].header)))
        yield _Block(nothing, sheets[0], found[0], table)


def _decider(first: _Block, wanted: Wanted) -> Callable[[Mapping[str, Survey]], Readings]:
    unused = cache(first.unused_surveys)

    def decide(surveys: Mapping[str, Survey]) -> Readings:
        conventions = Conventions(first.table, wanted, first.sheet.sep == ";", surveys, unused)
        return {name: conventions.reading(name) for name in surveys}

    return decide
