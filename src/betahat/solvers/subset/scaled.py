"""Either kind of problem, with columns and response of length 1, so tolerances are fixed."""

import numpy as np

from betahat.arrays import Array, Ints, as_dense
from betahat.solvers.standardised import ColumnProblem, GramProblem


class Scaled:
    def __init__(self, problem: GramProblem | ColumnProblem) -> None:
        self.problem, self.total = problem, problem.total
        variances = problem.variances
        self.diagonal = (variances > 0).astype(float)
        self.scales = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        self.cross = problem.cross * self.scales / np.sqrt(self.total if self.total > 0 else np.inf)

    def rows(self, columns: Ints) -> Array:
        """These rows of the Gram matrix."""
        if isinstance(self.problem, GramProblem):
            rows = self.problem.gram[columns]
        else:
            rows = self.problem.correlate(_columns(self.problem, columns)).T
        return rows * self.scales[columns, None] * self.scales

    def bordered(self, columns: Ints) -> Array:
        """The Gram matrix of these columns and then the response."""
        if isinstance(self.problem, GramProblem):
            gram = self.problem.gram[columns[:, None], columns]
        else:
            z = _columns(self.problem, columns)
            gram = z.T * self.problem.weight @ z
        matrix = np.ones((len(columns) + 1, len(columns) + 1))
        matrix[:-1, :-1] = gram * self.scales[columns, None] * self.scales[columns]
        matrix[-1, :-1] = matrix[:-1, -1] = self.cross[columns]
        return matrix


def _columns(problem: ColumnProblem, columns: Ints) -> Array:
    return (as_dense(problem.x[:, columns]) - problem.mean[columns]) / problem.scale[columns]
