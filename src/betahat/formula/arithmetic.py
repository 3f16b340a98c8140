"""The arithmetic inside a formula: evaluating it on columns, and undoing it on a response."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array, Mask
from betahat.errors import BetahatError, listing
from betahat.formula.calendar import PARTS, date_part
from betahat.formula.syntax import (
    Call,
    Chain,
    Constant,
    Name,
    Negated,
    Node,
    Power,
    children,
    label,
    render,
    walk,
)
from betahat.rows.columns import Categories, Column, Numbers
from betahat.rows.tables import Chunk

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": np.asarray,
    "abs": np.abs,
    **{f.__name__: f for f in (np.log, np.log2, np.log10, np.log1p, np.exp, np.sqrt)},
    **{f.__name__: f for f in (np.sin, np.cos, np.tan, np.tanh)},
    **{name: partial(date_part, name) for name in PARTS},
}
# A prediction can fall outside a function's range; it then maps to the nearest possible response.
_INVERSES: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda z: 10.0**z,
    "log1p": np.expm1,
    "exp": lambda z: np.log(np.maximum(z, 0)),
    "sqrt": lambda z: np.maximum(z, 0) ** 2,
    "tanh": lambda z: np.arctanh(np.clip(z, -1, 1)),
}
_OPERATORS: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_OPPOSITES = {"+": "-", "-": "+", "*": "/", "/": "*"}


def columns_in(node: Node) -> list[str]:
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Name)))


def check_arithmetic(node: Node) -> None:
    """Refuse what can't be evaluated, before any data is read."""
    for part in walk(node):
        if isinstance(part, Call) and part.function not in FUNCTIONS:
            raise BetahatError(
                f"{render(part)}: {part.function!r} is not a function that can stand here; the "
                f"functions are {', '.join(FUNCTIONS)}, and a whole term may be C(), offset() or a "
                "basis such as poly()"
            )
        if isinstance(part, Call) and (len(part.arguments) != 1 or part.keywords):
            raise BetahatError(f"{render(part)}: {part.function} takes exactly one argument")
        if render(part) == "." or (isinstance(part, Chain) and part.rest[0][0] == ":"):
            raise BetahatError(
                f"{render(node)}: '.' and ':' build terms, and can't be used in arithmetic"
            )


def evaluate(node: Node, chunk: Chunk) -> Column:
    """A column as it is; anything else as finite numbers."""
    if isinstance(node, Name):
        return chunk.columns[node.name]
    return Numbers(numbers(node, chunk))


def numbers(node: Node, chunk: Chunk) -> Array:
    if isinstance(node, Name):
        return _floats(chunk.columns[node.name], node.name)
    if not len(chunk):  # a column with no values has no type to check
        return np.empty(0)
    with np.errstate(all="ignore"):
        values = np.broadcast_to(_compute(node, chunk), len(chunk))
    if not (finite := np.isfinite(values)).all():
        row = int(finite.argmin())
        inputs = [(name, chunk.columns[name]) for name in columns_in(node)]
        causes = [f"{name} is {c.values[row]:g}" for name, c in inputs if isinstance(c, Numbers)]
        raise BetahatError(
            f"{render(node)} has no finite value in {chunk.where(row)}"
            f"{', where ' + ' and '.join(causes) if causes else ''}; drop the row or change the "
            "term"
        )
    return values


@np.errstate(all="ignore")
def is_defined(node: Node, chunk: Chunk) -> Mask:
    """The rows for which `numbers` has a value."""
    return np.broadcast_to(np.isfinite(_compute(node, chunk)), len(chunk))


def holds_dates(node: Node, chunk: Chunk) -> bool:
    column = chunk.columns[node.name] if isinstance(node, Name) else None
    return isinstance(column, Numbers) and column.is_date


def constant_value(node: Node) -> float:
    """The value of arithmetic that uses no column."""
    check_arithmetic(node)
    if columns_in(node):
        raise BetahatError(f"expected a number, not {label(node)!r}")
    return float(numbers(node, Chunk({}, range(1), lambda _: "the formula"))[0])


def undo(response: Node, values: Array) -> Array:
    """Predictions of `response` in the units of what is inside it: y, for log(y + 1)."""
    while step := _outermost_step(response):
        response, inverse = step
        with np.errstate(all="ignore"):
            values = inverse(values)
    return values


def innermost(response: Node) -> Node:
    """What `undo` arrives at."""
    step = _outermost_step(response)
    return innermost(step[0]) if step else response


def _outermost_step(node: Node) -> tuple[Node, Callable[[Array], Array]] | None:
    """The inner part, and the monotone function that recovers it. `I(...)` is left as written."""
    if isinstance(node, Call) and node.function in _INVERSES:
        return node.arguments[0], _INVERSES[node.function]
    if isinstance(node, Negated):
        return node.operand, np.negative
    if not isinstance(node, Chain) or node.rest[-1][0] not in _OPPOSITES:
        return None
    sign, right = node.rest[-1]
    left = Chain(node.first, node.rest[:-1]) if len(node.rest) > 1 else node.first
    if not columns_in(right):
        return left, lambda z: _OPERATORS[_OPPOSITES[sign]](z, constant_value(right))
    if not columns_in(left) and sign in "+*":
        return right, lambda z: _OPERATORS[_OPPOSITES[sign]](z, constant_value(left))
    if not columns_in(left) and sign == "-":
        return right, lambda z: constant_value(left) - z
    return None


def _floats(column: Column, name: str) -> Array:
    if isinstance(column, Numbers):
        return column.values.astype(np.float64, copy=False)
    if text := [level for level in column.labels if isinstance(level, str)]:
        raise BetahatError(
            f"column {name!r} holds text ({listing(text, 3)}) where numbers are needed; convert "
            "it to numbers, or use it on its own as a category"
        )
    return np.array([*column.labels, np.nan], np.float64)[column.codes]


def _compute(node: Node, chunk: Chunk) -> Any:
    match node:
        case Name(name):
            return _floats(chunk.columns[name], name)
        case Constant(float(value)):
            return np.float64(value)
        case Chain(Name(name), ((sign, Constant(str(text))),)) if holds_dates(Name(name), chunk):
            return _compute(Chain(Name(name), ((sign, Constant(_days(text))),)), chunk)
        case Chain(Name(name), (("==" | "!=" as sign, Constant(str(text))),)):
            column: Categories = chunk.columns[name].as_categories()
            matches = np.array([str(level) == text for level in column.labels] + [False])
            return (matches[column.codes] == (sign == "==")).astype(np.float64)
        case Chain(first, rest):
            total = _compute(first, chunk)
            for operator, operand in rest:
                other = _compute(operand, chunk)
                result = _OPERATORS[operator](total, other)
                # A comparison must not turn an undefined total into a plain 0.
                undefined = result.dtype == bool and np.isnan(total + 0.0 * np.sign(other))
                total = np.where(undefined, np.nan, result) if result.dtype == bool else result
            return total
        case Call(function, (argument,)) if function in PARTS and not holds_dates(argument, chunk):
            raise BetahatError(
                f"{render(node)}: {function} needs a column of dates, and {label(argument)!r} is "
                "not one; write its values as dates, such as 2024-01-31"
            )
        case Call(function):
            return FUNCTIONS[function](_compute(children(node)[0], chunk))
        case Negated(operand):
            return -_compute(operand, chunk)
        case Power(base, exponent):
            return _compute(base, chunk) ** _compute(exponent, chunk)
    raise BetahatError(
        f"{render(node)} is text, which can only be compared with a column of text or dates, as in "
        'I(region == "EU")'
    )


def _days(text: str) -> float:
    try:
        return float((np.datetime64(text) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    except ValueError:
        raise BetahatError(f'"{text}" is not a date; write it as "2024-01-31"') from None
