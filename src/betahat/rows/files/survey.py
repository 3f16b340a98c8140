"""What a column's cells could be: counts that add up over the blocks of a file."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from betahat.rows.files import forms
from betahat.rows.files.forms import BOOLEAN, COMMA, ISO_DATE, POINT, QUOTED_NA, Form
from betahat.rows.files.options import Table

ERROR_MARKS = frozenset({"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
NA_MARKS = frozenset({"NA", QUOTED_NA, "N/A", "n/a", "NaN", "nan", "<NA>"})
# Missing among numbers and dates, but possibly levels among text.
MARKS = ERROR_MARKS | NA_MARKS | {
    *("na", "n.a.", "N.A.", "NAN", "-nan", "NaT", "null", "NULL", "Null", "None", "none"),
    *("missing", "Missing", "\\N", ".", "..", "-", "--", "–", "—", "?"),
}  # fmt: skip
_PROBE = 32
_DECIMAL = re.compile(r"[-+]?\d*\.\d")
_NEEDS_POINT = re.compile(r"[-+]?(0?\.\d+|\d+\.(\d\d?|\d{4,}))([eE][-+]?\d+)?")
_MANY_LEVELS = 20


@dataclass(frozen=True)
class Survey:
    present: int = 0  # cells that are neither empty nor a mark
    fitting: Counter[Form] = field(default_factory=Counter)  # of those, how many parse
    plain: int = 0  # numbers as a program writes them
    whole: int = 0  # integers, and dates without a time
    alike: int = 0  # cells that look like numbers or dates, such as "$12", even if none parses
    marks: Counter[str] = field(default_factory=Counter)
    # Only of labels, where a number could lose what tells two apart:
    huge: int = 0  # cells whose last digits a float loses
    codes: int = 0  # cells such as 007 and 12E3
    decimals: Counter[str] = field(default_factory=Counter)  # each spelling, such as 1.10

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(**{name: mine + getattr(other, name) for name, mine in vars(self).items()})

    def fits(self, kind: str) -> list[Form]:
        """The forms of this kind that every present cell is in."""
        counts = self.fitting.items()
        return [form for form, count in counts if form.kind == kind and count == self.present]


def among(cells: pl.Series, texts: frozenset[str] | set[str]) -> pl.Series:
    return cells.is_in(pl.Series(list(texts), dtype=pl.String).implode())


def tidy(cells: pl.Series) -> pl.Series:
    """Without outer spaces, and with one spelling for each accented letter."""
    cells = cells.str.strip_chars(" \t\r\n\0\u00a0\u202f\u2009\u3000\u200b\ufeff")
    is_ascii = cells.str.len_bytes().sum() == cells.str.len_chars().sum()
    return cells if is_ascii else cells.str.normalize("NFC")


def cells_of(text: pl.DataFrame, table: Table) -> list["Cells"]:
    """All columns are cast in one query, which Polars spreads over the cores."""
    if text.is_empty():
        return [Cells(raw, raw.cast(pl.Float64), table) for raw in text]
    if any(cell and cell[0] == " " for cell in text.row(0)):  # a space after each separator
        text = text.select(pl.all().str.strip_chars(" "))
    floats = text.cast(pl.Float64, strict=False)
    return [Cells(raw, values, table) for raw, values in zip(text, floats)]


class Cells:
    """One column of one block. Only what is not a plain number is looked at closely."""

    def __init__(self, raw: pl.Series, floats: pl.Series, table: Table) -> None:
        self.raw, self.table = raw.alias("cell"), table
        if math.isnan(floats.sum()):
            floats = floats.fill_nan(None)
        self.plain = self.without_declared(floats)  # as a program writes numbers; else null
        self._probe = self.raw.head(_PROBE).to_list()
        if self.plain.count() and not any(_DECIMAL.match(cell or "") for cell in self._probe):
            integers = self.without_declared(self.raw.cast(pl.Int64, strict=False))
            if integers.null_count() == self.plain.null_count():
                self.plain = integers

    def without_declared(self, numbers: pl.Series) -> pl.Series:
        """Null for the numbers among `na_values`, however they are spelt."""
        if not self.table.na_values:
            return numbers
        declared = pl.Series(self.table.na_values).cast(pl.Float64, strict=False).drop_nulls()
        listed = numbers.cast(pl.Float64).is_in(declared.implode())
        return numbers.set(listed.fill_null(False), None)

    @cached_property
    def others(self) -> pl.DataFrame:
        """The distinct cells that are not plain numbers: `cell`, `text` (tidied) and `count`."""
        if self.plain.null_count() == self.raw.null_count():
            return _NO_OTHERS
        cells = self.raw.filter(self.plain.is_null()) if self.plain.count() else self.raw
        counted = cells.drop_nulls().value_counts()
        return counted.hstack([tidy(counted["cell"]).alias("text")])

    @property
    def text(self) -> pl.Series:
        """Every cell, tidied. The distinct ones show whether there is anything to do."""
        return self.raw if self.others["cell"].equals(self.others["text"]) else tidy(self.raw)

    @cached_property
    def marks(self) -> Counter[str]:
        """How often each possible spelling of a missing value occurs, "" included."""
        if self.others.is_empty():
            return Counter()
        text = self.others["text"]
        marked = among(text, MARKS | {"", *(self.table.na_values or ())})
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.count():
            kept = self.without_declared(numbers).fill_nan(None)
            marked |= numbers.is_not_null() & kept.is_null()
        tally: Counter[str] = Counter()
        for mark, count in zip(text.filter(marked), self.others["count"].filter(marked)):
            tally[mark] += count
        return tally

    @cached_property
    def words(self) -> pl.DataFrame:
        """The others that are not marks."""
        marks = set(self.marks)
        return self.others.filter(~among(self.others["text"], marks)) if marks else self.others

    def survey(self, label: bool = False) -> Survey:
        survey = self._survey()
        if not label or not survey.fits("number"):
            return survey
        distinct = tidy(self.raw.drop_nulls().unique())
        huge = int((distinct.cast(pl.Float64, strict=False).fill_nan(None).abs() >= 2**53).sum())
        codes = int(distinct.str.contains(r"^[-+]?0\d|^\d+[eE]\d+$").sum())
        decimals = distinct.filter(distinct.str.contains(r"[.,]\d*[1-9]"))
        return replace(survey, huge=huge, codes=codes, decimals=Counter(decimals))

    def _survey(self) -> Survey:
        plain, words = self.plain.count(), self.words
        whole = plain if self.plain.dtype == pl.Int64 else 0
        fitting = Counter({POINT: plain, COMMA: whole or self._plain_in(COMMA)})
        if style := self.table.date_format:
            fitting[Form("date", style)] = self._plain_in(Form("date", style))
        if words.is_empty():
            return Survey(plain, +fitting, plain, whole, plain, self.marks)
        text, counts = words["text"], words["count"]
        candidates = self._candidates(text)
        for form in candidates:
            fitting[form] += int(counts.filter(forms.parse(text, form).is_not_null()).sum())
        present = plain + int(counts.sum())
        alike = plain
        if POINT in candidates:  # there are digits
            dated = text.str.contains(forms.DATE_LIKE)
            whole += int(counts.filter(dated & ~text.str.contains(":", literal=True)).sum())
            # A few repeated cells, such as "10 mg" and "20 mg", are levels.
            varied = len(text) > min(_MANY_LEVELS, max(2, (present - plain) / 2))
            pattern = forms.DECORATED if varied else forms.BOUND
            decorated = text.str.contains(pattern) if varied or plain else dated
            alike += int(counts.filter(dated | decorated).sum())
        return Survey(present, +fitting, plain, whole, alike, self.marks)

    def _plain_in(self, form: Form) -> int:
        """How many plain numbers are also in this form; 0 as soon as a few show it hopeless."""
        if form == COMMA and any(_NEEDS_POINT.fullmatch(cell or "") for cell in self._probe):
            return 0
        cells = self.raw.filter(self.plain.is_not_null())
        return forms.parse(cells, form).count() if len(cells) else 0

    def _candidates(self, text: pl.Series) -> list[Form]:
        found = [BOOLEAN] if text.str.contains("(?i)^(true|false)$").any() else []
        if style := self.table.date_format:
            found.append(Form("date", style))
        if not text.str.contains(forms.NUMBER_LIKE).any():
            return found
        if style:
            found.append(ISO_DATE)
        elif len(dated := text.filter(text.str.contains(forms.DATE_LIKE))):
            found += forms.date_forms(str(dated.min())) + forms.date_forms(str(dated.max()))
        return list(dict.fromkeys([POINT, COMMA, *found]))


_NO_OTHERS = pl.DataFrame(schema={"cell": pl.String, "count": pl.UInt32, "text": pl.String})
