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

_SAME_PHASE = 0.01  # of a cycle: lets times such as 1959.083 stand for whole months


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
        basis = cls(
            0.0 if given and not seen.neutral else low, given or high - low, bool(given), size
        )
        times = np.append(seen.sample()[0], (low, high))
        steps = _steps_per_period((times - low) / basis.period, 2 * size)
        if steps is None:
            return basis
        if steps < 2 * size:
            raise BetahatError(
                f"its input falls on only {steps:,} point{'s' * (steps > 1)} of the period, "
                + (f"so the size can be at most {steps // 2:,}" if steps > 1 else "so change that")
            )
        # At two points a cycle, the sine and the cosine are both multiples of +1, −1, +1, ...
        last_pair = basis.columns(np.array([[low]]))[0, -2:]
        return replace(basis, left_out=2 * size - 2 + int(abs(last_pair).argmin()))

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


def _steps_per_period(cycles: Array, most: int) -> int | None:
    """The least m up to `most` for which all times lie whole steps of period / m apart.

    Harmonic m is then constant, and harmonic m − k is harmonic k.
    """

    def on_grid(steps: Array) -> Any:
        return abs(steps - steps.round()).max(axis=-1) < _SAME_PHASE

    counts = np.arange(1, most + 1)
    few = cycles[:: len(cycles) // 20 + 1]
    likely = counts[on_grid(np.outer(counts, few)) & (counts * cycles.max() > 0.5)]
    return next((int(count) for count in likely if on_grid(count * cycles)), None)
