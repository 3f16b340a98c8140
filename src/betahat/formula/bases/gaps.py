"""Whether the rows pin a basis down between them, which held-out rows can't show."""

from __future__ import annotations

import numpy as np

from betahat.arrays import Array
from betahat.formula.bases.base import Basis
from betahat.formula.pieces import Scattered
from betahat.rows.threads import single_threaded_blas

_MOST_SWELLING = 3.0
_WIDEST_GAPS = 50  # these are looked at in three places, and the rest in the middle
_ROUNDING = 1e-12


@single_threaded_blas()
def swings_between(basis: Basis, x: Array) -> bool:
    """Whether any curve that the basis can make is over three times as large between the values
    of x as at them, in root mean square. Errors in a fit can swell as much.

    With A and B the columns at and between the values, and U an orthonormal basis for [A; B],
    the least singular value of A's part of U is 1 / √(1 + swelling²).
    """
    values = np.unique(x)
    gaps = np.diff(values)
    widest = gaps.argsort(kind="stable")[-_WIDEST_GAPS:]
    quarters = (values[widest] + share * gaps[widest] for share in (0.25, 0.75))
    at, between = _root(basis, values), _root(basis, np.r_[values[:-1] + gaps / 2, *quarters])
    both = np.vstack([at, between])
    norms = np.linalg.norm(both, axis=0)
    vectors, sizes, _ = np.linalg.svd(both / np.where(norms, norms, 1), full_matrices=False)
    at_values = vectors[: len(at), sizes > _ROUNDING]
    return bool(np.linalg.eigvalsh(at_values.T @ at_values)[0] * (1 + _MOST_SWELLING**2) < 1)


def _root(basis: Basis, x: Array) -> Array:
    """R, for which R'R is the mean cross-product of a constant and the basis's columns."""
    piece = basis.columns(x[:, None])
    columns = piece.to_dense() if isinstance(piece, Scattered) else piece
    return np.linalg.qr(np.column_stack([np.ones(len(x)), columns]), "r") / np.sqrt(len(x))
