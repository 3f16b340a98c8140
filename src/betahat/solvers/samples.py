"""Some rows, as a Gaussian model needs them: their moments if tall, the rows themselves if wide.

Either kind standardises itself and scores a path, so a model never asks which it has.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from betahat.arrays import EPSILON, Array, Sparse
from betahat.rows.blocks import Block, Rows
from betahat.rows.matrix import with_values
from betahat.solvers.linear import Linear
from betahat.solvers.moments import NEGLIGIBLE, Moments, block_moments, far_means, moments_of
from betahat.solvers.standardised import ColumnProblem, GramProblem

_TILE_CELLS = 1 << 18
DENSE_COLUMNS = 128  # up to here, indexing a sparse path costs more than its zeros do


@dataclass(frozen=True, eq=False)
class LinearPath:
    """Linear predictors of one response, a row for each value of a setting."""

    centre: Array
    levels: Array  # at the centre
    coefs: Array | Sparse  # in the user's units; CSR if most are zero
    rss: Array  # Σ w r² / Σ w
    df: Array  # effective parameters, without the intercept
    gaps: Array | None = None  # how far from optimal, where the solver iterates

    def slopes(self, at: int) -> Array:
        return (
            self.coefs[at] if isinstance(self.coefs, np.ndarray) else self.coefs[[at]].toarray()[0]
        )

    def linear(self, at: int) -> Linear:
        return Linear(self.centre, np.concatenate([self.levels[[at]], self.slopes(at)])[:, None])

    def in_use(self) -> tuple[Any, Array]:
        """The columns that any of the predictors needs, and their coefficients."""
        if isinstance(self.coefs, np.ndarray):
            return slice(None), self.coefs
        used = np.unique(self.coefs.indices)
        return used, self.coefs[:, used].toarray()


@dataclass(frozen=True, eq=False)
class Standardised:
    """A problem in z = (x − centre − mean) / scale, and the way back from its solutions."""

    problem: GramProblem | ColumnProblem
    centre: Array
    mean: Array
    scale: Array
    level: float  # the response's mean

    def without_one_sided(self, heights: Array) -> Standardised:
        """Less the columns of values 0 and ±height that have only one of the signs in these rows.

        A wavelet with rows in only half of its cell would put their mirror image in the other
        half. A fit leaves such a wavelet out, so each of its folds must too.
        """
        mean = self.centre + self.mean
        kept = ~np.isclose(abs(mean) * heights, self.scale**2 + mean**2, 1e-9, 0)
        scale, problem = np.where(kept, self.scale, np.inf), self.problem
        if isinstance(problem, ColumnProblem):
            return replace(self, scale=scale, problem=replace(problem, scale=scale))
        root = None if problem.root is None else problem.root * np.append(kept, True)
        gram, cross = problem.gram * kept * kept[:, None], problem.cross * kept
        return replace(self, scale=scale, problem=GramProblem(gram, cross, problem.total, root))

    def path(
        self, coefs: Array | Sparse, rss: Array, df: Array, gaps: Array | None = None
    ) -> LinearPath:
        if isinstance(coefs, np.ndarray):
            slopes = coefs / self.scale
        elif coefs.shape[1] <= DENSE_COLUMNS:
            slopes = coefs.toarray() / self.scale
        else:
            slopes = with_values(coefs, coefs.data / self.scale[coefs.indices])
        return LinearPath(self.centre, self.level - slopes @ self.mean, slopes, rss, df, gaps)


@dataclass(frozen=True, eq=False)
class Summed:
    moments: Moments  # of [x, y]
    root: Array | None = None  # root'root is the scatter; see `square_roots`

    @property
    def response(self) -> Moments:
        return self.moments.select(np.array([-1]))

    def standardised(self, standardize: bool, intercept: bool) -> Standardised:
        moments, origin = self.moments, np.zeros(len(self.moments.shift))
        products = moments.scatter if intercept else moments.about(origin)
        variance = products.diagonal()[:-1] / moments.weight
        varies = variance > NEGLIGIBLE**2 * moments.squares[:-1] / moments.weight
        scale = _scales(variance, varies, standardize)
        if intercept:
            origin[:-1] = far_means(moments.mean[:-1], variance)
        mean = moments.mean_from(origin) * intercept
        factor = np.append(1 / scale, 1.0) / np.sqrt(moments.weight)
        scaled = products[:-1, :-1] * np.multiply.outer(factor[:-1], factor[:-1])
        last = products[-1] * factor * factor[-1]
        root = self.root
        if root is not None and not intercept:
            root = np.vstack([root, np.sqrt(moments.weight) * moments.mean])
        root = None if root is None else root * factor
        problem = GramProblem(scaled, last[:-1], float(last[-1]), root)
        return Standardised(problem, origin[:-1], mean[:-1], scale, float(mean[-1]))

    def squared_errors(self, path: LinearPath) -> tuple[Array, float]:
        """Σ w (y − prediction)² for each predictor, and Σ w."""
        moments, (used, coefs) = self.moments, path.in_use()
        scatter, means = moments.scatter, moments.mean_from(np.append(path.centre, 0.0))
        bias = means[-1] - path.levels - coefs @ means[:-1][used]
        if self.root is None:
            explained = coefs @ scatter[:-1, :-1][used][:, used] - 2 * scatter[-1, :-1][used]
            spread = scatter[-1, -1] + np.vecdot(coefs, explained)
        else:
            spread = np.sum((self.root[:, -1] - coefs @ self.root[:, :-1].T[used]) ** 2, axis=1)
        spread = spread.clip(min=EPSILON * scatter[-1, -1])  # what the subtraction can't resolve
        return spread + moments.weight * bias**2, moments.weight


@dataclass(frozen=True, eq=False)
class Held:
    """All the rows in memory. A fold shares x, and gives the other rows no mass."""

    x: Array | Sparse  # less the centre; CSC if sparse
    centre: Array
    block: Block  # for all but x
    mass: Array
    means: Array | None = None  # (2, p): of x and of x², if they are already known

    @classmethod
    def of(cls, block: Block, rows: Rows, intercept: bool) -> Held:
        mass = np.ones(len(block)) if block.mass is None else block.mass
        x = block.x.by_columns()
        means = column_means(x, mass[None])[0]
        if not np.isfinite(means).all():
            rows.refuse_non_finite()
        centre = far_means(means[0], means[1] - means[0] ** 2) * intercept
        if centre.any():
            x = block.x.shifted(centre).by_columns()
            means = column_means(x, mass[None])[0]
        return cls(x, centre, block.without_columns(), mass, means)

    @property
    def response(self) -> Moments:
        return block_moments(self.block.take(np.flatnonzero(self.mass)))

    def standardised(self, standardize: bool, intercept: bool) -> Standardised:
        mean, squares = (
            column_means(self.x, self.mass[None])[0] if self.means is None else self.means
        )
        mean, response = mean * intercept, self.response
        scale = column_scales(mean, squares, self.centre, standardize)
        y = self.block.target
        y = (y - response.shift) - response.offset if intercept else y
        problem = ColumnProblem(self.x, mean, scale, self.mass / response.weight, y)
        return Standardised(problem, self.centre, mean, scale, float(response.mean[0] * intercept))

    def squared_errors(self, path: LinearPath) -> tuple[Array, float]:
        rows, (used, coefs) = np.flatnonzero(self.mass), path.in_use()
        x = self.x[rows] if isinstance(used, slice) else self.x[:, used][rows]
        errors = (self.block.target[rows, None] - path.levels) - x @ coefs.T
        return self.mass[rows] @ errors**2, float(self.mass.sum())


Sample: TypeAlias = Summed | Held


@dataclass(frozen=True, eq=False)
class Unsummed:
    """Test rows that the first pass did not see as they now are."""

    rows: Rows

    @cached_property
    def moments(self) -> Moments:
        return moments_of(self.rows)

    def squared_errors(self, path: LinearPath) -> tuple[Array, float]:
        return self.rows.reduce(partial(_block_errors, path))


def _block_errors(path: LinearPath, block: Block) -> tuple[Array, float]:
    used, coefs = path.in_use()
    x = block.x.shifted(path.centre).select(np.arange(block.x.n_columns)[used])
    errors = (block.target[:, None] - path.levels) - x.times(coefs.T)
    return block.weighted(errors**2).sum(axis=0), block.total_mass


@np.errstate(over="ignore", invalid="ignore")  # the caller names the column
def column_means(x: Array | Sparse, masses: Array) -> Array:
    """(len(masses), 2, p): the means of x and of x² under each row of masses, in one reading."""
    shares = masses / masses.sum(axis=1, keepdims=True)
    if not isinstance(x, np.ndarray):
        return np.stack([shares @ x, shares @ with_values(x, x.data**2)], axis=1)
    means, step = np.empty((len(shares), 2, x.shape[1])), max(64, _TILE_CELLS // len(x))
    for start in range(0, x.shape[1], step):
        tile = x[:, start : start + step]
        means[:, 0, start : start + step] = shares @ tile
        means[:, 1, start : start + step] = shares @ (tile * tile)
    return means


def column_scales(mean: Array, squares: Array, centre: Array, standardize: bool) -> Array:
    """From the means of x − centre and of its square. Infinite for a constant column."""
    variance = squares - mean**2
    # The first term is the rounding of that subtraction; the second is that of x itself.
    varies = variance > 1e-13 * squares + (NEGLIGIBLE * centre) ** 2
    return _scales(variance, varies, standardize)


def _scales(variance: Array, varies: Any, standardize: bool) -> Array:
    return np.where(varies, np.sqrt(variance.clip(min=0)) if standardize else 1.0, np.inf)
