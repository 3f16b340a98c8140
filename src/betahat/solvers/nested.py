"""Least squares on the first j columns, for several j, from one factor."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from betahat.arrays import Ints
from betahat.rows.blocks import Rows
from betahat.solvers.conditioning import condition
from betahat.solvers.moments import moments_of
from betahat.solvers.samples import LinearPath, Summed


def well_conditioned(
    rows: Rows, order: Ints, widths: Ints, intercept: bool
) -> tuple[Callable[[Rows], Rows], Ints]:
    """A change of the columns, taken in this order, to coordinates whose moments lose no digits;
    and `widths` less aliased columns.

    The first j coordinates span the first j columns, so the fits stay the same.
    """
    ordered = _selected(rows, order)
    found, kept = condition(ordered, moments_of(ordered), len(order), intercept), np.sort(order)
    if found.dependencies is not None:
        kept = np.setdiff1d(kept, found.dependencies.aliased)

    def change(some: Rows) -> Rows:
        return _selected(_selected(some, order).map(found.coordinates.apply_to_block), kept)

    return change, kept.searchsorted(widths)


def _selected(rows: Rows, columns: Ints) -> Rows:
    return rows if np.array_equal(columns, np.arange(rows.n_columns)) else rows.select(columns)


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
