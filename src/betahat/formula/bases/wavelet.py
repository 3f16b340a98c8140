"""wavelet(x, 5, family="haar"): ψ(2ʲ u − k) 2^(j/2) for levels j = 0 to 4, with u = x on [0, 1].

They are evaluated at each x, so the rows may be spaced in any way. A row meets a few wavelets on
each level, so the columns are sparse.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError
from betahat.formula.bases.base import Seen
from betahat.formula.pieces import Part, Parts, Scattered

_TABLE_LEVEL = 12
_STEPS = 1 << _TABLE_LEVEL  # values of ψ in each unit of its support
# Evenly spaced rows lie on the edges of cells, and rounding must not decide which side they are on.
_NUDGE = 2.0**-22


@dataclass(frozen=True, eq=False)
class Wavelet:
    """Wavelet k of level j is number 2ʲ + k, and is centred on that level's cell k.

    All but Haar's wrap around at the ends. They come with a straight line, number 0, which takes
    up the difference between the two ends.
    """

    low: float
    high: float
    family: str
    kept: Mask  # by number: a wavelet needs rows in both halves of its cell

    size_name: ClassVar[str] = "levels"
    option_names: ClassVar[tuple[str, ...]] = ("family",)
    several_inputs: ClassVar[bool] = False
    most_size: ClassVar[int] = 16
    auto_sizes: ClassVar[Sequence[int]] = range(1, 11)
    beyond: ClassVar[str] = "the wavelets hold their edge value"

    @classmethod
    def learn(cls, seen: Seen, size: int, **options: Any) -> Wavelet:
        family, ends = _family(options.get("family", "haar")), seen.ends()
        occupied, kept = seen.total(partial(_cell_counts, *ends, 2**size)) > 0, []
        while len(occupied) > 1:
            kept.append(occupied[::2] & occupied[1::2])
            occupied = occupied[::2] | occupied[1::2]
        return cls(*ends, family, np.concatenate([[family != "haar"], *reversed(kept)]))

    @cached_property
    def width(self) -> int:
        return int(self.kept.sum())

    @cached_property
    def entries(self) -> int:
        return int(self.kept[0]) + sum(len(_shape(self.family, cells)) for cells in self._levels)

    @property
    def heights(self) -> Array:
        """For Haar's, the size of each column's values; else 0."""
        cells = np.repeat([0, *self._levels], [1, *self._levels])
        return np.sqrt(cells[self.kept]) * (self.family == "haar")

    def parts(self, inputs: Sequence[str]) -> list[Parts]:
        name = f"wavelet({inputs[0]}{f', {self.family}' * (self.family != 'haar')})"
        places = (f"{j + 1}.{k + 1}" for j, cells in enumerate(self._levels) for k in range(cells))
        return [(Part(f"{name}[{at}]"),) for at, kept in zip(["line", *places], self.kept) if kept]

    def columns(self, x: Array) -> Scattered:
        place = _in_unit_range(self.low, self.high, x)
        by_level = [self._level(place, cells) for cells in self._levels]
        if self.kept[0]:
            by_level.append((np.zeros((1, len(x)), int), (place[None] - 0.5) * 12**0.5))
        numbers, values = (np.concatenate(each).T for each in zip(*by_level))
        return Scattered(self._column_of[numbers], values * self.kept[numbers], self.width)

    def _level(self, place: Array, cells: int) -> tuple[Ints, Array]:
        """The numbers and values of the wavelets that reach each row, as (wavelets, rows)."""
        cell, within = np.divmod(place * cells, 1)
        if self.family == "haar":
            values = np.where(within < 0.5, 1.0, -1.0)[None]
        else:
            shape, (step, rest) = _shape(self.family, cells), np.divmod(within * _STEPS, 1)
            before, after = (shape.take(step.astype(int) + at, axis=1) for at in (0, 1))
            values = before + rest * (after - before)
        shifts = _shape(self.family, 0).shape[0] // 2 - np.arange(len(values))
        return cells + (cell.astype(int) + shifts[:, None]) % cells, values * cells**0.5

    @property
    def _levels(self) -> list[int]:
        """The number of cells on each."""
        return [1 << level for level in range(len(self.kept).bit_length() - 1)]

    @cached_property
    def _column_of(self) -> Ints:
        return (self.kept.cumsum(dtype=np.int32) - 1).clip(min=0)


def _family(name: Any) -> str:
    if name in ("haar", "db1"):
        return "haar"
    import pywt

    if name not in (*pywt.wavelist("db"), *pywt.wavelist("sym")):
        raise BetahatError(
            f"family must be 'haar', 'db2' to 'db38' or 'sym2' to 'sym20', not {name!r}"
        )
    return str(name)


@cache
def _shape(family: str, cells: int) -> Array:
    """ψ(r + step / _STEPS), with a row for each r. With `cells`, wrapped around that many."""
    if family == "haar":
        return np.empty((1, 0))
    if cells:
        whole = _shape(family, 0)
        return np.array([whole[r::cells].sum(axis=0) for r in range(min(cells, len(whole)))])
    import pywt

    wavelet = pywt.Wavelet(family)
    psi = wavelet.wavefun(_TABLE_LEVEL)[1]
    return psi[np.add.outer(np.arange(wavelet.dec_len - 1) * _STEPS, np.arange(_STEPS + 1))]


def _in_unit_range(low: float, high: float, x: Array) -> Array:
    return ((x[:, 0].clip(low, high) - low) / (high - low) + _NUDGE).clip(max=1 - _NUDGE)


def _cell_counts(low: float, high: float, cells: int, x: Array) -> Ints:
    return np.bincount((_in_unit_range(low, high, x) * cells).astype(int), minlength=cells)
