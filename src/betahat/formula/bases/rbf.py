"""rbf(x, 10): Gaussian bumps exp(−(x − centre)² / 2 width²), centred at quantiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.formula.bases.base import LADDER, Seen, length_option
from betahat.formula.pieces import Part, Parts


@dataclass(frozen=True, eq=False)
class Rbf:
    centres: Array
    widths: Array  # by default, the mean distance to the neighbouring centres
    suffix: str  # tells its columns from those of another width

    size_name: ClassVar[str] = "size"
    option_names: ClassVar[tuple[str, ...]] = ("width",)
    several_inputs: ClassVar[bool] = False
    most_size: ClassVar[int] = 1000
    auto_sizes: ClassVar[Sequence[int]] = LADDER
    beyond: ClassVar[str] = "the bumps fade to nothing"

    @classmethod
    def learn(cls, seen: Seen, size: int, **options: Any) -> Rbf:
        knots = seen.knots(3 if size == 1 else size, size)
        kept = slice(1, 2) if size == 1 else slice(None)
        if width := length_option(options, "width"):
            return cls(knots[kept], np.full(size, width), f", width={width:g}")
        return cls(knots[kept], np.gradient(knots)[kept], "")

    @property
    def width(self) -> int:
        return len(self.centres)

    @property
    def entries(self) -> int:
        return self.width

    def parts(self, inputs: Sequence[str]) -> list[Parts]:
        name = f"rbf({inputs[0]}, {self.width}{self.suffix})"
        return [(Part(f"{name}[{at + 1}]"),) for at in range(self.width)]

    def columns(self, x: Array) -> Array:
        distances = (x[:, 0] - self.centres[:, None]) / self.widths[:, None]
        bumps = np.exp(-0.5 * distances.clip(-12, 12) ** 2)
        # Products of the far tails would be subnormal numbers, which are a hundred times slower.
        return (bumps * (bumps > 1e-30)).T
