"""The ridge path when neither Gram matrix can be decomposed: one Lanczos run serves every penalty.

The Krylov space of Z'WZ + λI doesn't depend on λ, so the run that solves the smallest penalty
solves the rest (Golub and Meurant 2010, Matrices, Moments and Quadrature with Applications).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from betahat.arrays import Array
from betahat.rows.threads import single_threaded_blas
from betahat.solvers.standardised import ColumnProblem

_TOLERANCE = 1e-11
_TRACE_TOLERANCE = 0.03  # the error in a trace is about its square
_MOST_STEPS = 3000
_MOST_BASIS_CELLS = 1 << 27
_PROBES = 4


@single_threaded_blas()  # threads only spin between such short products
def ridge_path(problem: ColumnProblem, penalties: Array) -> tuple[Array, Array, Array]:
    """Coefficients (a row per penalty), mean squared residuals, and relative gradient norms."""
    multiply, by_rows = _smaller_gram(problem)
    root = np.sqrt(problem.weight)
    start = root * problem.y if by_rows else problem.cross
    basis, values, vectors, leak = _lanczos(multiply, start, penalties.min(), _TOLERANCE)
    sums = values + penalties[:, None]
    inverse = np.divide(1, sums, np.zeros_like(sums), where=sums > 1e-14 * values.max())
    combinations = (inverse * vectors[0]) @ vectors.T
    solutions = np.linalg.norm(start) * combinations @ basis
    if by_rows:
        coefs = problem.correlate(
            np.divide(solutions, root, np.zeros_like(solutions), where=root > 0).T
        ).T
    else:
        coefs = solutions
    rss = problem.weight @ (problem.y[:, None] - problem.times(coefs.T)) ** 2
    return coefs, rss, leak * abs(combinations[:, -1])


@single_threaded_blas()
def ridge_df(problem: ColumnProblem, penalties: Array) -> Array:
    """Σ d / (d + λ), from random probes (Hutchinson 1990), to within about √(df / 2)."""
    multiply, by_rows = _smaller_gram(problem)
    order, total = len(problem.y if by_rows else problem.scale), np.zeros(len(penalties))
    for probe in np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, order)):
        _, values, vectors, _ = _lanczos(multiply, probe, penalties.min(), _TRACE_TOLERANCE)
        shares = values / np.maximum(values + penalties[:, None], 1e-10 * values.max())
        total += shares @ vectors[0] ** 2
    return total * order / _PROBES


def mean_eigenvalue(problem: ColumnProblem) -> float:
    """Of the smaller Gram matrix."""
    return float(problem.variances.sum()) / min(problem.x.shape)


def _smaller_gram(problem: ColumnProblem) -> tuple[Callable[[Array], Array], bool]:
    if len(problem.scale) <= len(problem.y):
        return lambda coef: problem.correlate(problem.times(coef)), False
    root = np.sqrt(problem.weight)
    inverse_root = np.divide(1, root, np.zeros_like(root), where=root > 0)
    return lambda dual: root * problem.times(problem.correlate(dual * inverse_root)), True


def _lanczos(
    multiply: Callable[[Array], Array], start: Array, penalty: float, tolerance: float
) -> tuple[Array, Array, Array, float]:
    """The basis as rows, the eigenpairs of the tridiagonal matrix, and its next off-diagonal.

    The basis loses orthogonality, which delays a solution, as in conjugate gradients, but doesn't
    spoil it.
    """
    basis = [start / (np.linalg.norm(start) or 1)]
    diagonal, off_diagonal, pivot, residual = [], [0.0], 1.0, 1.0
    for _ in range(min(_MOST_STEPS, max(100, _MOST_BASIS_CELLS // len(start)))):
        image = multiply(basis[-1]) - off_diagonal[-1] * basis[-min(2, len(basis))]
        diagonal.append(float(basis[-1] @ image))
        image -= diagonal[-1] * basis[-1]
        pivot = diagonal[-1] + penalty - off_diagonal[-1] ** 2 / pivot
        off_diagonal.append(float(np.linalg.norm(image)))
        if pivot <= 0 or (residual := residual * off_diagonal[-1] / pivot) <= tolerance:
            break
        basis.append(image / off_diagonal[-1])
    # SciPy's tridiagonal solver can fail on the clusters that repeated Ritz values make.
    values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(off_diagonal[1:-1], -1))
    return np.array(basis[: len(diagonal)]), values.clip(min=0), vectors, off_diagonal[-1]
