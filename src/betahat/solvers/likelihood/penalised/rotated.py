"""A ridge on more columns than rows. Its slopes lie in the span of the rows, so it is the same
ridge on the principal components (Hastie, Tibshirani and Friedman 2009, §18.3.5).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from betahat.arrays import Array
from betahat.rows.matrix import Matrix
from betahat.solvers.likelihood.penalised.path import GAP, PathSolver, Penalty
from betahat.solvers.likelihood.penalised.scaled import Scaled
from betahat.solvers.likelihood.penalised.scores import ScorePath
from betahat.solvers.likelihood.penalised.settling import MOST_PARAMS
from betahat.solvers.spectrum import RowSpectrum, spectrum
from betahat.solvers.standardised import ColumnProblem


def path_solver(problem: Scaled, penalty: Penalty) -> PathSolver:
    rows = problem.rows
    if not penalty.l1_ratio and rows.n_rows < min(penalty.factors.astype(bool).sum(), MOST_PARAMS):
        return RotatedSolver(problem, penalty)
    return PathSolver(problem, penalty)


class RotatedSolver(PathSolver):
    """The components stand in for the penalised columns; the others stay as they are."""

    def __init__(self, problem: Scaled, penalty: Penalty) -> None:
        super().__init__(problem, penalty)
        block = problem.rows.gather()
        weight = block.weighted(np.ones(len(block))) / problem.totals.mass
        self._scale = np.full(len(self.penalised), np.inf)  # at which a column's ridge is 1
        self._scale[self.penalised] = (np.sqrt(self.l2) / np.maximum(problem.factor, 1e-300))[1:][
            self.penalised
        ]
        x = block.x.to_dense() if block.x.sparse is None else block.x.to_sparse()
        columns = ColumnProblem(x, problem.mean, self._scale, weight, np.zeros(len(block)))
        self._spectrum = found = spectrum(columns, penalty.standardize)
        if isinstance(found, RowSpectrum):
            components = np.zeros((len(block), found.rank))
            components[found.rows] = found.components()
        else:
            components = columns.times(found.vectors[:, : found.rank])
        self._kept = np.flatnonzero(self.unpenalised)
        values = np.hstack([block.x.select(self._kept).compact().to_dense(), components])
        rows = replace(problem.rows, names=[""] * values.shape[1])
        inner = Scaled.of(rows.held(replace(block, x=Matrix(values))), bool(problem.factor[0]))
        factors = np.append(np.zeros(len(self._kept)), np.ones(found.rank))
        self._inner = PathSolver(inner, Penalty(factors, 0.0, standardize=False))
        self._rotated: dict[float, tuple[ScorePath, int]] = {}  # solutions, by their penalty

    def solve(self, penalties: Array, gap: float = GAP) -> ScorePath:
        path = self._inner.solve(penalties, gap)
        self._rotated |= {value: (path, at) for at, value in enumerate(penalties.tolist())}
        return self._restored(path)

    def refined(self, path: ScorePath, at: int, penalty: float) -> ScorePath:
        return self._restored(self._inner.refined(*self._rotated[penalty], penalty))

    def effective_df(self, path: ScorePath, at: int, penalty: float) -> float:
        return self._inner.effective_df(*self._rotated[penalty], penalty)

    def _restored(self, path: ScorePath) -> ScorePath:
        inner, n_kept = path.coefs.reshape(path.levels.size, -1), len(self._kept)
        slopes = self._spectrum.along(inner[:, n_kept:]) / self._scale
        levels = path.levels.ravel() - inner @ path.centre - slopes @ self.problem.mean
        slopes[:, self._kept] = inner[:, :n_kept]
        return replace(
            path,
            centre=self.problem.centre,
            levels=levels.reshape(path.levels.shape),
            coefs=slopes.reshape(len(path.levels), -1),
        )
