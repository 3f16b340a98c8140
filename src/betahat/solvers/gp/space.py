"""Coordinates for the free hyperparameters that know nothing of the data's units."""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import EPSILON, Array, Ints
from betahat.errors import BetahatError
from betahat.solvers.gp.kernels import Kernel
from betahat.solvers.gp.observations import Observations

# For each setting over its typical size: the power of it that is searched (its "strength"), and
# the strength's floor, knee and cap. A straight line draws the variance to its cap, and a higher
# one would let rounding into the predictions' seventh digit.
_RANGES = {
    "variance": (1, 1e-12, 1e-3, 2e5),
    "length_scale": (-2, 1e-12, 3e-2, 1e12),
    "alpha": (-1, 1e-8, 1e-2, 1e5),
    "period": (-2, 1e-4, 1e12, 1e12),
    "noise": (1, 1e-10, 1e-4, 1e3),
}
# A smaller alpha mostly adds a constant to the covariance. A flat mean makes that all but
# invisible to the evidence, so rounding would decide where along the ridge the search stops.
_RANGES_WITH_FLAT_MEAN = _RANGES | {"alpha": (-1, 1e-8, 1e-2, 30)}
MOST_FREE_VALUES = 500
ROWS_PER_VALUE = 2


@dataclass(frozen=True, eq=False)
class Space:
    """strength = floor + knee × sinh²(reach × sin(pace × t / reach)), for a coordinate t.

    That is a log scale above the knee, but turns round smoothly at the floor and the cap. So an
    irrelevant input is an ordinary optimum at t = 0, where on a log scale the search would crawl
    towards infinity; and no bounds are needed. A length scale's knee is divided by 1 + its
    part's variance, which straightens the ridge along which the two grow together.
    """

    kernel: Kernel  # with typical values in the free places
    free: Ints
    moved: Ints  # the free values, and those tied to them
    leader: Ints  # for each of those, the coordinate that moves it
    settings: np.ndarray  # the name of each free value
    owner: Array  # 1 where the row is a length scale and the column is its part's variance
    power: Array
    floor: Array
    knee: Array
    reach: Array
    pace: Array

    def at(self, point: Array) -> tuple[Kernel, Array]:
        """The kernel at a point, and the Jacobian of the moved values' logs."""
        angle = self.pace * point / self.reach
        bounded = self.reach * np.sin(angle)
        size = np.sinh(bounded) ** 2
        slope = np.sinh(2 * bounded) * np.cos(angle) * self.pace
        damping = 1 + self.owner @ (self.knee * size)
        knee = self.knee / damping
        strength = self.floor + knee * size
        values = self.kernel.values
        values[self.moved] *= (strength ** (1 / self.power))[self.leader]
        jacobian = np.diag(slope) - self.owner * np.outer(size / damping, self.knee * slope)
        jacobian *= (knee / (strength * self.power))[:, None]
        return self.kernel.with_values(values), jacobian[self.leader]

    def locate(self, multiples: Array) -> Array:
        """The point where the free values are these multiples of their typical sizes."""
        strength = multiples**self.power
        bounded = np.arcsinh(np.sqrt(strength * (1 + self.owner @ strength) / self.knee))
        return np.arcsin(np.minimum(bounded / self.reach, 0.99)) * self.reach / self.pace

    def loosen(self, point: Array) -> Array:
        """Move off floors and caps, where the gradient is zero whatever the data say."""
        folded = np.abs(np.arcsin(np.sin(self.pace * point / self.reach))) * self.reach
        return np.clip(folded, 0.05 * self.pace, self.reach * np.pi / 2 - 0.05) / self.pace


def describe_space(kernel: Kernel, data: Observations, intercept: bool) -> Space:
    """Typical sizes come from the data. An input that never varies gets no free values."""
    given, typical = kernel.values, kernel.values
    settings = np.full(len(given), "noise", dtype=object)
    spread = np.sqrt(kernel.columns.per_input((data.x - data.x[0]).var(0)))
    varies = spread > 0
    for part in kernel.expression.parts:
        for setting, slot in part.slots.items():
            settings[slot], size = setting, np.ones(slot.stop - slot.start)
            if setting == "length_scale":
                size = np.where(varies, 1 if part.name == "periodic" else spread, np.inf)
            elif setting == "period":
                size = np.where(varies, spread, 1)
                given[slot][~varies | kernel.columns.categorical] = 1
            typical[slot] = np.where(np.isnan(typical[slot]), size, typical[slot])
    moved = np.flatnonzero(np.isnan(given) & ~np.isinf(typical))
    part_of = _part_variances(kernel)
    free, leader = _tie(moved, part_of, data.rows)
    variance = _response_variance(data, intercept)
    if np.isnan(kernel.noise):
        typical[-1] = variance * data.weight.sum() / (data.repeats + 1).sum()
    kernel = _share_variance(kernel.with_values(typical), free, data, variance)
    ranges = _RANGES_WITH_FLAT_MEAN if intercept else _RANGES
    power, floor, knee, cap = np.array([ranges[s] for s in settings[free]]).reshape(-1, 4).T
    # The evidence's peaks in a frequency are evenly narrow, so its scale is linear.
    pace = np.where(settings[free] == "period", 0.1 / np.sqrt(knee), 1)
    reach = np.arcsinh(np.sqrt(cap / knee))
    owner = (part_of[free, None] == free) * 1.0
    return Space(
        kernel, free, moved, leader, settings[free], owner, power, floor, knee, reach, pace
    )


def _part_variances(kernel: Kernel) -> Ints:
    """For each length scale, where its part's variance lies; -1 for the other values."""
    places = np.full(len(kernel.values), -1)
    for part in kernel.expression.parts:
        places[part.slots.get("length_scale", slice(0))] = part.slots["variance"].start
    return places


def _tie(moved: Ints, part_of: Ints, rows: float) -> tuple[Ints, Ints]:
    """With too few rows, a length scale per input fits the noise and then reports none.

    Each part then has one, as a multiple of every input's standard deviation.
    """
    if len(moved) <= min(rows / ROWS_PER_VALUE, MOST_FREE_VALUES):
        return moved, np.arange(len(moved))
    group = np.where(part_of[moved] < 0, moved, part_of[moved] + 0.5)
    _, first, leader = np.unique(group, return_index=True, return_inverse=True)
    if len(first) > MOST_FREE_VALUES:
        raise BetahatError(
            f"the kernel has {len(first):,} values to fit, and the limit is {MOST_FREE_VALUES}; "
            "use fewer inputs, or fix period"
        )
    return moved[first], leader


def _response_variance(data: Observations, intercept: bool) -> float:
    """About the prior mean. A constant response is given a size near zero."""
    deviation = data.y - intercept * np.average(data.y, weights=data.weight)
    return (
        float((data.weight @ deviation**2 + data.scatter.sum()) / data.weight.sum()) or EPSILON**2
    )


def _share_variance(kernel: Kernel, free: Ints, data: Observations, variance: float) -> Kernel:
    """Scale the first free variance in each term, so that the term is as large as the response."""
    parts, values, unset = kernel.expression.parts, kernel.values, set(free.tolist())
    linear_size = (kernel.linear_features(data.x) ** 2).sum(1).mean() or 1.0
    for term in kernel.expression.terms:
        places = [parts[i].slots["variance"].start for i in term]
        size = values[places].prod() * linear_size ** sum(parts[i].name == "linear" for i in term)
        values[[place for place in places if place in unset][:1]] *= variance / size
        unset -= set(places)
    return kernel.with_values(values)
