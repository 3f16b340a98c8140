"""How much each row bears on a linear fit (Belsley, Kuh and Welsch 1980; Cook 1977)."""

from __future__ import annotations

import numpy as np

from betahat.arrays import Array
from betahat.inference.sandwich import FULL_LEVERAGE


@np.errstate(divide="ignore", invalid="ignore")
def influence(
    scaled: Array, leverage: Array, df_residual: float, rank: float
) -> tuple[Array, Array]:
    """Externally studentized residuals and Cook's distances; NaN where leverage is 1.

    `scaled` is √weight × residual / σ.
    """
    room = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    internal = scaled / np.sqrt(room)
    external = internal * np.sqrt((df_residual - 1) / np.maximum(df_residual - internal**2, 0))
    return external, internal**2 * leverage / (room * rank)
