"""What every penalised model shares: its grid of penalties, and each column's share of one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError, suggestion
from betahat.models.inputs import AnyDesign
from betahat.models.settings import number
from betahat.models.tuning import candidates

GRID_SIZE = 100
_PER_DECADE = GRID_SIZE // 3
_DEEPEST = 1e-10  # of the largest penalty

NO_PENALTY = "No penalty is best: the smallest one tried won, so shrinking doesn't help here."


def given_penalties(setting: Any) -> Array | None:
    """Largest first; None for "auto"."""
    values = candidates("penalty", setting, number)
    return None if values is None else values[::-1].copy()


def penalty_grid(largest: float, wide: bool) -> Array:
    """Down from the penalty that keeps every term out: three decades, or the first two of them."""
    decades = np.arange((2 if wide else 3) * _PER_DECADE + 1) / _PER_DECADE
    return largest * 10**-decades if largest > 0 else np.zeros(1)


def deeper(penalties: Array) -> Array | None:
    """The grid continued: to its third decade, and then by three coarser ones at a time."""
    if not penalties[-1] > _DEEPEST * penalties[0]:
        return None
    decades, steps = (1, _PER_DECADE) if penalties[-1] > 5e-3 * penalties[0] else (3, 40)
    return np.append(penalties, penalties[-1] * np.logspace(0, -decades, steps + 1)[1:])


def penalty_factors(setting: Any, design: AnyDesign) -> Array:
    """A factor for each column, from one for each column or a mapping from names of terms."""
    factors = np.ones(design.n_columns)
    if setting is None:
        return factors
    if not isinstance(setting := by_name(setting), Mapping):
        if np.ndim(setting) != 1 or len(setting) != len(factors):
            raise BetahatError(
                f"penalty_factors needs a number for each of the {len(factors):,} columns, or a "
                "dict from names of terms to numbers"
            )
        return np.array([number("penalty_factors", factor) for factor in setting])
    columns: dict[str, Any] = {name: at for at, name in enumerate(design.names)}
    terms = term_positions(design)
    for name, factor in setting.items():
        if name not in terms and name not in columns:
            raise BetahatError(
                f"penalty_factors: no term is named {name!r}; "
                f"{suggestion(str(name), design.term_names)}"
            )
        named = design.term_columns[terms[name]] if name in terms else columns[name]
        factors[named] = number(f"the penalty factor of {name!r}", factor)
    return factors


def by_name(setting: Any) -> Any:
    """A pandas Series with names as the dict that it stands for."""
    named = hasattr(setting, "to_dict") and all(isinstance(key, str) for key in setting.to_dict())
    return setting.to_dict() if named else setting


def term_positions(design: AnyDesign) -> dict[str, int]:
    """Each term by its name; a:b also as b:a, C(x) as x, and poly(x, 3) as poly(x, auto)."""
    positions = {term.auto_name: at for at, term in enumerate(design.terms) if term.auto_name}
    for position, name in enumerate(design.term_names):
        positions.setdefault(":".join(reversed(name.split(":"))), position)
        positions.setdefault(name.replace(" ", ""), position)
        if name.startswith("C(") and ":" not in name:
            positions.setdefault(name[2:-1], position)
    return positions | {name: position for position, name in enumerate(design.term_names)}
