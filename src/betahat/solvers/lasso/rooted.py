"""Finish a path on a square root of the Gram matrix, where the Gram matrix had too few digits."""

import numpy as np
from scipy import sparse

from betahat.arrays import EPSILON, Array
from betahat.solvers.lasso.gap import LassoPath

_ACCURATE = 1e-12  # a gap that needs no finishing
_MOST_STEPS = 100


def finished(path: LassoPath, root: Array, l1: Array, l2: Array) -> LassoPath:
    """`root` is [Z, y], compressed. l1 and l2 have a row for each penalty."""
    x, y = root[:, :-1], root[:, -1]
    coefs, gaps, df = path.coefs.toarray(), path.gaps.copy(), path.df.copy()
    for at, start in enumerate(coefs):
        if gaps[at] > _ACCURATE or _excess(x, y, y - x @ start, start, l1[at]).max() > 0:
            found = _active_set(x, y, l1[at], l2[at], start.copy())
            if found is not None:
                coefs[at], gaps[at], df[at] = found
    rss = np.sum((y - coefs @ x.T) ** 2, axis=1)
    return LassoPath(sparse.csr_array(coefs), gaps, rss, df)


def _active_set(
    x: Array, y: Array, l1: Array, l2: Array, coefs: Array
) -> tuple[Array, float, int] | None:
    """Feature-sign search (Lee, Battle, Raina and Ng 2006): the solution, its gap and its rank."""
    signs = np.sign(coefs)
    for _ in range(_MOST_STEPS):
        active = np.flatnonzero(signs)
        target, dual, rank = _given_signs(x[:, active], y, (l1 * signs)[active], l2[active])
        crossing = np.flatnonzero((target * signs[active] < 0) & (l1[active] > 0))
        if len(crossing):
            shares = coefs[active[crossing]] / (coefs[active] - target)[crossing]
            coefs[active] += shares.min() * (target - coefs[active])
            coefs[active[crossing[shares.argmin()]]] = signs[active[crossing[shares.argmin()]]] = 0
            continue
        coefs[active] = target
        if (excess := _excess(x, y, dual, coefs, l1)).max() <= 0:
            return coefs, float(np.sum((y - x @ coefs - dual) ** 2) / (y @ y)), rank
        signs[excess.argmax()] = np.sign(x[:, excess.argmax()] @ dual)
    return None


def _given_signs(x: Array, y: Array, pull: Array, l2: Array) -> tuple[Array, Array, int]:
    """Minimise ½‖y − xb‖² + pull'b + ½ Σ l2 b². The residual is found without b, which cancels."""
    stacked = np.vstack([x, np.diag(np.sqrt(l2))])
    norms = np.linalg.norm(stacked, axis=0)
    left, values, right = np.linalg.svd(stacked / norms, full_matrices=False)
    rank = int(np.count_nonzero(values > 1e-13))
    left, values, right = left[: len(y), :rank], values[:rank], right[:rank]
    fitted = y @ left - right @ (pull / norms) / values
    return (fitted / values) @ right / norms, y - left @ fitted, rank


def _excess(x: Array, y: Array, residual: Array, coefs: Array, l1: Array) -> Array:
    """By how much each left-out column's gradient passes its penalty, beyond rounding."""
    norms = np.linalg.norm(x, axis=0)
    rounding = 100 * EPSILON * norms * (np.linalg.norm(y) + abs(coefs) @ norms)
    return np.where(coefs == 0, abs(residual @ x) - l1 - rounding, -np.inf)
