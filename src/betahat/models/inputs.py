"""Arrays given the face of a formula's `Design`, so that no model needs to tell the two apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError, listing
from betahat.formula import building
from betahat.formula.coding import Term
from betahat.formula.design import Design
from betahat.formula.factors import UNKNOWN, Levels
from betahat.formula.restate import Restatement
from betahat.models.scikit import flattened
from betahat.rows import numeric
from betahat.rows.blocks import Rows
from betahat.rows.columns import Categories, as_column, comes_from
from betahat.rows.numeric import default_names, frame_names


@dataclass(eq=False, slots=True)
class ArrayDesign:
    """Every column is a term of its own."""

    n_columns: int
    frame_names: tuple[str, ...] | None
    intercept: bool
    response_shape: tuple[int, ...] = ()  # (k,) if y had columns
    classes: Levels | None = None

    formula: ClassVar[None] = None
    haar_heights: ClassVar[None] = None
    response_name: ClassVar[str] = "y"
    terms: ClassVar[Sequence[Term]] = ()  # a formula's
    offsets: ClassVar[Sequence[str]] = ()

    @property
    def names(self) -> Sequence[str]:
        return self.frame_names or default_names(self.n_columns)

    @property
    def term_names(self) -> Sequence[str]:
        return self.names

    @property
    def term_columns(self) -> Sequence[Ints]:
        return np.arange(self.n_columns)[:, None]  # type: ignore[return-value]

    @property
    def term_parents(self) -> Sequence[Sequence[int]]:
        return [()] * self.n_columns

    def restatement(self, expand: bool) -> Restatement:
        return Restatement(("intercept", *self.names))

    def explain_width(self) -> str:
        return f"X has {self.n_columns:,} columns"

    def original_scale(self, predictions: Array) -> Array:
        return predictions


AnyDesign: TypeAlias = Design | ArrayDesign


def training_arrays(
    x: Any, y: Any, intercept: bool, response: str, **roles: Any
) -> tuple[ArrayDesign, Rows]:
    """`response` is "number", "numbers" (one or several) or "classes"."""
    arrays = _handler(x)
    matrix = arrays.as_matrix(x)
    design = ArrayDesign(matrix.n_columns, frame_names(x), intercept)
    if y is None:
        raise BetahatError("fit requires y to be passed, but the target y is None")
    if response != "numbers":
        y = flattened(y)
    if response == "classes":
        y, design.classes = _classes(arrays, y, len(matrix))
    else:
        y = arrays.as_numbers(y, "y", len(matrix), 2 if response == "numbers" else 1)
        design.response_shape = y.shape[1:]
    rows = arrays.array_rows(matrix, y, design.names, **roles)
    rows.n_classes = len(design.classes.labels) if design.classes else 0
    return design, rows


def new_rows(
    design: AnyDesign,
    data: Any,
    owner: str,
    unseen: str = "error",
    *,
    response: bool = False,
    y: Any = None,
    weights: bool = False,
    **roles: Any,
) -> Rows:
    """Rows to predict. A formula finds the `response` and `weights` in the data; arrays take
    them as `y` and `roles`. `owner` is the model's name, for messages.
    """
    if isinstance(design, Design):
        if y is not None or any(value is not None for value in roles.values()):
            raise BetahatError("a model with a formula finds the response and weights in the data")
        try:
            return building.new_rows(design, data, unseen, response, weights)
        except BetahatError as error:
            if f"no column {design.roles.weights!r}" not in str(error) or not weights:
                raise
            raise BetahatError(
                f"this model was fitted with weights, so each row needs its own, in a column "
                f"{design.roles.weights!r}; an interval with of='mean' needs none"
            ) from None
    arrays = _handler(data)
    matrix = arrays.as_matrix(_by_name(data, design.frame_names))
    if matrix.n_columns != design.n_columns:
        raise BetahatError(
            f"X has {matrix.n_columns} features, but {owner} is expecting {design.n_columns} "
            "features as input"
        )
    values = _known_response(arrays, design, y, len(matrix)) if response else None
    rows = arrays.array_rows(matrix, values, design.names, **roles)
    rows.n_classes = len(design.classes.labels) if design.classes else 0
    return rows


def distinct_classes(y: Any) -> tuple[Any, ...]:
    """The distinct classes in an array."""
    y = y if hasattr(y, "__len__") else np.atleast_1d(y)
    return _classes(_handler(y), y, len(y))[1].labels


def _handler(x: Any) -> Any:
    """The module that checks X and its companions, and makes them rows."""
    if type(x) is np.ndarray or not comes_from(x, "dask"):
        return numeric
    from betahat.rows import dask_arrays

    return dask_arrays


def _by_name(data: Any, trained: tuple[str, ...] | None) -> Any:
    if trained is None or (given := frame_names(data)) in (None, trained):
        return data
    if absent := [name for name in trained if name not in set(given or ())]:
        raise BetahatError(f"X lacks {listing(absent)}, which the model was fitted on")
    return data.select(trained) if hasattr(data, "column_names") else data[list(trained)]


def _classes(arrays: Any, y: Any, n_rows: int) -> tuple[Any, Levels]:
    ranks, labels = arrays.as_ranks(y, "y", n_rows)
    if odd := [label for label in labels if isinstance(label, float) and not label.is_integer()]:
        raise BetahatError(
            f"Unknown label type: continuous. y must hold classes, but has values such as {odd[0]}"
        )
    return ranks, Levels(
        "y", tuple(labels), np.asarray(np.bincount(ranks, minlength=len(labels))) / max(1, n_rows)
    )


def _known_response(arrays: Any, design: ArrayDesign, y: Any, n_rows: int) -> Any:
    if y is None:
        raise BetahatError("this model was fitted on arrays, so it needs y as well as X")
    if design.classes is None:
        values = arrays.as_numbers(y, "y", n_rows, 2)
        if values.size != n_rows * np.prod(design.response_shape):
            raise BetahatError(f"y has shape {values.shape}, unlike the y that was fitted")
        return values.reshape(n_rows, *design.response_shape)
    ranks, labels = arrays.as_ranks(flattened(y), "y", n_rows)
    known = Categories.of(np.arange(len(design.classes.labels)), design.classes.labels).labels
    positions = replace(design.classes, labels=known).positions_in(as_column(labels, "y"))
    if (positions == UNKNOWN).any():
        raise BetahatError(f"y has the class {labels[positions.argmin()]!r}, which was never seen")
    return np.take(positions, ranks)
