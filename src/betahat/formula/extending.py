"""A design meets more rows: it gains their new levels, and old sums are told how to follow."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from betahat.formula.arithmetic import evaluate, numbers
from betahat.formula.bases.poly import Poly
from betahat.formula.building import filled_as_trained, training_columns, wanted_for
from betahat.formula.cleaning import (
    MISSING_LEVEL,
    indicator_name,
    missing_by_column,
    with_mass,
    without_rows,
)
from betahat.formula.coding import Coding, Term, needs_every_level
from betahat.formula.design import Design
from betahat.formula.factors import UNKNOWN, Curve, Dummies, Factor, Levels, Number
from betahat.formula.pieces import Parts
from betahat.formula.survey import Tally
from betahat.formula.syntax import Name, label, parse, render
from betahat.formula.tally import LevelMasses, Spread
from betahat.rows.tables import Chunk, Chunks, open_table

CONSTANT = -1
Combination: TypeAlias = dict[int, Fraction]  # multiples of columns, and of CONSTANT
_Polynomial: TypeAlias = dict[Any, Fraction]  # by sorted tuples of names


def survey_more(design: Design, data: Any) -> tuple[Chunks, Tally]:
    """One pass over further rows, for their levels and means."""
    chunks = open_table(data, wanted_for(design, training_columns(design)))
    return chunks, chunks.source.reduce(partial(_tally, design), Tally.merge) or Tally()


def extended(design: Design, tally: Tally, earlier_mass: float, coding: Coding) -> Design:
    """The design for all the rows so far. New levels and indicators go last; knots and fills stay.

    The neutral coding is about exact means, so its centres move with them.
    """
    extension = _Extension(design, tally, earlier_mass, coding)
    terms = tuple(
        replace(term, factors=tuple(extension.factor(term, f) for f in term.factors))
        for term in design.terms
    )
    gaps = (name for name in design.cleaning.fills if tally.summaries.get(("filled", name)))
    terms += tuple(t for t in map(indicator_term, gaps) if t.name not in design.term_names)
    classes = design.classes and extension.levels(design.classes)
    return replace(design, terms=terms, classes=classes).within_limits()


def indicator_term(name: str) -> Term:
    """The term that marks where a numeric column was filled."""
    variable = Name(indicator_name(name))
    return Term(label(variable), (Number(render(variable)),))


def filled_columns(design: Design) -> list[str]:
    """Those that have an indicator, or the level for a missing value."""
    levelled = {levels.name for levels in design.categories if MISSING_LEVEL in levels.labels}
    return [
        name
        for name in design.cleaning.fills
        if name in levelled or indicator_term(name).name in design.term_names
    ]


def with_centres_of(old: Design, new: Design) -> Design:
    """The new levels with the old centres, for where the old columns can't follow a move."""

    def merged(before: Term, after: Term) -> Term:
        pairs = zip(before.factors, after.factors)
        return replace(after, factors=tuple(b if isinstance(b, Dummies) else a for a, b in pairs))

    return replace(new, terms=(*map(merged, old.terms, new.terms), *new.terms[len(old.terms) :]))


def conversion(old: Design, new: Design) -> list[Combination] | None:
    """Each new column in terms of the old ones, for rows that had only the old levels.

    Columns are polynomials in numbers and levels' indicators, and are matched by exact Gaussian
    elimination. None if some new column lies outside the old ones' span.
    """
    same = {parts: at for at, parts in enumerate(old.columns)}
    if all(parts in same for parts in new.columns):
        return [{same[parts]: Fraction(1)} for parts in new.columns]
    expand = partial(_polynomial, _indicators(old, new))
    wanted = {parts: expand(parts) for parts in new.columns if parts not in same}
    span = _Span()
    if any(wanted.values()):
        known = [(CONSTANT, expand(())), *enumerate(map(expand, old.columns))]
        for column, polynomial in sorted(known, key=lambda pair: len(pair[1])):
            span.add(column, polynomial)
    found: Any = [
        {same[p]: Fraction(1)} if p in same else span.find(wanted[p]) for p in new.columns
    ]
    return None if None in found else found


def _tally(design: Design, chunk: Chunk) -> Tally:
    names = training_columns(design)
    chunk = filled_as_trained(design, names, chunk)
    masks = missing_by_column(chunk, names)
    complete = without_rows(chunk, masks.values())
    used, missing = with_mass(complete, design.roles), {n: int(m.sum()) for n, m in masks.items()}
    tally = Tally(len(used), len(chunk) - len(complete), Counter(missing))
    if not len(used):
        return tally
    mass = design.roles.mass(used)
    for name, mean in design.cleaning.fills.items():
        if mean is not None:
            tally.summaries["filled", name] = numbers(Name(indicator_name(name)), used).sum()
    for levels in filter(None, (*design.categories, design.classes)):
        column = evaluate(parse(levels.expression), used).as_categories()
        tally.summaries["levels", levels.expression] = LevelMasses.of(column, mass)
    for text in {text for term in design.terms for f in term.factors for text in _centred(f)}:
        tally.summaries["spread", text] = Spread.of(numbers(parse(text), used), mass)
    return tally


def _centred(factor: Factor) -> tuple[str, ...]:
    """The expressions whose means a factor may be formed about."""
    if isinstance(factor, Number):
        return (factor.expression,) if factor.alias else ()
    return factor.inputs if isinstance(factor, Curve) and isinstance(factor.basis, Poly) else ()


def _more_levels(levels: Levels, seen: LevelMasses, earlier_mass: float) -> Levels:
    """With the new levels last, and every share brought up to date."""
    labels = {str(level): level for level in levels.labels}
    masses = Counter(dict(zip(labels, (earlier_mass * levels.shares).tolist())))
    for level in seen.labels:
        known = level if (at := levels.position_of(level)) == UNKNOWN else levels.labels[at]
        labels.setdefault(str(known), known)
        masses[str(known)] += seen.masses[level]
    totals = np.array([masses[text] for text in labels])
    return Levels(levels.expression, tuple(labels.values()), totals / totals.sum())


class _Extension:
    def __init__(self, design: Design, tally: Tally, earlier_mass: float, coding: Coding) -> None:
        self._design, self._seen, self._mass = design, tally.summaries, earlier_mass
        self._neutral, self._levels = coding == "neutral", dict[str, Levels]()

    def levels(self, old: Levels) -> Levels:
        if (key := old.expression) not in self._levels:
            self._levels[key] = _more_levels(old, self._seen["levels", key], self._mass)
        return self._levels[key]

    def factor(self, term: Term, factor: Factor) -> Factor:
        if isinstance(factor, Dummies):
            return self._dummies(term, factor)
        if not self._neutral or not _centred(factor):
            return factor
        if isinstance(factor, Number):
            return replace(factor, centre=self._mean(factor.expression, factor.centre))
        basis: Any = factor.basis
        means = np.array(list(map(self._mean, factor.inputs, basis.centres)))
        return replace(factor, basis=replace(basis, centres=means * self._design.intercept))

    def _dummies(self, term: Term, factor: Dummies) -> Dummies:
        levels = self.levels(factor.levels)
        if not self._neutral or len(levels.labels) == len(factor.levels.labels):
            return replace(factor, levels=levels)
        rests = (self._design.terms[parent].factors for parent in term.parents)
        has_rest = len(term.factors) == 1 or any(_lacks(rest, levels) for rest in rests)
        if needs_every_level(levels, has_rest, self._design.intercept):
            return Dummies(levels, None)
        return Dummies(levels, 0, centred=len(term.factors) > 1)

    def _mean(self, expression: str, earlier: float) -> float:
        spread = self._seen["spread", expression]
        return float(earlier + (spread.mean - earlier) / (1 + self._mass / spread.weight))


def _lacks(factors: tuple[Factor, ...], levels: Levels) -> bool:
    return all(f.levels.expression != levels.expression for f in factors if isinstance(f, Dummies))


def _indicators(old: Design, new: Design) -> dict[str, _Polynomial]:
    """In the old rows a new level's indicator is 0, and the first level's is 1 less the others'."""
    added = new.terms[len(old.terms) :]  # the indicators of gaps, of which those rows had none
    known: dict[str, _Polynomial] = {term.name: {} for term in added}
    for before, after in zip(old.categories, new.categories):
        first, *others = (parts[0].name for parts in Dummies(after, None).parts())
        n_old = len(before.labels) - 1
        known[first] = {(): Fraction(1)} | {(name,): Fraction(-1) for name in others[:n_old]}
        known |= {name: {} for name in others[n_old:]}
    return known


def _polynomial(known: dict[str, _Polynomial], parts: Parts) -> _Polynomial:
    factors = []
    for part in parts:
        centred = dict(known.get(part.name, {(part.name,): Fraction(1)}))
        _add_to(centred, -Fraction(part.centre), {(): Fraction(1)})
        factors += [centred] * part.power
    return reduce(_times, factors, {(): Fraction(1)})


def _times(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    product: _Polynomial = defaultdict(Fraction)
    for left, a in first.items():
        for right, b in second.items():
            product[tuple(sorted(left + right))] += a * b
    return {names: multiple for names, multiple in product.items() if multiple}


def _add_to(total: dict[Any, Fraction], times: Fraction, more: dict[Any, Fraction]) -> None:
    for key, multiple in more.items():
        if value := total.pop(key, 0) + times * multiple:
            total[key] = value


@dataclass(eq=False)
class _Row:
    polynomial: _Polynomial
    columns: Combination  # that add up to it


class _Span:
    """Columns in echelon form: no two rows have the same highest monomial."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, ...], _Row] = {}

    def add(self, column: int, polynomial: _Polynomial) -> None:
        row = self._reduced(_Row(polynomial, {column: Fraction(1)}))
        if row.polynomial:
            self._rows[_highest(row)] = row

    def find(self, polynomial: _Polynomial) -> Combination | None:
        row = self._reduced(_Row(dict(polynomial), {}))
        return None if row.polynomial else {at: -times for at, times in row.columns.items()}

    def _reduced(self, row: _Row) -> _Row:
        while row.polynomial and (pivot := self._rows.get(highest := _highest(row))):
            times = -row.polynomial[highest] / pivot.polynomial[highest]
            _add_to(row.polynomial, times, pivot.polynomial)
            _add_to(row.columns, times, pivot.columns)
        return row


def _highest(row: _Row) -> tuple[str, ...]:
    return max(zip(map(len, row.polynomial), row.polynomial))[1]
