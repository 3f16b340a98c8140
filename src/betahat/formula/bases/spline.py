"""spline(x, 6): a natural cubic spline, with knots at quantiles. It spans what R's `ns` does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.formula.bases.base import LADDER, Seen
from betahat.formula.pieces import Part, Parts


@dataclass(frozen=True, eq=False)
class Spline:
    """A local bump for each knot, ends included. The bumps sum to 1, as a factor's levels do.

    So, like a reference level, the first has no column unless the coding is neutral.
    """

    knots: Array
    first: int

    size_name: ClassVar[str] = "df"
    option_names: ClassVar[tuple[str, ...]] = ()
    several_inputs: ClassVar[bool] = False
    most_size: ClassVar[int] = 1000
    auto_sizes: ClassVar[Sequence[int]] = LADDER
    beyond: ClassVar[str] = "the spline goes on straight"

    @classmethod
    def learn(cls, seen: Seen, size: int, **options: Any) -> Spline:
        return cls(seen.knots(size + 1, size), 0 if seen.neutral and size > 1 else 1)

    @property
    def width(self) -> int:
        return len(self.knots) - self.first

    @property
    def entries(self) -> int:
        return self.width

    def parts(self, inputs: Sequence[str]) -> list[Parts]:
        df = len(self.knots) - 1
        return [(Part(f"spline({inputs[0]}, {df})[{at}]"),) for at in range(self.first, df + 1)]

    def columns(self, x: Array) -> Array:
        place = self._in_unit_range(x[:, 0])
        inside = place.clip(0, 1)
        values = self._bumps(inside)
        if (out := np.flatnonzero(place != inside)).size:
            values[out] += (place - inside)[out, None] * self._bumps(inside[out], 1)
        return values

    def _in_unit_range(self, x: Array) -> Array:
        return (x - self.knots[0]) / (self.knots[-1] - self.knots[0])

    @cached_property
    def _bumps(self) -> Any:
        """Cubic B-splines have two more coefficients than knots. The second derivative is 0 at an
        end if the coefficient next to it lies on the line through its two neighbours.
        """
        from scipy.interpolate import BSpline

        padded, m = np.pad(self._in_unit_range(self.knots), 3, "edge"), len(self.knots)
        abscissae = (padded[1:-3] + padded[2:-2] + padded[3:-1]) / 3
        free = np.delete(abscissae, [1, m])
        coefs = np.array([np.interp(abscissae, free, bump) for bump in np.eye(m)[self.first :]])
        return BSpline(padded, coefs.T, 3)
