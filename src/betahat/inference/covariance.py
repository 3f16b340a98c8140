"""The covariance of a linear predictor's parameters, and the variances that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array
from betahat.rows.matrix import Matrix
from betahat.solvers.coordinates import Coordinates


@dataclass(eq=False, slots=True)
class Covariance:
    """Of the multiples of [1, z]: for x itself, a prediction's variance would cancel to nothing.

    With m = 1 + p and k outputs, `matrix` is (k, m, m) for separate responses, or (1, k m, k m)
    for classes, which covary.
    """

    coordinates: Coordinates
    matrix: Array
    df: float = np.inf  # of the t distribution; infinite for a normal one
    kind: str = "classical"  # as the summary names it; "posterior" has no p-values
    # (m, any): steps of a typical size, in directions where the true size is unknown
    unknown: Array | None = None

    @property
    def joint(self) -> bool:
        return self.matrix.shape[1] > self._size

    @property
    def blocks(self) -> Array:
        """(k, m, m): each output's own covariance."""
        if not self.joint:
            return self.matrix
        k, m = self.matrix.shape[1] // self._size, self._size
        return np.einsum("aiaj->aij", self.matrix.reshape(k, m, k, m))

    def variance(self, x: Matrix) -> Array:
        """(n, k): of the linear predictor at each row."""
        z = self.coordinates.apply(x).with_ones()
        variance = np.array([z.quadratic(block) for block in self.blocks]).T.clip(min=0)
        return variance if self.unknown is None else _unless_moved(variance, z.times(self.unknown))

    def standard_errors(self, restate: Callable[[Array], Array]) -> Array:
        """A row for each restated parameter, and a column for each output."""
        variance = np.einsum("gii->gi", self.restated(restate)).reshape(len(self.blocks), -1).T
        if self.unknown is not None:
            variance = _unless_moved(variance, restate(self.coordinates.plain(self.unknown)))
        return np.sqrt(variance.clip(min=0))

    def restated(self, restate: Callable[[Array], Array] | None) -> Array:
        """`matrix` for other parameters: any linear map of each output's multiples of [1, x]."""
        if restate is None:
            if self.coordinates.weak is None and not np.count_nonzero(self.coordinates.centre):
                return self.matrix.copy()
            restate = np.asarray
        halves = (self._restate_rows(restate, matrix) for matrix in self.matrix)
        restated = np.array([self._restate_rows(restate, half.T) for half in halves])
        return (restated + restated.mT) / 2

    def roots(self, restate: Callable[[Array], Array]) -> Array:
        """Matrices F with F F' = `restated`, even where that is singular."""
        scale = np.sqrt(np.einsum("gii->gi", self.matrix).clip(min=0))
        divisor = np.where(scale > 0, scale, 1.0)
        values, vectors = np.linalg.eigh(self.matrix / divisor[:, None] / divisor[:, :, None])
        values[values < 1e-13 * values[:, -1:]] = 0
        roots = scale[:, :, None] * vectors * np.sqrt(values)[:, None]
        return np.array([self._restate_rows(restate, root) for root in roots])

    def _restate_rows(self, restate: Callable[[Array], Array], matrix: Array) -> Array:
        if len(matrix) == self._size:
            return restate(self.coordinates.plain(matrix))
        outputs = matrix.reshape(-1, self._size, matrix.shape[1])
        return np.concatenate([restate(self.coordinates.plain(rows)) for rows in outputs])

    @property
    def _size(self) -> int:
        return 1 + len(self.coordinates.centre)


def _unless_moved(variance: Array, moves: Array) -> Array:
    """NaN for whatever an unknown direction moves by more than rounding."""
    return np.where(np.vecdot(moves, moves)[:, None] > 1e-14 * variance, np.nan, variance)
