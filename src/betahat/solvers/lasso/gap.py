"""Solutions, and the duality gap that certifies them."""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array, Ints, Sparse

# Rounding alone can put this share of (a column's norm) × (the size of the fit) into a gradient.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class LassoPath:
    coefs: Sparse  # CSR (n_penalties, p), on the standardised scale, storing no zeros
    gaps: Array  # duality gaps over all columns, as a share of the null objective
    rss: Array  # Σ w r²
    df: Ints  # the rank of the active columns; with a ridge part, see `effective_df`


def gradient_rounding(coefs: Array, norms: Array, total: float) -> Array:
    """For each row of coefs, the rounding error in the gradient of a column of norm 1."""
    return ROUNDING * np.sqrt(total + coefs**2 @ norms**2)[:, None]


def duality_gaps(
    coefs: Array, gradients: Array, rss: Array, l1: Array, l2: Array, norms: Array, total: float
) -> Array:
    """The gap for each row of coefs, over total / 2. Gradients are g = Z'Wr.

    The dual point is s r, with s <= 1 as large as s |g| <= l1 allows where l2 is 0. Then
    gap = (1 - s)² rss / 2 + Σ [l1 |b| + l2 b² / 2 + (s |g| - l1)₊² / (2 l2) - s g b].

    No floating-point residual is feasible where l1 is 0, or is below the rounding in g. So a
    gradient within rounding of its optimal value is moved there, at a charge of |b| per unit.
    """
    optimal = np.where(coefs == 0, gradients.clip(-l1, l1), np.copysign(l1, coefs) + l2 * coefs)
    error = np.abs(gradients - optimal)
    gaps = np.vecdot(error, np.abs(coefs))
    rounded = error <= gradient_rounding(coefs, norms, total) * norms
    if not rounded.all():
        g = np.where(rounded, optimal, gradients)
        size = np.abs(g)
        room = np.divide(l1, size, out=np.ones_like(g), where=(size > l1) & (l2 == 0))
        s = room.min(axis=1, keepdims=True)
        over = (s * size - l1).clip(min=0)
        conjugate = np.divide(over**2, 2 * l2, out=np.zeros_like(g), where=l2 > 0)
        terms = l1 * np.abs(coefs) + l2 * coefs**2 / 2 + conjugate - s * g * coefs
        charge = np.vecdot(error * rounded, np.abs(coefs))
        gaps = (1 - s[:, 0]) ** 2 * rss / 2 + np.abs(terms.sum(axis=1)) + charge
    return gaps / (total / 2 or 1)
