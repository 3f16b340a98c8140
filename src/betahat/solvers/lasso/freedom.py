"""Degrees of freedom of the elastic net (Zou and Hastie 2005; Tibshirani and Taylor 2012)."""

import numpy as np
from scipy import linalg

from betahat.arrays import Array, Ints
from betahat.solvers.lasso.columns import Columns, gather
from betahat.solvers.lasso.gap import LassoPath
from betahat.solvers.lasso.working_set import most_factored
from betahat.solvers.standardised import ColumnProblem, GramProblem

LEAST_RIDGE = 1e-10  # of a column's square: lets unpenalised columns be treated like the others
PROBES = 8


def effective_df(
    problem: GramProblem | ColumnProblem,
    path: LassoPath,
    penalties: Array,
    factors: Array,
    l2_weight: float,
) -> Array:
    """tr(G (G + L2)^-1) over the active columns, at each penalty that `path` was solved for.

    With too many active columns and rows to factor, it is estimated, to within about 1%.
    """
    df = path.df.astype(float)
    for at in np.flatnonzero((np.asarray(penalties) * l2_weight > 0) & (df > 0)):
        active = path.coefs.indices[path.coefs.indptr[at] : path.coefs.indptr[at + 1]]
        df[at] = _hat_trace(problem, active, penalties[at] * l2_weight * factors[active])
    return df


def _hat_trace(problem: GramProblem | ColumnProblem, active: Ints, l2: Array) -> float:
    if isinstance(problem, GramProblem):
        gram = problem.gram[np.ix_(active, active)]
        scale = np.sqrt(np.maximum(l2, LEAST_RIDGE * gram.diagonal()))
        return _shrunk_trace(gram / np.outer(scale, scale))
    scale = np.sqrt(np.maximum(l2, LEAST_RIDGE * gather(problem, active).norms() ** 2))
    columns, n_rows = gather(problem, active, scale), int(np.count_nonzero(problem.weight))
    if min(len(active), n_rows) > most_factored(problem):
        return _estimated_trace(columns, len(active))
    return _shrunk_trace(columns.gram(columns) if len(active) <= n_rows else columns.row_gram())


def _shrunk_trace(gram: Array) -> float:
    """tr(M (M + I)^-1), which is the same for M = BB' and M = B'B."""
    root = linalg.cholesky(gram + np.eye(len(gram)), check_finite=False)
    return float(len(gram) - np.sum(linalg.lapack.dtrtri(root)[0] ** 2))


def _estimated_trace(columns: Columns, size: int) -> float:
    """As `_shrunk_trace`, by Hutchinson's (1989) mean of v'(M + I)^-1 v over random signs v."""
    from scipy.sparse.linalg import LinearOperator, cg

    matrix = LinearOperator((size, size), lambda v: columns.correlate(columns.times(v)) + v)
    diagonal = columns.norms() ** 2 + 1
    scaling = LinearOperator((size, size), lambda v: v / diagonal)
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (PROBES, size))
    return float(size - np.mean([v @ cg(matrix, v, rtol=1e-3, M=scaling)[0] for v in probes]))
