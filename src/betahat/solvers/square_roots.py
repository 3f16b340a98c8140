"""Square roots of the moments, for columns so nearly dependent that X'X loses what parts them.

A job's start and end times are such a pair. The moments are taken again in well-conditioned
coordinates, and their root is mapped back: it then has the accuracy of a QR decomposition of X.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.arrays import EPSILON
from betahat.rows.blocks import Rows
from betahat.solvers.conditioning import condition
from betahat.solvers.coordinates import Coordinates, Dependencies
from betahat.solvers.moments import Moments
from betahat.solvers.samples import Summed

_ROUGH = 1e6  # an amplification that leaves 10 digits, and fewer in a small RSS
_MOST_COLUMNS = 1000


def finer_coordinates(rows: Rows, moments: Moments, intercept: bool) -> Coordinates | None:
    """None in the usual case, where the moments are enough."""
    p = rows.n_columns
    if not 1 < p <= min(_MOST_COLUMNS, rows.n_rows - 1):
        return None
    rough = condition(None, moments, p, intercept)
    if rough.amplification < _ROUGH and _among_indicators(rough.dependencies, moments):
        return None
    fine = condition(rows, moments, p, intercept)
    if fine.coordinates.weak is None or (rough.amplification < _ROUGH and fine.rank == rough.rank):
        return None
    return fine.coordinates


def with_root(plain: Summed, fine: Summed, coordinates: Coordinates) -> Summed:
    """`fine` holds the same rows as `plain`, in those coordinates."""
    scatter = fine.moments.scatter
    lengths = np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1))
    values, vectors = np.linalg.eigh(scatter / lengths / lengths[:, None])
    values[values < len(values) * EPSILON * values[-1]] = 0
    to_z = np.eye(len(scatter))
    to_z[:-1] = coordinates.centred(np.roll(to_z, 1, axis=0))[1:]
    return Summed(plain.moments, (vectors * np.sqrt(values)).T * lengths @ np.linalg.inv(to_z))


@dataclass(frozen=True, eq=False)
class RootedSplits:
    plain: Any  # the same folds twice
    fine: Any
    coordinates: Coordinates

    def __len__(self) -> int:
        return len(self.plain)

    def split(self, fold: int) -> tuple[Summed, Summed]:
        pairs = zip(self.plain.split(fold), self.fine.split(fold))
        train, test = (with_root(*pair, self.coordinates) for pair in pairs)
        return train, test


def _among_indicators(dependencies: Dependencies | None, moments: Moments) -> bool:
    """Columns of 0 and 1 that seem dependent really are, so another pass would learn nothing."""
    if dependencies is None:
        return True
    involved = np.flatnonzero(dependencies.nulls[1:].any(axis=1))
    return np.allclose(moments.squares[involved] / moments.weight, moments.mean[involved], 1e-12, 0)
