"""The posterior, as a global trend plus a remainder that is conditioned on a patch of rows.

The trend is linear in a few basis functions: the constant mean, and the process's projection on
some knots. An exact fit has no knots, and one patch that holds every row.
Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, §2.7 and §5.4.2.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from betahat.arrays import Array, Ints
from betahat.solvers.gp.exact import cholesky, covariance, whiten
from betahat.solvers.gp.kernels import Kernel
from betahat.solvers.gp.observations import Observations


@dataclass(frozen=True, eq=False)
class TrendBasis:
    knots: Array
    whitener: Array  # L⁻ᵀ of the knots' covariance, so that their coefficients are N(0, I)
    intercept: bool

    def at(self, kernel: Kernel, x: Array) -> Array:
        """A row per point: the knots' functions, then the constant."""
        projected = kernel.matrix(x, self.knots) @ self.whitener
        return np.hstack([projected, np.ones((len(x), int(self.intercept)))])


@dataclass(frozen=True, eq=False)
class Trend:
    basis: TrendBasis
    coefs: Array  # the posterior mean
    root: Array  # root @ root.T is the posterior covariance


@dataclass(frozen=True, eq=False)
class Patch:
    """Some rows, with the factor L of what the knots leave of their covariance."""

    kernel: Kernel
    data: Observations
    basis: TrendBasis
    design: Array  # the basis at the rows
    factor: Array

    @classmethod
    def of(cls, kernel: Kernel, data: Observations, basis: TrendBasis) -> "Patch":
        design, matrix = basis.at(kernel, data.x), covariance(kernel, data)
        if knots := len(basis.knots):
            matrix -= (design[:, :knots] @ design[:, :knots].T).T
        return cls(kernel, data, basis, design, cholesky(matrix))

    def whitened(self, skip: int) -> tuple[Array, float]:
        """L⁻¹[design, y] and log|L|, for the later rows given the first `skip`."""
        rows = np.column_stack([self.design, self.data.y])
        if skip:  # only the last rows of L⁻¹ are needed
            rows = whiten(self.factor, np.eye(len(rows))[:, skip:], transposed=True).T @ rows
        else:
            rows = whiten(self.factor, rows)
        return rows, float(np.log(self.factor.diagonal()[skip:]).sum())

    def dual(self, trend: Trend) -> Array:
        """α: the remainder's mean at a point is its covariance with the rows, times α."""
        residual = whiten(self.factor, self.data.y - self.design @ trend.coefs)
        return whiten(self.factor, residual, transposed=True)

    def mean(self, trend: Trend, dual: Array, x: Array) -> Array:
        knots = len(self.basis.knots)
        coefs = trend.coefs.copy()
        coefs[:knots] -= dual @ self.design[:, :knots]
        return self.basis.at(self.kernel, x) @ coefs + self.kernel.matrix(x, self.data.x) @ dual

    def spread(self, trend: Trend, x: Array) -> tuple[Array, Array]:
        """E and T, a row per point, such that the posterior covariance is K - EE' + TT'."""
        knots, design = len(self.basis.knots), self.basis.at(self.kernel, x)
        cross = self.kernel.matrix(x, self.data.x) - design[:, :knots] @ self.design[:, :knots].T
        explained = whiten(self.factor, cross.T).T
        if knots:  # there are more of them than points, so solve for the points
            fitted = whiten(self.factor, explained.T, transposed=True).T @ self.design
        else:
            fitted = explained @ whiten(self.factor, self.design)
        return np.hstack([design[:, :knots], explained]), (design - fitted) @ trend.root

    def leave_out(self, trend: Trend) -> Array:
        """Two columns: each row's residual, and 1 - its leverage.

        With P the precision of the responses, these are noise × Py and noise × diag(P), which
        keep their digits even where the fit all but interpolates.
        """
        inverse = lapack.dtrtri(self.factor, lower=True)[0]
        through_trend = inverse.T @ (inverse @ self.design) @ trend.root
        precision = np.einsum("ij,ij->j", inverse, inverse) - (through_trend**2).sum(1)
        noise = self.kernel.row_noise(self.data.x, self.data.weight)
        return np.column_stack([noise * self.dual(trend), (noise * precision).clip(0, 1)])


def fit_trend(
    basis: TrendBasis, whitened: Iterable[tuple[Array, float]], n: int
) -> tuple[Trend, float]:
    """The trend's posterior and the log evidence of n rows, from whitened blocks of them.

    QR, since with little noise the cross-products would lose the prior to rounding.
    """
    size = len(basis.knots) + basis.intercept
    triangle = np.diag((np.arange(size + 1) < len(basis.knots)).astype(float))
    log_root = 0.0
    for rows, log_factor in whitened:
        triangle = triangle_of([triangle, rows])
        log_root += log_factor
    root = np.linalg.inv(triangle[:size, :size])
    log_root += np.log(np.abs(triangle.diagonal()[:size])).sum()
    deviance = (n - basis.intercept) * np.log(2 * np.pi) + 2 * log_root + triangle[-1, -1] ** 2
    return Trend(basis, root @ triangle[:size, -1], root), float(-deviance / 2)


def triangle_of(blocks: Sequence[Array]) -> Array:
    """R of the stacked blocks' QR factorisation."""
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


def pivoted_root(matrix: Array, tolerance: float) -> tuple[Array, Ints]:
    """The Cholesky factor of matrix[order][:, order] and that order, the largest variance first.

    It has no more columns than it takes to leave every variance below the tolerance.
    """
    factor, order, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=True, overwrite_a=True)
    return np.tril(factor[:, :rank]), order - 1
