"""What a column's cells could be: counts that add up over the blocks of a file."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from betahat.rows.files import forms
from betahat.rows.files.forms import BOOLEAN, COMMA, ISO_DATE, POINT, Form
from betahat.rows.files.options import Table
from betahat.rows.files.sheet import TOTAL

ERROR_MARKS = frozenset({"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
NA_MARKS = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "<NA>"})
# Missing among numbers and dates, but possibly levels among text.
MARKS = ERROR_MARKS | NA_MARKS | {
    *("na", "n.a.", "N.A.", "NAN", "-nan", "NaT", "null", "NULL", "Null", "None", "none"),
    *("missing", "Missing", "\\N", ".", "..", "-", "--", "–", "—", "?"),
}  # fmt: skip
_PROBE = 32
_MANY_LEVELS = 20


@dataclass(frozen=True)
class Survey:
    present: int = 0  # cells that are neither empty nor a mark
    fitting: Counter[Form] = field(default_factory=Counter)  # of those, how many parse
    plain: int = 0  # numbers as a program writes them
    whole: int = 0  # integers, and dates without a time
    decorated: int = 0  # such as "$12" and "12 kg", where they are too varied to be levels
    huge: int = 0  # blocks with a number whose last digits a float loses
    marks: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(*(mine + theirs for mine, theirs in zip(*map(_values, (self, other)))))

    def fits(self, kind: str) -> list[Form]:
        """The forms of this kind that every present cell is in."""
        counts = self.fitting.items()
        return [form for form, count in counts if form.kind == kind and count == self.present]


def _values(survey: Survey) -> list:
    return list(vars(survey).values())


def among(cells: pl.Series, texts: frozenset[str] | set[str]) -> pl.Series:
    return cells.is_in(pl.Series(list(texts), dtype=pl.String).implode())


def tidy(cells: pl.Series) -> pl.Series:
    """Without outer spaces, and with one spelling for each accented letter."""
    cells = cells.str.strip_chars(" \t\r\n\0\u00a0\u202f\u2009\u3000\u200b\ufeff")
    return cells.str.normalize("NFC")


class Cells:
    """One column of one block. Plain numbers are cast once; only the rest is looked at closely."""

    def __init__(self, raw: pl.Series, table: Table) -> None:
        self.raw, self.table = raw.alias("cell"), table

    @cached_property
    def plain(self) -> pl.Series:
        """The cells that a program would write for a number, as integers if they all are."""
        values = self.raw.cast(pl.Float64, strict=False)
        if self.raw.head(1).str.starts_with(" ").any():  # a space after each separator
            self.raw = self.raw.str.strip_chars(" ")
            values = self.raw.cast(pl.Float64, strict=False)
        if (absent := values.is_nan() | self.is_declared(values)).any():
            values = values.set(absent.fill_null(False), None)
        probe = values.head(_PROBE)
        if self.raw.head(_PROBE).cast(pl.Int64, strict=False).null_count() <= probe.null_count():
            integers = self.raw.cast(pl.Int64, strict=False)
            if self.table.na_values:
                integers = integers.set(values.is_null(), None)
            if integers.null_count() == values.null_count():
                return integers
        return values

    def is_declared(self, values: pl.Series) -> pl.Series | bool:
        """Which numbers are among `na_values`, however they are spelt."""
        if not self.table.na_values:
            return False
        declared = pl.Series(self.table.na_values).cast(pl.Float64, strict=False).drop_nulls()
        return values.is_in(declared.implode())

    @cached_property
    def others(self) -> pl.DataFrame:
        """The distinct cells that are not plain numbers: `cell`, `text` (tidied) and `count`."""
        if self.plain.null_count() == self.raw.null_count():
            return _NO_OTHERS
        counted = self.raw.filter(self.plain.is_null()).drop_nulls().value_counts()
        return counted.with_columns(text=tidy(counted["cell"]))

    @cached_property
    def marks(self) -> Counter[str]:
        """How often each possible spelling of a missing value occurs, "" included."""
        if self.others.is_empty():
            return Counter()
        text = self.others["text"]
        marked = among(text, MARKS | {"", *(self.table.na_values or ())})
        marked |= self.is_declared(text.cast(pl.Float64, strict=False))
        return _tally(self.others.filter(marked))

    @cached_property
    def words(self) -> pl.DataFrame:
        """The others that are not marks."""
        marks = set(self.marks)
        return self.others.filter(~among(self.others["text"], marks)) if marks else self.others

    def survey(self) -> Survey:
        plain, words = self.plain.count(), self.words
        whole = plain if self.plain.dtype == pl.Int64 else 0
        fitting = Counter({POINT: plain, COMMA: whole or self._plain_in(COMMA)})
        if style := self.table.date_format:
            fitting[Form("date", style)] = self._plain_in(Form("date", style))
        huge = plain > 0 and max(self.plain.max(), -self.plain.min()) >= 2**53  # type: ignore[operator, type-var]
        if words.is_empty():
            return Survey(plain, +fitting, plain, whole, 0, huge, self.marks)
        text, counts = words["text"], words["count"]
        candidates = self._candidates(text)
        for form in candidates:
            fitting[form] += int(counts.filter(forms.parse(text, form).is_not_null()).sum())
        present = plain + int(counts.sum())
        if any(form.kind == "date" for form in +fitting):
            untimed = text.str.contains(forms.DATE_LIKE) & ~text.str.contains(":", literal=True)
            whole += int(counts.filter(untimed).sum())
        decorated = 0
        if POINT in candidates and len(text) > min(_MANY_LEVELS, max(2, (present - plain) / 2)):
            decorated = int(counts.filter(text.str.contains(forms.DECORATED)).sum())
        totals = _tally(words.filter(text.str.contains(TOTAL)))
        return Survey(present, +fitting, plain, whole, decorated, huge, self.marks, totals)

    def _plain_in(self, form: Form) -> int:
        """How many plain numbers are also in this form; 0 as soon as a few show it hopeless."""
        cells = self.raw.filter(self.plain.is_not_null()) if self.plain.has_nulls() else self.raw
        if cells.is_empty():
            return 0
        if form == COMMA and any(map(_needs_point, cells.head(_PROBE))):
            return 0
        return forms.parse(cells, form).count()

    def _candidates(self, text: pl.Series) -> list[Form]:
        found = [BOOLEAN] if (text.str.to_lowercase().is_in(["true", "false"])).any() else []
        if style := self.table.date_format:
            found.append(Form("date", style))
        if not (text.str.contains("[0-9]") | text.str.contains("(?i)^[-+−]?inf")).any():
            return found
        if style:
            found.append(ISO_DATE)
        elif len(dated := text.filter(text.str.contains(forms.DATE_LIKE))):
            found += forms.date_forms(str(dated.min())) + forms.date_forms(str(dated.max()))
        return list(dict.fromkeys([POINT, COMMA, *found]))


_NO_OTHERS = pl.DataFrame(schema={"cell": pl.String, "count": pl.UInt32, "text": pl.String})


def _needs_point(cell: str) -> bool:
    return "." in cell and len(cell.partition(".")[2]) != 3


def _tally(counted: pl.DataFrame) -> Counter[str]:
    tally: Counter[str] = Counter()
    for text, count in zip(counted["text"], counted["count"]):
        tally[text] += count
    return tally
