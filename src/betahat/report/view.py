"""What plots and pages are told of a fit. `models/viewing.py` provides it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from betahat.arrays import Array
from betahat.report.summary import Summary

Point = Mapping[str, Array]  # values for some inputs; the others are held at their typical ones


@dataclass(frozen=True, eq=False)
class Scale:
    """What a variable's numbers stand for."""

    name: str
    levels: Mapping[float, str] = field(default_factory=dict)  # a category's, ascending
    date: bool = False  # days since 1970
    log: bool = False  # the model takes its logarithm


@dataclass(frozen=True, eq=False)
class Input:
    scale: Scale
    values: Array  # for each of the `Cases`; NaN where it was filled in
    typical: float  # the median, or the commonest level


@dataclass(frozen=True, eq=False)
class Cases:
    """The rows to draw, each with a known response."""

    observed: Array  # on the model's scale; a class is its number
    fitted: Array  # on the model's scale; for classes, a column of probabilities for each
    weight: Array
    count: Array
    place: Callable[[int], str]  # one of them, as the user would look for it
    sampled_from: int | None  # how many rows the data has, if these are only some of them

    def __len__(self) -> int:
        return len(self.observed)


@dataclass(frozen=True, eq=False)
class Influence:
    leverage: Array
    studentized: Array
    cooks_distance: Array


@dataclass(frozen=True, eq=False)
class TermTest:
    term: str
    inputs: Collection[str]
    p_value: float
    in_product: bool  # then the test is of its effect at only one value of its partner


class View(Protocol):
    """The first group of members needs no data."""

    summary: Summary
    response: Scale
    output: int  # which response this is, if y had several
    classes: Sequence[str]  # empty for a numeric response
    column_names: Sequence[str]
    input_names: Sequence[str]
    n_numeric_inputs: int
    path: Any  # the model's `path_`, or None
    history: Mapping[str, Array]  # the model's `history_`, or empty
    has_data: bool
    has_bands: bool
    has_draws: bool
    has_influence: bool
    interpolates: bool  # its held-out error is for rows among those fitted

    @property
    def tests(self) -> Sequence[TermTest]:
        """Empty if the fit has none."""

    @property
    def undetermined(self) -> Collection[str]:
        """The inputs tied exactly to others, so that their share of the effect is arbitrary."""

    def partners(self, name: str) -> Sequence[str]:
        """The inputs that share a term with this one."""

    def own_units(self, values: Array) -> Array:
        """From the model's scale to the response's: y, for log(y)."""

    @property
    def cases(self) -> Cases: ...

    @property
    def influence(self) -> Influence: ...

    @property
    def ranked_inputs(self) -> Sequence[str]:
        """Those that the fit uses, roughly from the largest effect to the smallest."""

    @property
    def spreads(self) -> Array | None:
        """Each column's standard deviation, but 1 for a column of two values.

        None if the columns that are reported are not those that were fitted.
        """

    def input(self, name: str) -> Input: ...

    def predict(self, point: Point) -> Array:
        """Shaped as `Cases.fitted`. NaN where the formula has no value."""

    def interval(self, point: Point, of: str) -> tuple[Array, Array] | None:
        """At 95%, as `predict_interval` shapes it; None if the fit has none."""

    def draws(self, point: Point, n: int) -> Array:
        """From the posterior, a row each, in own units."""
