"""Coefficients of centred powers and products, restated for ordinary ones (binomial theorem)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product as choices
from math import comb, prod
from typing import Any

import numpy as np

from betahat.formula.pieces import Part, Parts, column_name


@dataclass(frozen=True, eq=False)
class Restatement:
    """A linear map from the fitted [intercept, columns] to the reported ones.

    Every column keeps its place and its own coefficient; an expanded one also adds multiples of
    that to lower-order columns, which are appended if the design lacks them.
    """

    names: Sequence[str]
    spills: tuple[tuple[int, int, Fraction], ...] = ()  # to, from, multiple

    def apply(self, values: Any) -> Any:
        """Map values with a row per fitted column. Exact, if they are Fractions."""
        if not self.spills:
            return values
        result = np.zeros((len(self.names), *values.shape[1:]), values.dtype)
        result[: len(values)] = values
        for target, source, multiple in self.spills:
            result[target] += values[source] * (
                multiple if values.dtype == object else float(multiple)
            )
        return result


def restatement(columns: Sequence[Parts], aliases: dict[str, str], expand: bool) -> Restatement:
    """Remove the hidden centres, or with `expand` all of them. `aliases` rename parts."""
    if not any(part.centre and (expand or part.hidden) for parts in columns for part in parts):
        return Restatement(["intercept", *map(column_name, columns)])
    expansions = [list(_expanded(parts, expand)) for parts in [(), *columns]]
    reported = [expansion[0][0] for expansion in expansions]
    positions: dict[frozenset[Any], int] = {}
    for position, parts in enumerate(reported):
        positions.setdefault(_identity(parts), position)
    spills = []
    for source, expansion in enumerate(expansions):
        for parts, multiple in expansion[1:]:
            target = positions.setdefault(_identity(parts), len(reported))
            if target == len(reported):
                reported.append(parts)
            spills.append((target, source, multiple))
    renamed = (tuple(Part(aliases.get(str(p), str(p))) for p in parts) for parts in reported)
    return Restatement(
        [column_name(parts) for parts in (renamed if aliases else reported)], tuple(spills)
    )


def _expanded(parts: Parts, everything: bool) -> Iterator[tuple[Parts, Fraction]]:
    """The column as a sum of multiples of others, the highest order first."""
    if not any(part.centre and (everything or part.hidden) for part in parts):
        yield parts, Fraction(1)
        return
    for chosen in choices(*(_binomial(part, everything) for part in parts)):
        lower = tuple(part for part, _ in chosen if part.power)
        yield lower, Fraction(prod(multiple for _, multiple in chosen))


def _binomial(part: Part, everything: bool) -> list[tuple[Part, Fraction]]:
    if not part.centre or not (everything or part.hidden):
        return [(part, Fraction(1))]
    shift = -Fraction(part.centre)
    return [
        (
            replace(part, power=power, centre=0.0),
            comb(part.power, power) * shift ** (part.power - power),
        )
        for power in range(part.power, -1, -1)
    ]


def _identity(parts: Parts) -> frozenset[Any]:
    powers: Counter[tuple[str, float]] = Counter()
    for part in parts:
        powers[part.name, part.centre] += part.power
    return frozenset(powers.items())
