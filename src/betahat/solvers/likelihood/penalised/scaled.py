"""The mean loss as a function of standardised params. The rows themselves are never rescaled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from betahat.arrays import Array, Ints
from betahat.rows.blocks import Block, Rows, compacted
from betahat.rows.matrix import with_values
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.likelihood.families import Family, family_for
from betahat.solvers.likelihood.passes import Totals, loss_sums, totals_of
from betahat.solvers.moments import far_means
from betahat.solvers.samples import column_scales

HELD_CELLS = 1 << 23  # 64 MB: the most that is copied out of tall data


@dataclass(frozen=True, eq=False)
class Scaled:
    """Params are (..., k, 1 + p) multiples of [1, z], for z = (x − centre − mean) / scale."""

    rows: Rows  # of x − centre; some may have no weight
    family: Family
    totals: Totals
    centre: Array
    mean: Array
    factor: Array  # (1 + p,): 1 / scale; 0 for a constant column, or an intercept that isn't fitted

    @classmethod
    def of(cls, rows: Rows, intercept: bool) -> Scaled:
        totals, centre = totals_of(rows), np.zeros(rows.n_columns)
        mean, squares = _means(rows, totals)
        if intercept and (centre := far_means(mean, squares - mean**2)).any():
            shift = Coordinates(centre).apply_to_block
            rows = rows.held(shift(rows.gather())) if _is_held(rows) else rows.map(shift)
            mean, squares = _means(rows, totals)
        mean = mean * intercept
        factor = np.append(intercept, 1 / column_scales(mean, squares, centre, standardize=True))
        return cls(rows, family_for(rows.n_classes), totals, centre, mean, factor)

    @property
    def null(self) -> Array:
        """The params that fit each class's share."""
        params = np.zeros((self.family.n_scores, len(self.factor)))
        levels = self.family.levels(self.totals.shares) - self.totals.offset / self.totals.mass
        params[:, 0] = levels * self.factor[0]
        return params

    def unscaled(self, params: Array) -> Array:
        """As multiples of [1, x − centre]."""
        params = params * self.factor
        params[..., 0] -= params[..., 1:] @ self.mean
        return params

    def at(self, params: Array) -> tuple[Array, Array]:
        """The mean loss and its gradient, for any number of params in one pass."""
        values, gradients = loss_sums(self.rows, self.family, self.unscaled(params), 1)
        self._restate(gradients, self.totals.mass)
        return values / self.totals.mass, gradients

    def hessian(self, params: Array) -> Array:
        rows = self.rows.map(compacted)
        hessian = loss_sums(rows, self.family, self.unscaled(params), 2)[2]
        self._restate(hessian.reshape(-1, *params.shape), self.totals.mass)
        self._restate(hessian.reshape(*params.shape, -1).mT, 1.0)
        return hessian

    def narrowed(self, columns: Ints) -> Scaled:
        """The same problem with the other columns' params held at 0."""
        if len(columns) == len(self.mean):
            return self
        rows = self.rows.select(columns)
        if self.rows.whole is not None and _is_small(self.rows, len(columns)):
            x = self.rows.whole.x.select(columns).compact()
            rows = rows.held(replace(self.rows.whole, x=x.as_float()))
        factor = self.factor[np.append(0, 1 + columns)]
        centre, mean = self.centre[columns], self.mean[columns]
        return Scaled(rows, self.family, self.totals, centre, mean, factor)

    def _restate(self, products: Array, divisor: float) -> None:
        """Turn products with [1, x − centre] into products with [1, z], in place."""
        products[..., 1:] -= np.multiply(
            products[..., :1], self.mean, np.empty_like(products[..., 1:])
        )
        products *= self.factor / divisor


def in_memory(rows: Rows) -> Rows:
    """The rows held in one block if they are few or wide, so that passes need not build them."""
    if rows.whole is None and (rows.n_columns > rows.n_rows or _is_small(rows, rows.n_columns)):
        return rows.held(rows.gather())
    return rows


def _is_held(rows: Rows) -> bool:
    small = rows.n_columns > rows.n_rows or _is_small(rows, rows.n_columns)
    return rows.whole is not None and small


def _is_small(rows: Rows, n_columns: int) -> bool:
    """Whether so many of the columns can be copied."""
    if rows.whole is not None and rows.whole.x.sparse is not None:
        n_columns = min(n_columns, rows.whole.x.dense.shape[1])
    return rows.n_rows * n_columns <= HELD_CELLS or 4 * n_columns <= rows.n_columns


def _means(rows: Rows, totals: Totals) -> Array:
    """Of x and of x²."""
    means = rows.reduce(_block_sums) / totals.mass
    if not np.isfinite(means).all():
        rows.refuse_non_finite()
    return means


@np.errstate(all="ignore")
def _block_sums(block: Block) -> Array:
    x, mass = block.x, block.weighted(np.ones(len(block)))
    if block.mass is None:
        squares = np.einsum("ij,ij->j", x.dense, x.dense)
    else:
        squares = np.einsum("i,ij,ij->j", mass, x.dense, x.dense)
    if x.sparse is not None:
        squares = np.append(squares, mass @ with_values(x.sparse, x.sparse.data**2))
    return np.array([x.transposed_times(mass), squares if x.order is None else squares[x.order]])
