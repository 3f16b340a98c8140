"""X, y and their companions as arrays: checks, and blocks that are views of them.

Several messages keep the words that scikit-learn's estimator checks look for.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError, listing
from betahat.rows.blocks import Block, Rows, as_float, row_place, rows_per_block
from betahat.rows.columns import Categories, Label, Numbers, as_column, sort_labels
from betahat.rows.matrix import Matrix
from betahat.rows.source import Source


class NotNumericError(BetahatError, TypeError):
    """X holds objects that can't be numbers. scikit-learn expects a TypeError for that."""


@lru_cache(maxsize=8)
def default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(n_columns))


def frame_names(x: Any) -> tuple[str, ...] | None:
    """A frame's column names, if it has any worth keeping."""
    if type(x) is np.ndarray:
        return None
    names = getattr(x, "column_names", None) or getattr(x, "columns", None)
    if names is None or not all(isinstance(name, str) for name in names):
        return None
    return tuple(names)


def as_matrix(x: Any) -> Matrix:
    """X in its own type and layout; blocks are made float64 one at a time."""
    if type(x) is not np.ndarray or x.dtype.kind not in "fiub":
        if _is_sparse(x):
            return _sparse_matrix(x)
        x = _frame_values(x) if hasattr(x, "columns") else _real(x, "X")
    require_two_axes(x.shape)
    return Matrix(x)


def require_two_axes(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise BetahatError(
            f"X must have rows and columns, but its shape is {shape}. Reshape your data with "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row"
        )


def require_cells(n_rows: int, n_columns: int) -> None:
    if not n_rows or not n_columns:
        empty = "0 sample(s)" if not n_rows else "0 feature(s)"
        shape = f"(shape=({n_rows}, {n_columns}))"
        raise BetahatError(f"X has {empty} {shape} while a minimum of 1 is required.")


def require_some_mass(n_used: int) -> None:
    if not n_used:
        raise BetahatError("every weight or count is zero; at least one row needs a non-zero one")


def as_numbers(values: Any, name: str, n_rows: int, most_axes: int = 1, start: int = 0) -> Array:
    """A finite number, or with `most_axes=2` several, for each row from row `start`."""
    if type(values) is not np.ndarray or values.dtype != np.float64:
        values = _real(values, name).astype(np.float64)
    require_length(values.shape, name, n_rows, most_axes)
    if np.count_nonzero(np.isfinite(values)) < values.size:
        row = np.argwhere(~np.isfinite(values))[0][0]
        found = "NaN" if np.isnan(values[row]).any() else "infinite (inf)"
        raise BetahatError(
            f"{name} is {found} in row {start + row}; drop the row or fill in the value"
        )
    return values


def as_ranks(values: Any, name: str, n_rows: int, start: int = 0) -> tuple[Ints, list[Label]]:
    """Each row's place among the distinct labels, and those labels: as declared, or sorted."""
    column = as_column(values, name)
    require_length((len(column),), name, n_rows)
    if (missing := column.missing()).any():
        raise BetahatError(
            f"{name} is missing (NaN) in row {start + missing.argmax()}; drop the row"
        )
    if isinstance(column, Numbers):
        distinct, ranks = np.unique(column.values, return_inverse=True)
        return ranks, distinct.tolist()
    return _ranked(column)


def require_not_negative(values: Array, name: str, where: Any = row_place) -> None:
    if values.size and values.min() < 0:
        row = int(values.argmin())
        raise BetahatError(f"{name} can't be negative, but is {values[row]:g} in {where(row)}")


def require_whole(counts: Array | None, name: str, where: Any = row_place) -> Array | None:
    if counts is not None and (broken := counts != np.rint(counts)).any():
        row = int(broken.argmax())
        raise BetahatError(
            f"{name} must hold whole numbers, but is {counts[row]:g} in {where(row)}; for shares "
            "or precisions, use weights"
        )
    return counts


def array_rows(
    x: Matrix,
    y: Array | None,
    names: Sequence[str],
    sample_weight: Any = None,
    counts: Any = None,
    groups: Any = None,
    order: Any = None,
) -> Rows:
    n = len(x)
    require_cells(n, x.n_columns)
    y = np.zeros(n) if y is None else y
    block = Block(
        x,
        y,
        range(n),
        as_masses(sample_weight, "sample_weight", n),
        require_whole(as_masses(counts, "counts", n), "counts"),
    )
    rows = Rows(Source.of([block]), as_float, names, n, n, weighted=block.weight is not None)
    rows.counted = block.count is not None
    if groups is not None:
        block.group, labels = as_ranks(groups, "groups", n)
        rows.n_groups = len(labels)
    if order is not None:
        block.time, labels = as_ranks(order, "order", n)
        rows.n_times = len(labels)
    step = n if n * x.n_columns < 1 << 16 else rows_per_block(n, x)
    if step < n:
        rows.pieces = Source.of([slice(start, start + step) for start in range(0, n, step)])
        rows.pieces = rows.pieces.flat_map(lambda part: [block.take(part)])
    if (mass := block.mass) is None or mass.all():
        rows.whole = block
        return rows
    require_some_mass(n_used := int(np.count_nonzero(mass)))
    return replace(rows, build=without_weightless, n_rows=n_used)


def without_weightless(block: Block) -> Block:
    mass = block.mass
    return as_float(block if mass is None or mass.all() else block.take(np.flatnonzero(mass)))


def as_masses(values: Any, name: str, n_rows: int) -> Array | None:
    if values is None:
        return None
    masses = as_numbers(np.full(n_rows, values) if np.isscalar(values) else values, name, n_rows)
    require_not_negative(masses, name)
    return masses


def _ranked(column: Categories) -> tuple[Ints, list[Label]]:
    used = [column.labels[code] for code in np.flatnonzero(np.bincount(column.codes))]
    labels = used if column.declared else sort_labels(used)
    rank = {label: position for position, label in enumerate(labels)}
    return np.array([rank.get(label, -1) for label in column.labels])[column.codes], labels


def require_length(shape: tuple[int, ...], name: str, n_rows: int, most_axes: int = 1) -> None:
    if name == "y" and len(shape) == 2 > most_axes and shape[0] == n_rows:
        raise BetahatError(
            f"y has {shape[1]} columns, and only LeastSquares takes several; fit each"
        )
    if not 1 <= len(shape) <= most_axes or shape[0] != n_rows or 0 in shape[1:]:
        raise BetahatError(f"X has {n_rows:,} rows, but {name} has shape {shape}; give one per row")


def _is_sparse(values: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)


def _sparse_matrix(x: Any) -> Matrix:
    from scipy.sparse import csr_array

    if x.ndim != 2 or x.dtype.kind == "c":
        return as_matrix(x.toarray())  # which words the refusal
    sparse = csr_array(x, dtype=np.float64)
    if not sparse.has_canonical_format:  # SciPy would tidy the user's own arrays
        sparse = sparse.copy()
        sparse.sum_duplicates()
    return Matrix.of_sparse(sparse)


def _real(values: Any, name: str) -> Array:
    if _is_sparse(values):
        return _real(values.toarray(), name)
    try:
        array = np.asarray(values)
        if np.ma.isMaskedArray(values):
            array = np.ma.filled(values.astype(np.float64), np.nan)
        if array.dtype.kind in "Mm":
            return as_column(array.ravel(), name).values.reshape(array.shape)  # type: ignore[union-attr]
        if array.dtype.kind != "c":
            return array if array.dtype.kind in "fiub" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise NotNumericError(
            f"{name} must hold only numbers ({error}); for text, use bh.fit with a formula"
        ) from None
    raise BetahatError(f"Complex data not supported: {name} must hold real numbers")


def _frame_values(frame: Any) -> Array:
    kinds = {getattr(dtype, "kind", "O") for dtype in getattr(frame, "dtypes", [None])}
    if kinds <= {"f"} and all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return frame.to_numpy()  # usually a view
    names = list(getattr(frame, "column_names", None) or frame.columns)
    values = np.empty((len(frame), len(names)), order="F")
    for position, name in enumerate(names):
        column = as_column(frame[name], str(name))
        if isinstance(column, Numbers):
            values[:, position] = column.values
        elif all(isinstance(label, bool) for label in column.labels):
            values[:, position] = np.array([*column.labels, np.nan])[column.codes]
        else:
            raise NotNumericError(
                f"column {name!r} holds categories ({listing(column.labels, 3)}), but X must hold "
                "only numbers; use bh.fit with a formula, which codes them"
            )
    return values
