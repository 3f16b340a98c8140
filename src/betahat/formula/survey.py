"""The first pass over a table: which rows can be used, and what each variable looks like.

Nothing here depends on the model, and no predictor's summary depends on the response's values.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.formula.arithmetic import columns_in, evaluate, numbers
from betahat.formula.bases import BASES
from betahat.formula.cleaning import (
    Cleaning,
    Roles,
    indicator_name,
    missing_by_column,
    with_mass,
    without_rows,
)
from betahat.formula.syntax import Name, Node, Power, walk
from betahat.formula.tally import LevelMasses, Spread
from betahat.formula.terms import Formula, Terms, inputs_of, is_call
from betahat.rows.blocks import spread_index, take_chosen
from betahat.rows.columns import Categories, Column, Numbers
from betahat.rows.tables import Chunk, Chunks, Wanted, open_table

SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Plan:
    """What a pass needs to know, small enough to send to a cluster."""

    terms: Terms
    roles: Roles
    cleaning: Cleaning = field(default_factory=Cleaning)
    classes: bool | None = None  # whether the response is to be classes; None if not yet known

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that the terms are made from."""
        return columns_of(self.terms.variables)

    @cached_property
    def unfillable(self) -> list[str]:
        return [*columns_of([self.terms.response, *self.terms.offsets]), *self.roles.columns]

    @cached_property
    def used(self) -> list[str]:
        return list(dict.fromkeys([*self.unfillable, *self.inputs]))

    @cached_property
    def described(self) -> set[Node]:
        """The numeric expressions whose centre or range some term may need."""
        products = self.terms.products
        variables = [v for p in products for v in p if len(p) > 1 or is_call(v, *BASES)]
        nodes = {node for variable in variables for node in inputs_of(variable)}
        powers = (n for v in self.terms.variables for i in inputs_of(v) for n in walk(i))
        return nodes | {power.base for power in powers if isinstance(power, Power)}

    def usable(self, chunk: Chunk) -> Chunk:
        chunk = self.cleaning.fill(chunk)
        complete = without_rows(chunk, missing_by_column(chunk, self.used).values())
        return with_mass(complete, self.roles)


@dataclass(eq=False)
class Tally:
    n_used: int = 0
    n_dropped: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    kinds: dict[str, str] = field(default_factory=dict)  # "number", "date", "boolean" or "text"
    summaries: dict[Any, Any] = field(default_factory=dict)  # see `_summaries`

    def merge(self, other: Tally) -> Tally:
        self.n_used += other.n_used
        self.n_dropped += other.n_dropped
        self.missing.update(other.missing)
        for name, kind in other.kinds.items():
            if self.kinds.setdefault(name, kind) != kind:
                raise BetahatError(
                    f"column {name!r} holds {kind} in some parts of the data and "
                    f"{self.kinds[name]} in others"
                )
        for key, summary in other.summaries.items():
            self.summaries[key] = (
                self.summaries[key] + summary if key in self.summaries else summary
            )
        return self


@dataclass(frozen=True, eq=False)
class Survey:
    formula: Formula
    chunks: Chunks
    plan: Plan
    tally: Tally
    filled: dict[str, int]  # how many values, for each column that had any to fill

    def spread(self, expression: Node) -> Spread:
        if (found := self.tally.summaries.get(("spread", expression))) is None:
            numbers(expression, self.sample)  # words the refusal of text
        return found  # type: ignore[return-value]

    def levels(self, variable: Node) -> LevelMasses | None:
        """None for a variable that is not categorical."""
        return self.tally.summaries.get(("levels", variable))

    def distinct(self, name: str) -> LevelMasses | Array:
        """The values of the groups or order column."""
        found = self.tally.summaries["distinct", name]
        return np.unique(np.concatenate(found)) if isinstance(found, list) else found

    @property
    def response_is_classes(self) -> bool:
        """Text, boolean, categorical, or nothing but 0 and 1."""
        return not self.tally.summaries.get("not 0 or 1")

    @cached_property
    def sample(self) -> Chunk:
        """All the used rows, or SAMPLE_ROWS of them from all over the data."""
        total = self.chunks.n_rows
        chosen = spread_index(total, SAMPLE_ROWS * total // self.tally.n_used)
        thinned = self.chunks.source.flat_map(partial(take_chosen, chosen))
        return Chunk.stack(list(thinned.each(self.plan.usable)))


def columns_of(variables: Sequence[Node]) -> list[str]:
    names = (name for v in variables for node in inputs_of(v) for name in columns_in(node))
    return list(dict.fromkeys(names))


def wanted_by(formulas: Sequence[Formula], roles: Roles, classes: bool | None = None) -> Wanted:
    """The columns to read. Labels may be numbers or text, or a mixture of them."""
    names, labels = list(roles.columns), {roles.groups} if roles.groups else set()
    arithmetic: set[str] = set()
    for formula in formulas:
        terms = formula.expand()
        in_use = [terms.response, *terms.variables, *terms.offsets]
        written = columns_of([terms.response, *formula.mentioned()])
        names += written
        labels.update(written)
        arithmetic.update(columns_of([v for v in in_use[bool(classes) :] if not _is_labels(v)]))
    everything = any(formula.has_dot for formula in formulas)
    labels -= arithmetic | {roles.weights, roles.counts, roles.order}
    return Wanted(tuple(dict.fromkeys(names)), everything, labels=frozenset(labels))


def survey(
    formula: Formula, data: Any, roles: Roles, missing: str = "drop", classes: bool | None = None
) -> Survey:
    if missing not in ("drop", "fill"):
        raise BetahatError(f"missing must be 'drop' or 'fill', not {missing!r}")
    chunks = open_table(data, wanted_by([formula], roles, classes))
    if roles.order:
        chunks.source.refuse_order()
    if not chunks.n_rows:
        raise BetahatError("the data has no rows")
    terms = formula.expand([name for name in chunks.names if name not in roles.columns])
    plan, filled = Plan(terms, roles, classes=classes), dict[str, int]()
    if missing == "fill":
        plan, filled = _with_fills(plan, chunks)
    tally = chunks.source.reduce(partial(_tally, plan), Tally.merge) or Tally()
    if not tally.n_used:
        raise BetahatError(_why_no_rows(plan, tally, chunks.n_rows))
    return Survey(formula, chunks, plan, tally, filled)


def emptiest(tally: Tally) -> str:
    return ", ".join(f"{name!r} ({count:,})" for name, count in tally.missing.most_common(5))


def _why_no_rows(plan: Plan, tally: Tally, n_rows: int) -> str:
    if tally.n_dropped < n_rows:
        return "no rows are left: every complete row has a weight or count of zero"
    fillable = any(name not in plan.unfillable for name in tally.missing)
    return (
        f"no rows are left: each of the {n_rows:,} misses a value. The emptiest columns are "
        f"{emptiest(tally)}" + ('; leave them out, or use missing="fill"' if fillable else "")
    )


def _tally(plan: Plan, chunk: Chunk) -> Tally:
    kinds = {
        name: kind
        for name in plan.used
        if name in chunk.columns and (kind := _kind(chunk.columns[name]))  # indicators come next
    }
    chunk = plan.cleaning.fill(chunk)
    masks = missing_by_column(chunk, plan.used)
    complete = without_rows(chunk, masks.values())
    used = with_mass(complete, plan.roles)
    missing = Counter({name: int(mask.sum()) for name, mask in masks.items()})
    if not len(used):
        return Tally(0, len(chunk) - len(complete), missing)
    return Tally(len(used), len(chunk) - len(complete), missing, kinds, _summaries(plan, used))


def _summaries(plan: Plan, chunk: Chunk) -> dict[Any, Any]:
    """Values that merge with +, keyed by what they summarise."""
    mass, response, found = plan.roles.mass(chunk), plan.terms.response, dict[Any, Any]()
    for variable in (response, *plan.terms.variables):
        if is_call(variable, "C") or (isinstance(variable, Name) and _is_text(variable, chunk)):
            column = evaluate(inputs_of(variable)[0], chunk).as_categories()
            found["levels", variable] = LevelMasses.of(column, mass)
    if ("levels", response) not in found and plan.classes is not False:
        y = numbers(response, chunk)
        found["not 0 or 1"] = 0 if plan.classes else np.count_nonzero((y != 0) & (y != 1))
        if not found["not 0 or 1"]:
            found["levels", response] = LevelMasses.of(Numbers(y).as_categories(), mass)
    for node in plan.described:
        if not _is_text(node, chunk) or _kind(chunk.columns[columns_in(node)[0]]) == "boolean":
            found["spread", node] = Spread.of(numbers(node, chunk), mass)
    for name in filter(None, (plan.roles.groups, plan.roles.order)):
        labels = chunk.columns[name]
        if isinstance(labels, Numbers):
            found["distinct", name] = [np.unique(labels.values)]
        else:
            found["distinct", name] = LevelMasses.of(labels, None)
    return found


def _is_labels(variable: Node) -> bool:
    """True for C(x); false for C(month(x)), which computes with x first."""
    return is_call(variable, "C") and isinstance(inputs_of(variable)[0], Name)


def _is_text(node: Node, chunk: Chunk) -> bool:
    return isinstance(node, Name) and isinstance(chunk.columns[node.name], Categories)


def _kind(column: Column) -> str | None:
    """None for a column with nothing in it, whose type is then only a guess."""
    if not len(column) or (column.take(slice(1)).missing()[0] and column.missing().all()):
        return None
    if isinstance(column, Numbers):
        return "date" if column.is_date else "number"
    return "boolean" if isinstance(column.labels[0], bool) else "text"


def _with_fills(plan: Plan, chunks: Chunks) -> tuple[Plan, dict[str, int]]:
    """One more pass, for the means. Each numeric column that needed one gains an indicator term."""
    names = [name for name in plan.inputs if name not in plan.unfillable]
    tally = chunks.source.reduce(partial(_tally_gaps, plan, names), Tally.merge) or Tally()
    numeric = set(columns_of([v for v in plan.terms.variables if not _is_labels(v)]))
    fills: dict[str, float | None] = {}
    for name in names:
        if tally.n_used and tally.missing[name] == tally.n_used:
            raise BetahatError(f"column {name!r} has no values to fill from; leave it out")
        spread = tally.summaries.get(name) if name in numeric else None
        fills[name] = spread.mean if spread else None
    filled = {name: tally.missing[name] for name in names if tally.missing[name]}
    indicators = [(Name(indicator_name(name)),) for name in filled if fills[name] is not None]
    products = tuple(sorted([*plan.terms.products, *indicators], key=len))
    terms = Terms(plan.terms.response, products, plan.terms.offsets, plan.terms.intercept)
    return Plan(terms, plan.roles, Cleaning(fills), plan.classes), filled


def _tally_gaps(plan: Plan, names: list[str], chunk: Chunk) -> Tally:
    complete = without_rows(chunk, missing_by_column(chunk, plan.unfillable).values())
    chunk = with_mass(complete, plan.roles)
    masks, mass = missing_by_column(chunk, names), plan.roles.mass(chunk)
    tally = Tally(len(chunk), missing=Counter({name: int(m.sum()) for name, m in masks.items()}))
    for name in names:
        present = ~masks[name] if name in masks else slice(None)
        if not _is_text(Name(name), chunk) and len(values := numbers(Name(name), chunk)[present]):
            tally.summaries[name] = Spread.of(values, None if mass is None else mass[present])
    return tally
