"""How a response depends on its scores. Another family, such as Poisson, is one more class.

Scores are (..., k, n): rows run along the last axis, where NumPy is fastest, and any leading axes
are separate fits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from betahat.arrays import Array

_LARGEST_EXPONENT = 700.0


class Family(Protocol):
    """A row's Hessian in its scores is a weighted sum of `n_parts` fixed k × k matrices."""

    @property
    def n_scores(self) -> int: ...

    @property
    def n_parts(self) -> int: ...

    def misfit(self, scores: Array, y: Any) -> tuple[Array, Array]:
        """−log-likelihood (..., n), and the residuals: minus its slopes. Overwrites `scores`."""

    def curvature(self, residuals: Array, y: Any) -> Array:
        """(n_parts, n): each part's weight, which is not negative."""

    def assemble(self, parts: Array) -> Array:
        """The (k m, k m) Hessian, from an m × m matrix for each part."""

    def levels(self, shares: Array) -> Array:
        """(k,): the scores that give these mean responses."""


class Binomial:
    """One score: the log odds that y is 1."""

    n_scores = n_parts = 1

    def misfit(self, scores: Array, y: Any) -> tuple[Array, Array]:
        sign = 1.0 - 2.0 * y
        against = np.multiply(scores, sign, out=scores)  # the log odds of the other class
        beyond = None
        if against.max() > _LARGEST_EXPONENT:
            beyond = (against - _LARGEST_EXPONENT).clip(min=0)
            against.clip(max=_LARGEST_EXPONENT, out=against)
        odds = np.exp(against, out=against)
        total = odds + 1
        odds /= total
        odds *= -sign
        loss = np.log(total, out=total)
        return (loss if beyond is None else loss + beyond)[..., 0, :], odds

    def curvature(self, residuals: Array, y: Any) -> Array:
        missed = abs(residuals)
        return missed * (1 - missed)

    def assemble(self, parts: Array) -> Array:
        return parts[0]

    def levels(self, shares: Array) -> Array:
        return np.log(shares[1:] / shares[0])


@dataclass(frozen=True)
class Multinomial:
    """A score for each class; the probabilities are their softmax.

    diag(p) − p p' = Σ p_a p_b (e_a − e_b)(e_a − e_b)' over pairs of classes, so nothing cancels.
    """

    n_scores: int

    @property
    def n_parts(self) -> int:
        return self.n_scores * (self.n_scores - 1) // 2

    def misfit(self, scores: Array, y: Any) -> tuple[Array, Array]:
        own = (..., y, np.arange(len(y)))
        scores -= scores.max(axis=-2, keepdims=True)
        own_scores = scores[own]
        odds = np.exp(scores, out=scores)
        total = odds.sum(axis=-2, keepdims=True)
        odds *= -1 / total
        odds[own] += 1
        return np.log(total[..., 0, :]) - own_scores, odds

    def curvature(self, residuals: Array, y: Any) -> Array:
        chances = -residuals
        chances[y, np.arange(len(y))] += 1
        return np.concatenate([chance * chances[a + 1 :] for a, chance in enumerate(chances)])

    def assemble(self, parts: Array) -> Array:
        k, m = self.n_scores, parts.shape[1]
        hessian, (first, second) = np.zeros((k, m, k, m)), np.triu_indices(k, 1)
        hessian[first, :, second] = hessian[second, :, first] = -parts
        hessian[np.arange(k), :, np.arange(k)] = -hessian.sum(axis=2)
        return hessian.reshape(k * m, k * m)

    def levels(self, shares: Array) -> Array:
        return np.log(shares)


def family_for(n_classes: int) -> Family:
    return Binomial() if n_classes == 2 else Multinomial(n_classes)
