"""What `compare` and `curve` return: a table, and one sentence on what it shows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from betahat.models.coefficients import as_frame
from betahat.notes import Note
from betahat.report.text import figure, grid, paragraph

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

_HEADINGS = {"bias2": "bias²", "bias2_plus_noise": "bias² + noise"}


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    columns: Mapping[str, Any]  # the labels as a list, then arrays with NaN for null
    heading: str
    response: str
    loss: str  # "mean squared error" or "log loss"
    verdict: str
    notes: tuple[Note, ...]

    @cached_property
    def table(self) -> pl.DataFrame:
        return as_frame(dict(self.columns))

    def __repr__(self) -> str:
        parts = [
            paragraph(self.heading),
            "\n".join(paragraph(note.message, "Note: ") for note in self.notes),
            grid(list(zip(*self._printed_columns()))),
            paragraph(self.verdict),
        ]
        return "\n\n".join(filter(None, parts))

    def _printed_columns(self) -> list[list[str]]:
        (first, labels), *figures = self.columns.items()
        printed = [[getattr(self, "setting", first), *map(as_text, labels)]]
        for name, values in figures:
            is_error = name.endswith("_se")
            if any(cells := [figure(value, 2 if is_error else 4) for value in values]):
                heading = _HEADINGS.get(name, name.replace("_", " "))
                printed.append(["±" if is_error else heading, *cells])
        return printed


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Findings):
    """A row per model, best first: model, error, error_se, difference, difference_se."""

    def plot(self, ax: Any = None) -> Figure:
        """Each model's error, with the uncertainty of its difference from the best."""
        from betahat.report.plots.studies import comparison

        return comparison(self.columns, self.response, self.loss, ax)


@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve(Findings):
    """A row per value, as given: value, train_error, test_error, test_error_se.

    A numeric response adds variance and bias2_plus_noise, and `truth` adds bias2 and noise.
    """

    setting: str  # the name of what was varied
    best: int  # the row with the lowest test error

    def plot(self, ax: Any = None) -> Figure:
        """Training and test error, with bias and variance, along the setting."""
        from betahat.report.plots.studies import error_curves

        return error_curves(self.columns, self.setting, self.best, self.loss, ax)


def as_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
