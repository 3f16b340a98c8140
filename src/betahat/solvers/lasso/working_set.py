"""Solving on a subset of the columns: exactly while their Gram matrix is small enough to hold."""

import numpy as np

from betahat.arrays import Array, Ints
from betahat.solvers.lasso import active_set, conjugate
from betahat.solvers.lasso.columns import Columns, gather, weighted_response
from betahat.solvers.standardised import ColumnProblem

# Factoring k sparse columns takes about as long as k³ / (this × (entries + rows)) iterative steps.
STEP_COST = 15
MOST_FACTORED = 2_000
BLOCK = 512  # columns multiplied at a time, which keeps temporary arrays small


def most_factored(problem: ColumnProblem) -> int:
    """The most columns whose Gram matrix is formed: more, where x itself takes as much room."""
    return max(MOST_FACTORED, int(np.sqrt(problem.x.size)))


class FactoredSet:
    """Keeps the columns' Gram matrix and the solver's factor as more columns join."""

    def __init__(self, problem: ColumnProblem, columns: Ints, start: Array) -> None:
        self._problem, self._response = problem, weighted_response(problem)
        self._blocks: list[tuple[slice, Columns]] = []
        # Pages cost nothing until they are written, whereas growing would hold two copies.
        capacity = min(most_factored(problem), problem.x.shape[1])
        self._gram, self._cross = np.empty((capacity, capacity)), np.empty(0)
        self._state = active_set.empty_active_set(capacity)
        self.columns, self.norms = columns[:0], np.empty(0)
        self.add(columns)
        self._state.coefs[: len(columns)] = start[columns]

    def add(self, columns: Ints) -> None:
        for first in range(0, len(columns), BLOCK):
            self._append(columns[first : first + BLOCK])

    def _append(self, columns: Ints) -> None:
        size = len(self.columns) + len(columns)
        place, block = slice(len(self.columns), size), gather(self._problem, columns)
        for earlier_place, earlier in self._blocks:
            self._gram[earlier_place, place] = products = earlier.gram(block)
            self._gram[place, earlier_place] = products.T
        self._gram[place, place] = block.gram(block)
        self._blocks.append((place, block))
        self._cross = np.concatenate([self._cross, block.correlate(self._response)])
        self.columns = np.concatenate([self.columns, columns])
        self.norms = np.sqrt(self._gram.diagonal()[:size].clip(min=0))

    def solve(self, l1: Array, l2: Array) -> tuple[Array, Array]:
        """The coefficients and weighted residuals for each row of l1 and l2."""
        total = float(self._response @ self._response)
        coefs, _ = active_set.solve_each(self._gram, self._cross, total, l1, l2, self._state)
        residuals = np.tile(self._response, (len(coefs), 1))
        for place, block in self._blocks:
            residuals -= block.times(coefs[:, place])
        return coefs, residuals


class IterativeSet:
    """Needs no more memory than the columns themselves."""

    def __init__(
        self, problem: ColumnProblem, columns: Ints, start: Array, could_factor: bool
    ) -> None:
        self._most_steps, self._could_factor = conjugate.MOST_STEPS, could_factor
        if not isinstance(problem.x, np.ndarray):
            # With like columns together, the processor can predict where each loop ends.
            lengths = problem.x.indptr[columns + 1] - problem.x.indptr[columns]
            columns = columns[np.lexsort((lengths, start[columns] == 0))]
            if could_factor:
                step_cost = STEP_COST * int(lengths.sum() + len(problem.y))
                self._most_steps = min(self._most_steps, len(columns) ** 3 // step_cost)
        self._block, self._response = gather(problem, columns), weighted_response(problem)
        self._start = start[columns]
        self.columns, self.norms = columns, self._block.norms()

    def solve(self, l1: Array, l2: Array) -> tuple[Array, Array]:
        """As `FactoredSet.solve`, for the first row; or for none, if factoring would be quicker."""
        block, response = self._block, self._response
        coefs, converged = conjugate.minimise(
            block, self.norms, response, l1[0], l2[0], self._start, self._most_steps
        )
        count = int(converged or not self._could_factor)
        return coefs[None][:count], (response - block.times(coefs))[None][:count]
