"""Least squares on each of a run of subsets, which mostly differ by a term or two."""

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.solvers.compiled import vectorised
from betahat.solvers.subset.sweeps import DEPENDENT


def refit(matrix: Array, subsets: Mask) -> tuple[Array, Array, Ints]:
    """Coefficients, residual sum of squares and rank for each row of columns in `subsets`.

    One Cholesky factor serves them all: it is cut back to the first column that has left, and
    extended from there. A column that depends on those before it gets 0.
    """
    coefs, rss, rank = np.zeros(subsets.shape), np.empty(len(subsets)), np.empty(len(subsets), int)
    factor, order = np.empty_like(matrix), np.empty(len(matrix), np.int64)
    response, n = np.empty(len(matrix)), 0
    for row, subset in enumerate(subsets):
        n, rss[row] = _extend(matrix, subset, factor, response, order, n, coefs[row])
        rank[row] = n
    return coefs, rss, rank


@vectorised
def _extend(
    matrix: Array, subset: Mask, factor: Array, response: Array, order: Ints, n: int, coefs: Array
) -> tuple[int, float]:
    """`factor` is L, with LL' the Gram matrix of columns order[:n]; `response` is L⁻¹Z'Wy."""
    y, wanted = len(subset), subset.copy()
    for i in range(n):
        if not wanted[order[i]]:
            n = i
            break
        wanted[order[i]] = False
    for column in range(y):
        if not wanted[column]:
            continue
        variance, cross = matrix[column, column], matrix[y, column]
        for i in range(n):
            value = matrix[column, order[i]]
            for j in range(i):
                value -= factor[i, j] * factor[n, j]
            factor[n, i] = value / factor[i, i]
            variance -= factor[n, i] ** 2
            cross -= factor[n, i] * response[i]
        if variance > DEPENDENT:
            order[n], factor[n, n] = column, np.sqrt(variance)
            response[n] = cross / factor[n, n]
            n += 1
    rss, left = matrix[y, y], response.copy()
    for i in range(n - 1, -1, -1):
        rss -= response[i] ** 2
        coefs[order[i]] = coef = left[i] / factor[i, i]
        for j in range(i):
            left[j] -= coef * factor[i, j]
    return n, max(rss, 0.0)
