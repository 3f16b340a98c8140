"""Least squares on the first j columns, for several j, from one factor."""

from __future__ import annotations

import numpy as np

from betahat.arrays import Ints
from betahat.rows.blocks import Rows
from betahat.solvers.conditioning import condition
from betahat.solvers.moments import moments_of
from betahat.solvers.samples import LinearPath, Summed


def well_conditioned(rows: Rows, widths: Ints, intercept: bool) -> tuple[Rows, Ints]:
    """The rows in coordinates whose moments lose no digits, and `widths` less aliased columns.

    The first j coordinates span the first j columns, so the fits stay the same.
    """
    found = condition(rows, moments_of(rows), rows.n_columns, intercept)
    rows = rows.map(found.coordinates.apply_to_block)
    if found.dependencies is None:
        return rows, widths
    kept = np.setdiff1d(np.arange(rows.n_columns), found.dependencies.aliased)
    return rows.select(kept), kept.searchsorted(widths)


def nested_path(widths: Ints, intercept: bool, sample: Summed) -> LinearPath:
    """With (X'WX)⁻¹ = R R' for an upper triangular R, the fit on the first j columns is the sum
    of the first j columns of R, each times its entry of R'X'Wy.
    """
    p = len(sample.moments.shift) - 1
    found = condition(None, sample.moments, p, intercept)
    effects = np.where(np.arange(p) < widths[:, None], found.gram[p, :p] @ found.root, 0)
    slopes = effects @ found.root.T
    rss = (found.gram[p, p] - np.vecdot(effects, effects)) / sample.moments.weight
    levels = found.mean[p] - slopes @ found.mean[:p]
    return LinearPath(found.coordinates.centre, levels, slopes, rss, widths.astype(np.float64))
