"""A column from any container as one of three plain things: numbers, dates or categories."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError

Label: TypeAlias = str | bool | int | float


@dataclass(frozen=True, eq=False)
class Numbers:
    """Values of any real type, with NaN for missing. A date is its number of days since 1970."""

    values: Array
    is_date: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints | slice) -> Numbers:
        return Numbers(self.values[rows], self.is_date)

    def missing(self) -> Mask:
        return np.isnan(self.values)

    def as_categories(self) -> Categories:
        """Each distinct value a level."""
        values = self.values
        if len(values) > 4096 and not self.is_date:  # small whole numbers need no sort
            low, high = values.min().item(), values.max().item()
            if high - low < 4096 and abs(low) < 2**31 and (values == np.rint(values)).all():
                codes = values.astype(np.int64) - int(low)
                return Categories(codes, tuple(range(int(low), int(high) + 1)))
        distinct, codes = np.unique(values, return_inverse=True)
        labels = [
            None if v != v else date_label(v) if self.is_date else v for v in distinct.tolist()
        ]
        return Categories.of(codes, labels)


@dataclass(frozen=True, eq=False)
class Categories:
    """Row i is labels[codes[i]], or missing where the code is −1. Some labels may be unused."""

    codes: Ints
    labels: tuple[Label, ...]
    declared: bool = False  # whether the labels' order is the user's own

    @classmethod
    def of(cls, codes: Ints, labels: Sequence[Any], declared: bool = False) -> Categories:
        """Labels that differ only in outer spaces become one; None and blanks become missing."""
        positions: dict[Label, int] = {}
        tidied = map(_tidy, labels)
        recode = [-1 if v is None else positions.setdefault(v, len(positions)) for v in tidied]
        if len(positions) < len(labels):
            codes = np.array([*recode, -1], np.int32)[codes]
        return cls(codes, tuple(positions), declared)

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Ints | slice) -> Categories:
        return Categories(self.codes[rows], self.labels, self.declared)

    def missing(self) -> Mask:
        return self.codes < 0

    def as_categories(self) -> Categories:
        return self


Column: TypeAlias = Numbers | Categories


def stack_columns(columns: Sequence[Any]) -> Column:
    """Columns of one kind, end to end."""
    if isinstance(first := columns[0], Numbers):
        return Numbers(np.concatenate([column.values for column in columns]), first.is_date)
    if all(column.labels is first.labels for column in columns):
        return Categories(np.concatenate([c.codes for c in columns]), first.labels, first.declared)
    starts = np.cumsum([0, *(len(column.labels) for column in columns)])
    codes = [np.where(c.missing(), -1, c.codes + start) for c, start in zip(columns, starts)]
    labels = [label for column in columns for label in column.labels]
    return Categories.of(np.concatenate(codes), labels, first.declared)


def sort_labels(labels: Sequence[Label]) -> list[Label]:
    """Numbers by value, then text ignoring case."""
    return sorted(labels, key=lambda v: (1, v.casefold(), v) if isinstance(v, str) else (0, v, ""))


def comes_from(value: object, package: str) -> bool:
    """Tell a container's library without importing it."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def as_column(values: Any, name: str) -> Column:
    """A list, an array, or a pandas, Polars or PyArrow column."""
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name)
    if comes_from(values, "pandas"):
        return _from_pandas(sys.modules["pandas"].Series(values, copy=False), name)
    if comes_from(values, "polars"):
        return _from_polars(values, name)
    if comes_from(values, "pyarrow"):
        return _from_arrow(values, name)
    array = (
        np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    )
    return _from_numpy(array, name)


def _from_numpy(values: Any, name: str) -> Column:
    if values.ndim != 1:
        raise BetahatError(
            f"column {name!r} must hold one value per row; its shape is {values.shape}"
        )
    kind = values.dtype.kind
    if hasattr(values, "mask"):  # a masked array; np.ma takes 10 ms to import
        return _from_numpy(np.where(values.mask, None, values.data.astype(object)), name)
    if kind in "iuf":
        return Numbers(values)
    if kind == "b":
        return Categories(values.view(np.int8), (False, True))
    if kind in "Mm":
        span = values - np.datetime64(0, "D") if kind == "M" else values
        return Numbers(span / np.timedelta64(1, "D"), is_date=kind == "M")
    positions: dict[Any, int] = {}
    try:
        codes = [positions.setdefault(value, len(positions)) for value in values.tolist()]
    except TypeError:
        raise _unusable(name, "lists or other containers") from None
    return _from_objects(np.array(codes, np.int32), list(positions), name)


def _from_objects(codes: Ints, distinct: list[Any], name: str) -> Column:
    """Python objects, each distinct one looked at once."""
    distinct = [None if _is_missing(value) else value for value in distinct]
    present = [value for value in distinct if value is not None]
    for kind in (str | bytes, bool | np.bool_):
        if present and all(isinstance(value, kind) for value in present):
            return Categories.of(codes, distinct)
    if all(isinstance(value, Real | Decimal) for value in present):
        whole = all(isinstance(value, int) and abs(value) < 2**63 for value in distinct)
        if whole and codes.min(initial=0) >= 0:
            return Numbers(np.array(distinct, np.int64)[codes])  # type: ignore[arg-type]
        return Numbers(np.array([*distinct, None], np.float64)[codes])
    if all(isinstance(value, dt.date | np.datetime64) for value in present):
        utc = [
            v.astimezone(dt.UTC).replace(tzinfo=None) if getattr(v, "tzinfo", None) else v
            for v in distinct
        ]
        return _from_numpy(np.array([*utc, None], "datetime64[us]")[codes], name)
    if any(isinstance(value, Real) for value in present):
        odd = next(at for at, v in enumerate(distinct) if v is not None and not isinstance(v, Real))
        raise BetahatError(
            f"column {name!r} mixes numbers with {distinct[odd]!r} in row "
            f"{np.argmax(codes == odd)}; correct that cell, or make the whole column text"
        )
    raise _unusable(name, f"values such as {present[0]!r}")


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy(), name)
    if dtype.name == "category":
        return Categories.of(series.cat.codes.to_numpy(), list(dtype.categories), declared=True)
    if dtype.kind in "iu" and not series.hasnans:
        return Numbers(series.to_numpy(np.int64))
    if dtype.kind in "iuf":
        return Numbers(series.to_numpy(np.float64, na_value=np.nan))
    if getattr(dtype, "tz", None):
        return _from_numpy(series.dt.tz_convert(None).to_numpy(), name)
    try:
        codes, distinct = series.factorize()
    except TypeError:
        raise _unusable(name, "lists or other containers") from None
    return _from_objects(codes.astype(np.int32), distinct.tolist(), name)


def _from_polars(series: Any, name: str) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Boolean:
        return Categories(series.cast(pl.Int8).fill_null(-1).to_numpy(), (False, True))
    if dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return Categories.of(codes, dtype.categories.to_list(), declared=True)
    if dtype in (pl.String, pl.Categorical):
        series = series.cast(pl.Categorical) if dtype == pl.String else series
        distinct = series.unique().drop_nulls()
        physical = distinct.to_physical().to_numpy()  # Polars numbers labels across all columns
        recode = np.full(int(physical.max(initial=0)) + 2, -1, np.int32)
        recode[physical] = np.arange(len(physical))
        codes = recode[series.to_physical().fill_null(len(recode) - 1).to_numpy()]
        return Categories.of(codes, distinct.to_list())
    if dtype in (pl.Decimal, pl.Null, pl.Int128) or (dtype.is_integer() and series.has_nulls()):
        series = series.cast(pl.Float64)  # NumPy would be handed a small integer as float32
    elif not dtype.is_numeric() and dtype not in (pl.Date, pl.Datetime, pl.Duration):
        raise _unusable(name, f"values of type {dtype}")
    return _from_numpy(series.to_numpy(), name)


def _from_arrow(values: Any, name: str) -> Column:
    import polars as pl

    series = pl.Series(values)
    if getattr(values.type, "ordered", False):  # Polars would forget the declared order
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        series = series.cast(pl.String).cast(pl.Enum(map(str, whole.dictionary.to_pylist())))
    return _from_polars(series, name)


def _is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, Real | np.datetime64) and bool(value != value)


def _tidy(label: Any) -> Label | None:
    """One spelling per label, so that 2, 2.0 and NumPy's 2 are the same level everywhere."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if label is None or isinstance(label, int | float):
        return label
    return str(label).strip().removesuffix(" 00:00:00") or None


def date_label(days: float) -> str:
    return str(np.datetime64(round(days * 86_400), "s")).replace("T", " ")


def _unusable(name: str, contents: str) -> BetahatError:
    return BetahatError(
        f"column {name!r} holds {contents}; only numbers, dates, booleans and text can be used"
    )
