"""What a summary is told of a fit. `models/describing.py` provides it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from betahat.arrays import Array
from betahat.notes import Note


@dataclass(frozen=True)
class Logarithm:
    """A response that is one, so that its differences are ratios."""

    of: str
    base: float


@dataclass(frozen=True, eq=False)
class Ranking:
    scores: Sequence[Array]  # each has a value for each estimate; a later one breaks ties
    words: str  # as in "those with the largest |t|"


@dataclass(frozen=True, eq=False)
class Overview:
    """All that a summary says, before it is put into words."""

    title: str
    formula: str | None
    response: str
    logarithm: Logarithm | None
    classes: Sequence[Any]
    references: Mapping[str, Any]  # the level of each factor that the others are compared with
    statistics: Mapping[str, Any]
    notes: Sequence[Note]
    coefficients: Mapping[str, Any]  # columns, with NaN for null; empty if the model has none
    ranking: Ranking
    terms: Sequence[str]  # the term that each estimate belongs to
    curves: Sequence[str]  # the terms that hold a basis, such as a spline
    errors: str | None  # the kind of standard errors, if the table has any
    test_df: float  # of the t distribution behind them; infinite for a normal one
    facts: Sequence[str]
    has_products: bool
    intercept: bool
    weighted: bool
