"""How each term's variables become factors: which levels get columns, and what is centred.

"reference"  R's coding. A product is centred where that changes nothing but the rounding, and
             is always reported without its centres.
"neutral"    For a standardised penalty: no origin or level is special.
"every level"  As "neutral", but two levels get two columns, so a later level only adds columns.
"literal"    R's coding, exactly as written, for a penalty with standardize=False.
"literal stream"  As "literal". This and "every level" are for online models: they take centres
             from the first row, which is the same however the rows are batched.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product as choices
from math import prod
from typing import Any, Literal, TypeAlias

import numpy as np

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError, listing
from betahat.formula.bases import AUTO, BASES, Seen, basis_call
from betahat.formula.factors import UNKNOWN, Curve, Dummies, Factor, Levels, Number, input_values
from betahat.formula.survey import Plan, Survey
from betahat.formula.syntax import Call, Constant, Node, Power, label, render
from betahat.formula.tally import Spread
from betahat.formula.terms import inputs_of, is_call
from betahat.rows.source import add
from betahat.rows.tables import Chunk

Coding: TypeAlias = Literal["reference", "neutral", "every level", "literal", "literal stream"]
_Product: TypeAlias = tuple[Node, ...]
_MOST_CENTRED_POWER = 20
_STREAMING = {"every level": "neutral", "literal stream": "literal"}


@dataclass(frozen=True, eq=False)
class Term:
    name: str
    factors: tuple[Factor, ...]
    parents: tuple[int, ...] = ()  # the terms with one variable fewer
    auto_name: str | None = None  # with auto for each basis's size, so that a setting can name it

    @cached_property
    def width(self) -> int:
        return prod(factor.width for factor in self.factors)

    @cached_property
    def entries(self) -> int:
        return prod(factor.entries for factor in self.factors)

    @property
    def expressions(self) -> Iterator[str]:
        """What its factors evaluate on the data."""
        for factor in self.factors:
            if isinstance(factor, Curve):
                yield from factor.inputs
            else:
                yield factor.levels.expression if isinstance(factor, Dummies) else factor.expression


def code_terms(survey: Survey, coding: Coding, intercept: bool) -> tuple[Term, ...]:
    coder = _Coder(survey, coding, intercept)
    return tuple(coder.term(product) for product in survey.plan.terms.products)


def levels_of(variable: Node, survey: Survey) -> Levels | None:
    if (seen := survey.levels(variable)) is None:
        return None
    masses = np.array([seen.masses[level] for level in seen.labels], np.float64)
    return Levels(render(inputs_of(variable)[0]), tuple(seen.labels), masses / masses.sum())


def needs_every_level(levels: Levels, has_rest: bool, intercept: bool) -> bool:
    """In the neutral coding. `has_rest`: whether the term without this factor is in the formula."""
    return len(levels.labels) != 2 or not has_rest or not intercept


class _Coder:
    def __init__(self, survey: Survey, coding: Coding, intercept: bool) -> None:
        self.survey, self.intercept, self.every_level = survey, intercept, coding == "every level"
        self.coding = _STREAMING.get(coding, coding)
        self.streaming = coding in _STREAMING
        products, variables = survey.plan.terms.products, survey.plan.terms.variables
        self.positions = {frozenset(product): at for at, product in enumerate(products)}
        self.levels = {v: levels for v in variables if (levels := levels_of(v, survey))}
        self.curves = {
            v: self._curve(v) for v in variables if isinstance(v, Call) and v.function in BASES
        }
        # Without an intercept, R gives the first categorical variable all of its levels.
        first = next(((p, v) for p in products for v in p if v in self.levels), None)
        self.stands_for_intercept = None if intercept else first
        self.shapes = {self._shape(product, {}) for product in products}
        if intercept:
            self.shapes.add(frozenset())

    def term(self, product: _Product) -> Term:
        centred = self._centred(product)
        factors = tuple(self._factor(product, v, v in centred) for v in product)
        smaller = (frozenset(product) - {variable} for variable in product)
        parents = tuple(sorted(self.positions[s] for s in smaller if s in self.positions))
        unsized = tuple(basis_call(v).sized(AUTO) if v in self.curves else v for v in product)
        return Term(
            _name(product), factors, parents, None if unsized == product else _name(unsized)
        )

    def _factor(self, product: _Product, variable: Node, centred: bool) -> Factor:
        if variable in self.curves:
            return self.curves[variable]
        if levels := self.levels.get(variable):
            reference = _reference(variable, levels)
            if self._has_all_levels(product, variable):
                return Dummies(levels, None)
            return Dummies(levels, reference, self.coding == "neutral" and len(product) > 1)
        if not centred:
            return Number(render(variable))
        base, power = self._as_power(variable)
        centre = self._centre(self.survey.spread(base))
        return Number(render(base), power, centre, self.coding == "reference", label(variable))

    def _centre(self, spread: Spread) -> float:
        if self.streaming:
            return spread.first
        return spread.mean if self.coding == "neutral" else spread.round_centre

    def _has_all_levels(self, product: _Product, variable: Node) -> bool:
        """R drops the reference level where the rest of the term is within an earlier term."""
        rest = frozenset(product) - {variable}
        if self.coding == "neutral":
            levels, has_rest = self.levels[variable], not rest or rest in self.positions
            return self.every_level or needs_every_level(levels, has_rest, self.intercept)
        if (product, variable) == self.stands_for_intercept:
            return True
        if not rest or rest in self.positions:
            return False
        earlier = self.survey.plan.terms.products[: self.positions[frozenset(product)]]
        return not any(rest.issubset(other) for other in earlier)

    def _centred(self, product: _Product) -> list[Node]:
        """The numbers whose origin doesn't matter, since all lower-order terms are present."""
        centred: list[Node] = []
        if self.coding == "literal" or (len(product) == 1 and self._as_power(product[0])[1] == 1):
            return centred
        for variable in product:
            if variable in self.levels or variable in self.curves:
                continue
            trial = [*centred, variable]
            lower = choices(*(range(self._as_power(v)[1] + 1) for v in trial))
            if all(self._shape(product, dict(zip(trial, p))) in self.shapes for p in lower):
                centred = trial
        return centred

    def _shape(self, product: _Product, powers: dict[Node, int]) -> frozenset[object]:
        """What identifies a term's columns, with the powers of some of its numbers lowered."""
        shape: set[object] = set()
        for variable in product:
            if variable in self.levels:
                shape.add(
                    (variable, self.coding != "neutral" and self._has_all_levels(product, variable))
                )
                continue
            base, power = self._as_power(variable)
            if lowered := powers.get(variable, power):
                # In x:x^2 two variables share a base; such a term matches no other.
                repeated = any(isinstance(s, tuple) and s[0] == base for s in shape)
                shape.add(object() if repeated else (base, lowered))
        return frozenset(shape)

    def _as_power(self, variable: Node) -> tuple[Node, int]:
        node = variable
        if self.coding == "reference" and isinstance(node, Call) and node.function == "I":
            node = node.arguments[0]
        match node:
            case Power(base, Constant(float(power))) if power in range(2, _MOST_CENTRED_POWER):
                return base, int(power)
        return variable, 1

    def _curve(self, variable: Call) -> Curve:
        call = basis_call(variable)
        spreads = [self.survey.spread(node) for node in call.inputs]
        centres = list(map(self._centre, spreads))
        origins = [spread.first if self.streaming else spread.low for spread in spreads]
        seen = Seen(
            low=np.array([spread.low for spread in spreads]),
            high=np.array([spread.high for spread in spreads]),
            centre=np.array(centres) * self.intercept,  # else a centre would be an assumption
            origin=np.array(origins) * (self.coding == "neutral"),
            deviation=np.array([spread.deviation for spread in spreads]),
            neutral=self.coding == "neutral",
            sample=lambda: self._sample(call.inputs),
            total=partial(self._total, call.inputs),
        )
        return Curve(tuple(map(render, call.inputs)), call.learn(seen), seen.low, seen.high)

    def _total(self, inputs: tuple[Node, ...], function: Callable[[Array], Ints]) -> Any:
        in_chunk = partial(_of_inputs, function, self.survey.plan, inputs)
        return self.survey.chunks.source.reduce(in_chunk, add)

    def _sample(self, inputs: tuple[Node, ...]) -> tuple[np.ndarray, np.ndarray]:
        chunk = self.survey.sample
        counts = self.survey.plan.roles.masses(chunk)[1]
        return input_values(inputs, chunk), np.ones(len(chunk)) if counts is None else counts


def _of_inputs(
    function: Callable[[Array], Ints], plan: Plan, inputs: tuple[Node, ...], chunk: Chunk
) -> Ints | None:
    return function(input_values(inputs, used)) if len(used := plan.usable(chunk)) else None


def _name(product: _Product) -> str:
    return ":".join(map(_term_label, product))


def _term_label(variable: Node) -> str:
    return render(Call("C", inputs_of(variable))) if is_call(variable, "C") else label(variable)


def _reference(variable: Node, levels: Levels) -> int:
    if not isinstance(variable, Call) or not variable.keywords:
        return 0
    asked = variable.keywords[0][1]
    text = (
        asked.value
        if isinstance(asked, Constant) and isinstance(asked.value, str)
        else label(asked)
    )
    position = levels.position_of(text)
    if position == UNKNOWN and isinstance(asked, Constant):
        position = levels.position_of(asked.value)  # ref=1 for the level "01"
    if position == UNKNOWN:
        raise BetahatError(
            f"{render(variable)}: {levels.name!r} has no level {text!r} in the rows used, only "
            f"{listing(map(str, levels.labels))}"
        )
    return position
