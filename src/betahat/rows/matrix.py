"""A block of the design matrix, and the few products that every model is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints, Mask, Sparse

_TILE = 1 << 18  # cells of a temporary that stays in cache


@dataclass(eq=False, slots=True)
class Matrix:
    """Dense and sparse (CSR) columns side by side, never written to.

    Column j is column order[j] of [dense, sparse]; without `order` they stand as they are.
    """

    dense: Array
    sparse: Sparse | None = None
    order: Ints | None = None

    @classmethod
    def of_sparse(cls, sparse: Sparse) -> Matrix:
        return cls(np.empty((sparse.shape[0], 0)), sparse)

    @classmethod
    def stack(cls, matrices: Sequence[Matrix]) -> Matrix:
        """Blocks of the same columns, one above the other."""
        first = matrices[0]
        if len(matrices) == 1:
            return first
        if all(matrix.sparse is None for matrix in matrices):
            return cls(np.concatenate([matrix.to_dense() for matrix in matrices]))
        from scipy.sparse import vstack

        if all(matrix._laid_out_as(first) for matrix in matrices):
            dense = np.concatenate([matrix.dense for matrix in matrices])
            return cls(dense, vstack([matrix.sparse for matrix in matrices], "csr"), first.order)
        return cls.of_sparse(vstack([matrix.to_sparse() for matrix in matrices], "csr"))

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def n_columns(self) -> int:
        return self._n_stored if self.order is None else len(self.order)

    @property
    def dense_columns(self) -> list[int]:
        """The position of each column of `dense`, if none was left out by `select`."""
        return self._positions.argsort()[: self.dense.shape[1]].tolist()

    def take(self, rows: Ints | slice) -> Matrix:
        if isinstance(rows, slice) or not self.dense.flags.c_contiguous:
            dense = self.dense[rows]
        else:
            dense = self.dense.take(rows, axis=0)  # several times faster than indexing
        return Matrix(dense, None if self.sparse is None else self.sparse[rows], self.order)

    def select(self, columns: Ints) -> Matrix:
        """Some of the columns, without copying them."""
        return Matrix(self.dense, self.sparse, self._positions[columns])

    def compact(self) -> Matrix:
        """The same columns, copied out if others are stored beside them."""
        if self.order is None or len(self.order) == self._n_stored:
            return self
        is_dense = self.order < (split := self.dense.shape[1])
        kept, by_rows = self.order[is_dense], self.dense.flags.c_contiguous
        dense = self.dense.take(kept, axis=1) if by_rows else self.dense[:, kept]
        if self.sparse is None or is_dense.all():
            return Matrix(dense)
        order = np.argsort(~is_dense, kind="stable").argsort()
        return Matrix(dense, self.sparse[:, self.order[~is_dense] - split], order)

    def as_float(self) -> Matrix:
        """The same values as float64, laid out so that BLAS can read them."""
        dense = self.dense
        if dense.dtype != np.float64 or (dense.size and 8 not in dense.strides):
            return Matrix(dense.astype(np.float64), self.sparse, self.order)
        return self

    def to_dense(self) -> Array:
        stored = self.dense
        if self.sparse is not None:
            stored = np.hstack([stored, self.sparse.toarray()])
        return stored if self.order is None else stored[:, self.order]

    def to_sparse(self) -> Sparse:
        from scipy.sparse import csr_array, hstack

        if self.sparse is None:
            stored = csr_array(self.dense)
        elif self.dense.size:
            stored = hstack([csr_array(self.dense), self.sparse], "csr")
        else:
            stored = self.sparse
        return stored if self.order is None else stored[:, self.order]

    def by_columns(self) -> Array | Sparse:
        """One array from which columns are quick to take: CSC, if any of them is sparse."""
        return self.to_dense() if self.sparse is None else self.to_sparse().tocsc()

    def times(self, coef: Array) -> Array:
        """X b, for b of shape (p,) or (p, k)."""
        coef, split = self._spread(coef), self.dense.shape[1]
        product = self.dense @ coef[:split]
        if self.sparse is not None:
            product += self.sparse @ coef[split:]
        return product

    def combined(self, coefs: Array) -> Array:
        """B X', for B of shape (k, p): as `times`, with each product contiguous."""
        coefs, split = self._spread(coefs.T).T, self.dense.shape[1]
        product = coefs[:, :split] @ self.dense.T
        if self.sparse is not None:
            product += (self.sparse @ coefs[:, split:].T).T
        return product

    def transposed_times(self, values: Array) -> Array:
        """X'r, for r of shape (n,) or (n, k)."""
        product = _short_product(values.T, self.dense).T
        if self.sparse is not None:
            product = np.concatenate([product, self.sparse.T @ values])
        return product if self.order is None else product[self.order]

    def gram(self, weight: Array | None = None) -> Array:
        """X'WX, for weights that are not negative."""
        x = self if weight is None else self.scale_rows(np.sqrt(weight))
        gram = _short_product(x.dense.T, x.dense)
        if x.sparse is not None:
            mixed = x.sparse.T @ x.dense
            gram = np.block([[gram, mixed.T], [mixed, _sparse_gram(x.sparse)]])
        return gram if self.order is None else gram.take(self.order, 0).take(self.order, 1)

    def quadratic(self, form: Array) -> Array:
        """x'Ax for each row x, and a symmetric A."""
        form, split = self._spread(self._spread(form).T), self.dense.shape[1]
        against_dense = self.dense @ form[:split, :split]
        if self.sparse is None:
            return np.einsum("ij,ij->i", against_dense, self.dense)
        against_dense += 2 * (self.sparse @ form[split:, :split])
        total = np.einsum("ij,ij->i", against_dense, self.dense)
        return total + _sparse_quadratic(self.sparse, form[split:, split:])

    def scale_rows(self, factor: Array) -> Matrix:
        sparse = self.sparse
        if sparse is not None:
            sparse = with_values(sparse, sparse.data * np.repeat(factor, np.diff(sparse.indptr)))
        return Matrix(self.dense * factor[:, None], sparse, self.order)

    def shifted(self, shift: Array) -> Matrix:
        """X − shift. A sparse column becomes dense only if its own shift is not zero."""
        if not shift.any():
            return self
        stored, split = self._spread(shift), self.dense.shape[1]
        result = Matrix(_minus_row(self.dense, stored[:split]), self.sparse, self.order)
        if self.sparse is not None and stored[split:].any():
            moved = np.flatnonzero((shift != 0) & (self._positions >= split))
            values = self.sparse[:, self._positions[moved] - split].toarray()
            return result.replacing(moved, values - shift[moved])
        return result

    def replacing(self, columns: Ints, values: Array) -> Matrix:
        """The matrix with other values in these columns."""
        if self.sparse is None:
            dense = self.to_dense().copy(order="K")
            dense[:, columns] = values
            return Matrix(dense)
        split, order = self.dense.shape[1], self._positions.copy()
        order[order >= split] += len(columns)
        order[columns] = split + np.arange(len(columns))
        return Matrix(np.hstack([self.dense, values]), self.sparse, order)

    def with_ones(self) -> Matrix:
        """[1, X]."""
        dense = np.empty_like(self.dense, shape=(len(self), self.dense.shape[1] + 1))
        dense[:, 0], dense[:, 1:] = 1.0, self.dense
        return Matrix(dense, self.sparse, None if self.order is None else np.r_[0, self.order + 1])

    def sums_by(self, labels: Ints, n_labels: int, factor: Array) -> Array:
        """Σ factor_i x_i over the rows of each label, as (n_labels, p)."""
        from scipy.sparse import csc_array

        picker = csc_array((factor, labels, np.arange(len(self) + 1)), (n_labels, len(self)))
        sparse = None if self.sparse is None else picker @ self.sparse
        return Matrix(picker @ self.dense, sparse, self.order).to_dense()

    def finite_rows(self) -> Mask:
        finite: Any = np.isfinite(self.dense).all(axis=1)
        if self.sparse is not None:
            entries = np.flatnonzero(~np.isfinite(self.sparse.data))
            finite[np.searchsorted(self.sparse.indptr, entries, side="right") - 1] = False
        return finite

    @property
    def _n_stored(self) -> int:
        return self.dense.shape[1] + (0 if self.sparse is None else self.sparse.shape[1])

    @property
    def _positions(self) -> Ints:
        return np.arange(self._n_stored) if self.order is None else self.order

    def _spread(self, by_column: Array) -> Array:
        """Rearrange a row per column into a row per stored column."""
        if self.order is None:
            return by_column
        stored = np.zeros((self._n_stored, *by_column.shape[1:]))
        stored[self.order] = by_column
        return stored

    def _laid_out_as(self, other: Matrix) -> bool:
        same_split = self.dense.shape[1] == other.dense.shape[1]
        return same_split and np.array_equal(self._positions, other._positions)


def with_values(sparse: Sparse, values: Array) -> Sparse:
    """A compressed sparse array with the same pattern and other values."""
    return type(sparse)((values, sparse.indices, sparse.indptr), shape=sparse.shape)


def _short_product(left: Array, right: Array) -> Array:
    """`@` keeps the GIL for a result of up to 500 numbers. `dot` doesn't, but copies a slice."""
    return left.dot(right) if right.flags.forc else left @ right


def _minus_row(dense: Array, row: Array) -> Array:
    """dense − row. NumPy is slow along short rows, so 64 of them are laid end to end."""
    n, p = dense.shape
    if n < 1024 or not 0 < p < 64 or not dense.flags.c_contiguous:
        return dense - row
    result, whole = np.empty((n, p)), n - n % 64
    long_rows = (whole // 64, 64 * p)
    np.subtract(
        dense[:whole].reshape(long_rows), np.tile(row, 64), result[:whole].reshape(long_rows)
    )
    np.subtract(dense[whole:], row, result[whole:])
    return result


def _is_crowded(sparse: Sparse) -> bool:
    """Whether dense arithmetic, about 100 times faster a cell, wins on pairs of entries."""
    return bool(10 * sparse.nnz > sparse.shape[0] * sparse.shape[1])


def _tiles(sparse: Sparse) -> list[Sparse]:
    step = max(256, _TILE // max(1, sparse.shape[1]))
    return [sparse[start : start + step] for start in range(0, sparse.shape[0], step)]


def _even_rows(sparse: Sparse, most: int) -> tuple[Ints, Array] | None:
    """Columns and values by row, if all rows have the same few entries, as factors give them."""
    n, lengths = sparse.shape[0], np.diff(sparse.indptr)
    if not n or not 0 < lengths[0] <= most or (lengths != lengths[0]).any():
        return None
    return sparse.indices.reshape(n, -1), sparse.data.reshape(n, -1)


def _sparse_gram(sparse: Sparse) -> Array:
    if by_row := _even_rows(sparse, 4):
        (columns, values), p = by_row, sparse.shape[1]
        upper: Any = np.diag(np.bincount(columns.ravel(), values.ravel() ** 2 / 2, p))
        for a, b in combinations(range(columns.shape[1]), 2):
            pairs = columns[:, a] * np.intp(p) + columns[:, b]
            np.add.at(upper.reshape(-1), pairs, values[:, a] * values[:, b])
        return upper + upper.T
    if not _is_crowded(sparse):
        return (sparse.T.tocsr() @ sparse).toarray()
    return sum(Matrix(tile.toarray()).gram() for tile in _tiles(sparse))  # type: ignore[return-value]


def _sparse_quadratic(sparse: Sparse, form: Array) -> Array:
    if by_row := _even_rows(sparse, 8):
        columns, values = by_row
        return np.einsum(
            "ij,ijk,ik->i", values, form[columns[:, :, None], columns[:, None]], values
        )
    by_tile = [tile.multiply(tile @ form).sum(axis=1) for tile in _tiles(sparse)]
    return np.concatenate([np.zeros(0), *by_tile])
