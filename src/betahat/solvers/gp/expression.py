"""Kernel expressions, such as "rbf + rbf * periodic(period=1)": parsed, never evaluated."""

import ast
from dataclasses import dataclass
from itertools import product

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError, suggestion

SETTINGS = {
    "rbf": ("variance", "length_scale"),
    "matern12": ("variance", "length_scale"),
    "matern32": ("variance", "length_scale"),
    "matern52": ("variance", "length_scale"),
    "rational_quadratic": ("variance", "length_scale", "alpha"),
    "periodic": ("variance", "length_scale", "period"),
    "linear": ("variance",),
}
PER_INPUT = ("length_scale", "period")
MOST_PARTS = 16
MOST_TERMS = 64
MOST_CHARACTERS = 1_000_000
_EXAMPLE = "as in 'rbf + rbf * periodic(period=1)'"

Terms = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Part:
    """One named kernel, and where its settings lie in the expression's values."""

    name: str
    slots: dict[str, slice]


@dataclass(frozen=True, eq=False)
class Expression:
    parts: tuple[Part, ...]
    terms: Terms  # brackets multiplied out: a sum of products of numbered parts
    template: str  # the expression as written, with {} for each part
    values: Array  # NaN where the evidence is to choose

    def text(self) -> str:
        """The expression with every value spelt out, to the last digit."""
        return self.template.format(*map(self._spell, self.parts))

    def _spell(self, part: Part) -> str:
        values = {setting: self.values[slot].tolist() for setting, slot in part.slots.items()}
        settings = (f"{key}={v[0] if len(v) == 1 else v}" for key, v in values.items())
        return f"{part.name}({', '.join(settings)})"


def parse(text: str, n_inputs: int) -> Expression:
    """Read an expression. A product has one variance: that of its other factors is 1."""
    if not isinstance(text, str):
        raise BetahatError(f"kernel must be text, {_EXAMPLE}, not a {type(text).__name__}")
    if len(text) > MOST_CHARACTERS:
        raise BetahatError(f"the kernel is over {MOST_CHARACTERS:,} characters long; shorten it")
    reader = _Reader(n_inputs)
    try:
        terms, template = reader.read(ast.parse(" ".join(text.split()), mode="eval").body)
    except BetahatError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise BetahatError(
            f"can't read the kernel {text[:80]!r}; join kernels with + and *, {_EXAMPLE}"
        ) from None
    return Expression(tuple(reader.parts), terms, template, np.array(reader.values))


class _Reader:
    def __init__(self, n_inputs: int) -> None:
        self.n_inputs = n_inputs
        self.parts: list[Part] = []
        self.values: list[float] = []

    def read(self, node: ast.expr) -> tuple[Terms, str]:
        match node:
            case ast.BinOp(left, ast.Add(), right):
                (first, left_text), (second, right_text) = self.read(left), self.read(right)
                return first + second, f"{left_text} + {right_text}"
            case ast.BinOp(op=ast.Mult()):
                return self._product(_factors(node))
            case ast.Name(name):
                return self._part(name, [])
            case ast.Call(ast.Name(name), [], keywords):
                return self._part(name, keywords)
        raise BetahatError(
            f"{ast.unparse(node)[:80]!r} is not a kernel; use only kernels' names, +, *, brackets "
            f"and named settings, {_EXAMPLE}"
        )

    def _product(self, nodes: list[ast.expr]) -> tuple[Terms, str]:
        factors = [self.read(node) for node in nodes]
        sums = [terms for terms, _ in factors]
        if np.prod([len(terms) for terms in sums]) > MOST_TERMS:
            raise BetahatError(f"the kernel multiplies out to over {MOST_TERMS} terms; simplify it")
        variances = [self.parts[s[0][0]].slots["variance"].start for s in sums if len(s) == 1]
        unset = [index for index in variances if np.isnan(self.values[index])]
        for index in unset[1:] if len(unset) == len(factors) else unset:
            self.values[index] = 1.0
        text = " * ".join(text if len(terms) == 1 else f"({text})" for terms, text in factors)
        return tuple(sum(choice, ()) for choice in product(*sums)), text

    def _part(self, name: str, keywords: list[ast.keyword]) -> tuple[Terms, str]:
        if name not in SETTINGS:
            raise BetahatError(f"there is no kernel {name[:80]!r}; {suggestion(name, SETTINGS)}")
        if len(self.parts) == MOST_PARTS:
            raise BetahatError(f"the kernel has more than {MOST_PARTS} parts; simplify it")
        given: dict[str, ast.expr] = {}
        for keyword in keywords:
            setting = keyword.arg or "**"
            if setting not in SETTINGS[name]:
                hint = suggestion(setting, SETTINGS[name])
                raise BetahatError(f"the kernel {name} has no setting {setting[:80]!r}; {hint}")
            if given.setdefault(setting, keyword.value) is not keyword.value:
                raise BetahatError(f"the kernel {name} is given {setting} twice; keep one")
        slots = {}
        for setting in SETTINGS[name]:
            size = self.n_inputs if setting in PER_INPUT else 1
            slots[setting] = slice(len(self.values), len(self.values) + size)
            node = given.get(setting)
            self.values += [np.nan] * size if node is None else _numbers(node, name, setting, size)
        self.parts.append(Part(name, slots))
        return ((len(self.parts) - 1,),), "{}"


def _factors(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    return [node]


def _numbers(node: ast.expr, name: str, setting: str, size: int) -> list[float]:
    if not isinstance(node, ast.List | ast.Tuple):
        return [_number(node, name, setting)] * size
    if len(node.elts) != size:
        wanted = f"one number, or one per input ({size})" if setting in PER_INPUT else "one number"
        raise BetahatError(f"{setting} of {name} has {len(node.elts)} values; give {wanted}")
    return [_number(element, name, setting) for element in node.elts]


def _number(node: ast.expr, name: str, setting: str) -> float:
    match node:
        case ast.Name("inf") if setting == "length_scale":  # the input is ignored
            return np.inf
        case ast.Constant(int() | float() as value) if value is not True and 1e-250 < value < 1e250:
            return float(value)
    raise BetahatError(
        f"{setting} of {name} must be a positive number, not {ast.unparse(node)[:80]!r}"
    )
