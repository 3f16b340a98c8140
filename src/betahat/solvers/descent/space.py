"""The coordinates that the solvers work in: a level, and the slopes of standardised columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.solvers.linear import Linear
from betahat.solvers.samples import Standardised


@dataclass(frozen=True, eq=False)
class Space:
    """Each of k scores is level + u₀ + u'z, for z = (x − centre − mean) / scale.

    A point lists the entries of the (k, 1 + p) array [u₀, u] that are free; the others are 0.
    """

    centre: Array
    mean: Array
    scale: Array
    level: float
    is_free: Mask

    @classmethod
    def of(cls, data: Standardised, level: float, fitted: Mask) -> Space:
        """A constant column is never free."""
        varies = np.isfinite(data.scale)
        scale = np.where(varies, data.scale, 1.0)
        return cls(data.centre, data.mean, scale, level, fitted & np.append(True, varies))

    @cached_property
    def free(self) -> Ints:
        return np.flatnonzero(self.is_free)

    def unpack(self, point: Array) -> Array:
        full = np.zeros(self.is_free.shape)
        full.put(self.free, point)
        return full

    def of_slopes(self, by_column: Array) -> Array:
        """A value for each entry of a point: its column's, or 0 for a level."""
        return np.tile(np.append(0.0, by_column), len(self.is_free))[self.free]

    def params(self, point: Array) -> Array:
        """(k, 1 + p): the multiples of [1, x − centre]."""
        params = self.unpack(point)
        params[:, 1:] /= self.scale
        params[:, 0] += self.level - params[:, 1:] @ self.mean
        return params

    def pull_back(self, gradient: Array) -> Array:
        """Derivatives in the flattened `params`, along the last axis, as derivatives in a point."""
        full = gradient.reshape(*gradient.shape[:-1], *self.is_free.shape).copy()
        full[..., 1:] = (full[..., 1:] - full[..., :1] * self.mean) / self.scale
        return full.reshape(gradient.shape)[..., self.free]

    def linear(self, point: Array) -> Linear:
        return Linear(self.centre, np.ascontiguousarray(self.params(point).T))

    def point(self, params: Array, centre: Array | float = 0.0) -> Array:
        """Where these (k, 1 + p) multiples of [1, x − centre] lie."""
        levels = params[:, 0] - self.level + params[:, 1:] @ (self.centre - centre + self.mean)
        return np.column_stack([levels, params[:, 1:] * self.scale]).take(self.free)

    def as_written(self, gradient: Array) -> Array:
        """The move of a point when the multiples of [1, x] move by their own gradient."""
        full, origin = self.unpack(gradient), self.centre + self.mean
        slopes = (full[:, 1:] * self.scale + full[:, :1] * origin) * self.is_free[:, 1:]
        return np.column_stack([full[:, 0] + slopes @ origin, slopes * self.scale]).take(self.free)
