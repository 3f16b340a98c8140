"""One eigendecomposition, shared by ridge, principal components and the Bayesian model.

With Z'WZ = V diag(d) V', each of them is b = V diag(gain) V'Z'Wy for its own gains; ridge has
1 / (d + λ). Wide data decomposes the n × n matrix √W Z Z' √W = U diag(d) U' instead.
Hastie, Tibshirani and Friedman (2009), Elements of Statistical Learning, §3.4.1 and §18.3.5.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.arrays import EPSILON, Array, Ints
from betahat.solvers.standardised import ColumnProblem, GramProblem

MOST_ORDER = 10_000  # of the matrix that is decomposed: minutes, and several gigabytes
# Eigenvalues are only good to 1e-16 of the largest, so unequal variances need another method.
_GRADED = 1e6
_TILE_COLUMNS = 2048


@dataclass(frozen=True, eq=False)
class Spectrum:
    values: Array  # d, descending
    rank: int  # how many of them are more than rounding
    cross: Array  # V'Z'Wy
    total: float  # y'Wy
    vectors: Array  # V

    def ridge_gains(self, penalties: Array) -> Array:
        """A row for each penalty. With none, the fit has the smallest norm."""
        sums = self.values + penalties[:, None]
        sums[penalties == 0, self.rank :] = np.inf
        return 1 / sums

    def coefs(self, gains: Array) -> Array:
        return (gains * self.cross) @ self.vectors.T

    def rss(self, gains: Array) -> Array:
        return (self.total - (gains * (2 - gains * self.values)) @ self.cross**2).clip(min=0)

    def directions(self) -> Array:
        """Columns of V: at least the first `rank`."""
        return self.vectors

    def along(self, multiples: Array) -> Array:
        """V a for each row a, of multiples of the first `rank` directions."""
        return multiples @ self.vectors[:, : self.rank].T


@dataclass(frozen=True, eq=False)
class RowSpectrum(Spectrum):
    """`vectors` is U, for the rows that have weight. V = Z'√W U / √d is not formed."""

    problem: ColumnProblem
    rows: Ints
    response: Array  # U'√W y

    def coefs(self, gains: Array) -> Array:
        return self._correlate(self.vectors @ (gains * self.response).T).T

    def rss(self, gains: Array) -> Array:
        return (1 - gains * self.values) ** 2 @ self.response**2

    def directions(self) -> Array:
        return self._correlate(self.vectors[:, : self.rank] / np.sqrt(self.values[: self.rank]))

    def along(self, multiples: Array) -> Array:
        return self._correlate(super().along(multiples / np.sqrt(self.values[: self.rank])).T).T

    def components(self) -> Array:
        """Z V, for the rows that have weight."""
        sizes = np.sqrt(self.values[: self.rank] / self.problem.weight[self.rows, None])
        return self.vectors[:, : self.rank] * sizes

    def _correlate(self, values: Array) -> Array:
        spread = np.zeros((len(self.problem.y), values.shape[1]))
        spread[self.rows] = values / np.sqrt(self.problem.weight[self.rows, None])
        return self.problem.correlate(spread)


def spectrum(problem: GramProblem | ColumnProblem, standardized: bool) -> Spectrum:
    if isinstance(problem, GramProblem):
        return _of_gram(problem)
    rows = np.flatnonzero(problem.weight)
    root = np.sqrt(problem.weight[rows])
    if not standardized and isinstance(problem.x, np.ndarray):
        z = (problem.x[rows] - problem.mean) / problem.scale * root[:, None]
        variances = np.vecdot(z.T, z.T)
        if variances.any() and variances.max() > _GRADED * np.median(variances[variances > 0]):
            rank = np.linalg.matrix_rank(z[:, variances > 0] / np.sqrt(variances[variances > 0]))
            return _graded(z, root * problem.y[rows], int(rank), problem.total)
    values, vectors, rank = _eigen(_row_products(problem, rows) * root * root[:, None])
    values[rank:] = 0
    response = (root * problem.y[rows]) @ vectors
    cross = np.sqrt(values) * response
    return RowSpectrum(values, rank, cross, problem.total, vectors, problem, rows, response)


def _of_gram(problem: GramProblem) -> Spectrum:
    variances = problem.gram.diagonal()
    if problem.root is not None:
        root: Any = np.linalg.qr(problem.root, "r")[: len(variances)]
        unit = root[:, :-1] / np.sqrt(np.where(variances > 0, variances, 1))
        return _graded(root[:, :-1], root[:, -1], np.linalg.matrix_rank(unit, 1e-13), problem.total)
    if variances.max(initial=0) <= _GRADED * variances[variances > 0].min(initial=np.inf):
        values, vectors, rank = _eigen(problem.gram)
        return Spectrum(values, rank, problem.cross @ vectors, problem.total, vectors)
    lengths = np.sqrt(np.where(variances > 0, variances, 1))
    values, vectors, rank = _eigen(problem.gram / lengths / lengths[:, None])
    singular, vectors = np.sqrt(values[:rank]), vectors[:, :rank]
    root = (vectors * singular).T * np.sqrt(variances)
    return _graded(root, (problem.cross / lengths) @ vectors / singular, rank, problem.total)


def _eigen(matrix: Array) -> tuple[Array, Array, int]:
    values, vectors = np.linalg.eigh(matrix)
    values = values[::-1].clip(min=0)  # rounding can push a zero eigenvalue below zero
    rank = int(np.count_nonzero(values > max(len(values), 100) * EPSILON * values[:1]))
    return values, np.ascontiguousarray(vectors[:, ::-1]), rank


def _graded(root: Array, response: Array, rank: int, total: float) -> Spectrum:
    """For Z'WZ = root'root and Z'Wy = root'response, whatever the wide root's column scales.

    Drmač and Veselić (2008), New fast and accurate Jacobi SVD algorithm.
    """
    from scipy.linalg.lapack import dgejsv

    # joba=2 allows scaled rows, and jobr=0 keeps tiny values.
    singular, vectors, others, work, _, _ = dgejsv(root.T, joba=2, jobr=0, jobp=1)
    singular *= work[0] / work[1]
    return Spectrum(singular**2, rank, singular * (response @ others), total, vectors)


def _row_products(problem: ColumnProblem, rows: Ints) -> Array:
    """Z Z' for these rows. No mean is far from 0, so the products can be centred afterwards."""
    x = problem.x if len(rows) == len(problem.y) else problem.x[rows]
    if isinstance(x, np.ndarray):
        products = np.zeros((len(rows), len(rows)))
        for start in range(0, x.shape[1], _TILE_COLUMNS):
            tile = (
                x[:, start : start + _TILE_COLUMNS] / problem.scale[start : start + _TILE_COLUMNS]
            )
            products += tile @ tile.T
    else:
        scaled = x.multiply(1 / problem.scale).tocsr()
        products = (scaled @ scaled.T).toarray()
    if problem.mean.any():
        for _ in range(2):  # both sides
            products = (products - problem.weight[rows] @ products).T
    return products
