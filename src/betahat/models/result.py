"""What a fit leaves behind, and a file holds. It is filled in during the fit, and never after."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from betahat.arrays import Array
from betahat.inference.covariance import Covariance
from betahat.notes import Note
from betahat.rows.matrix import Matrix
from betahat.solvers.coordinates import Dependencies

if TYPE_CHECKING:
    from betahat.models.sums import Sums
    from betahat.models.tuning import Path


class Predictor(Protocol):
    """Usually a `Linear`. Any other may add `variance(x)`, in place of a covariance."""

    def predict(self, x: Matrix) -> Array:
        """(n, k), on the model's scale: a column for each response, or for each class's score."""


@dataclass(eq=False, slots=True)
class Noise:
    variance: Array  # (k,), of a row of weight 1
    weighted: bool = False  # whether a new row's variance therefore needs its weight


@dataclass(eq=False, slots=True)
class Result:
    predictor: Predictor
    statistics: dict[str, Any]  # a NaN is left out of what the user sees
    notes: tuple[Note, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)  # such as "penalty_"
    facts: tuple[str, ...] = ()  # sentences for the summary, beyond the usual statistics
    covariance: Covariance | None = None
    noise: Noise | None = None  # without a covariance, it includes the error of the fit itself
    hat: Covariance | None = None  # a row's leverage is its weight times this variance
    dependencies: Dependencies | None = None
    path: Path | None = None
    chosen: Array | None = None  # for each column, the share of folds that used it
    spreads: Array | None = None  # the columns' standard deviations, to rank untested slopes by
    sample: tuple[float, ...] = ()  # sums that tell whether two fits saw the same responses
    sums: Sums | None = None  # for `partial_fit`; saved only on request

    @property
    def has_mean_interval(self) -> bool:
        """Whether the fit knows its own error, apart from the noise."""
        return self.covariance is not None or hasattr(self.predictor, "variance")

    @property
    def selected(self) -> bool:
        """Whether the data chose the columns, so that the covariance supports no test."""
        return any(note.code == "selected" for note in self.notes)
