"""The summary that all Gaussian models share: weight, means and centred cross-products of [X, y].

Chan, Golub and LeVeque (1983), Algorithms for computing the sample variance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array, Ints
from betahat.rows.blocks import Block, Rows
from betahat.rows.matrix import Matrix

# A column is constant, or a combination of others, if what is left of it is this small a part
# of the values that went into it: some fifty roundings.
NEGLIGIBLE = 1e-14
# A Gram matrix costs n p² and a solver on the rows some hundreds of n p, so there is a width past
# which the rows win even on tall data.
MOST_SUMMED_COLUMNS = 2500
ALWAYS_SUMMED = 100  # columns: so few that moments are cheap, however few the rows
_SMALL_CELLS = 1 << 13


@dataclass(eq=False, slots=True)
class Moments:
    """The mean is kept as shift + offset: near 1e9 one float would lose it 9 of its digits."""

    rows: float  # Σ count
    weight: float  # Σ count × weight
    log_weight: float  # Σ count × log weight, for the likelihood
    shift: Array
    offset: Array
    scatter: Array  # Σ count × weight × (z − mean)(z − mean)', for z = [x, y]

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    @property
    def squares(self) -> Array:
        """Each column's uncentred sum of squares."""
        return self.scatter.diagonal() + self.weight * self.mean**2

    def mean_from(self, origin: Array) -> Array:
        """mean − origin, without cancellation."""
        return (self.shift - origin) + self.offset

    def about(self, origin: Array) -> Array:
        """The cross-products of z − origin."""
        gap = self.mean_from(origin)
        return self.scatter + np.multiply.outer(self.weight * gap, gap)

    def select(self, columns: Ints) -> Moments:
        scatter = self.scatter[np.ix_(columns, columns)]
        shift, offset = self.shift[columns], self.offset[columns]
        return Moments(self.rows, self.weight, self.log_weight, shift, offset, scatter)

    def __add__(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        gap = other.mean_from(self.shift) - self.offset
        # The same vector twice keeps the sum exactly symmetric.
        balanced = gap * np.sqrt(self.weight * (other.weight / weight))
        scatter = np.multiply.outer(balanced, balanced)
        scatter += self.scatter
        scatter += other.scatter
        heavier, lighter, sign = (
            (self, other, 1) if self.weight >= other.weight else (other, self, -1)
        )
        offset = heavier.offset + gap * (sign * lighter.weight / weight)
        log_weight = self.log_weight + other.log_weight
        return Moments(self.rows + other.rows, weight, log_weight, heavier.shift, offset, scatter)


def is_tall(rows: Rows, least: int = ALWAYS_SUMMED, most: int = MOST_SUMMED_COLUMNS) -> bool:
    """Whether to work from moments: always up to `least` columns, and never past `most`."""
    return rows.n_columns <= max(least, min(rows.n_rows, most))


def moments_of(rows: Rows) -> Moments:
    """One pass. A NaN anywhere in X shows in the result, so X needs no scan of its own."""
    return checked(rows.reduce(block_moments, merge_moments), rows)


def checked(moments: Moments, rows: Rows) -> Moments:
    if not sum(moments.scatter.diagonal().tolist()) < np.inf:
        rows.refuse_non_finite()
    return moments


@np.errstate(all="ignore")
def merge_moments(first: Moments, second: Moments) -> Moments:
    return first + second


@np.errstate(all="ignore")
def block_moments(block: Block) -> Moments:
    x, mass, n = block.x, block.mass, len(block)
    y = block.target.reshape(n, -1)
    weight = n if mass is None else float(mass.sum())
    if x.sparse is None and x.dense.size <= _SMALL_CELLS:
        shift, offset, scatter = _centred_outright(
            np.concatenate((x.to_dense(), y), 1), mass, weight
        )
    else:
        shift = _rough_centre(x, y)
        offset, scatter = _about(shift, x, y, mass, weight)
        if (too_far := weight * offset**2 > 32 * scatter.diagonal()).any():  # the sample misled
            shift = np.where(too_far, shift + offset, shift)
            offset, scatter = _about(shift, x, y, mass, weight)
    rows, log_weight = n if block.count is None else float(block.count.sum()), 0.0
    if block.weight is not None:
        logs = np.log(block.weight)
        log_weight = float(logs.sum() if block.count is None else logs @ block.count)
    return Moments(rows, weight, log_weight, shift, offset, scatter)


def far_means(mean: Array, variance: Array) -> Array:
    """The means that are worth subtracting, and 0 for the rest.

    Leaving a mean within two standard deviations costs two bits, saves a copy of the data, and
    keeps sparse columns sparse.
    """
    return mean * (mean * mean > 4 * variance)


def _centred_outright(z: Array, mass: Array | None, weight: float) -> tuple[Array, Array, Array]:
    """For few rows, where the number of NumPy calls is the whole cost. Overwrites z."""
    share = np.full(len(z), 1 / weight) if mass is None else mass / weight
    shift = share.dot(z)
    z -= shift
    offset = share.dot(z)
    z -= offset
    if mass is not None:
        z *= np.sqrt(mass)[:, None]
    return shift, offset, z.T.dot(z)


def _rough_centre(x: Matrix, y: Array) -> Array:
    """A value from each far-off column, so that a constant one becomes exactly zero."""
    picked = np.arange(0, len(x), len(x) // 32 + 1)
    # A sparse column is seldom far off, and the caller checks.
    zeros = np.zeros((len(picked), 0 if x.sparse is None else x.sparse.shape[1]))
    stored = np.concatenate((x.dense[picked], zeros), axis=1)
    sample = np.concatenate((Matrix(stored, None, x.order).to_dense(), y[picked]), axis=1)
    sample.sort(axis=0)
    low, middle, high = sample[[len(sample) // 8, len(sample) // 2, -1 - len(sample) // 8]]
    return far_means(middle, (high - low) ** 2 / 4)


def _about(
    shift: Array, x: Matrix, y: Array, mass: Array | None, weight: float
) -> tuple[Array, Array]:
    """The mean of z − shift, and the centred cross-products."""
    p = x.n_columns
    x = x.shifted(shift[:p])
    y = y - shift[p:] if shift[p:].any() else y
    weights, weighted = (np.ones(len(y)), y) if mass is None else (mass, y * mass[:, None])
    scatter = np.empty((len(shift), len(shift)))
    scatter[:p, :p] = x.gram(mass)
    scatter[:, p:] = np.concatenate([x.transposed_times(weighted), y.T @ weighted])
    scatter[p:, :p] = scatter[:p, p:].T
    sums = np.concatenate([x.transposed_times(weights), weights @ y])
    scaled_sums = sums / np.sqrt(weight)
    scatter -= np.multiply.outer(scaled_sums, scaled_sums)
    return sums / weight, scatter
