"""What a variable contributes to a term: values for each row, and a description of each column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from betahat.arrays import Array, Ints


@dataclass(frozen=True)
class Part:
    """(name − centre) ** power. A design column is a product of these."""

    name: str
    power: int = 1
    centre: float = 0.0
    hidden: bool = False  # centred only for accuracy, and so always restated without the centre

    def __str__(self) -> str:
        base = self.name
        if self.centre:
            centre = f"{-self.centre:+.15g}"
            base = f"({base}{centre if len(centre) <= 12 else f'{-self.centre:+.5g}'})"
        return base if self.power == 1 else f"{base}^{self.power}"


Parts: TypeAlias = tuple[Part, ...]


def column_name(parts: Parts) -> str:
    return ":".join(map(str, parts)) or "intercept"


@dataclass(frozen=True, eq=False)
class Scattered:
    """Rows with the same few entries each: row i has values[i, k] in column columns[i, k].

    A row that needs fewer entries pads with zero values, in any column.
    """

    columns: Ints
    values: Array
    width: int

    def to_dense(self) -> Array:
        dense = np.zeros((len(self.values), self.width), order="F")
        rows = np.arange(len(dense))
        for columns, values in zip(self.columns.T, self.values.T):
            dense[rows, columns] += values
        return dense


Piece: TypeAlias = Array | Scattered  # n rows by some columns


def interact(first: Piece, second: Piece) -> Piece:
    """Each column of one times each of the other; the first varies fastest, as in R."""
    if not isinstance(first, Scattered) and not isinstance(second, Scattered):
        return _pairwise(np.multiply, first, second)
    first, second = _scattered(first), _scattered(second)
    columns = _pairwise(np.add, first.columns, second.columns * first.width)
    values = _pairwise(np.multiply, first.values, second.values)
    return Scattered(columns, values, first.width * second.width)  # type: ignore[arg-type]


def _pairwise(operation: np.ufunc, first: Array | Ints, second: Array | Ints) -> Array:
    pairs = operation(first.T[None], second.T[:, None])
    return pairs.reshape(first.shape[1] * second.shape[1], len(first)).T


def _scattered(piece: Piece) -> Scattered:
    if isinstance(piece, Scattered):
        return piece
    width = piece.shape[1]
    return Scattered(np.broadcast_to(np.arange(width, dtype=np.int32), piece.shape), piece, width)
