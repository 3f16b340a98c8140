"""Least squares on standardised columns: the problem that penalties and searches start from.

With weights w that sum to 1, z = (x − mean) / scale, and y centred likewise. A constant column
has an infinite scale, which makes it zero.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.arrays import Array, Sparse


@dataclass(frozen=True, eq=False)
class GramProblem:
    """For tall data, where the rows are no longer needed."""

    gram: Array  # Z'WZ
    cross: Array  # Z'Wy
    total: float  # y'Wy
    root: Array | None = None  # of the Gram matrix of [Z, y], if that has lost too many digits

    @property
    def variances(self) -> Array:
        return self.gram.diagonal()


@dataclass(frozen=True, eq=False)
class ColumnProblem:
    """For wide data. Z is never formed, and a fold is the same x with zeros among its weights."""

    x: Array | Sparse  # dense, or CSC; no mean is more than a few standard deviations from 0
    mean: Array
    scale: Array
    weight: Array
    y: Array

    def correlate(self, values: Array) -> Array:
        """Z'W r, for r of shape (n,) or (n, k)."""
        weighted = values.T * self.weight
        products = weighted @ self.x - weighted.sum(axis=-1, keepdims=True) * self.mean
        return (products / self.scale).T

    def times(self, coef: Array) -> Array:
        """Z b, for b of shape (p,) or (p, k)."""
        unscaled = (coef.T / self.scale).T
        return self.x @ unscaled - self.mean @ unscaled

    @cached_property
    def cross(self) -> Array:
        return self.correlate(self.y)

    @cached_property
    def variances(self) -> Array:
        """The diagonal of Z'WZ."""
        x, weight = self.x, self.weight
        if isinstance(x, np.ndarray):
            squares = np.einsum("i,ij,ij->j", weight, x, x)
        else:
            squares = weight @ x.power(2)
        return (squares - self.mean**2) / self.scale**2

    @cached_property
    def total(self) -> float:
        return float(self.weight @ self.y**2)
