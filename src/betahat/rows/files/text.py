"""The data rows of text files and workbooks, a block at a time, as cells and as values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import polars as pl

from betahat.notes import Note
from betahat.rows.files.columns import Conventions, Reading, convert
from betahat.rows.files.forms import TEXT
from betahat.rows.files.options import Table
from betahat.rows.files.sheet import LINE, Sheet, block_schema, data_blocks
from betahat.rows.files.shortcut import Shortcut
from betahat.rows.files.survey import Cells, Survey, cells_of
from betahat.rows.files.totals import first_subtotal
from betahat.rows.wanted import Wanted

_UNUSED_ROWS = 20_000  # of the columns that are only consulted about conventions
Readings = Mapping[str, Reading]


@dataclass(frozen=True, eq=False)
class Block:
    """Some data rows of a sheet, with the positions of the wanted columns."""

    rows: pl.DataFrame
    sheet: Sheet
    positions: Mapping[str, int]
    table: Table
    labels: frozenset[str]

    @cached_property
    def columns(self) -> dict[str, pl.Series]:
        columns = self.rows.get_columns()
        return {name: columns[at].alias(name) for name, at in self.positions.items()}

    @cached_property
    def cells(self) -> dict[str, Cells]:
        """Of the wanted columns that are still text."""
        text = {name: raw for name, raw in self.columns.items() if raw.dtype == pl.String}
        numbered = pl.DataFrame({str(at): raw for at, raw in enumerate(text.values())})
        return dict(zip(text, cells_of(numbered, self.table)))

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        return {name: cells.survey(name in self.labels) for name, cells in self.cells.items()}

    def unused_surveys(self) -> list[Survey]:
        unused = set(range(len(self.sheet.header))) - set(self.positions.values())
        text = self.rows.head(_UNUSED_ROWS).select(map(str, unused))
        return [cells.survey() for cells in cells_of(text, self.table)]

    def subtotal_note(self, readings: Readings) -> Note | None:
        """Labels of rows stand in the first column, even if it is not used, or in a text one."""
        labels = [self.columns[name] for name in readings if readings[name].form == TEXT]
        for cells in (self.rows.to_series(0), *labels):
            if (row := first_subtotal(cells)) is not None:
                message = (
                    f"Rows such as {self.place(row)} ({cells[row][:60]!r}) were read as data; "
                    "delete them if they add up other rows."
                )
                return Note("totals_row", message)
        return None

    def place(self, row: int) -> str:
        return self.sheet.place(self.rows[LINE][row])

    def typed(self, readings: Readings) -> pl.DataFrame:
        columns = [
            convert(self.cells[name], reading, name, self.place)
            if name in self.cells
            else self.columns[name].cast(reading.dtype)
            for name, reading in readings.items()
        ]
        return pl.DataFrame(columns or None, height=self.rows.height)


def _no_shortcut(positions: Mapping[str, int]) -> Shortcut:
    return Shortcut()


@dataclass(frozen=True)
class Text:
    """Sheets, and where each has the wanted columns."""

    sheets: Sequence[Sheet]
    found: Sequence[Mapping[str, int]]
    table: Table
    wanted: Wanted

    def blocks(
        self, notes: list[Note], shortcut: Callable[[Mapping[str, int]], Shortcut] = _no_shortcut
    ) -> Iterator[Block]:
        """The data of all the sheets in turn; one empty block if there is none."""
        empty = True
        for sheet, at in zip(self.sheets, self.found):
            for rows in data_blocks(sheet, self.wanted, partial(shortcut, at), notes):
                empty = False
                yield Block(rows, sheet, at, self.table, self.wanted.labels)
        if empty:
            nothing = pl.DataFrame(schema=block_schema(len(self.sheets[0].header)))
            yield Block(nothing, self.sheets[0], self.found[0], self.table, self.wanted.labels)

    def decider(self, first: Block) -> Callable[[Mapping[str, Survey]], Readings]:
        unused, semicolons = cache(first.unused_surveys), first.sheet.sep == ";"

        def decide(surveys: Mapping[str, Survey]) -> Readings:
            conventions = Conventions(self.table, self.wanted, semicolons, surveys, unused)
            return {name: conventions.reading(name) for name in surveys}

        return decide
