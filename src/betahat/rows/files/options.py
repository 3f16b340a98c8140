"""Which file to read and how."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from betahat.errors import BetahatError


@dataclass(frozen=True)
class Table:
    """A file or glob, and how it is read. What is None is learnt from the file."""

    path: str
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    sheet: str | int | None = None
    na_values: tuple[str, ...] | None = None
    date_format: str | None = None
    scheduler: str | None = None


def table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    na_values: str | float | Iterable[str | float] | None = None,
    date_format: str | None = None,
    scheduler: str | None = None,
) -> Table:
    """A file source, for a file that needs to be told how it is read.

    Args:
        path: A local file, or a glob such as "sales/*.csv".
        sep: The one character between fields.
        decimal: "." or ","; the other one may mark thousands.
        encoding: Any of Python's text encodings.
        skip: How many lines to ignore above the header.
        sheet: A workbook's sheet, by name or by position from 0.
        na_values: Spellings of a missing value, such as -999, for every column. In columns of
            text they replace the usual ones, so "" keeps a level NA.
        date_format: How dates are written, such as "%d/%m/%Y" or "%d/%m/%y from 1930".
        scheduler: The address of a Dask scheduler, whose workers then make the passes.
    """
    if not isinstance(path, str | os.PathLike):
        raise BetahatError(f"path must be a file's name or a glob, not {type(path).__name__}")
    sep = "\t" if sep in ("\\t", "tab") else sep  # a real tab is hard to type in a shell
    one_character = isinstance(sep, str) and len(sep) == 1 and sep.isascii()
    dated = isinstance(date_format, str) and "%" in date_format
    for name, value, valid, wanted in [
        ("sep", sep, one_character and sep not in tuple('"\r\n\0'), "one character, such as ';'"),
        ("decimal", decimal, decimal in (".", ","), "'.' or ','"),
        ("encoding", encoding, _is_encoding(encoding), "a text encoding, such as 'cp1252'"),
        ("skip", skip, _is_count(skip), "a number of lines, 0 or more"),
        ("sheet", sheet, isinstance(sheet, str) or _is_count(sheet), "a name or a position from 0"),
        ("date_format", date_format, dated, "a format such as '%d/%m/%Y'"),
        ("scheduler", scheduler, isinstance(scheduler, str) and scheduler, "tcp://HOST:PORT"),
    ]:
        if value is not None and not valid:
            raise BetahatError(f"{name} must be {wanted}, not {value!r}")
    marks = None
    if na_values is not None:
        single = isinstance(na_values, str) or not isinstance(na_values, Iterable)
        marks = tuple(str(mark).strip() for mark in ([na_values] if single else na_values))  # type: ignore[union-attr]
    return Table(
        os.fsdecode(path), sep, decimal, encoding, skip, sheet, marks, date_format, scheduler
    )


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 0


def _is_encoding(name: str | None) -> bool:
    try:
        return isinstance(name, str) and bool("a".encode(name))
    except (LookupError, ValueError):
        return False
