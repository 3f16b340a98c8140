"""The rows as the process sees them: centred, and with repeated inputs collapsed exactly."""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array, Ints, Mask


@dataclass(frozen=True, eq=False)
class Columns:
    inputs: Ints  # the input that each column belongs to
    categorical: Mask  # per input
    centre: Array  # taken off every row, so that a far origin costs no digits
    linear_shift: Array  # the linear kernel acts on (centred row + shift) / scale
    linear_scale: Array

    def per_input(self, per_column: Array) -> Array:
        """Add up over the columns of each input."""
        return np.bincount(self.inputs, per_column, len(self.categorical)).astype(float)


@dataclass(frozen=True, eq=False)
class Observations:
    """A row per distinct input. Its weighted mean response has noise variance σ² / weight."""

    x: Array
    y: Array
    weight: Array  # summed over the rows at this input
    repeats: Array  # those rows, less one
    scatter: Array  # their weighted sum of squares about y
    log_weights: Array  # the sum of their log weights, less the log of the summed weight

    def __len__(self) -> int:
        return len(self.y)

    @property
    def rows(self) -> float:
        """Before they were collapsed."""
        return float(len(self) + self.repeats.sum())

    def take(self, rows: Ints) -> "Observations":
        return Observations(**{name: column[rows] for name, column in vars(self).items()})

    def find(self, x: Array) -> Ints:
        """Where each point is among the inputs; -1 if it isn't."""
        group = np.unique(np.vstack([self.x, x]), axis=0, return_inverse=True)[1].ravel()
        place = np.full(len(group), -1)
        place[group[: len(self)]] = np.arange(len(self))
        return place[group[len(self) :]]

    def uncollapse(
        self, left_out: Array, group: Ints, y: Array, weight: Array
    ) -> tuple[Array, Array]:
        """Single rows' residuals and 1 - their leverages, from those of the inputs in `group`.

        A row has its weight's share of its input's leverage. 1 - leverage is NaN where it is 0.
        """
        residual, room = left_out[group].T
        share = np.minimum(weight / self.weight[group], 1)
        room = 1 - share + share * room
        return y - self.y[group] + residual, np.where(room > 0, room, np.nan)

    def within(self, noise: float) -> tuple[float, float]:
        """The log density of the rows about their inputs' means, and its slope in log σ²."""
        repeats, squares = self.repeats.sum(), self.scatter.sum() / noise
        density = self.log_weights.sum() - repeats * np.log(2 * np.pi * noise) - squares
        return density / 2, (squares - repeats) / 2


def weighted_mean(values: Array, weight: Array) -> Array:
    """The mean down the rows: exact for a constant, and accurate far from the origin."""
    return values[0] + weight @ (values - values[0]) / weight.sum()


def describe_columns(
    x: Array, weight: Array, inputs: Ints, categorical: Mask, *, centred: bool, scaled: bool
) -> Columns:
    """`centred` and `scaled` say what the linear kernel acts on."""
    centre = weighted_mean(x, weight)
    shift = np.zeros_like(centre) if centred else centre
    scale = np.ones_like(centre)
    if scaled:
        scale = np.sqrt(weight @ (x - centre + shift) ** 2 / weight.sum())
        scale[scale == 0] = np.inf
    return Columns(inputs, categorical, centre, shift, scale)


def collapse(x: Array, y: Array, weight: Array, count: Array) -> tuple[Observations, Ints]:
    """Merge rows with equal inputs, and say where each went. Sorting undoes the rows' order."""
    distinct, first, group = np.unique(x, axis=0, return_index=True, return_inverse=True)
    group = group.ravel()

    def total(values: Array) -> Array:
        return np.bincount(group, count * values).astype(float)

    summed = total(weight)
    mean = y[first] + total(weight * (y - y[first][group])) / summed
    scatter = total(weight * (y - mean[group]) ** 2)
    repeats, log_weights = total(np.ones_like(y)) - 1, total(np.log(weight)) - np.log(summed)
    return Observations(distinct, mean, summed, repeats, scatter, log_weights), group
