"""Joint tests that some estimates are all zero."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array
from betahat.inference.distributions import chi_squared_tail, f_tail


@dataclass(frozen=True)
class JointTest:
    statistic: float  # F, or χ² where the covariance has infinite degrees of freedom
    df: int
    p_value: float


def wald_test(estimates: Array, root: Array, df_residual: float) -> JointTest:
    """b'V⁻¹b, for V = root root'. Working from the root halves the digits lost to collinearity.

    NaN if V is singular, as it is with fewer clusters than estimates.
    """
    q, errors = len(estimates), np.linalg.norm(root, axis=1)
    if not q or not (errors > 0).all():
        return JointTest(np.nan, q, np.nan)
    vectors, values, _ = np.linalg.svd(root / errors[:, None], full_matrices=False)
    if values[-1] < 1e-14 * values[0]:
        return JointTest(np.nan, q, np.nan)
    squared = float(np.sum(((estimates / errors) @ vectors / values) ** 2))
    if df_residual == np.inf:
        return JointTest(squared, q, float(chi_squared_tail(squared, q)))
    return JointTest(squared / q, q, float(f_tail(squared / q, q, df_residual)))
