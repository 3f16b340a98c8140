"""A fit on one screen."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from betahat.arrays import Ints
from betahat.notes import Note
from betahat.report.text import figure, grid, interval, p_value, paragraph

MOST_ROWS = 24


@dataclass(frozen=True, eq=False)
class Overview:
    """All that a summary says, before it is put into words."""

    title: str
    formula: str | None
    response: str
    classes: Sequence[Any]
    references: Mapping[str, Any]  # the level of each factor that the others are compared with
    statistics: Mapping[str, Any]
    notes: Sequence[Note]
    coefficients: Mapping[str, Any]  # columns, with NaN for null; empty if the model has none
    errors: str | None  # the kind of standard errors
    facts: Sequence[str]
    has_products: bool
    intercept: bool


class Summary:
    """Text, or HTML in a notebook. Its parts are plain strings, which a page must escape."""

    def __init__(self, overview: Overview) -> None:
        self.overview = overview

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
        """The header, then the rows that fit on a screen. Empty without coefficients."""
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
        """How to read the table."""
        overview = self.overview
        if not overview.coefficients:
            return ""
        sentences = list(self._omissions())
        what = overview.response
        if overview.classes:
            what = (
                f"the log odds that {what} is {overview.classes[-1]!r}"
                if len(overview.classes) == 2
                else f"a class's log odds{self._against}"
            )
        sentences.append(
            f"An estimate is the change in {what} per unit of its term, with the others held fixed."
        )
        terms = " ".join(overview.coefficients["term"][row] for row in self._shown)
        if levels := [f"{k} = {v}" for k, v in overview.references.items() if f"{k}[" in terms]:
            sentences.append(
                f"Levels are compared with {', '.join(levels[:8])}{', ...' * (len(levels) > 8)}."
            )
        if overview.has_products:
            sentences.append("A product a:b is how much b changes the effect of a.")
        if overview.errors not in (None, "classical", "posterior"):
            sentences.append(f"Standard errors are {overview.errors}.")
        return " ".join(sentences)

    @property
    def findings(self) -> list[str]:
        """The model's own sentences, then how well it fits."""
        figures = self.overview.statistics
        lines = [line(self.overview) for key, line in _FIT_LINES.items() if key in figures]
        return [*self.overview.facts, *filter(None, lines)]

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
    def _shown(self) -> Ints:
        """If there are too many rows, each factor's later levels are the first to go."""
        if len(self._nonzero) <= MOST_ROWS:
            return self._nonzero
        terms, seen, places = self.overview.coefficients["term"], dict[Any, int](), []
        for row in self._nonzero:
            family = tuple(part.partition("[")[0] for part in terms[row].split(":"))
            places.append(seen.setdefault(family, 0))
            seen[family] += 1
        return np.sort(self._nonzero[np.argsort(places, kind="stable")[: MOST_ROWS - 4]])

    def _omissions(self) -> Iterator[str]:
        zeros = len(self.overview.coefficients["term"]) - len(self._nonzero)
        if self._reference_class:
            zeros -= len(self.overview.coefficients["term"]) // len(self.overview.classes)
        if more := len(self._nonzero) - len(self._shown):
            yield f"{more:,} more rows are in coefficients()."
        if zeros > 0:
            yield f"{zeros:,} estimate{' is' if zeros == 1 else 's are'} exactly 0, and not shown."


def _exp(value: float) -> float:
    return float(np.exp(value)) if not value > 700 else np.inf


def _odds_ratio(estimate: float) -> str:
    """With digits enough to show how far it is from 1."""
    return figure(_exp(estimate), 3 + sum(0 < abs(estimate) < 0.1**place for place in range(1, 7)))


def _each(value: Any, write: Any = figure) -> str:
    """One figure, or one for each response."""
    return ", ".join(write(one) or "none" for one in np.ravel(value)[:12].tolist())


def _r_squared(overview: Overview) -> str:
    figures, fixed = overview.statistics, "{:.3f}".format
    adjusted = (
        f" (adjusted {_each(figures['adj_r_squared'], fixed)})"
        if "adj_r_squared" in figures
        else ""
    )
    share = _each(figures["r_squared"], "{:.1%}".format)
    about = "" if overview.intercept else " about zero"
    return (
        f"R² {_each(figures['r_squared'], fixed)}{adjusted}: on these rows the model accounts for "
        f"{share} of the variation in {overview.response}{about}."
    )


def _sigma(overview: Overview) -> str:
    figures = overview.statistics
    df = (
        f", on {round(figures['df_residual'], 1):,.12g} degrees of freedom"
        if "df_residual" in figures
        else ""
    )
    return f"A typical row is off by {_each(figures['sigma'])} (residual standard deviation{df})."


def _f_test(overview: Overview) -> str:
    figures = overview.statistics
    chance = _each(figures["f_p_value"], p_value)
    return (
        f"All terms together: F = {_each(figures['f_statistic'])}, p "
        f"{'< ' + chance[1:] if chance[0] == '<' else '= ' + chance}."
    )


def _classified(overview: Overview) -> str:
    figures, sentences = overview.statistics, []
    for prefix, where in (("", "In-sample"), ("cv_", "Held-out")):
        found = [
            f"{name} {figures[prefix + key]:{style}}"
            for key, name, style in _CLASS_MEASURES
            if prefix + key in figures
        ]
        sentences += [f"{where}: {', '.join(found)}."] * bool(found)
    if "rows_checked" in figures:
        sentences.append(f"Accuracy and AUC are for {figures['rows_checked']:,} of the rows.")
    return " ".join(sentences)


def _criteria(overview: Overview) -> str:
    names = {"log_likelihood": "Log-likelihood", "aic": "AIC", "bic": "BIC"}
    if not np.isfinite(overview.statistics["log_likelihood"]).all():
        return ""
    found = (
        f"{name} {_each(overview.statistics[key], '{:,.1f}'.format)}"
        for key, name in names.items()
        if key in overview.statistics
    )
    return "; ".join(found) + "."


_CLASS_MEASURES = (
    ("log_loss", "log loss", ".4g"),
    ("accuracy", "accuracy", ".1%"),
    ("auc", "AUC", ".3f"),
)
_FIT_LINES = {
    "log_loss": _classified,
    "r_squared": _r_squared,
    "sigma": _sigma,
    "f_p_value": _f_test,
    "log_likelihood": _criteria,
}
