"""The default loop, which centres dense columns and scales all of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.solvers.compiled import ZERO, across_files, compiled, inlined, vectorised
from betahat.solvers.online import newton
from betahat.solvers.online.layout import (
    ALLOWED,
    BLEND,
    COUNT,
    CURVATURE,
    INTERCEPT,
    LENGTH,
    LOSS,
    MEAN,
    MEMORY,
    N_LEARNERS,
    NEWTON,
    NOISE,
    ORIGIN,
    PEAK,
    PEAK_AGE,
    PENALTY,
    RECORDS,
    SHARE,
    SIZE,
    SQUARES,
    STALE,
    STANDARDIZE,
    STEPS,
    SUM,
    VARIANCE,
    WEIGHT,
    Y_ORIGIN,
)
from betahat.solvers.online.scoring import copies_of, judge, merge_stretches, record

SLOPE, LEVEL, GAIN = range(3)  # the rows of `rates`: GAIN damps the other two
# Learner k's rate is FLOORS[k] / LENGTH + DECAYS[k] / (n + DECAYS[k] × LENGTH) after n rows.
FLOORS = (0.7, 0.12, 0.02, 0.0)
DECAYS = (1.0, 2.0, 4.0, 2.0)
_WARM_UP = 6  # values of a column, before which its scale is too unsure for full steps
_REWEIGH = 8  # rows between revisions of the blend
_VOID = 1e-3  # slopes that shrink by this don't count in the row's prediction either
_STEADY, _STEADY_ENTRY, _FAR = 3.5, 2.0, 12.0  # of z², which is 3 along a straight trend


@vectorised
@across_files
def adapt(
    x: Array, sparse: Any, outcomes: Any, state: Any, settings: Array, n_scores: Any, sums: Any
) -> int:
    """Learners with different rates on standardised columns, blended by their running error."""
    n_dense, (y, offsets, weights, counts) = x.shape[1], outcomes
    columns, slopes, levels, blend, tally, history = state
    n_outputs, logistic = 1 if n_scores is None else n_scores, n_scores is not None
    intercept, penalty, memory = settings[INTERCEPT], settings[PENALTY], settings[MEMORY]
    gaps, pulls, sizes = np.empty(n_dense), np.empty(n_dense), np.zeros(N_LEARNERS)
    dots, moves = np.empty((n_outputs, N_LEARNERS)), np.empty((n_outputs, N_LEARNERS))
    scores, rates = np.empty((n_outputs, BLEND + 1)), np.empty((3, N_LEARNERS))
    period = _REWEIGH if sums is not None else 2 * _REWEIGH  # many columns learn more slowly
    if sums is not None:
        row, root = np.empty((4, sums.shape[2])), np.empty((sums.shape[2], sums.shape[2]))
        before = np.empty((n_outputs, BLEND + 1))
    for i in range(len(y)):
        span = (ZERO, ZERO) if sparse is None else (sparse[0][i], sparse[0][i + 1])
        known = offsets[i] if len(offsets) else 0.0
        copies, weight = copies_of(weights, counts, i, tally)
        for _ in range(copies):
            tally[STEPS], tally[WEIGHT] = tally[STEPS] + 1, tally[WEIGHT] + weight
            n, share = tally[STEPS], weight / tally[WEIGHT]
            relative, moved = share * n, share * intercept
            if n == 1 and intercept:
                for j in range(n_dense):
                    columns[ORIGIN, j] = x[i, j]
                tally[Y_ORIGIN] = 0.0 if logistic else y[i] - known
            target = y[i] - tally[Y_ORIGIN]

            # Predict; and again, to learn from, if the row has changed some column's scale.
            dense_length = _centre(x, i, columns, share, moved, gaps, pulls)
            length, kept, loss = intercept, 1.0, 0.0
            for again in range(2):
                _dense_dots(slopes, gaps, dots)
                _score(state, dots, sparse, span, known, scores)
                if sums is not None and blend[ALLOWED, NEWTON]:
                    newton.score(state, gaps, sparse, span, known, scores, before)
                found = judge(scores, ZERO + BLEND, target, logistic)[0]
                loss = found if not again or kept < _VOID else loss
                if not again and not dense_length < np.inf:
                    kept, dense_length = _scale_dense(state, gaps, pulls, share, moved)
                if sparse is not None and not again:
                    least, more = _scale_sparse(state, sparse, span, weight, weight / relative)
                    kept, length = min(kept, least), length + more
                if kept == 1:
                    break
            length += dense_length
            if not loss + length < np.inf:
                return i
            if record(history, tally, weight, loss):
                merge_stretches(history, tally)

            # Each learner's step, damped so that it never passes the row's own optimum.
            typical, age = max(tally[LENGTH], 1.0), min(n, memory)
            push = relative / max(tally[CURVATURE], 0.02) if logistic else relative
            warmth = min(max(n - 1 - intercept, 0.0) * (1 / _WARM_UP), 1.0)
            for k in range(N_LEARNERS):
                rate = _rate(k, age, typical)
                rates[SLOPE, k], rates[LEVEL, k] = warmth * rate, intercept * (rate + 1 / age)
                rates[GAIN, k] = rates[SLOPE, k] * dense_length + rates[LEVEL, k]
            if sparse is not None:
                _, slots, values = sparse
                for at in range(span[0], span[1]):
                    for k in range(N_LEARNERS if values[at] else 0):
                        rate = _sparse_rate(k, columns, slots[at], tally, memory)
                        rates[GAIN, k] += rate * values[at] ** 2
            for k in range(N_LEARNERS):
                found, curvature = judge(scores, k, target, logistic)
                blend[LOSS, k] += relative * found
                rates[GAIN, k] = push / (1 + push * curvature * rates[GAIN, k])
                for c in range(n_outputs):
                    step = rates[GAIN, k] * scores[c, k]
                    levels[c, k] += moved * dots[c, k] + rates[LEVEL, k] * step
                    moves[c, k] = rates[SLOPE, k] * step
            if logistic:
                tally[CURVATURE] += (curvature - tally[CURVATURE]) / min(n + 4, 1000.0)
            _dense_steps(slopes, pulls, moves)
            if sparse is not None:
                _sparse_steps(state, sparse, span, (scores, rates, sizes), settings)
            if penalty:  # it counts in the blend too, or the learner that shrinks least would win
                _shrink_dense(state, n_dense, rates, sizes, settings)
                for k in range(N_LEARNERS):
                    blend[LOSS, k] += relative * sizes[k] / (1 + logistic)
                    sizes[k] = 0
            tally[LENGTH] += (length - tally[LENGTH]) / n  # last, so the rates need not wait for it

            retiring = False
            if sums is not None and blend[ALLOWED, NEWTON]:
                found = judge(scores, ZERO + NEWTON, target, logistic)[0]
                blend[LOSS, NEWTON] += relative * (found + tally[SIZE] / (1 + logistic))
                retiring = memory < np.inf or not newton.place(state, sums, gaps, sparse, span, row)
                if not retiring:
                    outcome = (scores, before, loss, weight, moved, logistic)
                    newton.add(state, sums, n_dense, row, outcome, settings)
                    if tally[STALE] > newton.MOST_STALE:
                        newton.solve(state, sums, n_dense, row, root, settings)
                    if int(n) % _REWEIGH == 0:
                        newton.bar_forgetful(state, sums, row)
            if retiring or int(n) & int(n - 1) == 0:  # each time the rows double
                _regroup(slopes, levels, blend)
                shift = _move_origins(
                    columns, n_dense, levels, tally, intercept > 0 and not logistic
                )
                if sums is not None:
                    sums[0, newton.MEANS, 0] -= shift
            if retiring:
                for k in range(BLEND):
                    blend[ALLOWED, k] = k != NEWTON
            if retiring or int(n) % period == 0:
                _reweigh(blend, tally, logistic, period)
    return -1


@inlined
def _centre(
    x: Array, i: int, columns: Array, share: float, moved: float, gaps: Array, pulls: Array
) -> float:
    """Update means and variances; give ‖z‖², or infinity if some value is a record.

    `gaps` are x − old mean, and `pulls` z / deviation.
    """
    length, kept = 0.0, 1 - moved
    for j in range(len(gaps)):
        origin, mean = columns[ORIGIN, j], columns[MEAN, j]
        gap = _minus(x[i, j], origin) - mean
        variance = (1 - share) * columns[VARIANCE, j] + share * kept * gap**2
        pull = kept * gap / variance
        pull = pull if variance > (1e-14 * origin) ** 2 + 1e-300 else 0.0  # else only rounding
        columns[MEAN, j], columns[VARIANCE, j] = mean + moved * gap, variance
        gaps[j], pulls[j] = gap, pull
        length += pull * gap if gap**2 <= columns[PEAK, j] else np.inf
    return kept * length if length < np.inf else length


@compiled
def _minus(value: float, origin: float) -> float:
    """Compiled without reordering, which would add a small mean to a far origin first."""
    return value - origin


@inlined
def _dense_dots(slopes: Array, gaps: Array, dots: Array) -> None:
    for c in range(len(dots)):
        first = second = third = fourth = 0.0
        for j in range(len(gaps)):
            first += slopes[c, 0, j] * gaps[j]
            second += slopes[c, 1, j] * gaps[j]
            third += slopes[c, 2, j] * gaps[j]
            fourth += slopes[c, 3, j] * gaps[j]
        dots[c, 0], dots[c, 1], dots[c, 2], dots[c, 3] = first, second, third, fourth


@inlined
def _dense_steps(slopes: Array, pulls: Array, moves: Array) -> None:
    for c in range(len(moves)):
        first, second, third, fourth = moves[c, 0], moves[c, 1], moves[c, 2], moves[c, 3]
        for j in range(len(pulls)):
            pull = pulls[j]
            slopes[c, 0, j] += first * pull
            slopes[c, 1, j] += second * pull
            slopes[c, 2, j] += third * pull
            slopes[c, 3, j] += fourth * pull


@inlined
def _score(state: Any, dots: Array, sparse: Any, span: Any, known: float, scores: Array) -> None:
    """Each learner's scores, then their part of the blend's."""
    _, slopes, levels, blend, _, _ = state
    for c in range(len(scores)):
        blended = 0.0
        for k in range(N_LEARNERS):
            score = levels[c, k] + dots[c, k] + known
            if sparse is not None:
                _, slots, values = sparse
                for at in range(span[0], span[1]):
                    score += slopes[c, k, slots[at]] * values[at]
            scores[c, k] = score
            blended += blend[SHARE, k] * score
        scores[c, BLEND] = blended


@inlined
def _rate(k: int, age: float, typical: float) -> float:
    return FLOORS[k] * (1 / typical) + DECAYS[k] / (age + DECAYS[k] * typical)


@inlined
def _rescale(state: Any, j: int, square: float, part: float, usual: float, age: float) -> float:
    """Shrink a column's slopes if a record value is more than a `usual` part of its sum of squares.

    So a column that switches on, by a jump or by many small steps, carries no slope from when it
    was tiny (Ross, Mineiro and Langford 2013), and one that grows steadily keeps its slope. A lone
    record may be only a heavy tail, and counts if it more than quadruples the sum.
    """
    columns, slopes, kept, had_slope = state[0], state[1], 1.0, False
    if square > columns[PEAK, j]:
        state[4][RECORDS] += 1
        rest = 1 - part if part < 1 - 1e-12 else 0.0  # else only rounding
        lone = age - columns[PEAK_AGE, j] > 1 + age / 200
        kept = min(rest / (0.25 if lone else max(1 - usual, 0.5)), 1.0)
        columns[PEAK, j], columns[PEAK_AGE, j] = square, age
    for c in range(len(slopes) if kept < 1 else 0):
        for k in range(N_LEARNERS + (kept < _VOID)):
            had_slope |= slopes[c, k, j] != 0
            slopes[c, k, j] *= kept
    return kept if had_slope else max(kept, _VOID)


@inlined
def _scale_dense(state: Any, gaps: Array, pulls: Array, share: float, moved: float) -> Any:
    """The least factor of any slope, and ‖z‖². A column that is soaring takes no step."""
    least, length, age = 1.0, 0.0, state[4][STEPS]
    for j in range(len(gaps)):
        square, rising = pulls[j] * gaps[j], state[0][PEAK_AGE, j] == age - 1
        kept = _rescale(state, j, gaps[j] ** 2, share * square, _STEADY * share, age)
        pulls[j] *= kept == 1 or square < _FAR or not rising
        overflow = 0 * state[0][VARIANCE, j]  # NaN if the variance has overflowed
        least, length = min(least, kept), length + (1 - moved) * pulls[j] * gaps[j] + overflow
    return least, length


@inlined
def _shrink_dense(state: Any, n_dense: int, rates: Array, sizes: Array, settings: Array) -> None:
    """The penalty's step. Adds each learner's penalty × ‖b‖² to `sizes`."""
    columns, slopes = state[0], state[1]
    for c in range(len(slopes)):
        for k in range(N_LEARNERS):
            decay, size = settings[PENALTY] * rates[SLOPE, k] * rates[GAIN, k], 0.0
            for j in range(n_dense):
                variance = columns[VARIANCE, j] + 1e-300
                unit = variance if settings[STANDARDIZE] else 1.0
                size += unit * slopes[c, k, j] ** 2
                slopes[c, k, j] /= 1 + decay * unit / variance
            sizes[k] += settings[PENALTY] * size


@inlined
def _scale_sparse(state: Any, sparse: Any, span: Any, weight: float, usual: float) -> Any:
    """As `_scale_dense`, after updating the entries' sums. The unit of z is a typical entry."""
    columns, (_, slots, values), least, length = state[0], sparse, 1.0, 0.0
    for at in range(span[0], span[1]):
        j, square = slots[at], values[at] ** 2
        if values[at]:
            columns[COUNT, j] += 1
            columns[SUM, j] += weight * values[at]
            columns[SQUARES, j] += weight * square + 1e-300
            part, even = weight * square / columns[SQUARES, j], weight / (usual * columns[COUNT, j])
            kept = _rescale(state, j, square, part, _STEADY_ENTRY * even, columns[COUNT, j])
            least = min(least, kept)
            length += part / even
    return least, length


@inlined
def _sparse_rate(k: int, columns: Array, j: int, tally: Array, memory: float) -> float:
    """For x itself. A column ages with its own entries, so a rare one keeps a high rate."""
    count, n = columns[COUNT, j], tally[STEPS]
    rate = _rate(k, count * min(1.0, memory / n), max(tally[LENGTH], 1.0))
    warmth = min((count - 1) / (_WARM_UP / 2), 1.0)
    return warmth * rate * count * tally[WEIGHT] / (n * columns[SQUARES, j])


@inlined
def _sparse_steps(state: Any, sparse: Any, span: Any, work: Any, settings: Array) -> None:
    """A column pays its penalty only when it has an entry, for the rows that each stands for."""
    (columns, slopes, _, _, tally, _), (residuals, rates, sizes) = state, work
    (_, slots, values), (first, last) = sparse, span
    for at in range(first, last):
        j = slots[at]
        penalty = settings[PENALTY] * tally[STEPS] / columns[COUNT, j]
        if penalty and settings[STANDARDIZE]:
            mean = settings[INTERCEPT] * columns[SUM, j] / tally[WEIGHT]
            penalty *= max(columns[SQUARES, j] / tally[WEIGHT] - mean**2, 0.0)
        for k in range(N_LEARNERS if values[at] else 0):
            rate = rates[GAIN, k] * _sparse_rate(k, columns, j, tally, settings[MEMORY])
            for c in range(len(slopes)):
                sizes[k] += penalty * slopes[c, k, j] ** 2
                moved = slopes[c, k, j] + rate * residuals[c, k] * values[at]
                slopes[c, k, j] = moved / (1 + rate * penalty)


@inlined
def _reweigh(blend: Array, tally: Array, logistic: bool, period: int) -> None:
    """Bayes' rule, with a share for all so that the lead can change (Herbster and Warmuth 1998)."""
    least, blended, n = np.inf, 0.0, tally[STEPS]
    for k in range(BLEND):
        least = min(least, blend[LOSS, k] if blend[ALLOWED, k] else np.inf)
        blended += blend[SHARE, k] * blend[LOSS, k]
    tally[NOISE] += (blended / period - tally[NOISE]) * max(min(period / n, 1.0), 0.05)
    unit, shared, total = 1.0 if logistic else 2 * tally[NOISE] + 1e-300, 1 / min(n, 1e5), 0.0
    for k in range(BLEND):
        likelihood = np.exp((least - blend[LOSS, k]) / unit) if blend[ALLOWED, k] else 0.0
        blend[SHARE, k] = (blend[SHARE, k] + shared / N_LEARNERS) * likelihood
        blend[LOSS, k], total = 0, total + blend[SHARE, k]
    for k in range(BLEND):
        blend[SHARE, k] /= total


@inlined
def _regroup(slopes: Array, levels: Array, blend: Array) -> None:
    """Restart the gradient learners from the blend, so that a slow one need not catch up alone."""
    for c in range(len(slopes)):
        for j in range(-1, slopes.shape[2]):  # the level first
            blended = 0.0
            for k in range(BLEND):
                blended += blend[SHARE, k] * (levels[c, k] if j < 0 else slopes[c, k, j])
            for k in range(N_LEARNERS):
                if j < 0:
                    levels[c, k] = blended
                else:
                    slopes[c, k, j] = blended


@inlined
def _move_origins(columns: Array, n_dense: int, levels: Array, tally: Array, of_y: bool) -> float:
    """To the means, so an odd first row costs no digits and is not remembered. Gives y's move."""
    for j in range(n_dense):
        origin = columns[ORIGIN, j] + columns[MEAN, j]
        columns[MEAN, j] -= _minus(origin, columns[ORIGIN, j])
        columns[ORIGIN, j] = origin
    origin = tally[Y_ORIGIN] + of_y * levels[0, 0]
    shift, tally[Y_ORIGIN] = _minus(origin, tally[Y_ORIGIN]), origin
    for k in range(BLEND):
        levels[0, k] -= shift
    return shift
