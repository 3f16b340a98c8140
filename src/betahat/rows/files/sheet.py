"""A table of untyped cells, and which rows are data rather than blanks, totals or footers."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from betahat.errors import BetahatError
from betahat.notes import Note
from betahat.rows.files.forms import DATE_LIKE
from betahat.rows.files.header import choose_columns, named_width
from betahat.rows.files.shortcut import Shortcut
from betahat.rows.files.totals import TOTAL, is_total
from betahat.rows.wanted import Wanted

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
    sheet: Sheet, wanted: Wanted, shortcut: Callable[[], Shortcut], notes: list[Note]
) -> Iterator[pl.DataFrame]:
    """The sheet's blocks with only their data rows. What is left out goes into `notes`.

    Rows that look like a footer are held back, and are data after all if more data follows.
    """
    width, least = len(sheet.header), named_width(sheet.header)
    held = pl.DataFrame(schema=block_schema(width))
    opening: list[pl.DataFrame] = []
    skipped: list[int] = []
    for piece in sheet.pieces():
        whole = pl.concat([held, piece(Shortcut())]) if held.height else piece(shortcut())
        block, held = _data_and_footer(whole, opening, sheet, wanted)
        if block.height < whole.height and set(whole.dtypes[:-2]) != {pl.String}:
            # Only their text can tell that rows are not data.
            whole = piece(Shortcut())
            block, held = _data_and_footer(whole, opening, sheet, wanted)
        wrong = (~block[FIELDS].is_between(least, width)).arg_true()
        fault = _wrong_width(block.row(wrong[0]), sheet) if len(wrong) else None
        above = whole.head(whole.height - held.height)
        if fault:  # a stream learns the rows before a bad one
            block = block.head(wrong[0])
        elif wanted.predicting and block.height < above.height:
            # An empty line is a record only in a file of one column; ",," always is.
            is_record = (above[FIELDS] >= least) | (width == 1)
            skipped.extend(above[LINE].filter(~is_record))
            block = above.filter(is_record)
        if block.height:
            opening = opening or [block]
            yield block
        if fault:
            raise fault
    footer = _without_blanks(held)
    if wanted.predicting and footer.is_empty():
        if (records := held.filter(held[FIELDS] >= least)).height:
            yield records
        skipped.extend(held[LINE].filter(held[FIELDS] == 0) if width == 1 else ())
    notes += _left_out(skipped, footer, sheet)


def _left_out(blank_lines: list[int], footer: pl.DataFrame, sheet: Sheet) -> Iterator[Note]:
    if blank_lines:
        more = f" and {len(blank_lines) - 1:,} more" if blank_lines[1:] else ""
        yield Note("blank_line", f"Left out {sheet.place(blank_lines[0])}{more} as blank.")
    for *cells, line, _ in footer.rows():
        filled = _filled(cells)
        label = next((cell for cell in filled if re.match(TOTAL, cell)), filled[0])
        code, what = ("totals_row", "totals") if len(filled) > 1 else ("footer", "a footer")
        yield Note(code, f"Left out {sheet.place(line)} as {what}: {label[:60]!r}.")


def _data_and_footer(
    whole: pl.DataFrame, opening: list[pl.DataFrame], sheet: Sheet, wanted: Wanted
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The data without its blank rows, and all that is below the last of it."""
    block = _without_blanks(whole)
    end = block.height
    while end > max(0, block.height - _MOST_FOOTER_ROWS):
        *values, _, fields = block.row(end - 1)
        cells = [None if value is None else str(value) for value in values]
        above = [block.head(end - 1), *opening]
        closing = is_total(cells, above, wanted.levels.values()) or _is_remark(cells, fields)
        if not closing or (wanted.predicting and _has_inputs(cells, fields, sheet, wanted)):
            break
        end -= 1
    last = whole[LINE].search_sorted(block[LINE][end - 1], "right") if end else 0
    return block.head(end), whole.slice(last) if wanted.predicting else block.slice(end)


def _has_inputs(cells: list[str | None], fields: int, sheet: Sheet, wanted: Wanted) -> bool:
    """Whether a model could predict this row."""
    (positions,), _ = choose_columns([(sheet.name, sheet.header)], wanted)

    def is_usable(name: str, cell: str) -> bool:
        if name in wanted.text:
            return cell in wanted.levels.get(name, ())
        return bool(re.search(rf"^[-+−]?[.,]?\d|{DATE_LIKE}|^(?i:true|false)$", cell))

    return fields >= named_width(sheet.header) and all(
        is_usable(name, (cells[at] or "").strip()) for name, at in positions.items()
    )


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
