"""Formula text to a tree, and back. Nothing in a formula is ever run as Python.

One grammar, with R's precedence, serves both terms and arithmetic: what `a*b` means is decided
later, by whether it stands inside a function.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn, TypeAlias

from betahat.errors import BetahatError

MOST_CHARACTERS = 1_000_000
MOST_NESTING = 40

COMPARISONS = ("<=", ">=", "==", "!=", "<", ">")
# From loosest to tightest. A sign binds tighter than these, and a power tighter still.
_LEVELS = (("|",), ("&",), COMPARISONS, ("+", "-"), ("*", "/"), (":",))
_NAME = r"(?:[^\W\d]|\.+[^\W\d])[\w.]*"
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{_NAME})
    |`(?P<quoted>(?:[^`]|``)+)`|(?P<text>"[^"]*"|'[^']*')|(?P<symbol>\*\*|[<>=!]=|[-+*/:^()~,=<>&|.]))""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Constant:
    value: float | str


@dataclass(frozen=True)
class Dot:
    """Every column that has no other role."""


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True)
class Chain:
    """first, then each (operator, operand) from left to right. Flat, so length costs no depth."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


@dataclass(frozen=True)
class Negated:
    operand: Node


@dataclass(frozen=True)
class Power:
    base: Node
    exponent: Node


Node: TypeAlias = Name | Constant | Dot | Call | Chain | Negated | Power


def parse_formula(text: str) -> tuple[Node, Node]:
    """The two sides of `response ~ terms`."""
    if not isinstance(text, str) or "~" not in text:
        raise BetahatError(f"a formula is text such as 'y ~ x + z', not {repr(text)[:80]}")
    parser = _Parser(text)
    response = parser.expression()
    parser.expect("~")
    terms = parser.expression()
    parser.expect("")
    return response, terms


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("")
    return node


def render(node: Node) -> str:
    """One spelling for each tree, which parses back to it."""
    match node:
        case Name(name):
            return name if re.fullmatch(_NAME, name) else f"`{name.replace('`', '``')}`"
        case Constant(str(text)):
            return f"'{text}'" if '"' in text else f'"{text}"'
        case Constant(value):
            return repr(float(value)).removesuffix(".0")
        case Call(function, arguments, keywords):
            named = (f"{key}={render(value)}" for key, value in keywords)
            return f"{function}({', '.join([*map(render, arguments), *named])})"
        case Negated(operand):
            return "-" + _bracketed(operand, node)
        case Power(base, exponent):
            return f"{_bracketed(base, node)}^{_bracketed(exponent, node)}"
        case Chain(first, rest):
            gap = "" if rest[0][0] in "*/:" else " "
            others = (f"{gap}{sign}{gap}{_bracketed(operand, node)}" for sign, operand in rest)
            return _bracketed(first, node) + "".join(others)
    return "."


def label(node: Node) -> str:
    """As `render`, but a column on its own needs no backticks."""
    return node.name if isinstance(node, Name) else render(node)


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Call(_, arguments, keywords):
            return (*arguments, *(value for _, value in keywords))
        case Chain(first, rest):
            return (first, *(operand for _, operand in rest))
        case Negated(operand):
            return (operand,)
        case Power(base, exponent):
            return (base, exponent)
    return ()


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def rewrite(node: Node, change: Callable[[Node], Node]) -> Node:
    """The tree with `change` applied to every node, leaves first."""
    match node:
        case Call(function, arguments, keywords):
            named = tuple((key, rewrite(value, change)) for key, value in keywords)
            node = Call(function, tuple(rewrite(a, change) for a in arguments), named)
        case Chain(first, rest):
            others = tuple((sign, rewrite(operand, change)) for sign, operand in rest)
            node = Chain(rewrite(first, change), others)
        case Negated(operand):
            node = Negated(rewrite(operand, change))
        case Power(base, exponent):
            node = Power(rewrite(base, change), rewrite(exponent, change))
    return change(node)


def _tightness(node: Node) -> int:
    if isinstance(node, Chain):
        return next(level for level, signs in enumerate(_LEVELS) if node.rest[0][0] in signs)
    return len(_LEVELS) + (0 if isinstance(node, Negated) else 1 if isinstance(node, Power) else 2)


def _bracketed(node: Node, parent: Node) -> str:
    return f"({render(node)})" if _tightness(node) <= _tightness(parent) else render(node)


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise BetahatError(f"the formula is over {MOST_CHARACTERS:,} characters long; use '.'")
        self.text, self.depth, self.at = text.rstrip(), 0, 0
        self.tokens: list[tuple[str, str, int]] = []  # kind, text, position
        position = 0
        while position < len(self.text):
            if not (found := _TOKEN.match(self.text, position)):
                self._fail("this can't be read", position)
            kind = str(found.lastgroup)
            self.tokens.append(
                (
                    kind,
                    found[kind].replace("**", "^") if kind == "symbol" else found[kind],
                    position,
                )
            )
            position = found.end()
        self.tokens += [("symbol", "", position)] * 2

    def expression(self, level: int = 0) -> Node:
        if level == len(_LEVELS):
            return self._signed()
        first, rest = self.expression(level + 1), []
        while (sign := self._accept(*_LEVELS[level])) is not None:
            rest.append((sign, self.expression(level + 1)))
        return Chain(first, tuple(rest)) if rest else first

    def expect(self, symbol: str) -> None:
        if self._accept(symbol) is None:
            self._fail(f"expected {symbol!r}" if symbol else "expected an operator such as '+'")

    def _signed(self) -> Node:
        self.depth += 1
        if self.depth > MOST_NESTING:
            self._fail(f"it is nested more than {MOST_NESTING} deep")
        if sign := self._accept("+", "-"):
            node = Negated(self._signed()) if sign == "-" else self._signed()
        else:
            node = self._atom()
            if self._accept("^"):
                node = Power(node, self._signed())
        self.depth -= 1
        return node

    def _atom(self) -> Node:
        if self._accept("."):
            return Dot()
        if self._accept("("):
            node = self.expression()
            self.expect(")")
            return node
        kind, text, _ = self.tokens[self.at]
        if kind == "symbol" or (kind == "number" and float(text) == float("inf")):
            self._fail("expected a column, a number or '('")
        self.at += 1
        if kind in ("number", "text"):
            return Constant(float(text) if kind == "number" else text[1:-1])
        if kind == "name" and self._accept("("):
            return self._call(text)
        return Name(text.replace("``", "`"))

    def _call(self, function: str) -> Call:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not self._accept(")"):
            if (arguments or keywords) and not self._accept(","):
                self._fail("expected ',' or ')'")
            kind, key, _ = self.tokens[self.at]
            if kind == "name" and self.tokens[self.at + 1][:2] == ("symbol", "="):
                self.at += 2
                keywords.append((key, self.expression()))
            else:
                arguments.append(self.expression())
        return Call(function, tuple(arguments), tuple(keywords))

    def _accept(self, *symbols: str) -> str | None:
        kind, text, _ = self.tokens[self.at]
        if kind != "symbol" or text not in symbols:
            return None
        self.at += 1
        return text

    def _fail(self, problem: str, position: int | None = None) -> NoReturn:
        rest = self.text[self.tokens[self.at][2] if position is None else position :].strip()
        where = f"at {rest[:30]!r}" if rest else "at its end"
        raise BetahatError(
            f"the formula has a mistake {where}: {problem}. A column name with spaces or signs "
            "needs backticks, as in `body mass (g)`"
        )
