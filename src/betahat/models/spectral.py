"""Which Gram matrix the models that share an eigendecomposition take, and the limit on it."""

from __future__ import annotations

from betahat.errors import BetahatError
from betahat.models.inputs import AnyDesign
from betahat.rows.blocks import Rows
from betahat.solvers.moments import is_tall
from betahat.solvers.spectrum import MOST_ORDER


def decomposes_columns(rows: Rows, design: AnyDesign, title: str) -> bool:
    if min(rows.n_rows, rows.n_columns) > MOST_ORDER:
        raise BetahatError(
            f"{title.lower()} needs at most {MOST_ORDER:,} rows or at most {MOST_ORDER:,} columns, "
            f"but there are {rows.n_rows:,} rows and {design.explain_width()}; leave out "
            "identifiers, or use Ridge"
        )
    return is_tall(rows, most=MOST_ORDER)
