"""Solutions, and the duality gap that certifies them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from betahat.arrays import Array, Ints, Sparse
from betahat.solvers.lasso.active_set import ALIASED

# Rounding alone can put this share of (a column's norm) × (the size of the fit) into a gradient.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class LassoPath:
    stored: Array | Sparse  # `coefs`; dense where compressing them would cost more than solving
    gaps: Array  # duality gaps over all columns, as a share of the null objective
    rss: Array  # Σ w r²
    df: Ints  # the rank of the active columns; with a ridge part, see `effective_df`

    @cached_property
    def coefs(self) -> Sparse:
        """CSR (n_penalties, p), on the standardised scale, storing no zeros."""
        return sparse.csr_array(self.stored)


def gradient_rounding(coefs: Array, norms: Array, total: float) -> Array:
    """For each row of coefs, the rounding error in the gradient of a column of norm 1."""
    return ROUNDING * np.sqrt(total + coefs**2 @ norms**2)[:, None]


def duality_gaps(
    coefs: Array, gradients: Array, rss: Array, l1: Array, l2: Array, norms: Array, total: float
) -> Array:
    """The gap for each row of coefs, over total / 2. Gradients are g = Z'Wr.

    The ridge part counts as extra rows, which adds l2 b² to the rss and takes l2 b from g. The
    dual point is s r, with s <= 1 as large as s |g| <= l1 allows, and then
    gap = (1 - s)² rss / 2 + Σ (l1 |b| - s g b).

    No floating-point residual is feasible where l1 is 0, or is below the rounding in g. So a
    gradient within rounding of its optimal value is moved there, at a charge of |b| per unit.
    """
    g, sizes = gradients - l2 * coefs, np.abs(coefs)
    rss = rss + np.vecdot(l2 * coefs, coefs)
    optimal = np.where(coefs == 0, g.clip(-l1, l1), np.copysign(l1, coefs))
    error = np.abs(g - optimal)
    gaps = np.vecdot(error, sizes)
    rounding = gradient_rounding(coefs, norms, total) * norms
    if not (error <= rounding).all():
        left_out = (l1 == 0) & (coefs == 0) & (error <= ALIASED * np.sqrt(total) * norms)
        rounded = (error <= rounding) | left_out
        g = np.where(rounded, optimal, g)
        s = np.divide(l1, np.abs(g), out=np.ones_like(g), where=np.abs(g) > l1).min(axis=1)
        slack = np.abs((l1 * sizes - s[:, None] * g * coefs).sum(axis=1))
        gaps = (1 - s) ** 2 * rss / 2 + slack + np.vecdot(error * rounded, sizes)
    objective = rss / 2 + np.vecdot(l1, sizes)  # the gap for s = 0
    return np.minimum(gaps, objective) / (total / 2 or 1)
