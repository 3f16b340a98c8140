"""A Gaussian process in words. Its summary has a table of inputs in place of coefficients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from betahat.notes import Note
from betahat.report.overview import Overview
from betahat.report.quality import as_ratio
from betahat.report.summary import Summary
from betahat.report.text import figure
from betahat.solvers.gp import APPROXIMATE_PAST, MOST_EXACT_ROWS, Process

_MOST_RANKED = 100  # inputs; ranking takes a thousand predictions for each
_MATTERS = 0.01  # a share of the fitted function's variance
_VERY_LONG = 1_000  # times an input's range


class ProcessSummary(Summary):
    def __init__(
        self, overview: Overview, most_rows: int | None, process: Process, inputs: Sequence[str]
    ) -> None:
        super().__init__(overview, most_rows)
        self._process, self._inputs = process, inputs

    def with_rows(self, most_rows: int | None) -> ProcessSummary:
        return ProcessSummary(self.overview, most_rows, self._process, self._inputs)

    @property
    def label_columns(self) -> int:
        return 2

    @cached_property
    def table(self) -> list[tuple[str, ...]]:
        """The header, then the inputs that there is room for, the most relevant first."""
        if len(self._inputs) > _MOST_RANKED:
            return []
        relevance = self._process.relevance.round(3)
        shown = np.argsort(-relevance, kind="stable")[: self._most_rows]
        columns = {
            "input": [self._inputs[index] for index in shown],
            "matters": ["yes" if share >= _MATTERS else "no" for share in relevance[shown]],
            "relevance": [f"{share:.1%}" for share in relevance[shown]],
            "length scale": [self._values("length_scale", index, 3) for index in shown],
            "period": [self._values("period", index, 5) for index in shown],
        }
        return list(zip(*([name, *cells] for name, cells in columns.items() if any(cells))))

    @property
    def picked(self) -> str:
        if not 0 <= (shown := len(self.table) - 1) < len(self._inputs):
            return ""
        return f"Of {len(self._inputs):,} inputs, these are the {shown:,} most relevant."

    @property
    def reading(self) -> str:
        if not self.table:
            return f"There are {len(self._inputs):,} inputs; see relevance_ and length_scales_."
        return (
            "Relevance is the share of the fitted function's variance that involves the input."
            + " A length scale, in the input's own units, is the distance over which the kernel "
            "forgets: the shorter, the more the fit can bend." * ("length scale" in self.table[0])
        )

    @property
    def findings(self) -> list[str]:
        if np.isnan(error := np.sqrt(self._process.loo_error)):
            return super().findings
        return [
            *super().findings,
            f"Expect a new row among those fitted to be off by about {figure(error)} "
            f"(leave-one-out error).{as_ratio(self.overview, error)} A forecast, or any row beyond "
            "them, can be off by much more: see predict_interval().",
        ]

    def _values(self, setting: str, index: int, digits: int) -> str:
        """One for each part of the kernel that has the setting. A category's have no units."""
        columns = self._process.columns
        span = np.ptp(self._process.data.x[:, columns.inputs == index], axis=0).max(initial=0)
        if columns.categorical[index] or not span:
            return ""
        values = self._process.covariance.per_input(setting)[:, index]
        return "; ".join(
            "very long" if value > _VERY_LONG * span else figure(value, digits) for value in values
        )


def process_facts(process: Process) -> tuple[str, ...]:
    expression = process.covariance.expression
    kernel = expression.template.format(*(part.name for part in expression.parts))
    return (
        f"The kernel is {kernel}; kernel_ holds its values. The fit has "
        f"{figure(process.effective_df, 3)} effective parameters. Log evidence "
        f"{process.log_evidence:,.1f}.",
        "Once saved, this model's file holds the rows themselves, and is as private as they are.",
    )


def process_notes(process: Process) -> Iterator[Note]:
    if process.approximate:
        yield Note(
            "approximate",
            f"The fit to these {len(process.data):,} distinct rows is approximate, as it is by "
            f"default past {APPROXIMATE_PAST:,}: fine detail comes from each row's near "
            "neighbours. The log evidence and the figures of fit are estimates. method='exact' "
            f"takes up to {MOST_EXACT_ROWS:,} rows, at a cost that grows with their cube.",
        )
    if not process.converged:
        yield Note(
            "not_converged",
            "The search for the kernel's values stopped with a log evidence of about "
            f"{process.optimality:.2g} still to gain. Try a simpler kernel, or fix some values.",
        )
    if process.tied:
        yield Note(
            "shared_length_scale",
            "There are too many inputs for these rows to give each a length scale, so all have the "
            "same one, in their own standard deviations. Fewer inputs may predict better.",
        )
    if process.noise_assumed:
        yield Note(
            "noise_assumed",
            "These rows can't tell noise from very fine detail, and the fit is not clearly better "
            "than none. Half the variance is taken as noise; give noise_variance if you know it.",
        )
    if not process.r_squared < 1 - 1e-6:
        yield Note(
            "exact_fit",
            "The fit passes through every row. Unless the response is exact, give noise_variance.",
        )
    elif process.flat:
        yield Note("no_predictor", "The fit is flat: it finds no input that explains the response.")
