"""Iterative refinement of least squares, with residuals and gradients in extended precision.

Each factor is split into a short high part and the rest. Products of high parts add up without
rounding, even inside BLAS, which gives some 20 more bits (Ozaki, Ogita, Oishi and Rump 2012).
"""

from __future__ import annotations

from functools import partial

import numpy as np

from betahat.arrays import EPSILON, Array
from betahat.rows.blocks import Block, Rows
from betahat.rows.matrix import Matrix, with_values
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.linear import Linear

_MOST_STEPS = 8
_Sums = tuple[Array, Array, Array]  # [1, x]'Wr as a high and a low part, and r'Wr


def refine(
    rows: Rows, params: Array, coordinates: Coordinates, inverse: Array
) -> tuple[Linear, Array]:
    """Newton steps from `params`, given the inverse Gram matrix of [1, z]. Also returns the RSS."""
    low, previous_gain = np.zeros_like(params), np.inf
    for _ in range(_MOST_STEPS):
        upper, lower, rss = rows.reduce(partial(_sums, coordinates.centre, params, low), _merge)
        gradient = coordinates.products(upper + lower)
        step = inverse @ gradient
        gain = np.vecdot(step.T, gradient.T)
        params, low = _two_sum(params, low + coordinates.centred(step))
        # Without weak columns the inverse has 11 digits, so one step doubles the start's.
        settled = (gain <= EPSILON**2 * rss) | (gain >= previous_gain / 16)
        if coordinates.weak is None or settled.all():
            break
        previous_gain = gain
    return Linear(coordinates.centre, params, low), (rss - gain).clip(min=0)


def _sums(centre: Array, params: Array, low: Array, block: Block) -> _Sums:
    x = block.x.shifted(centre).with_ones()
    bits = (52 - max(len(x), x.n_columns).bit_length()) // 2
    x_high, x_low, bounds = _split_columns(x, bits)
    largest_term = _bound(abs(params) * bounds[:, None])
    params_high = _high_part(params, largest_term / bounds[:, None], bits)

    residual, error = _two_sum(block.target.reshape(len(x), -1), -x_high.times(params_high))
    error -= x_high.times(params - params_high + low) + x_low.times(params)
    residual, error = _two_sum(residual, error)

    weighted = block.weighted(residual)
    weighted_high = _high_part(weighted, _bound(abs(weighted)), bits)
    rest = weighted - weighted_high + block.weighted(error)
    lower = x_high.transposed_times(rest) + x_low.transposed_times(weighted)
    return x_high.transposed_times(weighted_high), lower, np.vecdot(weighted.T, residual.T)


def _merge(first: _Sums, second: _Sums) -> _Sums:
    upper, error = _two_sum(first[0], second[0])
    return upper, first[1] + second[1] + error, first[2] + second[2]


def _split_columns(x: Matrix, bits: int) -> tuple[Matrix, Matrix, Array]:
    """High parts, low parts, and a power of two above each column's values."""
    bounds = _bound(abs(x.dense))
    high = Matrix(_high_part(x.dense, bounds, bits), None, x.order)
    low = Matrix(x.dense - high.dense, None, x.order)
    if x.sparse is not None:
        sparse_bounds = _bound(abs(x.sparse).max(axis=0).toarray().reshape(1, -1))
        values = _high_part(x.sparse.data, sparse_bounds[x.sparse.indices], bits)
        high.sparse = with_values(x.sparse, values)
        low.sparse = with_values(x.sparse, x.sparse.data - values)
        bounds = np.concatenate([bounds, sparse_bounds])
    return high, low, bounds if x.order is None else bounds[x.order]


def _bound(magnitudes: Array) -> Array:
    return np.ldexp(1.0, np.frexp(magnitudes.max(axis=0))[1])


def _high_part(values: Array, bound: Array, bits: int) -> Array:
    """Round to multiples of bound / 2^bits, by adding a number whose last place is that."""
    pivot = bound * (0.75 * 2.0 ** (53 - bits))
    rounded = values + pivot
    rounded -= pivot
    return rounded


def _two_sum(first: Array, second: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = first + second
    from_second = total - first
    return total, (first - (total - from_second)) + (second - from_second)
