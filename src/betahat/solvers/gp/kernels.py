"""Covariances and their gradients, parameterised as in scikit-learn.

Every kernel but the linear one is a profile of the squared distance s between features. These
are the inputs over their length scales or, for the periodic kernel, points on a circle per input:
exp(-2 Σ sin²(π Δx / period) / length_scale²), which is a valid covariance in any dimension.
Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, §4.2.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add, mul

import numpy as np
from scipy.spatial.distance import cdist

from betahat.arrays import Array
from betahat.solvers.gp.expression import Expression, Part
from betahat.solvers.gp.observations import Columns

# No row's noise variance falls below this share of its prior variance, or rounding would decide
# the factorisation. The two add in quadrature, which leaves ordinary noise untouched.
JITTER = 1e-10
FARTHEST = 100  # the most that a covariance decays, in e-folds
_MATERN_ORDER = {"matern12": 1, "matern32": 3, "matern52": 5}


@dataclass(frozen=True, eq=False)
class Kernel:
    """The covariance of the function and of the noise, over centred rows."""

    expression: Expression
    noise: float
    columns: Columns

    @property
    def values(self) -> Array:
        """Every hyperparameter, the noise variance last."""
        return np.append(self.expression.values, self.noise)

    def with_values(self, values: Array) -> "Kernel":
        return Kernel(replace(self.expression, values=values[:-1]), float(values[-1]), self.columns)

    def per_input(self, setting: str) -> Array:
        """Periods or length scales: a row per part, a column per input. A periodic kernel's
        length scale has no units, so is left out.
        """
        parts = [part for part in self.expression.parts if setting in part.slots]
        rows = [self._get(p, setting) for p in parts if setting == "period" or p.name != "periodic"]
        return np.reshape(rows, (len(rows), len(self.columns.categorical)))

    def length_scales(self) -> Array:
        """Each input's shortest."""
        return self.per_input("length_scale").min(0, initial=np.inf)

    def matrix(self, a: Array, b: Array) -> Array:
        return self._combine([self._evaluate(part, a, b)[0] for part in self.expression.parts])

    def diagonal(self, x: Array) -> Array:
        def unit(part: Part) -> Array:
            return (self.linear_features(x) ** 2).sum(1) if part.name == "linear" else ones

        ones, parts = np.ones(len(x)), self.expression.parts
        return self._combine([self._get(part, "variance") * unit(part) for part in parts])

    def linear_features(self, x: Array) -> Array:
        return (x + self.columns.linear_shift) / self.columns.linear_scale

    def row_noise(self, x: Array, weight: Array) -> Array:
        return np.hypot(self.noise / weight, JITTER * self.diagonal(x))

    def gradient(self, a: Array, b: Array, weights: Array) -> Array:
        """The slope of Σ weights × matrix(a, b) in the log of each of the expression's values."""
        parts, terms = self.expression.parts, self.expression.terms
        evaluated = [self._evaluate(part, a, b) for part in parts]
        gradient = np.zeros_like(self.expression.values)
        for index, (part, (value, squared, decay)) in enumerate(zip(parts, evaluated)):
            others = ([evaluated[i][0] for i in t if i != index] for t in terms if index in t)
            pull = reduce(add, (reduce(mul, factors, weights) for factors in others))
            gradient[part.slots["variance"]] = np.vdot(pull, value)
            if part.name == "linear":
                continue
            if part.name == "rational_quadratic":
                alpha = self._get(part, "alpha")
                ratio = squared / (2 * alpha)
                slope = alpha * value * (ratio / (1 + ratio) - np.log1p(ratio))
                gradient[part.slots["alpha"]] = np.vdot(pull, slope)
            pull = pull * _steepness(part.name, squared, decay)
            pull[squared == 0] = 0  # these add nothing but cancellation
            for setting, slope in self._feature_slopes(part, a, b, pull).items():
                gradient[part.slots[setting]] = slope
        return gradient

    def _get(self, part: Part, setting: str) -> Array:
        return self.expression.values[part.slots[setting]]

    def _combine(self, values: list[Array]) -> Array:
        return reduce(add, (reduce(mul, (values[i] for i in t)) for t in self.expression.terms))

    def _features(self, part: Part, x: Array) -> Array:
        if part.name == "linear":
            return self.linear_features(x)
        scale = self._get(part, "length_scale")[self.columns.inputs]
        if part.name != "periodic":
            return x / scale
        phase = self._phase(part, x)
        levels = x * self.columns.categorical[self.columns.inputs]
        return np.hstack([np.cos(phase) / scale, (np.sin(phase) + levels) / scale])

    def _phase(self, part: Part, x: Array) -> Array:
        """A category has no period: its levels are just equally far apart."""
        frequency = 2 * np.pi * ~self.columns.categorical / self._get(part, "period")
        return x * frequency[self.columns.inputs]

    def _evaluate(self, part: Part, a: Array, b: Array) -> tuple[Array, Array, Array]:
        """The part's covariances, with the distances and the decay that its slopes need."""
        u, v, variance = (
            self._features(part, a),
            self._features(part, b),
            self._get(part, "variance"),
        )
        if part.name == "linear":
            value = (variance * u) @ v.T
            return value, value, value
        squared = cdist(u, v, "sqeuclidean")
        if part.name in _MATERN_ORDER:
            return _matern(_MATERN_ORDER[part.name], squared, variance[0])
        if part.name == "rational_quadratic":
            alpha = self._get(part, "alpha")
            ratio = squared / (2 * alpha)
            value = _decay(alpha * np.log1p(ratio), variance[0])
            return value, squared, value / (1 + ratio)
        value = _decay(squared / 2, variance[0])
        return value, squared, value

    def _feature_slopes(self, part: Part, a: Array, b: Array, pull: Array) -> dict[str, Array]:
        """The chain rule through the features, given pull = -2 × the slope in s."""
        u, v = self._features(part, a), self._features(part, b)
        # Σⱼ pullᵢⱼ (uᵢ - vⱼ), and the same for v, as matrix products.
        on_u, on_v = pull.sum(1)[:, None] * u - pull @ v, pull.sum(0)[:, None] * v - pull.T @ u
        slopes = {"length_scale": (on_u * u).sum(0) + (on_v * v).sum(0)}
        if part.name == "periodic":
            d = a.shape[1]
            slopes["length_scale"] = slopes["length_scale"].reshape(2, d).sum(0)
            slopes["period"] = sum(
                (self._phase(part, x) * (on[:, d:] * w[:, :d] - on[:, :d] * w[:, d:])).sum(0)
                for x, w, on in [(a, u, on_u), (b, v, on_v)]
            )
        return {setting: self.columns.per_input(slope) for setting, slope in slopes.items()}


def _decay(exponent: Array, variance: float) -> Array:
    """variance × exp(-exponent), held off the subnormal numbers that slow a factorisation."""
    decay = np.minimum(exponent, FARTHEST)
    np.exp(np.negative(decay, out=decay), out=decay)
    decay *= variance
    return decay


def _matern(order: int, squared: Array, variance: float) -> tuple[Array, Array, Array]:
    """Smoothness order / 2. In place of s this returns r = √(order × s), which its slope needs."""
    squared *= order
    r = np.sqrt(squared.clip(max=FARTHEST**2, out=squared), out=squared)
    decay = np.exp(-r)
    decay *= variance
    if order == 1:
        return decay, r, decay
    value = r + 1 if order == 3 else (r * (1 / 3) + 1) * r + 1
    value *= decay
    return value, r, decay


def _steepness(name: str, r: Array, decay: Array) -> Array:
    """-2 × the covariance's slope in the squared distance."""
    if name == "matern12":
        return np.divide(decay, r, out=np.zeros_like(r), where=r > 0)
    if name == "matern32":
        return 3 * decay
    return (r + 1) * decay * (5 / 3) if name == "matern52" else decay
