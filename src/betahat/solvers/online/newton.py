"""The learner that keeps cross-products, so that the order of the rows can't mislead it.

It solves least squares on all the rows so far. For classes each row adds the quadratic that matches
its loss at the blend's score, class by class: the online Newton step. Its cost grows with the
square of the columns, so it retires when more than `MOST_COLUMNS` have had a value.

`sums[c]` holds the lower triangle of the centred cross-products for score c. Place 0 is the working
response, the dense columns follow, and then the sparse ones as they first appear.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.solvers.compiled import inlined
from betahat.solvers.online.layout import (
    ALLOWED,
    APART,
    BLEND,
    EXCESS,
    INTERCEPT,
    LOGISTIC,
    N_LEARNERS,
    NEWTON,
    ORIGIN,
    PENALTY,
    PLACE,
    SHARE,
    SIZE,
    SQUARES,
    STALE,
    STANDARDIZE,
    STEPS,
    SUM,
    USED,
    VARIANCE,
    WEIGHT,
)

MOST_COLUMNS = 32
MOST_STALE = 0.01  # the growth in the sums of squares, as parts of each, that calls for solving
# The last rows of `sums[c]`. A dense column's mean is measured from its mean in `columns`.
# MASS holds the sum of the weights at place 0, and then how often each column has had a value.
MEANS, MASS, SLOTS = -3, -2, -1
_VALUES, _GAPS, _SLOPES, _PENALTIES = range(4)  # the rows of the scratch array `row`
_FEWEST_VALUES = 3  # of a column, before its slope is more than a guess at its scale
_RECENT = 24  # rows
_MOST_EXCESS = 1.5  # the log of that ratio, now; a third of it, over the last quarter of the rows


def start(n_outputs: int, n_dense: int) -> Array:
    """Empty sums, with room for columns that come later."""
    sums = np.zeros((n_outputs, MOST_COLUMNS + 4, MOST_COLUMNS + 1))
    sums[:, SLOTS, 1 : 1 + n_dense] = np.arange(n_dense)
    return sums


def with_scores(sums: Array, mix: Array, shift: Array) -> Array:
    """The sums for the scores mix @ scores + shift. A score that is new has seen no rows."""
    mixed = sums[abs(mix).argmax(axis=1)]
    mixed[:, :MASS, 0] = mix @ sums[:, :MASS, 0]
    mixed[:, MEANS, 0] += shift
    mixed[:, SLOTS] = sums[0, SLOTS]
    new = ~mix.any(axis=1)
    mixed[new, :MEANS], mixed[new, MASS] = 0, 0
    return mixed


@inlined
def score(
    state: Any,
    gaps: Array,
    sparse: Any,
    span: Any,
    known: float,
    scores: Array,
    before: Array,
) -> None:
    """Add this learner's scores to the others', and copy all, less the offset, to `before`."""
    _, slopes, levels, blend, _, _ = state
    for c in range(len(scores)):
        total = levels[c, NEWTON] + known
        for j in range(len(gaps)):
            total += slopes[c, NEWTON, j] * gaps[j]
        if sparse is not None:
            _, slots, values = sparse
            for at in range(span[0], span[1]):
                total += slopes[c, NEWTON, slots[at]] * values[at]
        scores[c, NEWTON] = total
        scores[c, BLEND] += blend[SHARE, NEWTON] * total
        for k in range(BLEND + 1):
            before[c, k] = scores[c, k] - known


@inlined
def place(state: Any, sums: Array, gaps: Array, sparse: Any, span: Any, row: Array) -> bool:
    """Lay out the row's values by place. False if there is no room for them."""
    for a in range(1, sums.shape[2]):
        row[_VALUES, a] = gaps[a - 1] if a <= len(gaps) else 0.0
    if sparse is None:
        return True
    columns, tally, (_, slots, values) = state[0], state[4], sparse
    for at in range(span[0], span[1]):
        if values[at]:
            j = slots[at]
            if not columns[PLACE, j]:
                if tally[USED] + 1 == sums.shape[2]:
                    return False
                tally[USED] += 1
                columns[PLACE, j], sums[0, SLOTS, int(tally[USED])] = tally[USED], j
            row[_VALUES, int(columns[PLACE, j])] += values[at]
    return True


@inlined
def add(state: Any, sums: Array, n_dense: int, row: Array, outcome: Any, settings: Array) -> None:
    """Welford's update, with the loss's curvature as a further weight."""
    residuals, before, loss, weight, moved, logistic = outcome
    _, slopes, levels, blend, tally, _ = state
    size, recent = int(tally[USED]) + 1, 1 / min(tally[STEPS], _RECENT)
    for k in range(N_LEARNERS):
        blend[APART, k] *= 1 - recent
    for c in range(len(sums)):
        residual, curvature = residuals[c, BLEND], 1.0
        if logistic:  # a confident mistake has no curvature, and would get a step without bound
            curvature = max(abs(residual) * max(1 - abs(residual), 1 / (4 + loss)), 1e-12)
        mass = weight * curvature
        sums[c, MASS, 0] += mass
        share = settings[INTERCEPT] * mass / sums[c, MASS, 0]
        row[_VALUES, 0] = before[c, BLEND] + residual / curvature
        for a in range(size):
            value = row[_VALUES, a]
            gap = row[_GAPS, a] = value - sums[c, MEANS, a]
            sums[c, MEANS, a] += share * gap
            if 0 < a <= n_dense:  # the mean that these are measured from has moved
                sums[c, MEANS, a] -= moved * value
                levels[c, NEWTON] += moved * value * slopes[c, NEWTON, a - 1]
            pull = mass * (1 - share) * gap
            for b in range(a + 1):
                sums[c, a, b] += pull * row[_GAPS, b]
            if a and value:
                sums[c, MASS, a] += 1
                tally[STALE] += pull * gap / (sums[c, a, a] + 1e-300)
        tally[STALE] += mass / sums[c, MASS, 0]
        for k in range(N_LEARNERS):
            blend[APART, k] += recent * mass * (before[c, k] - before[c, NEWTON]) ** 2


@inlined
def solve(state: Any, sums: Array, n_dense: int, row: Array, root: Array, settings: Array) -> None:
    """By Cholesky's method, with a ridge on standardised columns that steadies only the start."""
    columns, slopes, levels, _, tally, _ = state
    size, tally[STALE], tally[SIZE] = int(tally[USED]) + 1, 0, 0
    rows = tally[STEPS] / size  # for each coefficient
    ridge = max(2 / (size * rows**2 * (1 + (rows / 20) ** 2)), 1e-10)
    for c in range(len(sums)):
        for a in range(1, size):
            j, square = int(sums[0, SLOTS, a]), sums[c, a, a]
            variance, least = columns[VARIANCE, j], 1e-300
            if a <= n_dense:
                least += (1e-14 * columns[ORIGIN, j]) ** 2  # else only rounding
            else:
                mean = settings[INTERCEPT] * columns[SUM, j] / tally[WEIGHT]
                variance = columns[SQUARES, j] / tally[WEIGHT] - mean**2
            row[_PENALTIES, a] = settings[PENALTY] * (variance if settings[STANDARDIZE] else 1.0)
            # A wild score spoils a class's quadratic for good, so a young column is held firmly.
            count = sums[c, MASS, a]
            young = settings[LOGISTIC] * 4 / ((1 + count) * (1 + (count / 150) ** 3))
            pivot = square * (1 + ridge + young) + tally[WEIGHT] * row[_PENALTIES, a]
            target = sums[c, a, 0]
            for b in range(1, a):
                total = sums[c, a, b]
                for k in range(1, b):
                    total -= root[a, k] * root[b, k]
                root[a, b] = total * root[b, b]  # the diagonal holds reciprocals
                pivot, target = pivot - root[a, b] ** 2, target - root[a, b] * row[_SLOPES, b]
            known = count >= _FEWEST_VALUES and square > least * sums[c, MASS, 0]
            root[a, a] = 1 / np.sqrt(pivot) if known and pivot > 0 else 0.0
            row[_SLOPES, a] = target * root[a, a]
        levels[c, NEWTON] = sums[c, MEANS, 0]
        for a in range(size - 1, 0, -1):
            slope = slopes[c, NEWTON, int(sums[0, SLOTS, a])] = row[_SLOPES, a] * root[a, a]
            levels[c, NEWTON] -= slope * sums[c, MEANS, a]
            tally[SIZE] += row[_PENALTIES, a] * slope**2
            for b in range(1, a):
                row[_SLOPES, b] -= root[a, b] * slope


@inlined
def bar_forgetful(state: Any, sums: Array, row: Array) -> None:
    """Bar a learner that departs from this one far more over all the rows than over recent ones.

    Under drift the two are alike. On sorted rows, such a learner has bought its fit to the present
    region by spoiling the others, which its running error can't show.
    """
    _, slopes, levels, blend, tally, _ = state
    for k in range(N_LEARNERS):
        total = 0.0
        for c in range(len(sums)):
            level = levels[c, k] - levels[c, NEWTON]
            for a in range(1, int(tally[USED]) + 1):
                j, cross = int(sums[0, SLOTS, a]), 0.0
                gap = row[_GAPS, a] = slopes[c, k, j] - slopes[c, NEWTON, j]
                for b in range(1, a):
                    cross += sums[c, a, b] * row[_GAPS, b]
                total += gap * (2 * cross + gap * sums[c, a, a])
                level += gap * sums[c, MEANS, a]
            total += sums[c, MASS, 0] * level**2
        excess = np.log((total + 1e-300) / (tally[STEPS] * blend[APART, k] + 1e-300))
        blend[EXCESS, k] += (min(max(excess, -3), 3) - blend[EXCESS, k]) / (1 + tally[STEPS] / 32)
        blend[ALLOWED, k] = excess < _MOST_EXCESS and blend[EXCESS, k] < _MOST_EXCESS / 3
