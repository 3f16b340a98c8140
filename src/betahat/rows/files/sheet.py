"""A table of untyped cells, and which rows are data rather than blanks, totals or footers."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from betahat.errors import BetahatError
from betahat.notes import Note
from betahat.rows.files.header import named_width
from betahat.rows.files.shortcut import Shortcut
from betahat.rows.files.totals import TOTAL, is_total

# A block is a frame of columns "0", "1", ..., text unless a shortcut parsed them, and these two.
LINE = "line"
FIELDS = "fields"  # how many the row had, before it was padded or cut to the header's width

Piece = Callable[[Shortcut], pl.DataFrame]  # some lines, to be split into a block

_REMARK = r"(?i)(sources?|notes?)\s*:|[#*©`]"
_MOST_FOOTER_ROWS = 30


def text_schema(width: int) -> dict[str, type[pl.DataType]]:
    return {str(at): pl.String for at in range(width)}


def block_schema(width: int) -> dict[str, type[pl.DataType]]:
    return {**text_schema(width), LINE: pl.Int64, FIELDS: pl.Int64}


@dataclass(frozen=True)
class Sheet:
    """One text file, or one sheet of a workbook."""

    name: str
    unit: str  # "line" or "row"
    header: list[str]
    sep: str | None
    pieces: Callable[[], Iterator[Piece]]
    notes: tuple[Note, ...] = ()

    def place(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"


def data_blocks(
    sheet: Sheet, levels: Collection[str], shortcut: Callable[[], Shortcut], notes: list[Note]
) -> Iterator[pl.DataFrame]:
    """The sheet's blocks with only their data rows. What is left out goes into `notes`.

    Rows that look like a footer are held back, and are data after all if more data follows.
    """
    held = pl.DataFrame(schema=block_schema(len(sheet.header)))
    opening: list[pl.DataFrame] = []
    for piece in sheet.pieces():
        whole = pl.concat([held, piece(Shortcut())]) if held.height else piece(shortcut())
        block, held = _data_and_footer(whole, opening, levels)
        if block.height < whole.height and set(whole.dtypes[:-2]) != {pl.String}:
            # Only their text can tell that rows are not data.
            block, held = _data_and_footer(piece(Shortcut()), opening, levels)
        wrong = ~block[FIELDS].is_between(named_width(sheet.header), len(sheet.header))
        sound = block.head(wrong.arg_max() or 0) if wrong.any() else block
        if sound.height:  # a stream learns the rows before a bad one
            opening = opening or [sound]
            yield sound
        if wrong.any():
            raise _wrong_width(block.row(sound.height), sheet)
    for *cells, line, _ in held.rows():
        filled = _filled(cells)
        label = next((cell for cell in filled if re.match(TOTAL, cell)), filled[0])
        code, what = ("totals_row", "totals") if len(filled) > 1 else ("footer", "a footer")
        notes.append(Note(code, f"Left out {sheet.place(line)} as {what}: {label[:60]!r}."))


def _data_and_footer(
    block: pl.DataFrame, opening: list[pl.DataFrame], levels: Collection[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    block = _without_blanks(block)
    end = block.height
    while end > max(0, block.height - _MOST_FOOTER_ROWS):
        *values, _, fields = block.row(end - 1)
        cells = [None if value is None else str(value) for value in values]
        above = [block.head(end - 1), *opening]
        if not (is_total(cells, above, levels) or _is_remark(cells, fields)):
            break
        end -= 1
    return block.head(end), block.slice(end)


def _filled(cells: Iterable[str | None]) -> list[str]:
    return [cell.strip() for cell in cells if cell and cell.strip()]


def _without_blanks(block: pl.DataFrame) -> pl.DataFrame:
    """Narrowing column by column, since the first one nearly always settles it."""
    blank = block
    for name in block.columns[:-2]:
        cells = blank[name]
        empty = cells.is_null()
        if cells.dtype == pl.String:
            empty |= ~cells.str.contains(r"\S")
        if not empty.any():
            return block
        blank = blank.filter(empty)
    return block.filter(~block[LINE].is_in(blank[LINE].implode()))


def _is_remark(cells: list[str | None], fields: int) -> bool:
    """A line of prose: one field of text where there should be several, or "Source: ..."."""
    first, *others = cells
    if not others or not first:
        return False
    if fields == 1:
        return bool(re.search(r"[^\d\s.,+-]|--", first))
    alone = fields <= len(others) or not _filled(others)
    return alone and bool(re.match(_REMARK, first)) and not re.fullmatch(r"#\S+", first)


def _wrong_width(row: tuple[Any, ...], sheet: Sheet) -> BetahatError:
    *_, line, fields = row
    way_out = "mend or delete the line"
    if fields > len(sheet.header):
        way_out = f"put quotes around cells that hold {sheet.sep!r}, and name every column"
    return BetahatError(
        f"{sheet.place(line)} has {fields} field{'s' * (fields != 1)}, "
        f"but the header has {len(sheet.header)}; {way_out}"
    )
