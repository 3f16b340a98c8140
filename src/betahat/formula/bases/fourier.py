"""fourier(t, 4, period=12): the sine and cosine of 2πk t / period, for k = 1 to 4."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.formula.bases.base import LADDER, Seen, length_option
from betahat.formula.pieces import Part, Parts

_UNEVEN = 0.12  # gaps this far from the usual one are still regular: months have 28 to 31 days


@dataclass(frozen=True, eq=False)
class Fourier:
    origin: float  # 0 for a given period, unless the coding is neutral; else the earliest time
    period: float
    period_given: bool
    harmonics: int
    left_out: int | None = None  # the last sine or cosine, if the times can't tell them apart

    size_name: ClassVar[str] = "harmonics"
    option_names: ClassVar[tuple[str, ...]] = ("period",)
    several_inputs: ClassVar[bool] = False
    most_size: ClassVar[int] = 2500
    auto_sizes: ClassVar[Sequence[int]] = LADDER

    @classmethod
    def learn(cls, seen: Seen, size: int, **options: Any) -> Fourier:
        (low, high), given = seen.ends(), length_option(options, "period")
        basis = cls(float(seen.origin[0]) if given else low, given or high - low, bool(given), size)
        times = np.union1d(seen.sample()[0], (low, high))
        gaps = np.diff(times)
        spacing = float(np.median(gaps))
        is_regular = len(gaps) > 1 and np.mean(abs(gaps / spacing - 1) < _UNEVEN) >= 0.75
        if given and is_regular and given < 2 * spacing * (1 - _UNEVEN / 2):
            raise BetahatError(
                f"its rows are about {spacing:.6g} apart, so they can't show a period of "
                f"{given:g}, which needs two rows or more. The period is in the input's units, and "
                "dates count in days: a year is period=365.25"
            )
        phases = (times - basis.origin) / basis.period % 1
        points = _points_of_cycle(phases, spacing / basis.period, 2 * size)
        if points is None:
            return basis
        if (count := len(points)) < 2 * size:
            raise BetahatError(
                f"its input falls on only {count:,} point{'s' * (count > 1)} of the period, "
                + (f"so the size can be at most {count // 2:,}" if count > 1 else "so change that")
            )
        # One curve is 0 at all 2k points, Π sin π(phase − point), and its last harmonic is
        # cos(2πk phase − π Σ point). Leaving out the larger part of that rules the curve out.
        angle = np.pi * points.sum()
        return replace(basis, left_out=2 * size - 2 + int(abs(np.cos(angle)) > abs(np.sin(angle))))

    @property
    def width(self) -> int:
        return 2 * self.harmonics - (self.left_out is not None)

    @property
    def entries(self) -> int:
        return self.width

    @property
    def beyond(self) -> str | None:
        return None if self.period_given else "the Fourier terms start their cycle again"

    def parts(self, inputs: Sequence[str]) -> list[Parts]:
        name = f"fourier({inputs[0]}{f', {self.period:.6g}' * self.period_given})"
        waves = (f"{wave}{k + 1}" for k in range(self.harmonics) for wave in ("sin", "cos"))
        return [(Part(f"{name}[{wave}]"),) for at, wave in enumerate(waves) if at != self.left_out]

    def columns(self, x: Array) -> Array:
        """Each harmonic is the last one turned once more, which costs a tenth of a sine."""
        turn = np.exp(2j * np.pi * (np.fmod(x[:, 0] - self.origin, self.period) / self.period))
        waves, wave = np.empty((2 * self.harmonics, len(x))), turn.copy()
        for sine, cosine in zip(waves[::2], waves[1::2]):
            sine[:], cosine[:] = wave.imag, wave.real
            wave *= turn
        # A penalty would scale up a column that, in one fold or group, is only rounding.
        waves[abs(waves) < 1e-12] = 0
        return (waves if self.left_out is None else np.delete(waves, self.left_out, 0)).T


def _points_of_cycle(phases: Array, spacing: float, most: int) -> Array | None:
    """Where the phases fall, if that is in at most so many tight bunches, as the first days of
    months do. A bunch is under a quarter as wide as any gap between two, and as the rows' spacing.
    """
    phases = np.sort(phases)
    gaps = np.diff(phases, append=phases[0] + 1)
    widest = np.argsort(-gaps)
    allowed = np.minimum(gaps[widest], spacing) / 4
    for last in np.flatnonzero((np.append(gaps[widest[1:]], 0) < allowed)[:most]):
        ends = np.sort(widest[: last + 1])
        starts = phases[(np.roll(ends, 1) + 1) % len(phases)]
        if (widths := (phases[ends] - starts) % 1).max() < allowed[last]:
            return starts + widths / 2
    return None
