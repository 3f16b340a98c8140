"""Separated text to blocks of cells.

Polars splits regular text. It pads short rows and can't name a line, so text that is not provably
regular goes through Python's `csv`, which is slower and exact.
"""

import csv
import gzip
import io
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import polars as pl

from betahat import progress
from betahat.errors import BetahatError
from betahat.rows.files.ahead import ahead
from betahat.rows.files.decoding import count, utf8_pieces
from betahat.rows.files.forms import COMMA, QUOTED_NA
from betahat.rows.files.header import SEARCHED_ROWS, best_header
from betahat.rows.files.options import Table
from betahat.rows.files.paths import kind_of, reading
from betahat.rows.files.sheet import FIELDS, LINE, Piece, Sheet, block_schema, text_schema
from betahat.rows.files.shortcut import Shortcut
from betahat.rows.wanted import Wanted

PIECE_BYTES = 8 << 20  # Polars spreads less than this poorly over the cores
_HEAD_BYTES = 1 << 16
_LONGEST_ROW = 32 << 20
_SEPARATORS = ",;\t|"
_ARCHIVES = (b"x^", b"x\x01")  # how zlib data starts, as far as that is valid UTF-8


@dataclass(frozen=True)
class _Layout:
    file: str
    sep: str
    header: list[str]
    lines_above: int  # the header's included


def open_text(path: str, table: Table, wanted: Wanted) -> Sheet:
    def pieces(size: int) -> Iterator[bytes]:
        return utf8_pieces(_file_pieces(path, size), table.encoding, path)

    layout = _find_layout(_head(pieces(_HEAD_BYTES), table, path), path, table, wanted)
    # Each column of each piece costs some Python, so a wide file is cut less often.
    size = PIECE_BYTES * min(1 + len(layout.header) // 1000, 8)
    return _sheet(layout, lambda: ahead(_rows(pieces(size), layout)))


def open_stream(stream: io.BufferedIOBase, table: Table, wanted: Wanted) -> Sheet:
    """A sheet that can be read once. `read1` returns what has arrived, and waits for no more."""
    name, read = "standard input", getattr(stream, "read1", stream.read)
    pieces = utf8_pieces(iter(lambda: read(PIECE_BYTES), b""), table.encoding, name)
    head = _head(pieces, table, name)
    layout = _find_layout(head, name, table, wanted)
    return _sheet(layout, lambda: _rows(chain([head], pieces), layout))


def _sheet(layout: _Layout, pieces: Callable[[], Iterator[Piece]]) -> Sheet:
    return Sheet(layout.file, "line", layout.header, layout.sep, pieces)


def _file_pieces(path: str, size: int) -> Iterator[bytes]:
    with reading(path), open(path, "rb") as file:
        total = os.fstat(file.fileno()).st_size
        source = gzip.GzipFile(fileobj=file) if kind_of(path) == "gzip" else file
        while piece := source.read(_to_line_end(file, size) if source is file else size):
            if size != _HEAD_BYTES and size < total:
                progress.advance(f"Reading {os.path.basename(path)}", file.tell(), total)
            yield piece


def _to_line_end(file: io.BufferedReader, size: int) -> int:
    """A little more than `size`: a piece that ends with its line is split without being copied."""
    start = file.tell()
    file.seek(start + size)
    more = len(file.readline(size))
    file.seek(start)
    return size + more


def _head(pieces: Iterator[bytes], table: Table, file: str) -> bytes:
    """Enough of the text to hold the header."""
    head, lines = bytearray(), 0
    for piece in pieces:
        head += piece
        lines += piece.count(b"\n")
        if lines > (table.skip or 0) + SEARCHED_ROWS:
            break
        if len(head) > _LONGEST_ROW and not table.skip:
            if not lines:
                raise _too_long(1, file)
            break
    return bytes(head)


def _find_layout(head: bytes, file: str, table: Table, wanted: Wanted) -> _Layout:
    """The separator is the one that makes some line into a header with the wanted variables."""
    skip = table.skip or 0
    text = head.split(b"\n", min(skip, len(head)) + SEARCHED_ROWS)[skip : skip + SEARCHED_ROWS]
    lines = [line.decode() + "\n" for line in text]
    if not any(line.strip() for line in lines):
        raise BetahatError(f"{file} is empty" + (f" after skip={skip} lines" if skip else ""))
    separators = table.sep or _SEPARATORS
    if told := re.fullmatch(r'"?sep=([\t -!#-~])"?\s*', lines[0]):  # Excel's own convention
        separators, lines[0] = table.sep or told[1], "\n"
    layouts = []
    for sep in separators:
        rows, ends = _first_rows(lines, sep)
        score, index = best_header(rows, wanted)
        if rows and rows[index]:
            layouts.append((score, _Layout(file, sep, rows[index], skip + ends[index])))
    if not layouts:
        raise BetahatError(f"{file} has no header line; name the columns in its first line")
    return max(layouts, key=lambda scored: scored[0])[1]


def _first_rows(lines: list[str], sep: str) -> tuple[list[list[str]], list[int]]:
    """Rows, and the lines that they end on. Faults are left for the reading proper to name."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        pass
    return rows, ends


def _rows(pieces: Iterable[bytes], layout: _Layout) -> Iterator[Piece]:
    """The text below the header, cut between rows."""
    line, rest = 1, b""
    for piece in pieces:
        if line <= layout.lines_above:
            *above, piece = piece.split(b"\n", layout.lines_above - line + 1)
            line += len(above)
            if line <= layout.lines_above:
                continue
        data = rest + piece
        end = _end_of_rows(data, layout.sep)
        rows, rest = data[:end], data[end:]
        if rows:
            lines = count(rows, "\n")
            yield partial(_split, _quotes_marked(rows, layout.sep), line, lines, layout)
            line += lines
        elif len(rest) > _LONGEST_ROW:
            raise _too_long(line, layout.file)
    if rest:
        rows = _quotes_marked(rest + b"\n", layout.sep)
        yield partial(_split, rows, line, count(rows, "\n"), layout)


def _quotes_marked(rows: bytes, sep: str) -> bytes:
    """Splitting drops the quotes by which R tells the text "NA" from a missing value."""
    inside = rf"[^{re.escape(sep)}\r\n]"
    cell = rf'"NA"(?<!{inside}"NA")(?!{inside})'.encode()
    return re.sub(cell, QUOTED_NA.encode(), rows) if b'"' in rows else rows


def _too_long(line: int, file: str) -> BetahatError:
    return BetahatError(
        f"line {line} of {file} is over {_LONGEST_ROW >> 20} MB long; look for an unclosed quote"
    )


def _end_of_rows(data: bytes, sep: str) -> int:
    """Where the last whole row ends: after a line feed that is outside quotes."""
    end = data.rfind(b"\n") + 1
    if b'"' not in data or (count(data, '"') - data.count(b'"', end)) % 2 == 0:
        return end
    # A quote opens a cell only at the cell's start: elsewhere it may be inches.
    field = rf' *+(?:"(?:[^"]++|"")*+"|(?!"))[^{re.escape(sep)}\n]*+'
    rows = re.match(rf"(?:{field}(?:{re.escape(sep)}{field})*+\n)*+".encode(), data)
    return rows.end() if rows else 0


def _split(
    rows: bytes, first_line: int, lines: int, layout: _Layout, shortcut: Shortcut
) -> pl.DataFrame:
    # Polars keeps a quote that follows a space, and can't take a run of spaces as one.
    spaced = layout.sep == " " or (b'"' in rows and f'{layout.sep} "'.encode() in rows)
    cells = None if spaced else _split_regular(rows, lines, layout, shortcut)
    if cells is None and shortcut.dtypes:
        return _split(rows, first_line, lines, layout, Shortcut())
    if cells is None:
        return _split_exactly(rows, first_line, layout, spaced)
    numbers = pl.int_range(first_line, first_line + lines, eager=True).alias(LINE)
    fields = pl.repeat(cells.width, lines, dtype=pl.Int64, eager=True)
    if cells.width == 1:  # an empty line has no field, but "" is one
        fields = cells.to_series().is_not_null().cast(pl.Int64)
    return cells.hstack([numbers, fields.alias(FIELDS)])


def _split_regular(
    rows: bytes, lines: int, layout: _Layout, shortcut: Shortcut
) -> pl.DataFrame | None:
    """The cells if every line is one row of full width and fits the shortcut, else None."""
    sep, width, commas = layout.sep, len(layout.header), shortcut.decimal == COMMA
    # Polars would unpack the one, and take a point between thousands for a decimal mark.
    if rows.startswith(_ARCHIVES) or (commas and b"." in rows):
        return None
    try:
        cells = pl.read_csv(
            rows,
            has_header=False,
            separator=sep,
            schema={**text_schema(width), **shortcut.dtypes},
            null_values=dict(shortcut.marks) or None,
            decimal_comma=commas,
        )
    except pl.exceptions.PolarsError:
        return None
    floats = (column for column in cells if column.dtype == pl.Float64)
    if cells.height != lines or any(math.isnan(column.sum()) for column in floats):
        return None
    if cells.to_series(-1).has_nulls():  # either empty cells or padding
        between = count(rows, sep)
        for column in cells.select(pl.col(pl.String)) if b'"' in rows else ():
            between -= int(column.str.count_matches(sep, literal=True).sum())
        if between != lines * (width - 1):
            return None
    return cells


def _split_exactly(rows: bytes, first_line: int, layout: _Layout, spaced: bool) -> pl.DataFrame:
    text = io.StringIO(rows.decode(), newline="\n")
    reader = csv.reader(text, delimiter=layout.sep, skipinitialspace=spaced, strict=True)
    width, line, records = len(layout.header), first_line, []
    try:
        for row in reader:
            records.append((row, line))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise BetahatError(
            f"line {line} of {layout.file} has a quote that is not closed where its cell ends "
            f'({error}); close it, and write a quote inside quotes as ""'
        ) from error
    # A separator that closes every row is a habit; on some rows only, it means shifted cells.
    filled = (row for row, _ in records if any(map(str.strip, row)))
    if all(len(row) > width and not "".join(row[width:]).strip() for row in filled):
        records = [(row[:width], line) for row, line in records]
    padded = [(*row[:width], *[""] * (width - len(row)), line, len(row)) for row, line in records]
    block = pl.DataFrame(padded, block_schema(width), orient="row")
    return block.with_columns(pl.col(pl.String).replace("", None))
