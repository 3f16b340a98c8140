"""From surveys to one reading for each column, and from cells to values under that reading."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from betahat.errors import BetahatError, listing
from betahat.notes import Note
from betahat.rows.files import forms
from betahat.rows.files.forms import BOOLEAN, COMMA, POINT, TEXT, Form
from betahat.rows.files.options import Table
from betahat.rows.files.survey import ERROR_MARKS, MARKS, NA_MARKS, Cells, Survey, among
from betahat.rows.wanted import Wanted


@dataclass(frozen=True)
class Reading:
    form: Form
    dtype: type[pl.DataType]
    rivals: tuple[Form, ...] = ()  # other forms that fit: a cell they read differently is refused
    levels: frozenset[str] = frozenset()  # the marks that are text here, not missing
    known: bool = False  # the column has to be numbers, so C() is no way out

    def covers(self, final: "Reading", survey: Survey) -> bool:
        """Whether cells that were converted under this reading stand under the final one."""
        return (
            (self.form, self.dtype) == (final.form, final.dtype)
            and set(final.rivals) <= set(self.rivals)
            and (self.levels ^ final.levels).isdisjoint(survey.marks)
        )


@dataclass(frozen=True)
class Conventions:
    """What the file as a whole says about a column that its own cells leave open."""

    table: Table
    wanted: Wanted
    semicolons: bool
    surveys: Mapping[str, Survey]
    unused: Callable[[], list[Survey]]  # the other columns; only looked at when it matters

    def reading(self, name: str) -> Reading:
        survey, wanted = self.surveys[name], self.wanted
        form, *rivals = self._forms(name, survey)
        if form == TEXT:
            return Reading(TEXT, pl.String, levels=self._levels(name, survey))
        whole = survey.whole == survey.present > 0
        dtype = {
            "number": pl.Int64 if whole else pl.Float64,
            "date": pl.Date if whole else pl.Datetime,
            "boolean": pl.Boolean,
        }[form.kind]
        return Reading(form, dtype, tuple(rivals), known=name in wanted.numbers)

    def _forms(self, name: str, survey: Survey) -> list[Form]:
        """The column's form, then its rivals. A form that some cells miss leads to a refusal."""
        wanted, label = self.wanted, name in self.wanted.labels - self.wanted.numbers
        if name in wanted.text:
            return [TEXT]
        if survey.fits("boolean"):
            return [BOOLEAN]
        if (dates := survey.fits("date")) and not label:
            return dates
        if survey.fits("number") or not survey.present:
            numbers = self._decimal_forms(survey)
            if label and survey.whole < survey.present and (len(numbers) > 1 or survey.huge):
                return [TEXT]
            return numbers
        best = max([POINT, *survey.fitting], key=survey.fitting.__getitem__)
        if best.kind == "number" and self.table.decimal:
            best = Form("number", self.table.decimal)
        mostly = best != BOOLEAN and 2 * max(survey.fitting[best], survey.alike) > survey.present
        return [best] if name in wanted.numbers or (mostly and not label) else [TEXT]

    def _decimal_forms(self, survey: Survey) -> list[Form]:
        if self.table.decimal:
            return [Form("number", self.table.decimal)]
        if len(fits := survey.fits("number")) == 1:
            return fits
        shown = _decimal_marks(self.surveys.values())
        if not shown and survey.whole < survey.present:
            shown = _decimal_marks(self.unused())
        pointed = survey.plain == survey.present > survey.whole  # all like 1.234
        if pointed and not self.semicolons:
            # One odd column is too little to turn these into thousands.
            return [POINT, COMMA] if shown == {COMMA} else [POINT]
        if len(shown) == 1:
            return list(shown)
        return [POINT, COMMA] if self.semicolons or survey.plain < survey.present else [POINT]

    def _levels(self, name: str, survey: Survey) -> frozenset[str]:
        """A mark is a level, unless the file's numeric columns spell missing that way."""
        missing = {*ERROR_MARKS, *(self.table.na_values or ())}
        missing |= _numeric_marks(self.surveys.values())
        if name in self.wanted.levels:
            missing |= NA_MARKS  # the model has no such level, unless it is let through below
        trained = frozenset(self.wanted.levels.get(name, ()))
        if set(survey.marks) - missing - trained - {""}:
            missing |= _numeric_marks(self.unused())
        return (MARKS - missing) | (trained & (MARKS | missing))


def _decimal_marks(surveys: Iterable[Survey]) -> set[Form]:
    return {fits[0] for survey in surveys if len(fits := survey.fits("number")) == 1}


def _numeric_marks(surveys: Iterable[Survey]) -> set[str]:
    numeric = (survey for survey in surveys if survey.fits("number") or survey.fits("date"))
    return {mark for survey in numeric for mark in survey.marks}


def convert(cells: Cells, reading: Reading, name: str, place: Callable[[int], str]) -> pl.Series:
    """The column's values. `place` names a row of the block, for the message about a bad cell."""
    if reading.form == TEXT:
        return _without(cells.text, set(cells.marks) - reading.levels).alias(name)
    is_plain = reading.form.kind == "number" and cells.words.is_empty()
    if is_plain and (cells.plain.dtype == pl.Int64 or not cells.plain.count()):
        return cells.plain.cast(reading.dtype).alias(name)
    if is_plain and (reading.form, reading.dtype, reading.rivals) == (POINT, pl.Float64, ()):
        return cells.plain.alias(name)
    text = _without(cells.text, set(cells.marks))
    values = forms.parse(text, reading.form)
    if reading.dtype == pl.Int64:
        values = text.cast(pl.Int64, strict=False)
    if values.null_count() > text.null_count():
        row = (values.is_null() & text.is_not_null()).arg_true()[0]
        raise BetahatError(_misfit(name, text[row], place(row), reading))
    for rival in reading.rivals:
        if len(rows := (forms.parse(text, rival) != values).arg_true()):
            raise BetahatError(_ambiguity(name, text[rows[0]], place(rows[0]), reading.form, rival))
    if reading.form.kind == "number":
        values = cells.without_declared(values)
    return values.cast(reading.dtype).alias(name)


def _without(text: pl.Series, missing: set[str]) -> pl.Series:
    return text.set(among(text, missing).fill_null(False), None) if missing else text


def _misfit(name: str, cell: str, place: str, reading: Reading) -> str:
    what = {
        "number": "a whole number" if reading.dtype == pl.Int64 else "a number",
        "date": f"a date like {reading.form.style}",
        "boolean": "true or false",
    }[reading.form.kind]
    ways = ["correct it", "list it in na_values= if it means missing"]
    if reading.form.kind == "date":
        ways.append("give date_format=")
    elif forms.parse(pl.Series([cell]), COMMA if reading.form == POINT else POINT).count():
        what += f" with the decimal mark {reading.form.style!r}"
        ways.append("give decimal=")
    if not reading.known:
        ways.append(f"write C({name if name.isidentifier() else f'`{name}`'}) for categories")
    return (
        f"column {name!r} has {cell[:60]!r} at {place}, which is not {what}; "
        f"{', '.join(ways[:-1])}, or {ways[-1]}"
    )


def _ambiguity(name: str, cell: str, place: str, form: Form, rival: Form) -> str:
    option = "decimal" if form.kind == "number" else "date_format"
    one, other = (str(forms.parse(pl.Series([cell]), each)[0]) for each in (form, rival))
    return (
        f"column {name!r} has {cell!r} at {place}, which could be {one.removesuffix(' 00:00:00')} "
        f"or {other.removesuffix(' 00:00:00')}; give {option}={form.style!r} or {rival.style!r}"
    )


def column_notes(surveys: Mapping[str, Survey], readings: Mapping[str, Reading]) -> list[Note]:
    """What was taken as missing, and what might have been expected to be."""
    taken: dict[str, list[str]] = {}
    notes = []
    for name, survey in surveys.items():
        for mark in sorted(set(survey.marks) - readings[name].levels - {""}):
            taken.setdefault(mark, []).append(name)
        if kept := sorted(NA_MARKS & readings[name].levels & set(survey.marks)):
            message = f"{listing(kept)} in {name!r} is a level; if it is missing, give na_values=."
            notes.append(Note("mark_as_level", message))
    if taken:
        marks = "; ".join(f"{mark!r} in {listing(names, 4)}" for mark, names in taken.items())
        notes.insert(0, Note("missing_marks", f"Taken as missing: {marks}."))
    return notes
