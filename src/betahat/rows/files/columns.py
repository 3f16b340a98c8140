"""From surveys to one reading for each column, and from cells to values under that reading."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date

import polars as pl

from betahat.errors import BetahatError, listing
from betahat.notes import Note
from betahat.rows.files import forms
from betahat.rows.files.forms import BOOLEAN, COMMA, POINT, QUOTED_NA, TEXT, Form
from betahat.rows.files.options import Table
from betahat.rows.files.survey import ERROR_MARKS, MARKS, NA_MARKS, Cells, Survey, among
from betahat.rows.wanted import Wanted

_YEARS_AHEAD = 10  # a two-digit year any further off may as well be in the last century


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
            return [*dates, *filter(None, [_past_century(dates[0])])]
        if survey.fits("number") or not survey.present:
            numbers = self._decimal_forms(survey)
            return [TEXT] if label and self._spelling_matters(name, numbers) else numbers
        best = max([POINT, *survey.fitting], key=survey.fitting.__getitem__)
        if best.kind == "number" and self.table.decimal:
            best = Form("number", self.table.decimal)
        mostly = best != BOOLEAN and 2 * max(survey.fitting[best], survey.alike) > survey.present
        return [best] if name in wanted.numbers or (mostly and not label) else [TEXT]

    def _spelling_matters(self, name: str, numbers: list[Form]) -> bool:
        """Whether labels that are all numbers must stay text. 1 and 1.0 are the same label."""
        survey = self.surveys[name]
        if survey.huge or (survey.whole < survey.present and len(numbers) > 1):
            return True
        if name in self.wanted.levels:  # the model's levels are numbers
            return False
        values = forms.parse(pl.Series(list(survey.decimals), dtype=pl.String), numbers[0])
        return bool(survey.codes or values.drop_nulls().is_duplicated().any())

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
        """A mark is a level, unless `na_values`, or else the file's numbers, call it missing."""
        missing = {*ERROR_MARKS, *_either_na(self.table.na_values or ())}
        if name in self.wanted.levels:
            missing |= NA_MARKS  # the model has no such level, unless it is let through below
        trained = _either_na(self.wanted.levels.get(name, ()))
        if self.table.na_values is None:
            missing |= _numeric_marks(self.surveys.values())
            if set(survey.marks) - missing - trained - {""}:
                missing |= _numeric_marks(self.unused())
        levels = (MARKS - missing) | (trained & (MARKS | missing))
        return levels - {"NA"} if QUOTED_NA in survey.marks else levels


def _either_na(marks: Iterable[str]) -> set[str]:
    return {*marks, QUOTED_NA} if "NA" in marks else set(marks)


def _past_century(form: Form) -> Form | None:
    """The rival of a form whose two-digit years may lie far in the future."""
    if "%y" not in form.style or forms.century_of(form.style)[1]:
        return None
    return Form("date", f"{form.style} from {date.today().year + _YEARS_AHEAD - 99}")


def _decimal_marks(surveys: Iterable[Survey]) -> set[Form]:
    return {fits[0] for survey in surveys if len(fits := survey.fits("number")) == 1}


def _numeric_marks(surveys: Iterable[Survey]) -> set[str]:
    numeric = (survey for survey in surveys if survey.fits("number") or survey.fits("date"))
    return {mark for survey in numeric for mark in survey.marks}


def convert(cells: Cells, reading: Reading, name: str, place: Callable[[int], str]) -> pl.Series:
    """The column's values. `place` names a row of the block, for the message about a bad cell."""
    if reading.form == TEXT:
        text = _without(cells.text, set(cells.marks) - reading.levels).alias(name)
        return text.replace(QUOTED_NA, "NA") if QUOTED_NA in cells.marks else text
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
    way_out = f"give {option}={form.style!r} or {rival.style!r}"
    if rival == _past_century(form):
        example = f"{form.style} from {date.today().year - 99}"
        way_out = f"write years in full, or give the earliest possible, as in {option}={example!r}"
    one, other = (str(forms.parse(pl.Series([cell]), each)[0]) for each in (form, rival))
    return (
        f"column {name!r} has {cell!r} at {place}, which could be {one.removesuffix(' 00:00:00')} "
        f"or {other.removesuffix(' 00:00:00')}; {way_out}"
    )


def column_notes(
    surveys: Mapping[str, Survey], readings: Mapping[str, Reading], table: Table
) -> list[Note]:
    """What was taken as missing, what might have been expected to be, and which century was."""
    taken: dict[str, list[str]] = {}
    notes, way_out = [], ""
    for name, survey in surveys.items():
        form, levels = readings[name].form, readings[name].levels
        missing = _as_written(set(survey.marks) - levels - {""})
        for mark in missing:
            taken.setdefault(mark, []).append(name)
        guessed = form == TEXT and table.na_values is None and QUOTED_NA not in survey.marks
        if guessed and set(missing) - ERROR_MARKS:
            way_out = ' To keep such text as a level, give na_values="".'
        if kept := _as_written(NA_MARKS & levels & set(survey.marks)):
            message = f"{listing(kept)} in {name!r} is a level; if it is missing, give na_values=."
            notes.append(Note("mark_as_level", message))
        if _past_century(form):
            message = (
                f"Two-digit years in {name!r} were read as {forms.FIRST_YEAR} or later; if not, "
                f"give the earliest possible, as in date_format='{form.style} from 1900'."
            )
            notes.append(Note("two_digit_years", message))
    if taken:
        marks = "; ".join(f"{mark!r} in {listing(names, 4)}" for mark, names in taken.items())
        notes.insert(0, Note("missing_marks", f"Taken as missing: {marks}.{way_out}"))
    return notes


def _as_written(marks: Iterable[str]) -> list[str]:
    return sorted({"NA" if mark == QUOTED_NA else mark for mark in marks})
