"""Weighted least squares from the moments, refined wherever they promise fewer than 11 digits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array
from betahat.rows.blocks import Rows
from betahat.solvers.conditioning import TRUSTED, Conditioned, condition
from betahat.solvers.linear import Linear
from betahat.solvers.moments import Moments
from betahat.solvers.refinement import refine

FEW_CELLS = 1 << 16  # refining so few costs about a millisecond, so even slight losses are mended
_SLIGHT = 100


@dataclass(eq=False, slots=True)
class Solution:
    linear: Linear
    conditioned: Conditioned
    inverse: Array  # of [1, z]'W[1, z]
    rss: Array  # for each response
    total: Array  # the RSS of the intercept alone, or of nothing
    cancelled: Array  # the size of the sums of which an unrefined RSS is a difference


def least_squares(
    rows: Rows | None, moments: Moments, p: int, intercept: bool, polish: bool = False
) -> Solution:
    """Minimise Σ w (y − b₀ − x'b)². `polish` refines even a well-conditioned fit.

    Without `rows` there is no second pass; `conditioned.amplification` says what that cost.
    """
    found = condition(rows, moments, p, intercept)
    squares, inverse = found.gram.diagonal(), found.inverse()
    explained = found.root.T.dot(found.gram[:p, p:])
    slopes = found.root.dot(explained)
    level = found.mean[None, p:] - found.mean[None, :p].dot(slopes)
    params = found.coordinates.centred(np.concatenate((level, slopes)))
    total = squares[p:]
    rss = np.maximum(total - np.vecdot(explained.T, explained.T), 0)
    cancelled = total + squares[:p].dot(slopes * slopes)
    bearable = _SLIGHT if rows and rows.n_rows * p <= FEW_CELLS else TRUSTED
    doubtful = polish or found.coordinates.weak is not None or found.amplification > bearable
    doubtful = doubtful or bool(np.count_nonzero(cancelled > TRUSTED * rss))
    if rows is None or not doubtful:
        linear = Linear(found.coordinates.centre, params)
        return Solution(linear, found, inverse, rss, total, cancelled)
    linear, rss = refine(rows, params, found.coordinates, inverse)
    return Solution(linear, found, inverse, np.minimum(rss, total), total, cancelled)
