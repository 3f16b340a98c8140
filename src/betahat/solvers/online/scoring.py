"""What both loops do with a row: count it, score it, and record its loss."""

from __future__ import annotations

import numpy as np

from betahat.arrays import Array
from betahat.solvers.compiled import inlined
from betahat.solvers.online.layout import (
    ROWS,
    SPAN,
    STEPS,
)

MOST_COPIES = 1000  # of a row with a count; past that, each copy weighs more


@inlined
def copies_of(weights: Array, counts: Array, i: int, tally: Array) -> tuple[int, float]:
    """How many times a row is learnt, and with what weight."""
    weight, count = weights[i] if len(weights) else 1.0, counts[i] if len(counts) else 1.0
    tally[ROWS] += count
    copies = min(np.ceil(count), MOST_COPIES)
    return (1, weight) if count == 1 else (int(copies), weight * (count / copies))


@inlined
def judge(scores: Array, k: int, target: float, logistic: bool) -> tuple[float, float]:
    """Turn column k of the scores into residuals; give the loss and a bound on its curvature."""
    if not logistic:
        scores[0, k] = target - scores[0, k]
        return scores[0, k] ** 2, 1.0
    binary, label = len(scores) == 1, int(target) - (len(scores) == 1)
    top = 0.0 if binary else scores[0, k]
    for c in range(len(scores)):
        top = max(top, scores[c, k])
    total, own = np.exp(-top) if binary else 0.0, scores[label, k] if label >= 0 else 0.0
    for c in range(len(scores)):
        scores[c, k] = np.exp(scores[c, k] - top)
        total += scores[c, k]
    curvature = 0.0
    for c in range(len(scores)):
        chance = scores[c, k] / total
        scores[c, k] = (c == label) - chance
        # A confident mistake has no curvature, and would otherwise get a step without bound.
        curvature = max(curvature, chance * (1 - chance), abs(scores[c, k]) / 4)
    return np.log(total) + (top - own), curvature


@inlined
def record(history: Array, tally: Array, weight: float, loss: float) -> bool:
    """Add to the sums of a stretch of rows, bar the first row of all. Is the history full?"""
    slot, scored = int(max(tally[STEPS] - 2, 0) / tally[SPAN]), weight * (tally[STEPS] > 1)
    history[0, slot], history[1, slot] = history[0, slot] + scored * loss, history[1, slot] + scored
    return tally[STEPS] - 1 == tally[SPAN] * history.shape[1]


@inlined
def merge_stretches(history: Array, tally: Array) -> None:
    tally[SPAN], size = 2 * tally[SPAN], history.shape[1]
    for at in range(size):
        for k in range(2):
            history[k, at] = history[k, 2 * at] + history[k, 2 * at + 1] if 2 * at < size else 0
