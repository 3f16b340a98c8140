"""Whether a term lies within a design, judged without the rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.formula.arithmetic import check_arithmetic, columns_in, numbers
from betahat.formula.design import Design
from betahat.formula.factors import Curve
from betahat.formula.syntax import Chain, Constant, Name, Node, parse, walk
from betahat.formula.terms import inputs_of, is_call
from betahat.rows.columns import Numbers
from betahat.rows.tables import Chunk


def is_spanned(name: str, design: Design) -> bool:
    """By a term of that name, by its categories or spline, or as a sum such as I(a + 2*b)."""
    parts, terms = _variables(name), list(map(_variables, design.term_names))
    categories = {levels.name for levels in design.categories}
    if any(parts <= term and term - parts <= categories for term in terms):
        return True
    try:
        node = parse(name)
    except BetahatError:
        return False
    inputs = {column for argument in inputs_of(node) for column in columns_in(argument)}
    if inputs <= categories:
        return any(inputs <= term for term in terms)
    is_plain = all(
        isinstance(part, Name | Constant | Chain) or is_call(part, "I") for part in walk(node)
    )
    splines = [term.factors[0] for term in design.terms if term.name.startswith("spline(")]
    straight = {factor.inputs[0] for factor in splines if isinstance(factor, Curve)}
    return (
        is_plain
        and all({column} in terms or column in straight for column in inputs)
        and _is_linear(node, inputs)
    )


def _variables(name: str) -> set[str]:
    return {part[2:-1] if part.startswith("C(") else part for part in name.split(":")}


def _is_linear(node: Node, inputs: set[str]) -> bool:
    """Tried on a line of made-up rows."""
    line = np.linspace(-1e6, 1e6, 8)
    columns: Any = {name: Numbers(line * (at + 1) + at) for at, name in enumerate(inputs)}
    try:
        check_arithmetic(node)
        values = numbers(node, Chunk(columns, range(8)))
    except BetahatError:
        return False
    return bool(abs(np.diff(values, 2)).max() <= 1e-9 * abs(values).max())
