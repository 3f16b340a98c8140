"""A few columns of a problem, gathered so that plain products are weighted and standardised."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from betahat.arrays import Array, Ints, Sparse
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
    transposed: Sparse  # a view of `values`, kept because making it costs as much as a product
    offsets: Array
    root_weight: Array

    def times(self, coefs: Array) -> Array:
        product = (self.transposed @ coefs.T).T
        product -= np.multiply.outer(coefs @ self.offsets, self.root_weight)
        return product

    def correlate(self, residual: Array) -> Array:
        product = self.values @ residual
        product -= self.offsets * (self.root_weight @ residual)
        return product

    def gram(self, other: "Columns") -> Array:
        assert isinstance(other, SparseColumns)
        gram = (self.values @ other.transposed).toarray()
        gram -= np.outer(self.offsets, other.values @ self.root_weight)
        gram -= np.outer(self.correlate(self.root_weight), other.offsets)
        return gram

    def row_gram(self) -> Array:
        gram = (self.transposed @ self.values).toarray()
        gram -= np.outer(self.root_weight, self.transposed @ self.offsets)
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
    values = problem.x.T[columns]
    if not weighted.all():
        values = values[:, weighted]
    if sparse.issparse(values):
        values.data = values.data * root_weight[values.indices]
        values.data /= np.repeat(scale, np.diff(values.indptr))
        return SparseColumns(values, values.T, mean / scale, root_weight)
    values -= mean[:, None]
    values *= root_weight
    values /= scale[:, None]
    return DenseColumns(values)


def weighted_response(problem: ColumnProblem) -> Array:
    """√W y, on the rows that `gather` keeps."""
    return (np.sqrt(problem.weight) * problem.y)[problem.weight > 0]
