"""Probabilities of classes from scores: their intervals, and how well they rank the rows.

Scores are (n, 1) for two classes, the log odds of the last; or (n, k) for more.
"""

from __future__ import annotations

import math

import numpy as np

from betahat.arrays import Array, Mask
from betahat.inference.covariance import Covariance
from betahat.rows.matrix import Matrix


def logistic(log_odds: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))


def log_probabilities(scores: Array) -> Array:
    """(n, classes)."""
    if scores.shape[1] == 1:
        return -np.logaddexp(0, np.hstack([scores, -scores]))
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def probabilities(scores: Array) -> Array:
    """(n, classes). Each keeps its digits however small it is."""
    if scores.shape[1] > 1:
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
    odds, both = np.exp(scores[:, 0].clip(max=700)), np.empty((len(scores), 2))
    np.divide(1, 1 + odds, out=both[:, 0])
    np.multiply(odds, both[:, 0], out=both[:, 1])
    return both


def log_odds_and_errors(scores: Array, covariance: Covariance, x: Matrix) -> tuple[Array, Array]:
    """Each score's class against all the others, with its standard error by the delta method."""
    n, k = scores.shape
    if k == 1:
        return scores, np.sqrt(covariance.variance(x))
    z = covariance.coordinates.apply(x).with_ones()
    blocks, between = covariance.matrix.reshape(k, z.n_columns, k, z.n_columns), np.empty((n, k, k))
    for a, b in zip(*np.triu_indices(k)):
        between[:, a, b] = between[:, b, a] = z.quadratic(blocks[a, :, b] + blocks[b, :, a]) / 2
    log_odds, variance = np.empty((2, n, k))
    for own in range(k):
        others = np.where(np.arange(k) == own, -np.inf, scores)
        log_odds[:, own] = scores[:, own] - np.logaddexp.reduce(others, axis=1)
        slopes = (np.arange(k) == own) - probabilities(others)
        variance[:, own] = np.einsum("na,nab,nb->n", slopes, between, slopes)
    return log_odds, np.sqrt(variance.clip(min=0))


def area_under_curve(scores: Array, positive: Mask, mass: Array) -> float:
    """The chance that a positive row outscores a negative one, with a tie counting half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(ranks, mass * positive), np.bincount(ranks, mass * ~positive)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else math.nan
