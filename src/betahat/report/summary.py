"""A fit on one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from betahat.arrays import Ints
from betahat.report.overview import Overview
from betahat.report.quality import fit_lines
from betahat.report.text import figure, grid, interval, listed, p_value, paragraph

_FAIR_SHARE = 2  # rows of one term, before every other term has had its turn


class Summary:
    """Text, or HTML in a notebook. Its parts are plain strings, which a page must escape."""

    def __init__(self, overview: Overview, most_rows: int | None) -> None:
        self.overview, self._most_rows = overview, most_rows

    def with_rows(self, most_rows: int | None) -> Summary:
        return Summary(self.overview, most_rows)

    def __str__(self) -> str:
        parts = [
            f"{paragraph(self.heading)}\n{paragraph(self.rows)}",
            "\n".join(paragraph(note.message, "Note: ") for note in self.overview.notes),
            grid(self.table, self.label_columns) if self.table else "",
            paragraph(self.caption),
            "\n".join(map(paragraph, self.findings)),
        ]
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from betahat.report.html import render

        return render("summary.html", summary=self)

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    @property
    def heading(self) -> str:
        title, formula = self.overview.title, self.overview.formula or ""
        return f"{title}: {formula[:300]}{' ...' * (len(formula) > 300)}" if formula else title

    @property
    def rows(self) -> str:
        used, dropped = (self.overview.statistics[key] for key in ("rows", "rows_dropped"))
        tail = f"; {dropped:,} dropped for missing values" if dropped else ""
        return f"{used:,.12g} row{'s' * (used != 1)} used{tail}."

    @property
    def label_columns(self) -> int:
        return len(self._labels)

    @cached_property
    def table(self) -> list[tuple[str, ...]]:
        """The header, then the rows that there is room for. Empty without coefficients."""
        if not len(shown := self._shown):
            return []
        values = {
            key: np.asarray(column, object)[shown]
            for key, column in self.overview.coefficients.items()
        }
        columns = {key: list(map(str, values[key])) for key in self._labels}
        columns["estimate"] = [figure(value) or "left out" for value in values["estimate"]]
        if self.overview.errors:
            posterior = self.overview.errors == "posterior"
            columns["posterior SD" if posterior else "std. error"] = [
                figure(v, 3) for v in values["std_error"]
            ]
        ends = zip(values["lower"], values["upper"])
        if self.overview.classes:  # the intercept's would be odds, and not a ratio
            slopes = np.where(values["term"] == "intercept", np.nan, 1)
            columns["odds ratio"] = list(map(_odds_ratio, slopes * values["estimate"]))
            ends = zip(map(_exp, slopes * values["lower"]), map(_exp, slopes * values["upper"]))
        columns["95% interval"] = [interval(low, high) for low, high in ends]
        columns["p-value"] = list(map(p_value, values["p_value"]))
        columns["folds using it"] = ["" if v != v else f"{v:.0%}" for v in values.get("chosen", ())]
        return list(zip(*([name, *cells] for name, cells in columns.items() if any(cells))))

    @property
    def caption(self) -> str:
        rest = "summary(rows=None), or --all, shows all." * bool(self.picked)
        return " ".join(filter(None, [self.picked, rest, self.reading]))

    @property
    def picked(self) -> str:
        """How the table was cut, if it was."""
        if len(self._shown) == len(self._nonzero):
            return ""
        fair = not np.array_equal(self._shown, np.sort(self._ranked[: len(self._shown)]))
        turns = f", taking {_FAIR_SHARE} at a time from a term" * fair
        return (
            f"Of {len(self._nonzero):,} estimates, these are the {len(self._shown):,} "
            f"{self.overview.ranking.words}{turns}."
        )

    @property
    def reading(self) -> str:
        """How to read the table."""
        if not self.overview.coefficients:
            return ""
        return " ".join([*self._zeros(), *self._meaning(), *self._contrasts(), *self._errors()])

    @property
    def findings(self) -> list[str]:
        """The model's own sentences, then how well it fits."""
        return [*self.overview.facts, *fit_lines(self.overview)]

    def _zeros(self) -> Iterator[str]:
        zeros = len(self.overview.terms) - len(self._nonzero)
        if self._reference_class:
            zeros -= len(self.overview.terms) // len(self.overview.classes)
        if zeros > 0:
            yield f"{zeros:,} estimate{' is' if zeros == 1 else 's are'} exactly 0, and not shown."

    def _meaning(self) -> Iterator[str]:
        overview = self.overview
        terms = {overview.terms[row] for row in self._shown} - {"intercept"}
        if curves := [term for term in overview.curves if term in terms]:
            yield (
                f"The estimates for {listed(curves)} mean little one at a time: together they draw "
                "a curve, so read them from the plot of effects."
            )
        what = overview.response
        if len(overview.classes) == 2:
            what = f"the log odds that {what} is {overview.classes[-1]!r}"
        elif overview.classes:
            what = f"a class's log odds{self._against}"
        if len(terms) == len(curves):
            yield from [f"The model is for {what.rstrip(',')}."] * bool(overview.classes)
            return
        yield (
            f"{'Any other' if curves else 'An'} estimate is the change in {what} per unit of its "
            "term, with the others held fixed."
        )
        if log := overview.logarithm:
            power = "exp(b)" if log.base == np.e else f"{log.base:g}^b"
            yield (
                f"An estimate b multiplies {log.of} by {power}, so 0.1 means "
                f"{log.base**0.1 - 1:.1%} more."
            )

    def _contrasts(self) -> Iterator[str]:
        overview = self.overview
        names = " ".join(overview.coefficients["term"][row] for row in self._shown)
        if levels := [f"{k} = {v}" for k, v in overview.references.items() if f"{k}[" in names]:
            yield f"Levels are compared with {', '.join(levels)}."
        if overview.has_products and any(":" in overview.terms[row] for row in self._shown):
            yield "A product a:b is how much b changes the effect of a."

    def _errors(self) -> Iterator[str]:
        kind, df = self.overview.errors, self.overview.test_df
        if kind in (None, "classical", "posterior"):
            return
        yield f"Standard errors are {kind}."
        if np.isfinite(df) and df != self.overview.statistics.get("df_residual"):
            yield f"Tests and intervals therefore have {round(df, 1):,.12g} degrees of freedom."

    @cached_property
    def _reference_class(self) -> list[Any]:
        """The class whose estimates are all 0, if there is just one."""
        table = self.overview.coefficients
        used = {label for label, value in zip(table.get("class", ()), table["estimate"]) if value}
        unused = [label for label in self.overview.classes if label not in used]
        return unused if used and len(unused) == 1 else []

    @property
    def _against(self) -> str:
        return "".join(f" against {label!r}," for label in self._reference_class)

    @property
    def _labels(self) -> list[str]:
        return [key for key in ("class", "response", "term") if key in self.overview.coefficients]

    @cached_property
    def _nonzero(self) -> Ints:
        """A selection's zeros and a reference class say nothing; a tested zero does."""
        table = self.overview.coefficients
        if not table:
            return np.zeros(0, int)
        return np.flatnonzero(
            (table["estimate"] != 0) | (table["std_error"] > 0) | (len(table["term"]) == 1)
        )

    @cached_property
    def _ranked(self) -> Ints:
        """The rows that say something, the most important first."""
        scores = [np.nan_to_num(s[self._nonzero], nan=-1) for s in self.overview.ranking.scores]
        return self._nonzero[np.lexsort([-score for score in reversed(scores)])]

    @cached_property
    def _shown(self) -> Ints:
        """Terms take turns, so that a factor of many levels can't crowd the others out."""
        if self._most_rows is None or len(self._nonzero) <= self._most_rows:
            return self._nonzero
        seen, turns = Counter[str](), []
        for row in self._ranked:
            turns.append(seen[self.overview.terms[row]] // _FAIR_SHARE)
            seen[self.overview.terms[row]] += 1
        return np.sort(self._ranked[np.argsort(turns, kind="stable")[: self._most_rows]])


def _exp(value: float) -> float:
    return float(np.exp(value)) if not value > 700 else np.inf


def _odds_ratio(estimate: float) -> str:
    """With digits enough to show how far it is from 1."""
    return figure(_exp(estimate), 3 + sum(0 < abs(estimate) < 0.1**place for place in range(1, 7)))
