"""The loops over rows. They change the arrays of a `State` in place.

A row is its dense values x[i], which are centred, and its sparse entries, which are not. Both
loops return the position of the row at which they could not go on, or −1. `n_scores` is None for a
numeric response, which so gets loops of its own, free of all that classes need.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.solvers.compiled import ZERO, compiled, inlined, vectorised

# The rows of `columns`, for a dense column and for a sparse one.
ORIGIN, MEAN, VARIANCE = COUNT, SUM, SQUARES = range(3)
SLOPE, LEVEL, GAIN = range(3)  # the rows of `rates`: GAIN damps the other two
SHARE, LOSS = range(2)  # the rows of `blend`
# The places in `tally`. LENGTH is the mean of ‖z‖², and SHRINK multiplies every slope.
ROWS, STEPS, WEIGHT, CLOCK, Y_ORIGIN, LARGEST, LENGTH, CURVATURE, NOISE, SHRINK, SPAN = range(11)
# The places in `settings`. A RATE of 0 stands for 1/t, and MEMORY is in rows.
INTERCEPT, LOGISTIC, PENALTY, STANDARDIZE, MEMORY, RATE = range(6)

N_LEARNERS = 4
# Learner k's rate is FLOORS[k] / LENGTH + DECAYS[k] / (n + DECAYS[k] × LENGTH) after n rows.
FLOORS = (0.7, 0.12, 0.02, 0.0)
DECAYS = (1.0, 2.0, 4.0, 2.0)
MOST_COPIES = 1000  # of a row with a count; past that, each copy weighs more
_WARM_UP = 6  # values of a column, before which its scale is too unsure for full steps
_REWEIGH = 8  # rows between revisions of the blend
_DIVERGED = 1e6  # a score, in multiples of the largest response


@vectorised
def adapt(x: Array, sparse: Any, outcomes: Any, state: Any, settings: Array, n_scores: Any) -> int:
    """Learners with different rates on standardised columns, blended by their running error."""
    n_dense, (starts, slots, values) = x.shape[1], sparse
    y, offsets, weights, counts = outcomes
    columns, slopes, levels, blend, tally, history = state
    n_outputs, logistic = 1 if n_scores is None else n_scores, n_scores is not None
    intercept, penalty, memory = settings[INTERCEPT], settings[PENALTY], settings[MEMORY]
    gaps, pulls, sizes = np.empty(n_dense), np.empty(n_dense), np.zeros(N_LEARNERS)
    dots, moves = np.empty((n_outputs, N_LEARNERS)), np.empty((n_outputs, N_LEARNERS))
    scores, rates = np.empty((n_outputs, N_LEARNERS + 1)), np.empty((3, N_LEARNERS))
    for i in range(len(y)):
        first, last = (starts[i], starts[i + 1]) if len(starts) else (ZERO, ZERO)
        span, known = (first, last), offsets[i] if len(offsets) else 0.0
        copies, weight = _copies(weights, counts, i, tally)
        for _ in range(copies):
            tally[STEPS], tally[WEIGHT] = tally[STEPS] + 1, tally[WEIGHT] + weight
            n, share = tally[STEPS], weight / tally[WEIGHT]
            relative, moved = share * n, share * intercept
            if n == 1 and intercept:
                for j in range(n_dense):
                    columns[ORIGIN, j] = x[i, j]
                tally[Y_ORIGIN] = 0.0 if logistic else y[i] - known
            target = y[i] - tally[Y_ORIGIN]

            # Predict, with what was known before this row.
            dense_length = _centre(x, i, columns, share, moved, gaps, pulls)
            _dense_dots(slopes, gaps, dots)
            _score(state, dots, sparse, span, known, scores)
            loss = _judge(scores, ZERO + N_LEARNERS, target, logistic)[0]
            if not loss + dense_length < np.inf:
                return i
            if _record(history, tally, weight, loss):
                _merge_stretches(history, tally)

            # A value far beyond all before it shows that its slope was learnt on too small a scale.
            length, rescaled = dense_length + intercept, share * dense_length > 0.75 * (1 - moved)
            if rescaled:
                for j in range(n_dense):
                    after = columns[VARIANCE, j]
                    _rescale(slopes, j, after - share * (1 - moved) * gaps[j] ** 2, after)
                _dense_dots(slopes, gaps, dots)
            if last > first:
                length += _scale_sparse(state, sparse, span, weight, weight / relative)
                if not length < np.inf:
                    return i
            if rescaled or last > first:
                _score(state, dots, sparse, span, known, scores)

            # Each learner's step, damped so that it never passes the row's own optimum.
            tally[LENGTH] += (length - tally[LENGTH]) / n
            typical, age = max(tally[LENGTH], 1.0), min(n, memory)
            push = relative / max(tally[CURVATURE], 0.02)
            warmth = min(max(n - 1 - intercept, 0.0) / _WARM_UP, 1.0)
            for k in range(N_LEARNERS):
                rate = _rate(k, age, typical)
                rates[SLOPE, k], rates[LEVEL, k] = warmth * rate, intercept * (rate + 1 / age)
                rates[GAIN, k] = rates[SLOPE, k] * dense_length + rates[LEVEL, k]
            for at in range(first, last):
                for k in range(N_LEARNERS if values[at] else 0):
                    rate = _sparse_rate(k, columns, slots[at], tally, memory)
                    rates[GAIN, k] += rate * values[at] ** 2
            for k in range(N_LEARNERS):
                loss, curvature = _judge(scores, k, target, logistic)
                blend[LOSS, k] += relative * loss
                rates[GAIN, k] = push / (1 + push * curvature * rates[GAIN, k])
                for c in range(n_outputs):
                    step = rates[GAIN, k] * scores[c, k]
                    levels[c, k] += moved * dots[c, k] + rates[LEVEL, k] * step
                    moves[c, k] = rates[SLOPE, k] * step
            if logistic:
                tally[CURVATURE] += (curvature - tally[CURVATURE]) / min(n + 4, 1000.0)
            _dense_steps(slopes, pulls, moves)
            if last > first:
                _sparse_steps(state, sparse, span, (scores, rates, sizes), settings)
            if penalty:  # it counts in the blend too, or the learner that shrinks least would win
                _shrink_dense(state, n_dense, rates, sizes, settings)
                for k in range(N_LEARNERS):
                    blend[LOSS, k] += relative * sizes[k] / (1 + logistic)
                    sizes[k] = 0

            if int(n) % _REWEIGH == 0:
                _reweigh(blend, tally, logistic)
            if int(n) & int(n - 1) == 0:  # each time the rows double
                _regroup(slopes, levels, blend)
                _move_origins(columns, n_dense, levels, tally, intercept > 0 and not logistic)
    return -1


@vectorised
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
        copies, weight = _copies(weights, counts, i, tally)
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
            if _record(history, tally, weight, _judge(scores, ZERO, y[i], logistic)[0]):
                _merge_stretches(history, tally)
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


@inlined
def _copies(weights: Array, counts: Array, i: int, tally: Array) -> tuple[int, float]:
    """How many times a row is learnt, and with what weight."""
    weight, count = weights[i] if len(weights) else 1.0, counts[i] if len(counts) else 1.0
    tally[ROWS] += count
    copies = min(np.ceil(count), MOST_COPIES)
    return (1, weight) if count == 1 else (int(copies), weight * (count / copies))


@inlined
def _judge(scores: Array, k: int, target: float, logistic: bool) -> tuple[float, float]:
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
def _record(history: Array, tally: Array, weight: float, loss: float) -> bool:
    """Add to the sums of a stretch of rows, bar the first row of all. Is the history full?"""
    slot, scored = int(max(tally[STEPS] - 2, 0) / tally[SPAN]), weight * (tally[STEPS] > 1)
    history[0, slot], history[1, slot] = history[0, slot] + scored * loss, history[1, slot] + scored
    return tally[STEPS] - 1 == tally[SPAN] * history.shape[1]


@inlined
def _merge_stretches(history: Array, tally: Array) -> None:
    tally[SPAN], size = 2 * tally[SPAN], history.shape[1]
    for at in range(size):
        for k in range(2):
            history[k, at] = history[k, 2 * at] + history[k, 2 * at + 1] if 2 * at < size else 0


@inlined
def _centre(
    x: Array, i: int, columns: Array, share: float, moved: float, gaps: Array, pulls: Array
) -> float:
    """Update means and variances; give ‖z‖². `gaps` are x − old mean, and `pulls` z / deviation."""
    length, kept = 0.0, 1 - moved
    for j in range(len(gaps)):
        origin, mean = columns[ORIGIN, j], columns[MEAN, j]
        gap = _minus(x[i, j], origin) - mean
        variance = (1 - share) * columns[VARIANCE, j] + share * kept * gap**2
        pull = kept * gap / variance
        pull = pull if variance > (1e-14 * origin) ** 2 + 1e-300 else 0.0  # else only rounding
        columns[MEAN, j], columns[VARIANCE, j] = mean + moved * gap, variance
        gaps[j], pulls[j] = gap, pull
        length += pull * kept * gap + 0 * variance  # NaN if the variance has overflowed
    return length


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
    """Each learner's scores, then the blend's."""
    (_, slopes, levels, blend, _, _), (_, slots, values), (first, last) = state, sparse, span
    for c in range(len(scores)):
        blended = 0.0
        for k in range(N_LEARNERS):
            score = levels[c, k] + dots[c, k] + known
            for at in range(first, last):
                score += slopes[c, k, slots[at]] * values[at]
            scores[c, k] = score
            blended += blend[SHARE, k] * score
        scores[c, N_LEARNERS] = blended


@inlined
def _rate(k: int, age: float, typical: float) -> float:
    return FLOORS[k] * (1 / typical) + DECAYS[k] / (age + DECAYS[k] * typical)


@inlined
def _rescale(slopes: Array, j: int, before: float, after: float) -> None:
    """If a column's mean square has grown more than fourfold, shrink its slopes by the excess."""
    if after > 4 * before:
        for c in range(len(slopes)):
            for k in range(N_LEARNERS):
                slopes[c, k, j] *= 4 * max(before, 0.0) / after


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
def _scale_sparse(state: Any, sparse: Any, span: Any, weight: float, usual: float) -> float:
    """Update the sums of the entries' columns, and give ‖z‖². The unit is a typical entry."""
    (_, slots, values), (first, last) = sparse, span
    columns, slopes, length = state[0], state[1], 0.0
    for at in range(first, last):
        j, value, before = slots[at], values[at], columns[SQUARES, slots[at]]
        if value:
            columns[COUNT, j] += 1
            columns[SUM, j] += weight * value
            columns[SQUARES, j] += weight * value**2 + 1e-300
            _rescale(slopes, j, before, columns[SQUARES, j])
            length += value**2 * columns[COUNT, j] * usual / columns[SQUARES, j]
    return length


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
def _reweigh(blend: Array, tally: Array, logistic: bool) -> None:
    """Bayes' rule, with a share for all so that the lead can change (Herbster and Warmuth 1998)."""
    least, blended, n = np.inf, 0.0, tally[STEPS]
    for k in range(N_LEARNERS):
        least, blended = min(least, blend[LOSS, k]), blended + blend[SHARE, k] * blend[LOSS, k]
    tally[NOISE] += (blended / _REWEIGH - tally[NOISE]) * max(_REWEIGH / n, 0.05)
    unit, shared, total = 1.0 if logistic else 2 * tally[NOISE] + 1e-300, 1 / min(n, 1e5), 0.0
    for k in range(N_LEARNERS):
        blend[SHARE, k] *= np.exp((least - blend[LOSS, k]) / unit)
        blend[LOSS, k], total = 0, total + blend[SHARE, k]
    for k in range(N_LEARNERS):
        blend[SHARE, k] = (1 - shared) * blend[SHARE, k] / total + shared / N_LEARNERS


@inlined
def _regroup(slopes: Array, levels: Array, blend: Array) -> None:
    """Restart every learner from the blend, so that a slow one need not catch up by itself."""
    for c in range(len(slopes)):
        for j in range(-1, slopes.shape[2]):  # the level first
            blended = 0.0
            for k in range(N_LEARNERS):
                blended += blend[SHARE, k] * (levels[c, k] if j < 0 else slopes[c, k, j])
            for k in range(N_LEARNERS):
                if j < 0:
                    levels[c, k] = blended
                else:
                    slopes[c, k, j] = blended


@inlined
def _move_origins(columns: Array, n_dense: int, levels: Array, tally: Array, of_y: bool) -> None:
    """To the means, so that an odd first row costs no digits, and is not remembered."""
    for j in range(n_dense):
        origin = columns[ORIGIN, j] + columns[MEAN, j]
        columns[MEAN, j] -= _minus(origin, columns[ORIGIN, j])
        columns[ORIGIN, j] = origin
    if of_y:
        origin = tally[Y_ORIGIN] + levels[0, 0]
        for k in range(N_LEARNERS):
            levels[0, k] -= _minus(origin, tally[Y_ORIGIN])
        tally[Y_ORIGIN] = origin
