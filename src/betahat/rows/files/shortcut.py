"""Columns whose cells have proved to be numbers, which Polars can then parse as it splits.

That halves the cost of a large file. It never decides anything: a piece with a cell that doesn't
fit is split as text, like the first.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from betahat.rows.files.columns import Reading
from betahat.rows.files.forms import COMMA, POINT, Form
from betahat.rows.files.survey import Survey


@dataclass(frozen=True)
class Shortcut:
    dtypes: Mapping[str, type[pl.DataType]] = field(default_factory=dict)
    marks: Mapping[str, str] = field(default_factory=dict)  # how a column spells missing
    decimal: Form = POINT

    @classmethod
    def after(
        cls, surveys: Mapping[str, Survey], readings: Mapping[str, Reading], labels: frozenset[str]
    ) -> "Shortcut":
        """For the columns that have one decimal mark or none, and one missing mark or none.

        Not for labels, whose spelling matters.
        """
        commas = any(survey.fits("number") == [COMMA] for survey in surveys.values())
        decimal = COMMA if commas else POINT
        dtypes: dict[str, type[pl.DataType]] = {}
        marks = {}
        for name, survey in surveys.items():
            form, spellings = readings[name].form, set(survey.marks) - {""}
            if form.kind != "number" or survey.fits("date") or len(spellings) > 1 or name in labels:
                continue
            if survey.plain == survey.whole == survey.present > 0:
                dtypes[name] = pl.Int64
            elif survey.fits("number") == [form] == [decimal] and (
                commas or survey.plain == survey.present
            ):
                dtypes[name] = pl.Float64
            if name in dtypes and spellings:
                marks[name] = spellings.pop()
        return cls(dtypes, marks, decimal)

    def by_position(self, positions: Mapping[str, int]) -> "Shortcut":
        dtypes = {str(positions[name]): dtype for name, dtype in self.dtypes.items()}
        marks = {str(positions[name]): mark for name, mark in self.marks.items()}
        return Shortcut(dtypes, marks, self.decimal)


def parsed_survey(values: pl.Series, form: Form) -> Survey:
    """Of a column that took the shortcut. Its mark, if it has one, has been counted before."""
    count = values.count()
    if values.dtype == pl.Int64:
        return Survey(count, Counter({POINT: count, COMMA: count}), count, count, count)
    plain = count if form == POINT else 0
    return Survey(count, Counter({form: count}), plain, 0, count)
