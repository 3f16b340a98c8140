"""Tail areas and quantiles. SciPy loads on first use, since fitting needs none of them."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError


def critical_value(level: float, df: float) -> float:
    """The multiple of a standard error that makes a two-sided interval."""
    from scipy import special

    if not isinstance(level, Real) or not 0 < level < 1:
        raise BetahatError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if df == np.inf else special.stdtrit(df, tail))


def two_sided_p(statistic: Array, df: float) -> Array:
    from scipy import special

    return 2 * (
        special.ndtr(-abs(statistic)) if df == np.inf else special.stdtr(df, -abs(statistic))
    )


def f_tail(statistic: Any, df_tested: float, df_residual: float) -> Any:
    from scipy import special

    return special.fdtrc(df_tested, df_residual, statistic)


def chi_squared_tail(statistic: Any, df: float) -> Any:
    from scipy import special

    return special.chdtrc(df, statistic)
