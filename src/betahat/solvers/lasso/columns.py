"""A few columns of a problem, gathered so that plain products are weighted and standardised."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from betahat.arrays import Array, Ints, Sparse
from betahat.solvers.compiled import compiled, vectorised
from betahat.solvers.standardised import ColumnProblem


@dataclass(frozen=True, eq=False)
class DenseColumns:
    """Columns of √W Z, on the rows that have weight, stored one to a row."""

    values: Array

    def times(self, coefs: Array) -> Array:
        return coefs @ self.values

    def correlate(self, residual: Array) -> Array:
        return self.values @ residual

    def gram(self, other: "Columns") -> Array:
        return self.values @ other.values.T

    def row_gram(self) -> Array:
        return self.values.T @ self.values

    def norms(self) -> Array:
        return np.sqrt(np.vecdot(self.values, self.values))


@dataclass(frozen=True, eq=False)
class SparseColumns:
    """The same, as `values` - outer(offsets, root_weight), which is never formed."""

    values: Sparse  # CSR
    offsets: Array
    root_weight: Array

    @cached_property
    def _parts(self) -> tuple[Ints, Ints, Array, Array, Array]:
        """Unsigned positions spare the kernels a test for negative ones."""
        starts, rows = self.values.indptr.astype(np.uint64), self.values.indices.astype(np.uint32)
        return starts, rows, self.values.data, self.offsets, self.root_weight

    def times(self, coefs: Array) -> Array:
        if coefs.ndim == 2:
            return np.array([self.times(row) for row in coefs])
        product = np.empty(len(self.root_weight))
        _times(*self._parts, coefs, product)
        return product

    def correlate(self, residual: Array) -> Array:
        product = np.empty(len(self.offsets))
        _correlate(*self._parts, residual, float(self.root_weight @ residual), product)
        return product

    def gram(self, other: "Columns") -> Array:
        assert isinstance(other, SparseColumns)
        gram = (self.values @ other.values.T).toarray()
        gram -= np.outer(self.offsets, other.values @ self.root_weight)
        gram -= np.outer(self.correlate(self.root_weight), other.offsets)
        return gram

    def row_gram(self) -> Array:
        gram = (self.values.T @ self.values).toarray()
        gram -= np.outer(self.root_weight, self.offsets @ self.values)
        gram -= np.outer(self.times(self.offsets), self.root_weight)
        return gram

    def norms(self) -> Array:
        squares = self.values.power(2).sum(axis=1)
        squares += self.offsets * (self.offsets - 2 * (self.values @ self.root_weight))
        return np.sqrt(squares.clip(min=0))


Columns = DenseColumns | SparseColumns


def gather(problem: ColumnProblem, columns: Ints, divisors: Array | float = 1.0) -> Columns:
    weighted = problem.weight > 0
    root_weight = np.sqrt(problem.weight[weighted])
    mean, scale = problem.mean[columns], problem.scale[columns] * divisors
    values: Sparse = problem.x.T[columns]
    if not weighted.all():
        values = values[:, weighted]
    if sparse.issparse(values):
        values.data = values.data * root_weight[values.indices]
        values.data /= np.repeat(scale, np.diff(values.indptr))
        return SparseColumns(values, mean / scale, root_weight)
    values -= mean[:, None]
    values *= root_weight
    values /= scale[:, None]
    return DenseColumns(values)


def weighted_response(problem: ColumnProblem) -> Array:
    """√W y, on the rows that `gather` keeps."""
    return (np.sqrt(problem.weight) * problem.y)[problem.weight > 0]


# SciPy's products would need two more passes for the offsets, and can't skip zero coefficients.
@vectorised
def _times(
    starts: Ints, rows: Ints, values: Array, offsets: Array, root_weight: Array,
    coefs: Array, product: Array,
) -> None:  # fmt: skip
    offset = 0.0
    for j in range(len(coefs)):
        offset += offsets[j] * coefs[j]
    for i in range(len(product)):
        product[i] = -offset * root_weight[i]
    for j in range(len(coefs)):
        coef = coefs[j]
        if coef != 0:
            for at in range(starts[j], starts[j + 1]):
                product[rows[at]] += coef * values[at]


@compiled
def _correlate(
    starts: Ints, rows: Ints, values: Array, offsets: Array, root_weight: Array,
    residual: Array, mean: float, product: Array,
) -> None:  # fmt: skip
    for j in range(len(product)):
        total = -mean * offsets[j]
        for at in range(starts[j], starts[j + 1]):
            total += values[at] * residual[rows[at]]
        product[j] = total
