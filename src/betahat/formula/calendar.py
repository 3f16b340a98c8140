"""The parts of a date that a formula can use, as in C(month(date))."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.arrays import Array

# Each from the number of whole units since 1970 began, on a Thursday.
PARTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "year": ("Y", lambda years: years + 1970),
    "quarter": ("M", lambda months: months % 12 // 3 + 1),
    "month": ("M", lambda months: months % 12 + 1),
    "weekday": ("D", lambda days: (days + 3) % 7 + 1),  # Monday is 1, as in ISO 8601
    "hour": ("h", lambda hours: hours % 24),
}


def date_part(name: str, days: Array) -> Array:
    unit, from_count = PARTS[name]
    # As a fraction of a day, a whole hour may fall a rounding short.
    times = np.rint(days * 86_400_000).astype("datetime64[ms]")
    counts = times.astype(f"datetime64[{unit}]").astype(np.int64)
    return np.where(np.isnat(times), np.nan, from_count(counts))
