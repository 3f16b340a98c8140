"""Patterns in residuals that break classical errors. Each must be both clear and large."""

from __future__ import annotations

import numpy as np

from betahat.arrays import Array, Ints

_CLEAR_Z = 3.3  # about one false alarm in a thousand
_LARGE_RATIO = 1.5
_LARGE_CORRELATION = 0.2


def uneven_spread(residuals: Array, against: Array) -> tuple[int, float] | None:
    """The column of `against` that the residuals' size depends on most, if it does on any.

    Also the ratio of their standard deviations in its upper and lower halves, or outer and inner.
    The test is Glejser's (1969), which a few wild rows don't sway.
    """
    n, size = len(residuals), abs(residuals)
    centred = against - against.mean(axis=0)
    candidates = np.hstack([centred, abs(centred) - abs(centred).mean(axis=0)])
    norms = np.linalg.norm(candidates, axis=0) * size.std()
    z = (size - size.mean()) @ candidates / np.where(norms > 0, norms, np.inf)
    best = int(abs(z).argmax())
    if n < 20 or z[best] ** 2 < _CLEAR_Z**2 + 2 * np.log(len(z)):
        return None
    upper = candidates[:, best] > 0
    if upper.all() or not upper.any():
        return None
    low, high = sorted(float(np.sqrt(np.mean(size[half] ** 2))) for half in (upper, ~upper))
    ratio = high / low if low else np.inf
    return (best % against.shape[1], ratio) if ratio > _LARGE_RATIO else None


def autocorrelation(residuals: Array, index: Ints) -> float | None:
    """The correlation of residuals in neighbouring rows, if it matters."""
    neighbours = np.flatnonzero(np.diff(index) == 1)
    if len(neighbours) < 10 or not (variance := np.mean(residuals**2)):
        return None
    correlation = float(np.mean(residuals[neighbours] * residuals[neighbours + 1]) / variance)
    matters = correlation > max(_LARGE_CORRELATION, _CLEAR_Z / np.sqrt(len(neighbours)))
    return min(correlation, 1.0) if matters else None
