"""The loop for a rate that the user gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.solvers.compiled import ZERO, across_files, vectorised
from betahat.solvers.online.layout import (
    CLOCK,
    INTERCEPT,
    LARGEST,
    MEMORY,
    PENALTY,
    RATE,
    SHRINK,
    STEPS,
    WEIGHT,
)
from betahat.solvers.online.scoring import copies_of, judge, merge_stretches, record

_DIVERGED = 1e6  # a score, in multiples of the largest response


@vectorised
@across_files
def descend(
    x: Array, sparse: Any, outcomes: Any, state: Any, settings: Array, n_scores: Any
) -> int:
    """The textbook's b ← b − rate × (gradient of the row's loss + penalty × b)."""
    n_dense, (starts, slots, values) = x.shape[1], sparse
    y, offsets, weights, counts = outcomes
    _, slopes, levels, _, tally, history = state
    n_outputs, logistic = 1 if n_scores is None else n_scores, n_scores is not None
    scores = np.empty((n_outputs, 1))
    for i in range(len(y)):
        first, last = (starts[i], starts[i + 1]) if len(starts) else (ZERO, ZERO)
        copies, weight = copies_of(weights, counts, i, tally)
        known = offsets[i] if len(offsets) else 0.0
        tally[LARGEST] = max(tally[LARGEST], 1.0 if logistic else abs(y[i] - known))
        for _copy in range(copies):
            tally[STEPS], tally[WEIGHT] = tally[STEPS] + 1, tally[WEIGHT] + weight
            tally[CLOCK] += 1 - tally[CLOCK] / settings[MEMORY]
            for c in range(n_outputs):
                dot = 0.0
                for j in range(n_dense):
                    dot += slopes[c, 0, j] * x[i, j]
                for at in range(first, last):
                    dot += slopes[c, 0, slots[at]] * values[at]
                score = levels[c, 0] + tally[SHRINK] * dot
                if not abs(score) <= _DIVERGED * tally[LARGEST]:
                    return i
                scores[c, 0] = score + known
            if record(history, tally, weight, judge(scores, ZERO, y[i], logistic)[0]):
                merge_stretches(history, tally)
            rate = settings[RATE] or 1 / tally[CLOCK]
            # The penalty shrinks one common factor, so that a sparse row costs only its entries.
            tally[SHRINK] *= 1 - rate * settings[PENALTY]
            if not 1e-9 < abs(tally[SHRINK]) < 1e9:
                for c in range(n_outputs):
                    for j in range(slopes.shape[2]):
                        slopes[c, 0, j] *= tally[SHRINK]
                tally[SHRINK] = 1
            for c in range(n_outputs):
                step = rate * weight * scores[c, 0]
                levels[c, 0] += settings[INTERCEPT] * step
                step /= tally[SHRINK]
                for j in range(n_dense):
                    slopes[c, 0, j] += step * x[i, j]
                for at in range(first, last):
                    slopes[c, 0, slots[at]] += step * values[at]
    return -1
