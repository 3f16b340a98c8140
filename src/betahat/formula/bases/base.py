"""What a basis is, and what it may learn from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

from betahat.arrays import Array
from betahat.formula.pieces import Parts, Piece


@dataclass(frozen=True, eq=False)
class Seen:
    """A basis's inputs in the training rows, a value for each. The response is not among them."""

    low: Array
    high: Array
    centre: Array  # what to form powers about
    deviation: Array
    # (rows, inputs) and each row's count: all rows, or 20,000 from all over. Costs a pass.
    sample: Callable[[], tuple[Array, Array]]


class Basis(Protocol):
    """A frozen dataclass of plain values and arrays, so that it is saved with the model."""

    size_name: ClassVar[str]  # the size's keyword; it may also follow the inputs unnamed
    option_names: ClassVar[tuple[str, ...]]
    several_inputs: ClassVar[bool]

    @classmethod
    def learn(cls, seen: Seen, size: int, **options: Any) -> Self:
        """A `BetahatError` raised here gets the term's name put before it."""

    @property
    def width(self) -> int: ...

    @property
    def entries(self) -> int:
        """Per row: `width`, or fewer if `columns` are scattered."""

    def parts(self, inputs: Sequence[str]) -> list[Parts]:
        """What each column is called, given the inputs' names."""

    def columns(self, x: Array) -> Piece:
        """The basis at the rows of x, which has a column per input."""
