"""Which Gram matrix the models that share an eigendecomposition take, and the limit on it."""

from __future__ import annotations

from betahat.errors import BetahatError
from betahat.models.inputs import AnyDesign
from betahat.rows.blocks import Rows
from betahat.solvers.spectrum import MOST_ORDER

_ALWAYS_SUMMED = 100  # columns: so few that moments are cheap, however few the rows


def decomposes_columns(rows: Rows, design: AnyDesign, title: str) -> bool:
    if min(rows.n_rows, rows.n_columns) > MOST_ORDER:
        raise BetahatError(
            f"{title.lower()} needs at most {MOST_ORDER:,} rows or at most {MOST_ORDER:,} columns, "
            "but "
            f"there are {rows.n_rows:,} rows and {design.explain_width()}; leave out identifiers, "
            "or use Ridge"
        )
    return rows.n_columns <= max(_ALWAYS_SUMMED, min(rows.n_rows, MOST_ORDER))
