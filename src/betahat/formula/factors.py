"""The factors that a term multiplies together, each with all that it learnt from the data."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.formula.arithmetic import evaluate, holds_dates, numbers
from betahat.formula.bases import Basis
from betahat.formula.pieces import Part, Parts, Piece, Scattered
from betahat.formula.syntax import Node, label, parse
from betahat.notes import warn
from betahat.rows.columns import Column, Label, date_label
from betahat.rows.tables import Chunk

UNKNOWN = -1  # the position of a level that was never seen
_MOST_DENSE_LEVELS = 4


@dataclass(frozen=True, eq=False)
class Number:
    """(expression − centre) ** power."""

    expression: str
    power: int = 1
    centre: float = 0.0
    hidden: bool = False
    alias: str | None = None  # what the user wrote, such as I(x^2), if that differs

    width = entries = 1

    def parts(self) -> list[Parts]:
        return [(Part(label(parse(self.expression)), self.power, self.centre, self.hidden),)]

    def values(self, chunk: Chunk, averaging: bool) -> Piece:
        values = numbers(parse(self.expression), chunk)
        if self.centre:
            values = values - self.centre
        return (values if self.power == 1 else values**self.power)[:, None]


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of a categorical variable, with each one's share of the training rows."""

    expression: str
    labels: tuple[Label, ...]
    shares: Array

    @property
    def name(self) -> str:
        return label(parse(self.expression))

    def positions(self, chunk: Chunk) -> Ints:
        return self.positions_in(evaluate(parse(self.expression), chunk))

    def positions_in(self, column: Column) -> Ints:
        """Each row's level, or UNKNOWN."""
        categories = column.as_categories()
        labels, recode = self._latest[0]
        if labels is not categories.labels:
            found = list(map(self.position_of, categories.labels))
            self._latest[0] = categories.labels, (recode := np.array([*found, UNKNOWN], np.int32))
        return recode.take(categories.codes)

    def position_of(self, level: Label) -> int:
        """A number also matches the one text that spells it: 1 is "01", though "1" is not."""
        if (position := self._by_text.get(str(level))) is not None:
            return position
        alike = self._by_number.get(_as_number(level), [])
        alike = [at for at in alike if isinstance(self.labels[at], str) != isinstance(level, str)]
        return alike[0] if len(alike) == 1 else UNKNOWN

    def __getstate__(self) -> dict[str, object]:
        """A copy has no use for the caches, which may hold other data's labels."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _latest(self) -> list[tuple[object, Ints]]:
        """The last labels looked up, and their positions: chunks of one frame share them."""
        return [(None, np.zeros(0, np.int32))]

    @cached_property
    def _by_text(self) -> dict[str, int]:
        """By text, so that a level that was read as 7 in one file and as "7" in another is one."""
        return {str(level): position for position, level in enumerate(self.labels)}

    @cached_property
    def _by_number(self) -> dict[Decimal | None, list[int]]:
        found: dict[Decimal | None, list[int]] = {}
        for position, level in enumerate(self.labels):
            if (number := _as_number(level)) is not None:
                found.setdefault(number, []).append(position)
        return found


def _as_number(level: Label) -> Decimal | None:
    is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text := str(level))
    return Decimal(text) if is_number else None


@dataclass(frozen=True, eq=False)
class Dummies:
    """A 0/1 column for each level but the reference, if there is one."""

    levels: Levels
    reference: int | None
    centred: bool = False  # about its share; only ever the one column of two levels

    @property
    def width(self) -> int:
        return len(self._coded)

    @property
    def entries(self) -> int:
        return self.width if self.width <= _MOST_DENSE_LEVELS else 1

    def parts(self) -> list[Parts]:
        name, labels, shares = self.levels.name, self.levels.labels, self.levels.shares
        return [
            (Part(f"{name}[{labels[at]}]", 1, float(shares[at]) if self.centred else 0.0),)
            for at in self._coded
        ]

    def values(self, chunk: Chunk, averaging: bool) -> Piece:
        positions = self.levels.positions(chunk)
        unknown = positions == UNKNOWN if averaging else np.zeros(0, bool)
        return self.columns(positions, unknown, self.levels.shares)

    def columns(self, positions: Ints, unknown: Mask, shares: Array) -> Piece:
        """The `unknown` rows get the average level, by these shares."""
        if self.entries < self.width and not unknown.any():
            if self.reference is None:
                return Scattered(positions[:, None], np.ones((len(positions), 1)), self.width)
            columns = np.minimum(positions - (positions > self.reference), self.width - 1)
            ones = (positions != self.reference).astype(np.float64)
            return Scattered(columns[:, None], ones[:, None], self.width)
        dense = (self._coded[:, None] == positions).T.astype(np.float64)
        dense[np.flatnonzero(unknown)] = shares[self._coded]
        return dense - self.levels.shares[self._coded] if self.centred else dense

    @cached_property
    def _coded(self) -> Ints:
        return np.delete(
            np.arange(len(self.levels.labels)), [] if self.reference is None else self.reference
        )


@dataclass(frozen=True, eq=False)
class Curve:
    """A basis, on its inputs."""

    inputs: tuple[str, ...]
    basis: Basis
    low: Array  # of each input in training
    high: Array

    @property
    def width(self) -> int:
        return self.basis.width

    @property
    def entries(self) -> int:
        return self.basis.entries

    def parts(self) -> list[Parts]:
        return self.basis.parts([label(parse(text)) for text in self.inputs])

    def values(self, chunk: Chunk, averaging: bool) -> Piece:
        return self.basis.columns(input_values(map(parse, self.inputs), chunk))

    def warn_if_beyond(self, chunk: Chunk) -> None:
        """The message names no row, so that Python shows it once for any number of chunks."""
        if self.basis.beyond is None:
            return
        x, slack = input_values(map(parse, self.inputs), chunk), 1e-9 * (self.high - self.low)
        for at in np.flatnonzero(((x < self.low - slack) | (x > self.high + slack)).any(axis=0)):
            node = parse(self.inputs[at])
            shown = date_label if holds_dates(node, chunk) else "{:.10g}".format
            low, high = (shown(end[at]).removesuffix(" 00:00:00") for end in (self.low, self.high))
            warn(
                f"Some values of {label(node)!r} lie beyond the training range, {low} to {high}. "
                f"There {self.basis.beyond}, which the data never showed."
            )


def input_values(inputs: Iterable[Node], chunk: Chunk) -> Array:
    """A column for each of a basis's inputs."""
    return np.array([numbers(node, chunk) for node in inputs]).T


Factor: TypeAlias = Number | Dummies | Curve
