"""What a basis is, and what it may learn from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError
from betahat.formula.pieces import Parts, Piece

# Every small size, then steps of about a fifth: one more bend matters less among many.
LADDER = (*range(1, 13), 14, 16, 20, 24, 32, 40, 48, 64)


@dataclass(frozen=True, eq=False)
class Seen:
    """A basis's inputs in the training rows, a value for each. The response is not among them."""

    low: Array
    high: Array
    centre: Array  # what to form powers about
    origin: Array  # what to measure a given period's phase from
    deviation: Array
    neutral: bool  # for a standardised penalty, to which no origin or column may be special
    # (rows, inputs) and each row's count: all rows, or 20,000 from all over. Costs a pass.
    sample: Callable[[], tuple[Array, Array]]
    # The sum of a function of (rows, inputs) over the chunks of all rows. Costs a pass.
    total: Callable[[Callable[[Array], Ints]], Ints]

    def ends(self) -> tuple[float, float]:
        """The range of a single input."""
        if self.low[0] == self.high[0]:
            raise BetahatError(f"its input is {self.low[0]:g} in every row; leave the term out")
        return float(self.low[0]), float(self.high[0])

    def knots(self, count: int, n_columns: int) -> Array:
        """Evenly spaced quantiles of a single input, from its least value to its greatest.

        They are R's, unless ties make two of them equal; then they are of the distinct values.
        """
        x, counts = self.sample()
        distinct = np.union1d(x[:, 0], self.ends())
        if n_columns >= len(distinct):
            raise BetahatError(
                f"its input has only {len(distinct):,} different values, so the size can be at "
                f"most {len(distinct) - 1:,}"
            )
        order, shares = x[:, 0].argsort(), np.linspace(0, 1, count)
        ordered, before = x[order, 0], counts[order].cumsum()
        ranks = shares * (before[-1] - 1)
        below, above = (
            ordered[before.searchsorted(np.floor(ranks) + step, "right").clip(max=len(x) - 1)]
            for step in (0, 1)
        )
        knots = below + ranks % 1 * (above - below)
        knots[0], knots[-1] = self.ends()
        # A rank that rounding leaves just short of a tie must still count as that tie.
        gaps = np.diff(np.interp(knots, distinct, np.arange(len(distinct))))
        return knots if (gaps > 1e-4).all() else np.quantile(distinct, shares)


class Basis(Protocol):
    """A frozen dataclass of plain values and arrays, so that it is saved with the model.

    Its columns leave out the constant, unless `Seen.neutral`. Two sizes give a column the same
    name only if it is the same column: that is how `auto` knows that sizes are nested.
    """

    size_name: ClassVar[str]  # the size's keyword; it may also follow the inputs unnamed
    option_names: ClassVar[tuple[str, ...]]
    several_inputs: ClassVar[bool]
    most_size: ClassVar[int]
    auto_sizes: ClassVar[Sequence[int]]  # those that `auto` tries, ascending

    @classmethod
    def learn(cls, seen: Seen, size: int, **options: Any) -> Self:
        """A `BetahatError` raised here gets the term's name put before it."""

    @property
    def width(self) -> int: ...

    @property
    def entries(self) -> int:
        """Per row: `width`, or fewer if `columns` are scattered."""

    @property
    def beyond(self) -> str | None:
        """What it does outside the training range, if the user should be warned of that."""

    def parts(self, inputs: Sequence[str]) -> list[Parts]:
        """What each column is called, given the inputs' names."""

    def columns(self, x: Array) -> Piece:
        """The basis at the rows of x, which has a column per input."""


def length_option(options: dict[str, Any], name: str) -> float | None:
    """An option in the input's units, if it was given."""
    value = options.get(name)
    if value is not None and (isinstance(value, str) or value <= 0):
        raise BetahatError(f"{name} must be a number above 0, not {value!r}")
    return value
