"""Reading a file, a glob or a stream: cells are read as text, then typed by whole columns."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import BinaryIO, cast

import polars as pl

from betahat.errors import BetahatError
from betahat.notes import Note, warn
from betahat.rows.files.ahead import ahead
from betahat.rows.files.batches import Batches, Places, Store
from betahat.rows.files.columns import Reading, column_notes
from betahat.rows.files.delimited import open_stream, open_text
from betahat.rows.files.forms import QUOTED_NA
from betahat.rows.files.header import all_columns, choose_columns
from betahat.rows.files.options import Table
from betahat.rows.files.parquet import read_parquet, verbatim_parquet
from betahat.rows.files.paths import expand, kind_of
from betahat.rows.files.sheet import LINE, Sheet
from betahat.rows.files.shortcut import Shortcut, parsed_survey
from betahat.rows.files.survey import Survey
from betahat.rows.files.text import Block, Readings, Text
from betahat.rows.files.totals import Sums
from betahat.rows.wanted import Wanted

STREAM_OPENING = 1000


@dataclass
class _Pass:
    """One reading of the text, which surveys the blocks and stores them under given readings."""

    readings: Readings = field(default_factory=dict)
    surveys: dict[str, Survey] = field(default_factory=dict)
    final: bool = False
    failed: bool = False
    shortcut: Shortcut = field(default_factory=Shortcut)
    store: Store = field(default_factory=Store)
    places: Places = field(default_factory=Places)
    sums: Sums = field(default_factory=Sums)
    subtotal: Note | None = None

    def run(self, first: Block, rest: Iterator[Block]) -> None:
        """The first block is typed before the next is split, so that it can show a shortcut."""
        # A number such as -999 has many spellings, and Polars would compare only one.
        numeric_marks = any(re.search(r"\d", mark) for mark in first.table.na_values or ())
        for block in chain([first], ahead(rest)):
            self._add(block)
            if not numeric_marks:
                self.shortcut = Shortcut.after(self.surveys, self.readings, first.labels)

    def shortcut_at(self, positions: Mapping[str, int]) -> Shortcut:
        return self.shortcut.by_position(positions)

    def stands_under(self, final: Readings) -> bool:
        return not self.failed and all(
            self.readings[name].covers(final[name], self.surveys[name]) for name in final
        )

    def _add(self, block: Block) -> None:
        self.places.add_lines(block.rows[LINE], block.sheet.unit, block.sheet.name)
        for name, values in () if self.final else block.columns.items():
            survey = block.surveys.get(name) or parsed_survey(values, self.readings[name].form)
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
            self.subtotal = self.subtotal or block.subtotal_note(self.readings)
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
    text, done = Text(sheets, found, table, wanted), _Pass()
    left_out: list[Note] = []
    blocks = text.blocks(left_out, done.shortcut_at)
    first = next(blocks)
    decide = text.decider(first)
    done.readings = decide(first.surveys)
    done.run(first, blocks)
    surveys, readings = done.surveys, decide(done.surveys)
    if not done.stands_under(readings):
        done = _Pass(readings, surveys, final=True)
        blocks = text.blocks([], done.shortcut_at)
        done.run(next(blocks), blocks)
    store, places = done.store, done.places
    store.close()
    for note in left_out if wanted.predicting else ():
        warn(note.message)
    if done.sums.end_in_totals() and not wanted.predicting:
        raise BetahatError(
            f"{places(places.rows - 1)} holds the sums of the rows above it; "
            "delete it, or if it is data, move it up"
        )
    notes += [*left_out, *column_notes(surveys, readings, table), *filter(None, [done.subtotal])]
    return Batches(tuple(readings), store.loaders, store.lengths, tuple(notes), places)


def read_verbatim(table: Table, wanted: Wanted) -> Iterator[pl.DataFrame]:
    """Every column with its cells as written, for exactly the rows that `read` gives."""
    paths = expand(table.path)
    if _are_parquet(paths):
        yield from verbatim_parquet(paths, table)
        return
    sheets = [_open(path, table, wanted) for path in paths]
    names, found = all_columns([sheet.header for sheet in sheets])
    for block in Text(sheets, found, table, wanted).blocks([]):
        absent = pl.repeat(None, block.rows.height, dtype=pl.String, eager=True)
        rows = block.rows.with_columns(pl.col(pl.String).replace(QUOTED_NA, "NA"))
        at = block.positions
        yield pl.DataFrame({n: rows[:, at[n]] if n in at else absent for n in names})


def read_stream(stream: BinaryIO, table: Table, wanted: Wanted) -> Iterator[pl.DataFrame]:
    """CSV from a pipe. The first frame holds the opening 1,000 rows, which fix the types."""
    sheet = open_stream(cast(io.BufferedIOBase, stream), table, wanted)
    found, _ = choose_columns([(sheet.name, sheet.header)], wanted)
    left_out: list[Note] = []
    text = Text([sheet], found, table, wanted)
    blocks = text.blocks(left_out)
    gathered, rows = [], 0
    for block in blocks:
        gathered.append(block.rows)
        if (rows := rows + block.rows.height) >= STREAM_OPENING:
            break
    opening = pl.concat(gathered)
    first = replace(block, rows=opening.head(STREAM_OPENING))
    readings = {
        name: reading if name in wanted.labels else _widened(reading)
        for name, reading in text.decider(first)(first.surveys).items()
    }
    yield first.typed(readings)
    for later in chain([replace(block, rows=opening.slice(STREAM_OPENING))], blocks):
        if later.rows.height:
            yield from _until_refused(later, readings)
    for note in left_out:
        warn(note.message)


def _until_refused(block: Block, readings: Readings) -> Iterator[pl.DataFrame]:
    """A block that is refused is halved, so that the rows before a bad one are still given."""
    try:
        frames: Iterable[pl.DataFrame] = [block.typed(readings)]
    except BetahatError:
        if not (half := block.rows.height // 2):
            raise
        halves = (replace(block, rows=rows) for rows in (block.rows[:half], block.rows[half:]))
        frames = (frame for part in halves for frame in _until_refused(part, readings))
    yield from frames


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
