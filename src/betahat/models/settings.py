"""Checks on a model's settings. They run at `fit`, since scikit-learn sets attributes freely."""

from __future__ import annotations

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from betahat.errors import BetahatError


def one_of(name: str, value: Any, options: Collection[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_) or value not in options:
        *others, last = map(repr, options)
        raise BetahatError(f"{name} must be {', '.join(others)} or {last}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    return value is True or bool(one_of(name, value, (True, False)))


def number(name: str, value: Any, *, positive: bool = False, most: float = np.inf) -> float:
    """Finite, and not negative."""
    real = isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))
    if not real or value < 0 or value > most or (positive and value == 0):
        bounds = ("above 0" if positive else "of 0 or more") + f", up to {most:g}" * (most < np.inf)
        raise BetahatError(f"{name} must be a number {bounds}, not {value!r}")
    return float(value)


def count(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise BetahatError(f"{name} must be a whole number from {least}, not {value!r}")
    return int(value)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
