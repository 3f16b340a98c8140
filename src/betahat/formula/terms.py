"""R's algebra of terms: what `+ - : * / . ^` expand to (Wilkinson and Rogers 1973)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from betahat.errors import BetahatError
from betahat.formula.arithmetic import check_arithmetic, columns_in
from betahat.formula.bases import BASES, basis_call
from betahat.formula.syntax import (
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Negated,
    Node,
    Power,
    children,
    parse_formula,
    render,
    walk,
)

MOST_TERMS = 100_000
_WITHOUT_INVERSE = ("abs", "sin", "cos", "tan")

_Product: TypeAlias = frozenset[Node]  # empty for the intercept
_Sum: TypeAlias = dict[_Product, None]  # an ordered set


@dataclass(frozen=True)
class Terms:
    """A formula, expanded: products of variables in R's order, lowest degree first."""

    response: Node
    products: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    intercept: bool

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for product in self.products for variable in product))


@dataclass(frozen=True)
class Formula:
    response: Node
    right: Node

    @classmethod
    def parse(cls, text: str) -> Formula:
        response, right = parse_formula(text)
        check_arithmetic(inputs_of(response)[0] if is_call(response, "C") else response)
        if not columns_in(response):
            raise BetahatError(f"the response, {render(response)}, must use a column")
        if is_call(response, *_WITHOUT_INVERSE):
            raise BetahatError(
                f"{render(response)} has no inverse, so it can't be predicted in the response's "
                f"units; write I({render(response)}) to model it as it stands"
            )
        if isinstance(right, Chain) and right.rest[0][0] in (*COMPARISONS, "&", "|"):
            raise BetahatError(
                f"{right.rest[0][0]!r} doesn't join terms; put a condition inside I(), as in "
                "I(x > 3), and add a grouping variable as C(name)"
            )
        return cls(response, right)

    def __str__(self) -> str:
        return f"{render(self.response)} ~ {render(self.right)}"

    @property
    def has_dot(self) -> bool:
        return Dot() in walk(self.right)

    def expand(self, columns: Sequence[str] = ()) -> Terms:
        """`columns` are those that '.' may stand for."""
        offsets = [node for node in walk(self.right) if is_call(node, "offset")]
        taken = {name for node in (self.response, *offsets) for name in columns_in(node)}
        expansion = _Expansion([Name(name) for name in columns if name not in taken])
        products = [product for product in expansion.of(self.right) if product]
        if frozenset([self.response]) in products:
            raise BetahatError(f"{render(self.response)} is on both sides of '~'; remove one")
        ordered = [tuple(sorted(product, key=expansion.ranks.__getitem__)) for product in products]
        for product in ordered:
            if len(product) > 1 and any(is_call(variable, "offset") for variable in product):
                raise BetahatError(f"{':'.join(map(render, product))}: an offset can only be added")
        return Terms(
            self.response,
            tuple(sorted((p for p in ordered if not is_call(p[0], "offset")), key=len)),
            tuple(inputs_of(p[0])[0] for p in ordered if is_call(p[0], "offset")),
            expansion.intercept,
        )

    def mentioned(self) -> list[Node]:
        """Every variable that is written out, whether or not it is then subtracted."""
        expansion = _Expansion([])
        expansion.of(self.right)
        return list(expansion.ranks)


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def inputs_of(variable: Node) -> tuple[Node, ...]:
    """The arithmetic that a variable is made from: `log(x)`, for `poly(log(x), 3)`."""
    if not isinstance(variable, Call) or variable.function not in ("C", "offset", *BASES):
        return (variable,)
    if variable.function in BASES:
        return basis_call(variable).inputs
    allowed = {"ref"} if variable.function == "C" else set()
    if len(variable.arguments) != 1 or not {key for key, _ in variable.keywords} <= allowed:
        example = 'C(x) or C(x, ref="b")' if allowed else "offset(x)"
        raise BetahatError(f"{render(variable)} should look like {example}")
    return variable.arguments


@dataclass
class _Expansion:
    dot: list[Node]
    intercept: bool = True
    ranks: dict[Node, int] = field(default_factory=dict)  # variables by first appearance

    def of(self, node: Node, adding: bool = True) -> _Sum:
        match node:
            case Constant(0 | 1 as value):
                self.intercept = adding == bool(value)
                return {frozenset(): None} if value else {}
            case Dot():
                return {self._variable(name): None for name in self.dot}
            case Negated(operand):
                self.of(operand, not adding)
                return {}
            case Chain(first, rest) if rest[0][0] in "+-*/:":
                if rest[0][0] in "*/:" and _has_number(node):
                    raise BetahatError(f"write I({render(node)}) for arithmetic with a number")
                total = self.of(first, adding)
                for sign, operand in rest:
                    total = _combine(total, sign, self.of(operand, adding != (sign == "-")))
                return total
            case Power(base, exponent) if _is_sum_of_terms(base):
                return self._crossed(self.of(base, adding), exponent, node)
        return {self._variable(node): None}

    def _crossed(self, terms: _Sum, exponent: Node, node: Node) -> _Sum:
        degree = exponent.value if isinstance(exponent, Constant) else None
        if not isinstance(degree, float) or not degree.is_integer() or degree < 1:
            raise BetahatError(
                f"{render(node)}: cross terms to a whole power, or use I() for arithmetic"
            )
        total = terms
        for _ in range(min(int(degree), len(terms)) - 1):
            total = _interact(terms, total)
        return total

    def _variable(self, node: Node) -> _Product:
        if isinstance(node, Chain) and node.rest[0][0] == "|":
            raise BetahatError(
                f"({render(node)}): there are no random effects; add the variable as C(name), or "
                "name it as groups for clustered errors. For 'or', write I(a | b)"
            )
        if node not in self.ranks:
            for arithmetic in inputs_of(node):
                check_arithmetic(arithmetic)
                if not columns_in(arithmetic):
                    raise BetahatError(
                        f"the term {render(node)} uses no column; 1 and 0 are the only numbers "
                        "that can stand alone, and a column with an odd name needs backticks"
                    )
            self.ranks[node] = len(self.ranks)
        return frozenset([node])


def _is_sum_of_terms(base: Node) -> bool:
    """True for `(a + b)^2`; false for `x^2` and `(x - 2010)^2`, which are arithmetic."""
    return isinstance(base, Dot | Chain) and not _has_number(base)


def _has_number(node: Node) -> bool:
    return any(isinstance(operand, Constant) for operand in children(node))


def _combine(left: _Sum, sign: str, right: _Sum) -> _Sum:
    """May change `left`."""
    if sign == ":":
        return _interact(left, right)
    if sign == "-":
        for product in right:
            left.pop(product, None)
    elif sign == "/":
        left |= _interact({frozenset().union(*left): None}, right)
    else:
        left |= right | _interact(left, right) if sign == "*" else right
    _require_few(len(left), MOST_TERMS)
    return left


def _interact(left: _Sum, right: _Sum) -> _Sum:
    _require_few(len(left) * len(right), 4 * MOST_TERMS)  # a product is often made several times
    products = {first | second: None for first in left for second in right}
    _require_few(len(products), MOST_TERMS)
    return products


def _require_few(count: int, most: int) -> None:
    if count > most:
        raise BetahatError(
            f"the formula expands to about {count:,} terms, and the limit is {MOST_TERMS:,}; "
            "cross fewer variables, or pass the columns as an array"
        )
