"""The exact log evidence and its gradient, in one n × n array."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from betahat.arrays import Array
from betahat.rows.threads import single_threaded_blas, thread_map
from betahat.solvers.gp.kernels import JITTER, Kernel
from betahat.solvers.gp.observations import Observations

R = TypeVar("R")
BLOCK_CELLS = 2**15  # a block's few temporaries stay in cache
THREADS_PAST = 700  # rows; below this, threads cost more than they save
BLAS_THREADS_PAST = 1_500  # BLAS's own threads spin, and on a busy machine cost far more


def blas_for(rows: int) -> AbstractContextManager[None]:
    return nullcontext() if rows > BLAS_THREADS_PAST else single_threaded_blas()


def covariance(kernel: Kernel, data: Observations) -> Array:
    """The covariance of the responses. Only the lower triangle is meant; it is in Fortran order."""
    matrix = np.zeros((len(data), len(data)))

    def fill(rows: slice) -> None:
        matrix[rows, rows.start :] = kernel.matrix(data.x[rows], data.x[rows.start :])

    list(_map_triangle(fill, len(data)))
    matrix.flat[:: len(data) + 1] += kernel.row_noise(data.x, data.weight)
    return matrix.T


def cholesky(matrix: Array) -> Array:
    """The lower factor, in place."""
    factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    return factor


def whiten(factor: Array, columns: Array, transposed: bool = False) -> Array:
    """L⁻¹ columns, or L⁻ᵀ columns."""
    return lapack.dtrtrs(factor, columns, lower=True, trans=transposed)[0]


def log_evidence(kernel: Kernel, data: Observations, intercept: bool) -> float:
    """-½ [n log 2π + log|K| + r'K⁻¹r], and the repeated rows' own density.

    Integrating out a constant mean with prior density 1 makes r the residual from its estimate,
    and adds -½ [log 1'K⁻¹1 - log 2π]. Rasmussen and Williams (2006), equation 2.45.
    """
    return _solve(kernel, data, intercept)[0]


def evidence_and_gradient(
    kernel: Kernel, data: Observations, intercept: bool
) -> tuple[float, Array]:
    """The gradient in the log of each hyperparameter is ½ tr((αα' - P) ∂K), where α = Py and
    P is K⁻¹ less what the constant mean explains. ∂K is formed a block at a time.
    """
    evidence, factor, whitened = _solve(kernel, data, intercept)
    outer = whiten(factor, whitened, transposed=True)
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    on_diagonal = (outer**2).sum(1) - inverse.diagonal()
    per_noise = on_diagonal / kernel.row_noise(data.x, data.weight)
    through_jitter = per_noise * JITTER**2 * kernel.diagonal(data.x)

    def slope(rows: slice) -> Array:
        weights = outer[rows] @ outer[rows.start :].T
        weights -= inverse[rows, rows.start :]
        square = weights[:, : len(weights)]
        square[:] = np.triu(square, 1)
        np.fill_diagonal(square, (on_diagonal[rows] + through_jitter[rows]) / 2)
        return kernel.gradient(data.x[rows], data.x[rows.start :], weights)

    on_noise = per_noise @ (kernel.noise / data.weight) ** 2 / 2 + data.within(kernel.noise)[1]
    return evidence, np.append(sum(_map_triangle(slope, len(data))), on_noise)


def _solve(kernel: Kernel, data: Observations, intercept: bool) -> tuple[float, Array, Array]:
    """The log evidence, L, and as columns L⁻¹r and (with an intercept) L⁻¹1 of unit length."""
    factor = cholesky(covariance(kernel, data))
    whitened = whiten(factor, np.column_stack([data.y, np.ones((len(data), int(intercept)))]))
    residual = whitened[:, 0]
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    if intercept:
        ones = whitened[:, 1]
        log_determinant += np.log(ones @ ones)
        ones /= np.linalg.norm(ones)
        residual -= (ones @ residual) * ones
    deviance = (len(data) - intercept) * np.log(2 * np.pi) + log_determinant + residual @ residual
    return float(data.within(kernel.noise)[0] - deviance / 2), factor, whitened


def _map_triangle(function: Callable[[slice], R], n: int) -> Iterator[R]:
    """Map over bands of rows, each of which reaches from the diagonal to the last column."""
    bands, start = [], 0
    while start < n:
        bands.append(slice(start, start := start + max(32, BLOCK_CELLS // (n - start))))
    return thread_map(function, bands) if n > THREADS_PAST else map(function, bands)
