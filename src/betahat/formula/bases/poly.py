"""poly(x, 3) and poly(a, b, degree=3): all powers and products up to a degree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.formula.bases.base import Seen
from betahat.formula.pieces import Part, Parts

_MOST_DIGITS = 145  # of a column, either side of the point, if its square is to be a float


@dataclass(frozen=True, eq=False)
class Poly:
    centres: Array
    degree: int

    size_name: ClassVar[str] = "degree"
    option_names: ClassVar[tuple[str, ...]] = ()
    several_inputs: ClassVar[bool] = True
    most_size: ClassVar[int] = 50
    auto_sizes: ClassVar[Sequence[int]] = (*range(1, 16), 18, 22, 26, 30)
    beyond: ClassVar[None] = None

    @classmethod
    def learn(cls, seen: Seen, size: int, **options: Any) -> Poly:
        reach = np.maximum(seen.high - seen.centre, seen.centre - seen.low)
        if size * abs(np.log10(reach[reach > 0])).max(initial=0) > _MOST_DIGITS:
            raise BetahatError(
                "its powers are too large or too small to square; express the input in other units"
            )
        return cls(seen.centre, size)

    @property
    def width(self) -> int:
        return comb(len(self.centres) + self.degree, self.degree) - 1

    @property
    def entries(self) -> int:
        return self.width

    def parts(self, inputs: Sequence[str]) -> list[Parts]:
        return [
            tuple(Part(inputs[i], power, float(self.centres[i])) for i, power in Counter(m).items())
            for m in self._monomials()
        ]

    def columns(self, x: Array) -> Array:
        centred, result = x - self.centres, np.empty((len(x), self.width), order="F")
        made: dict[tuple[int, ...], Array | float] = {(): 1.0}
        for monomial, column in zip(self._monomials(), result.T):
            made[monomial] = np.multiply(made[monomial[:-1]], centred[:, monomial[-1]], out=column)
        return result

    def _monomials(self) -> Iterator[tuple[int, ...]]:
        """The inputs that each column multiplies, by degree, so that lower degrees come first."""
        for degree in range(1, self.degree + 1):
            yield from combinations_with_replacement(range(len(self.centres)), degree)
