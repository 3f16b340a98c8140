"""Basis functions. To add one, write a class that follows `Basis`, and list it in `BASES`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from betahat.errors import BetahatError
from betahat.formula.arithmetic import constant_value
from betahat.formula.bases.base import Basis, Seen
from betahat.formula.bases.fourier import Fourier
from betahat.formula.bases.poly import Poly
from betahat.formula.bases.rbf import Rbf
from betahat.formula.bases.spline import Spline
from betahat.formula.bases.wavelet import Wavelet
from betahat.formula.syntax import Call, Constant, Name, Node, render

BASES: dict[str, type[Basis]] = {
    "poly": Poly,
    "fourier": Fourier,
    "wavelet": Wavelet,
    "spline": Spline,
    "rbf": Rbf,
}
AUTO = Name("auto")


@dataclass(frozen=True)
class BasisCall:
    """A call such as `fourier(t, 4, period=12)`, taken apart."""

    call: Call
    inputs: tuple[Node, ...]
    size: Node
    options: dict[str, Node]

    def learn(self, seen: Seen) -> Basis:
        try:
            if self.size == AUTO:
                raise BetahatError("only a fit can choose the size; see its formula_")
            kind, size = BASES[self.call.function], constant_value(self.size)
            if not 1 <= size <= kind.most_size or not size.is_integer():
                raise BetahatError(
                    f"{kind.size_name} must be a whole number from 1 to {kind.most_size:,}, or "
                    f"auto, not {size:g}"
                )
            options = {key: _option_value(value) for key, value in self.options.items()}
            return kind.learn(seen, int(size), **options)
        except BetahatError as error:
            raise BetahatError(f"{render(self.call)}: {error}") from None

    def sized(self, size: int | Name) -> Call:
        """The same call with another size."""
        call, name = self.call, BASES[self.call.function].size_name
        value = size if isinstance(size, Name) else Constant(float(size))
        if len(call.arguments) > len(self.inputs):
            return replace(call, arguments=(*self.inputs, value))
        return replace(call, keywords=tuple((dict(call.keywords) | {name: value}).items()))


def basis_call(call: Call) -> BasisCall:
    kind, options, inputs = BASES[call.function], dict(call.keywords), call.arguments
    size = options.pop(kind.size_name, None)
    if size is None and len(inputs) > 1:
        inputs, size = inputs[:-1], inputs[-1]
    too_many = len(inputs) > 1 and not kind.several_inputs
    if size is None or not inputs or too_many or not set(options) <= set(kind.option_names):
        optional = "".join(f", {name}=..." for name in kind.option_names)
        raise BetahatError(
            f"{render(call)} should look like {call.function}(x, {kind.size_name}{optional})"
        )
    return BasisCall(call, inputs, AUTO if size == Constant("auto") else size, options)


def _option_value(node: Node) -> float | str:
    return node.value if isinstance(node, Constant) else constant_value(node)
