"""From a table's raw columns to rows that can be used: missing values filled or dropped."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from betahat.arrays import Array, Mask
from betahat.errors import BetahatError
from betahat.formula.arithmetic import holds_dates, numbers
from betahat.formula.syntax import Name
from betahat.rows.columns import Categories, Column, Numbers
from betahat.rows.numeric import require_not_negative, require_whole
from betahat.rows.tables import Chunk

MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class Roles:
    """The columns that say how rows count, and how they belong together."""

    weights: str | None = None
    counts: str | None = None
    groups: str | None = None
    order: str | None = None

    def __post_init__(self) -> None:
        for role, name in vars(self).items():
            if not isinstance(name, str | None):
                raise BetahatError(
                    f"with a formula, {role} is a column's name, not a {type(name).__name__}"
                )

    @property
    def columns(self) -> list[str]:
        return [name for name in vars(self).values() if name is not None]

    def masses(self, chunk: Chunk) -> tuple[Array | None, Array | None]:
        """Each row's weight and count."""
        counts = _not_negative(chunk, self.counts)
        require_whole(counts, f"column {self.counts!r}, which counts the rows,", chunk.where)
        return _not_negative(chunk, self.weights), counts

    def mass(self, chunk: Chunk) -> Array | None:
        weight, count = self.masses(chunk)
        return count if weight is None else weight if count is None else weight * count


@dataclass(frozen=True, eq=False)
class Cleaning:
    fills: dict[str, float | None] = field(default_factory=dict)  # a mean, or None for a category

    def fill(self, chunk: Chunk) -> Chunk:
        """Fill the columns that are to be filled, and add an indicator for each numeric one."""
        if not self.fills:
            return chunk
        columns = dict(chunk.columns)
        for name, mean in self.fills.items():
            if mean is None:
                old = columns[name].as_categories()
                codes = np.where(old.missing(), np.int32(len(old.labels)), old.codes)
                columns[name] = Categories.of(codes, (*old.labels, MISSING_LEVEL), old.declared)
            else:
                missing = np.isnan(values := numbers(Name(name), chunk))
                is_date = holds_dates(Name(name), chunk)
                columns[name] = Numbers(np.where(missing, mean, values), is_date)
                columns[indicator_name(name)] = Numbers(missing.astype(np.float64))
        return Chunk(columns, chunk.index, chunk.place)


def indicator_name(name: str) -> str:
    return f"{name}[{MISSING_LEVEL}]"


def missing_by_column(chunk: Chunk, names: Iterable[str]) -> dict[str, Mask]:
    """For those of the columns that miss any value. An infinite value is an error."""
    masks = {}
    for name in names:
        column = chunk.columns[name]
        if _is_complete(column):
            continue
        if isinstance(column, Numbers) and (infinite := np.isinf(column.values)).any():
            raise BetahatError(
                f"column {name!r} is infinite in {chunk.where(infinite.argmax())}; drop the row "
                "or correct the value"
            )
        if (mask := column.missing()).any():
            masks[name] = mask
    return masks


def without_rows(chunk: Chunk, masks: Iterable[Mask]) -> Chunk:
    """The chunk less every row that any mask marks."""
    if not (marked := list(masks)):
        return chunk
    return chunk.take(np.flatnonzero(~np.logical_or.reduce(marked)))


def with_mass(chunk: Chunk, roles: Roles) -> Chunk:
    """A row with no weight, or that never occurred, is no row."""
    mass = roles.mass(chunk)
    return chunk if mass is None or mass.all() else chunk.take(np.flatnonzero(mass))


@np.errstate(all="ignore")
def _is_complete(column: Column) -> bool:
    """Quickly, and without a temporary. False may be wrong, through overflow."""
    if isinstance(column, Categories):
        return bool(column.codes.min(initial=0) >= 0)
    return column.values.dtype.kind != "f" or bool(column.values.dot(column.values) < np.inf)


def _not_negative(chunk: Chunk, name: str | None) -> Array | None:
    if name is None:
        return None
    values = numbers(Name(name), chunk)
    require_not_negative(values, f"column {name!r}, which weights the rows,", chunk.where)
    return values
