"""Where the search for hyperparameters begins."""

import numpy as np
from numpy.polynomial import Polynomial

from betahat.arrays import Array, Mask
from betahat.solvers.gp.expression import Part
from betahat.solvers.gp.observations import Observations
from betahat.solvers.gp.space import Space

# Length scales in standard deviations per √input, each with the noise's share of the variance.
_PLAIN_STARTS = [(1.0, 0.1), (3.0, 0.3), (0.3, 0.1), (0.08, 0.1), (0.02, 0.1)]
ROUGH_STARTS = slice(2, 5)
_DETAIL_STARTS = [(0.2, 3e-2), (0.03, 1e-3)]  # a term's length scale, and its share of the variance
DETAIL_TERMS = 3
RANDOM_STARTS = 3
PEAKS = 3


def starting_points(space: Space, data: Observations, rng: np.random.Generator) -> list[Array]:
    """From smooth to rough, then at random; for a free period, at each of the likely ones."""
    is_scale, is_period = space.settings == "length_scale", space.settings == "period"
    parts = space.kernel.expression.parts
    has_units = _belongs(space, [part for part in parts if part.name != "periodic"])
    varying = np.count_nonzero(space.kernel.columns.per_input(np.ptp(data.x, 0)))

    def plain(scale: Array | float, noise: float) -> Array:
        start = np.where(is_scale, np.sqrt(varying) * np.where(has_units, scale, 1), 1.0)
        return np.where(space.settings == "noise", noise, start)

    stagger = _stagger(space)
    multiples = [plain(scale * stagger, noise) for scale, noise in _PLAIN_STARTS]
    for _ in range(RANDOM_STARTS):
        multiples.append(multiples[0] * np.exp(1.2 * rng.normal(size=len(is_scale)) * ~is_period))
    # In a sum, any term may be faint detail on the others' smooth trend.
    terms = space.kernel.expression.terms
    for term in terms[:DETAIL_TERMS] if len(terms) > 1 else ():
        in_term = _belongs(space, [parts[index] for index in term])
        for scale, size in _DETAIL_STARTS:
            start = plain(np.where(in_term, scale, 3), size / 3)
            multiples.append(np.where(in_term & (space.settings == "variance"), size, start))
    if is_period.any():
        best, *others = _period_multiples(space, data)
        tried = [(start, best) for start in multiples] + [(multiples[0], p) for p in others]
        multiples = [np.where(is_period, period, start) for start, period in tried]
    return [space.locate(start) for start in multiples]


def _belongs(space: Space, parts: list[Part]) -> Mask:
    """Which free values are these parts'."""
    owned = np.zeros(len(space.kernel.values), dtype=bool)
    for part in parts:
        for slot in part.slots.values():
            owned[slot] = True
    return owned[space.free]


def _stagger(space: Space) -> Array:
    """Parts that start alike stay alike, so each repeat of a kernel starts rougher.

    What multiplies a periodic kernel starts long instead, so that the cycle is seen to repeat.
    """
    parts, terms = space.kernel.expression.parts, space.kernel.expression.terms
    factors, factor = np.ones(len(space.kernel.values)), 1.0
    for index, part in enumerate(parts):
        if part.name in ("periodic", "linear"):
            continue
        if any(parts[i].name == "periodic" for term in terms if index in term for i in term):
            factors[part.slots["length_scale"]] = 3
        else:
            factors[part.slots["length_scale"]], factor = factor, factor / 4
    return factors[space.free]


def _period_multiples(space: Space, data: Observations) -> Array:
    """A row per guess. A second periodic part takes the next peak, so that cycles can differ."""
    columns, typical = space.kernel.columns, space.kernel.values
    guesses = np.ones((PEAKS + 2, len(typical)))
    slots = [
        part.slots["period"] for part in space.kernel.expression.parts if "period" in part.slots
    ]
    for rank, slot in enumerate(slot for slot in slots if np.isin(np.r_[slot], space.free).any()):
        for place in np.intersect1d(np.r_[slot], space.free):
            column = np.argmax(columns.inputs == place - slot.start)
            guesses[:, place] = np.roll(_periods(data.x[:, column], data.y), -rank) / typical[place]
    return guesses[:, space.free]


def _periods(t: Array, y: Array) -> Array:
    """The periodogram's highest peaks once a trend is off, then two multiples of the first,
    which may be a harmonic. Rows are rounded to a fine grid, so one FFT serves any spacing.
    """
    distinct = np.unique(t)
    span = distinct[-1] - distinct[0]
    gap = max(float(np.median(np.diff(distinct))), span / 2**16)
    residual = y - Polynomial.fit(t, y, min(2, len(distinct) - 1))(t)
    gridded = np.bincount(np.rint((t - distinct[0]) / gap * 8).astype(int), residual)
    size = 2 ** int(np.ceil(np.log2(8 * len(gridded))))
    power = np.abs(np.fft.rfft(gridded, size))[: size // 16 + 2]  # to half a cycle per gap
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    highest = peaks[np.argsort(-power[peaks])]
    periods = np.append(size * gap / 8 / highest, [span] * PEAKS)[:PEAKS]
    return np.append(periods, [2 * periods[0], 3 * periods[0]])
