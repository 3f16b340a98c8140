"""The ways in which a number, a date or a truth value is written."""

import re
from dataclasses import dataclass

import polars as pl

from betahat.errors import BetahatError


@dataclass(frozen=True, order=True)
class Form:
    kind: str  # "number", "date", "boolean" or "text"
    style: str = ""  # the decimal mark, or the date's format


POINT, COMMA = Form("number", "."), Form("number", ",")
BOOLEAN, TEXT = Form("boolean"), Form("text")
ISO_DATE = Form("date", "%Y-%m-%d")
QUOTED_NA = "NA\u2060"  # a cell that was written "NA", in quotes; the joiner is invisible
FIRST_YEAR = 1970  # of the hundred that two digits stand for, unless a style ends "from 1930"

_SPACERS = " '’\u00a0\u202f\u2009"  # between thousands, under either decimal mark
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_DATE_STYLES = {
    r"\d{4}-\d\d?-\d\d?": ["%Y-%m-%d"],
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d{4}\.\d\d\.\d\d": ["%Y.%m.%d"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d\d": ["%d/%m/%y", "%m/%d/%y"],
    r"\d\d-\d\d-\d\d": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    r"\d\d\.\d\d\.\d\d": ["%d.%m.%y"],
    r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])": ["%Y-%m"],
    rf"\d\d? {_MONTH} \d{{4}}": ["%d %B %Y"],
    rf"\d\d?-{_MONTH}-\d{{4}}": ["%d-%B-%Y"],
    rf"\d\d?-{_MONTH}-\d\d": ["%d-%B-%y"],
    rf"{_MONTH} \d\d?, \d{{4}}": ["%B %d, %Y"],
    rf"{_MONTH} \d{{4}}": ["%B %Y"],
}
_CLOCK = r"(?:[ T]\d\d?:\d\d.*)?$"
DATE_LIKE = f"^(?:{'|'.join(_DATE_STYLES)}){_CLOCK}"
_TIMES = [
    *(gap + time + zone for zone in ("", "%#z") for time in ("%T%.f", "%R") for gap in " T"),
    *(" %T%.f UTC", " %T%.f %#z", " %I:%M:%S %p", " %I:%M %p", ""),
]
# How a number or a date may start and go on; most labels don't, and are looked at no further.
NUMBER_LIKE = rf"^(?:\P{{L}}|{_MONTH}\b).*\d|^\d|(?i)^[-+−]?inf"
# A number with a currency, a unit, a bound, an accountant's minus sign or a spreadsheet's quotes.
DECORATED = (
    r"""^(?:[-+−(<>~']|=")?\s?\p{Sc}?\s?-?\d[\d.,\s]*(?:[-)"]|\s?[\p{L}\p{Sc}%°/²³]{1,6})?$"""
)
BOUND = r"^[<>]\s?\d"  # such as a limit of detection, which may be most of a column


def date_forms(cell: str) -> list[Form]:
    """The formats that a date of this shape may be in."""
    shapes = (styles for shape, styles in _DATE_STYLES.items() if re.match(shape + _CLOCK, cell))
    return [Form("date", style) for style in next(shapes, [])]


def century_of(style: str) -> tuple[str, int | None]:
    """A date's format, and the earliest year that it names, as in "%d/%m/%y from 1930"."""
    told = re.fullmatch(r"(.*) from (\d{4})", style)
    return (told[1], int(told[2])) if told else (style, None)


def parse(cells: pl.Series, form: Form) -> pl.Series:
    """The values of stripped cells, with null for each that is not in this form."""
    if form.kind == "number":
        return _parse_numbers(cells, form.style)
    if form.kind == "date":
        return _parse_dates(cells, form.style)
    lower = cells.str.to_lowercase()
    return lower.replace_strict(
        {"true": True, "false": False}, default=None, return_dtype=pl.Boolean
    )


def _parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    thousands = "." if decimal == "," else ","
    marks = f"[{thousands}{_SPACERS}]"
    # Groups of three, or India's groups of two before the last three.
    grouped = rf"[1-9]\d{{0,2}}(?:{marks}\d{{3}})+|[1-9]\d?(?:,\d\d)+{marks}\d{{3}}"
    shape = rf"^[-+−]?(?:(?:{grouped}|\d*)(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"
    cell = pl.first()
    bare = cell.str.replace_many([*thousands, *_SPACERS, decimal, "−"], [*[""] * 7, ".", "-"])
    value = pl.when(cell.str.contains(shape)).then(bare.cast(pl.Float64, strict=False))
    return cells.to_frame().select(value).to_series()


def _parse_dates(cells: pl.Series, style: str) -> pl.Series:
    """Cells may add a time, each in its own way. Those with an offset are moved to UTC."""
    style, first_year = century_of(style)
    timed = not re.search("%[HITRs+]", style) and cells.str.contains(":", literal=True).any()
    dates = pl.repeat(None, len(cells), dtype=pl.Datetime("us"), eager=True).alias(cells.name)
    for time in _TIMES if timed else [""]:
        try:
            parsed = cells.str.to_datetime(style + time, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise BetahatError(f"date_format {style!r} can't be used: {cause}") from error
        dates = dates.fill_null(parsed.dt.replace_time_zone(None))
        if dates.null_count() == cells.null_count():
            break
    if "%y" in style:
        year, first = dates.dt.year(), first_year or FIRST_YEAR
        dates = dates.dt.offset_by(((year - first) % 100 + first - year).cast(pl.String) + "y")
    # %Y would read "24" as the year 24.
    return dates.set(~dates.dt.year().is_between(1000, 9999).fill_null(True), None)
