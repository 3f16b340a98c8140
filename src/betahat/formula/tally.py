"""Mergeable summaries of single variables, from which a design learns its levels and centres."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from betahat.arrays import Array
from betahat.formula.cleaning import MISSING_LEVEL
from betahat.rows.columns import Categories, Label, sort_labels


@dataclass(frozen=True)
class Spread:
    weight: float
    mean: float
    squares: float  # about the mean
    low: float
    high: float
    first: float

    @classmethod
    def of(cls, values: Array, mass: Array | None) -> Spread:
        weight = float(len(values) if mass is None else mass.sum())
        with np.errstate(over="ignore", invalid="ignore"):  # the fit names such a column
            gaps = values - values[0]
            mean_gap = float(gaps.sum() if mass is None else gaps @ mass) / weight
            gaps -= mean_gap
            squares = float(gaps @ (gaps if mass is None else gaps * mass))
        low, high = float(values.min()), float(values.max())
        return cls(weight, float(values[0]) + mean_gap, squares, low, high, float(values[0]))

    def __add__(self, other: Spread) -> Spread:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        squares = self.squares + other.squares + gap * gap * self.weight * share
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Spread(weight, self.mean + gap * share, squares, low, high, self.first)

    @property
    def deviation(self) -> float:
        return float(np.sqrt(self.squares / self.weight))

    @property
    def round_centre(self) -> float:
        """The roundest number within a quarter of a standard deviation of the mean."""
        if abs(self.mean) <= self.deviation / 4:
            return 0.0
        steady = float(f"{self.mean:.14g}")  # so that chunking never tips a half one way or another
        candidates = (float(f"{steady:.{digits}g}") for digits in range(1, 15))
        return next((c for c in candidates if abs(c - self.mean) <= self.deviation / 4), self.mean)


@dataclass(eq=False)
class LevelMasses:
    """Chunks of one frame share their labels, so the latest ones' totals stay an array."""

    declared: bool
    latest: tuple[Label, ...]
    totals: Array
    earlier: Counter[Label] = field(default_factory=Counter)

    @classmethod
    def of(cls, column: Categories, mass: Array | None) -> LevelMasses:
        totals = np.bincount(column.codes, mass, len(column.labels)).astype(np.float64)
        return cls(column.declared, column.labels, totals)

    def __add__(self, other: LevelMasses) -> LevelMasses:
        """Reuses this one's memory."""
        if other.latest is self.latest and not other.earlier:
            self.totals += other.totals
        else:
            self.masses.update(other.earlier)
            self.latest, self.totals = other.latest, other.totals
        return self

    @property
    def masses(self) -> Counter[Label]:
        """In declared order, and zero for a level that has not occurred."""
        if self.latest:
            self.earlier.update(dict(zip(self.latest, self.totals.tolist())))
            self.latest, self.totals = (), np.zeros(0)
        return self.earlier

    @property
    def labels(self) -> list[Label]:
        used = [level for level, mass in self.masses.items() if mass]
        ordered = used if self.declared else sort_labels(used)
        return sorted(ordered, key=lambda level: level == MISSING_LEVEL)  # never the reference
