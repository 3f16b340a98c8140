"""Telling a row of totals from data: by its label, or else by its sums."""

import re
from collections.abc import Collection, Sequence

import polars as pl

_WORD = "((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|suma|gesamt|gesamtsumme)"
TOTAL = rf"(?i)^{_WORD}\s*:?$"
_STATISTIC = r"(?i)^(mean|average|median)\s*:?$"
_SPREAD = r"(?i)^(sd|std|min|max)\s*:?$"  # only below a statistic: SD is also a state
# "Total sales", a spreadsheet's "East Total", or the margin of a pivot table.
_SUBTOTAL = rf"^(All|Overall)$|(?i)^\s*{_WORD}\b| total\s*$"


def is_total(
    cells: Sequence[str | None], above: list[pl.DataFrame], levels: Collection[str]
) -> bool:
    """The row's one word is "Total" or the like, and is not a level of its column."""
    words = [
        (at, cell) for at, cell in enumerate(cells) if cell and re.search(r"[^\W\d_]{2}", cell)
    ]
    words = [(at, cell) for at, cell in words if cell.strip() not in ("NA", "NaN")]
    if len(words) != 1 or sum(rows.height for rows in above) < 2:
        return False
    at, cell = words[0]
    label = cell.strip()
    statistic = re.match(_STATISTIC, label) or (
        re.match(_SPREAD, label)
        and above[0]["0"].tail(4).cast(pl.String).str.contains(_STATISTIC).any()
    )
    return (
        bool(re.match(TOTAL, label) or (at == 0 and statistic))
        and label not in levels
        and not any((rows[str(at)].cast(pl.String) == cell).any() for rows in above)
    )


def first_subtotal(cells: pl.Series) -> int | None:
    """Where a label first speaks of a total. It may be a name, so the row stays, with a note."""
    if cells.dtype != pl.String:
        return None
    return next(iter(cells.str.contains(_SUBTOTAL).arg_true()), None)


class Sums:
    """Running column sums, to catch a last row of totals that has no label."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._last: dict[str, float] = {}
        self._rows = 0

    def add(self, frame: pl.DataFrame) -> None:
        for column in frame if frame.height else ():
            if column.dtype.is_numeric():
                total = float(column.cast(pl.Float64).sum())
                self._sums[column.name] = self._sums.get(column.name, 0) + total
                self._last[column.name] = column[-1]
        self._rows += frame.height

    def end_in_totals(self) -> bool:
        """Small integers add up by chance, so it takes every numeric column and sizeable sums."""
        last = {name: value for name, value in self._last.items() if value}
        return (
            self._rows > (4 if len(last) > 1 else 10)
            and any(abs(value) > 20 or value % 1 for value in last.values())
            and all(abs(self._sums[name] / value - 2) < 1e-9 for name, value in last.items())
        )
