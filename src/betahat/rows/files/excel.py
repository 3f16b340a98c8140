"""A workbook's sheet as text cells, so that it is typed by the same rules as a CSV file."""

import re
import zipfile
from typing import Any

import polars as pl

from betahat.errors import BetahatError, listing, suggestion
from betahat.notes import Note
from betahat.rows.files.header import SEARCHED_ROWS, best_header, holds_all
from betahat.rows.files.options import Table
from betahat.rows.files.paths import reading
from betahat.rows.files.sheet import FIELDS, LINE, Sheet
from betahat.rows.wanted import Wanted

_ERROR_CELL = rb'<c r="([A-Z]+\d+)"[^>]* t="e"'


def open_workbook(path: str, table: Table, wanted: Wanted) -> Sheet:
    """The sheet asked for, or else the first that holds the variables."""
    import fastexcel

    skip = table.skip or 0
    with reading(path):
        book = fastexcel.read_excel(path)
        tried = []
        for name in _sheet_names(book.sheet_names, table, path):
            text = _load(book, name, "string").slice(skip)
            rows = text.head(SEARCHED_ROWS).fill_null("").rows()
            score, index = best_header(rows, wanted)
            if rows:
                tried.append((score, name, list(rows[index]), index + 1, text))
                if holds_all(rows[index], wanted):
                    break
        if not tried:
            raise BetahatError(f"{path} is empty" + (f" after skip={skip} rows" if skip else ""))
        _, name, header, above, text = max(tried, key=lambda sheet: sheet[0][0])
        columns = list(map(_exact, text, _load(book, name, "float").slice(skip)))
        if table.decimal == ",":  # the option speaks of text cells, which no boolean is made from
            numeric = _load(book, name, "boolean").slice(skip)
            columns = [
                cells.zip_with(truth.is_null(), cells.str.replace(".", ",", literal=True))
                for cells, truth in zip(columns, numeric)
            ]
        notes = _error_notes(path, name)
    block = pl.DataFrame({str(at): cells.slice(above) for at, cells in enumerate(columns)})
    block = block.with_columns(
        (pl.int_range(pl.len()) + skip + above + 1).alias(LINE),
        pl.lit(len(header), pl.Int64).alias(FIELDS),
    )
    if table.sheet is None and (others := [other for other in book.sheet_names if other != name]):
        notes.append(Note("sheet", f"Read sheet {name!r}; sheet= can choose {listing(others)}."))
    label = path if len(book.sheet_names) == 1 else f"{path} (sheet {name!r})"
    return Sheet(label, "row", header, None, lambda: iter([lambda _: block]), tuple(notes))


def _sheet_names(names: list[str], table: Table, path: str) -> list[str]:
    if table.sheet is None:
        return names
    asked = str(table.sheet)
    if isinstance(table.sheet, str) and asked in names:
        return [asked]
    if asked.isdecimal() and int(asked) < len(names):
        return [names[int(asked)]]
    raise BetahatError(f"{path} has no sheet {table.sheet!r}; {suggestion(asked, names)}")


def _load(book: Any, name: str, dtype: str) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _exact(cells: pl.Series, values: pl.Series) -> pl.Series:
    """fastexcel's text rounds numbers (1.2e-12 becomes "0"), and gives every date a time."""
    rounded = (cells.cast(pl.Float64, strict=False) != values).fill_null(False)
    return values.cast(pl.String).zip_with(rounded, cells.str.strip_suffix(" 00:00:00"))


def _error_notes(path: str, sheet: str) -> list[Note]:
    """fastexcel blanks error cells, and lists them only if PyArrow is installed."""
    from xml.etree.ElementTree import fromstring

    with zipfile.ZipFile(path) as archive:
        sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        entry = next(entry for entry in sheets if entry.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if b't="e"' not in xml:
        return []
    cells = listing(cell.decode() for cell in re.findall(_ERROR_CELL, xml))
    return [Note("missing_marks", f"Error cells of {path} were taken as missing: {cells}.")]
