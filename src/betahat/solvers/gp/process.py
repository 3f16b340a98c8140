"""A fitted Gaussian process, and what can be asked of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TypeVar

import numpy as np

from betahat import progress
from betahat.arrays import EPSILON, Array, Ints
from betahat.errors import BetahatError
from betahat.rows.threads import thread_map
from betahat.solvers.gp.exact import blas_for
from betahat.solvers.gp.expression import parse
from betahat.solvers.gp.kernels import Kernel
from betahat.solvers.gp.observations import Columns, Observations
from betahat.solvers.gp.posterior import Patch, Trend, pivoted_root
from betahat.solvers.gp.vecchia import Atlas

R = TypeVar("R")
BLOCK_POINTS = 256
MOST_JOINT_POINTS = 10_000
RELEVANCE_ROWS = 1_000
RELEVANCE_CELLS = 10_000_000  # of shuffled rows, at a time
CONVERGED = 1e-2  # in log evidence; without noise, rounding alone can leave a tenth of this


@dataclass(frozen=True, eq=False)
class Process:
    kernel: str  # with every value fixed, in the user's units
    noise_variance: float  # of a row of weight 1
    log_evidence: float
    r_squared: float
    loo_error: float  # the weighted mean squared leave-one-out residual
    effective_df: float  # the trace of the hat matrix
    optimality: float  # the log evidence that the search may have left ungained
    approximate: bool
    chosen: int  # how many values the evidence chose, if any of them shapes the kernel
    tied: bool  # the inputs share their length scales, for want of rows
    noise_assumed: bool  # to be half the variance, since the data could not tell
    columns: Columns
    offset: float  # taken off the response
    data: Observations
    trend: Trend
    linear_df: float = np.inf  # as in the Bayesian linear model, if only variances were chosen

    def __getstate__(self) -> dict[str, object]:
        """Copies and pickles leave the cached n × n factor behind."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def converged(self) -> bool:
        return self.optimality <= CONVERGED

    @property
    def flat(self) -> bool:
        """Whether the fit is all but a constant."""
        return self.effective_df < self.trend.basis.intercept + 0.01

    @property
    def interval_df(self) -> float:
        """For Student's t: n - k, where k values were chosen on n rows."""
        return max(self.data.rows - self.chosen, 1) if self.chosen else self.linear_df

    @property
    def widening(self) -> float:
        """(n + 2k) / (n - k): what every variance is multiplied by, since the kernel was chosen.

        As in least squares, each of k values fitted to n rows takes a share 1 / n off the
        apparent error and adds as much to the real one. Plugging in their estimates hides a
        further share. A rule of thumb, held to its coverage by simulation.
        """
        return 1 + 3 * self.chosen / self.interval_df

    @cached_property
    def relevance(self) -> Array:
        """Per input, the share of the fitted function's variance that involves it.

        This is Sobol's total effect: half the mean squared change when the input is shuffled.
        Interactions count for each of their inputs, so the shares may add up to more than 1.
        """
        rng, weight = np.random.default_rng(0), self.data.repeats + 1
        x, other = self.data.x[
            rng.choice(len(weight), (2, RELEVANCE_ROWS), p=weight / weight.sum())
        ]
        inputs = np.arange(len(self.columns.categorical))
        # The rows as drawn, then with every input shuffled, then with each in turn.
        shuffled = [False, True, *(self.columns.inputs == index for index in inputs)]
        step = max(1, RELEVANCE_CELLS // x.size)
        batches = (shuffled[start : start + step] for start in range(0, len(shuffled), step))
        points = (np.vstack([np.where(mask, other, x) for mask in batch]) for batch in batches)
        means = np.concatenate(list(map(self._mean, points))).reshape(-1, RELEVANCE_ROWS)
        changes = ((means[1:] - means[0]) ** 2).mean(1)
        return (changes[1:] / (changes[0] or 1)).clip(max=0 if self.flat else 1)

    def prepare(self) -> None:
        """Make what every prediction shares, before several threads each make their own."""
        _ = self._atlas if self.approximate else self._whole

    def predict(self, x: Array) -> Array:
        """The posterior mean."""
        return self.offset + self._mean(x - self.columns.centre)

    def variance(self, x: Array) -> Array:
        """The posterior variance of the regression function, without the noise."""

        def block(patch: Patch, _: Array, points: Array) -> Array:
            explained, trend = patch.spread(self.trend, points)
            remainder = self.covariance.diagonal(points) - (explained**2).sum(1)
            return remainder.clip(min=0) + (trend**2).sum(1)

        return self.widening * self._per_point(block, x - self.columns.centre)

    def sample(self, x: Array, n: int, rng: np.random.Generator) -> Array:
        """n joint draws of the regression function, as rows.

        In an approximate fit, points in different cells are linked only by the knots.
        """
        x = x - self.columns.centre
        shared = rng.standard_normal((n, len(self.trend.coefs)))
        draws = np.empty((n, len(x)))
        for cell, where in self._assign(x):
            if len(where) > MOST_JOINT_POINTS:
                raise BetahatError(
                    f"a joint draw at {len(where):,} rows needs a matrix of "
                    f"{8e-9 * len(where) ** 2:.1f} GB; draw at {MOST_JOINT_POINTS:,} or fewer"
                )
            (patch, dual), points = self._patch(cell), x[where]
            explained, trend = patch.spread(self.trend, points)
            remainder = self.covariance.matrix(points, points) - explained @ explained.T
            root, order = pivoted_root(
                remainder, 100 * EPSILON * self.covariance.diagonal(points).max()
            )
            errors = shared @ trend.T
            errors[:, order] += rng.standard_normal((n, root.shape[1])) @ root.T
            draws[:, where] = patch.mean(self.trend, dual, points) + np.sqrt(self.widening) * errors
        return self.offset + draws

    def leave_out(self, x: Array, y: Array, weight: Array) -> tuple[Array, Array, Array]:
        """For fitted rows: the leverage, the error of a prediction made without the row, and that
        error in its standard deviations. NaN for a row at an input that was not fitted.
        """
        x = x - self.columns.centre
        group = self.data.find(x)
        left_out = np.full((len(self.data), 2), np.nan)

        def fill(cell: int) -> None:
            own = self._atlas.cells[cell] if self.approximate else np.arange(len(self.data))
            left_out[own] = self._patch(cell)[0].leave_out(self.trend)[: len(own)]

        cells = self._atlas.split(group[group >= 0]) if self.approximate else [(0, group)]
        list(thread_map(fill, [cell for cell, _ in cells]))
        residual, room = self.data.uncollapse(left_out, group, y - self.offset, weight)
        room[group < 0] = np.nan
        variance = self.covariance.row_noise(x, weight) * room
        return 1 - room, residual / room, residual / np.sqrt(variance)

    @cached_property
    def covariance(self) -> Kernel:
        expression = parse(self.kernel, len(self.columns.categorical))
        return Kernel(expression, self.noise_variance, self.columns)

    @cached_property
    def _atlas(self) -> Atlas:
        return Atlas(self.covariance, self.data.x)

    @cached_property
    def _whole(self) -> tuple[Patch, Array]:
        with blas_for(len(self.data)):
            return self._condition(self.data)

    def _condition(self, data: Observations) -> tuple[Patch, Array]:
        patch = Patch.of(self.covariance, data, self.trend.basis)
        return patch, patch.dual(self.trend)

    def _patch(self, cell: int) -> tuple[Patch, Array]:
        if self.approximate:
            return self._condition(self.data.take(self._atlas.rows(cell)))
        return self._whole

    def _assign(self, x: Array) -> list[tuple[int, Ints]]:
        if not len(x):
            return []
        return self._atlas.assign(x) if self.approximate else [(0, np.arange(len(x)))]

    def _mean(self, x: Array) -> Array:
        return self._per_point(lambda patch, dual, points: patch.mean(self.trend, dual, points), x)

    def _per_point(self, function: Callable[[Patch, Array, Array], Array], x: Array) -> Array:
        """Threads share out the cells or, where there is only one, its blocks of points."""
        result = np.empty(len(x))

        def fill(assigned: tuple[int, Ints]) -> None:
            cell, where = assigned
            patch, dual = self._patch(cell)
            blocks = np.array_split(where, -(-len(where) // BLOCK_POINTS))
            values = thread_map(lambda block: function(patch, dual, x[block]), blocks)
            result[where] = np.concatenate(
                list(values if self.approximate else _tracked(values, blocks))
            )

        cells = self._assign(x)
        list(_tracked(thread_map(fill, cells), cells))
        return result


def _tracked(results: Iterator[R], tasks: list) -> Iterator[R]:
    return progress.track(results, "Predicting", len(tasks)) if len(tasks) > 50 else results
