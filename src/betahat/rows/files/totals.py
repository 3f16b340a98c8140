"""Telling a row of totals from data: by its label, or else by its sums."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import polars as pl

from betahat.arrays import Array
from betahat.rows.files.forms import COMMA, POINT, QUOTED_NA, parse

_WORD = "((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|suma|gesamt|gesamtsumme)"
TOTAL = rf"(?i)^{_WORD}\s*:?$"
_STATISTIC = r"(?i)^(mean|average|median)\s*:?$"
_SPREAD = r"(?i)^(sd|std|min|max)\s*:?$"  # only below a statistic: SD is also a state
# "Total sales", a spreadsheet's "East Total", or the margin of a pivot table.
_SUBTOTAL = rf"^(All|Overall)$|(?i)^\s*{_WORD}\b| total\s*$"
_NAME = r"(?i)^(total|suma?|average|median)$"  # also a firm, a person or a grade
_LETTERS = r"[^\W\d_]{2}"
_COLUMNS_TRIED = 50


def is_total(
    cells: Sequence[str | None], above: list[pl.DataFrame], levels: Iterable[Collection[str]]
) -> bool:
    """The row's one word is "Total" or the like, and is not just another name in its column."""
    words = [(at, cell) for at, cell in enumerate(cells) if cell and re.search(_LETTERS, cell)]
    words = [(at, cell) for at, cell in words if cell.strip() not in ("NA", QUOTED_NA, "NaN")]
    if len(words) != 1 or sum(rows.height for rows in above) < 2:
        return False
    at, cell = words[0]
    label = cell.strip()
    statistic = re.match(_STATISTIC, label) or (
        re.match(_SPREAD, label)
        and above[0]["0"].tail(4).cast(pl.String).str.contains(_STATISTIC).any()
    )
    if not (re.match(TOTAL, label) or (at == 0 and statistic)):
        return False
    names = pl.concat(rows[str(at)].cast(pl.String) for rows in above)
    if (names == cell).any() or any(label in trained for trained in levels):
        return False
    could_be_name = (
        re.match(_NAME, label)
        and 2 * names.str.contains(_LETTERS).sum() > len(names)
        and not names.str.contains(f"{_SUBTOTAL}|{_STATISTIC}").any()
    )
    return not could_be_name or _could_sum_up(cells, above, bool(statistic))


def _could_sum_up(cells: Sequence[str | None], above: list[pl.DataFrame], average: bool) -> bool:
    """False if the row has numbers, and none is its column's total or average.

    Of a large file, `above` is only the first and last blocks: that still bounds a total.
    """
    tried = 0
    for at, cell in enumerate(cells):
        if tried == _COLUMNS_TRIED or not cell or not re.search(r"[1-9]", cell):
            continue
        text = pl.concat([*(rows[str(at)].cast(pl.String) for rows in above), pl.Series([cell])])
        values = max(
            (parse(text.str.strip_chars(), f) for f in (POINT, COMMA)), key=pl.Series.count
        )
        value, others = values[-1], values[:-1].drop_nulls().to_numpy()
        if value is None or len(others) < 2:
            continue
        tried += 1
        if _is_average(value, others) if average else _is_sum(value, others):
            return True
    return not tried


def _is_sum(value: float, others: Array) -> bool:
    """Rows may have been rounded or left out, so a total may be a little less, or any more."""
    total = others.sum()
    if others.min() < 0 < others.max():
        return abs(value) > abs(others).max() or abs(value - total) <= 0.05 * abs(total)
    return abs(value) > max(abs(others).max(), 0.95 * abs(total))


def _is_average(value: float, others: Array) -> bool:
    gap = min(abs(value - others.mean()), abs(value - np.median(others)))
    return bool(gap <= 0.1 * np.ptp(others))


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
