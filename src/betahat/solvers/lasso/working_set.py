"""Solving on a subset of the columns: exactly while their Gram matrix is small enough to hold."""

import numpy as np
from scipy import sparse

from betahat.arrays import Array, Ints
from betahat.solvers.lasso import active_set, conjugate
from betahat.solvers.lasso.columns import Columns, gather, weighted_response
from betahat.solvers.standardised import ColumnProblem


class FactoredSet:
    """Keeps the columns' Gram matrix and the solver's factor as more columns join."""

    def __init__(self, problem: ColumnProblem, columns: Ints, start: Array) -> None:
        self._problem, self._response = problem, weighted_response(problem)
        self._blocks: list[tuple[slice, Columns]] = []
        self._gram, self._cross = np.empty((0, 0)), np.empty(0)
        self._state = active_set.empty_active_set(0)
        self.columns, self.norms = columns[:0], np.empty(0)
        self.add(columns)
        self._state.coefs[: len(columns)] = start[columns]

    def add(self, columns: Ints) -> None:
        if not len(columns):
            return
        old, size = len(self.columns), len(self.columns) + len(columns)
        if size > len(self._gram):
            capacity = min(2 * size, self._problem.x.shape[1])
            gram, self._gram = self._gram, np.empty((capacity, capacity))
            self._gram[:old, :old] = gram[:old, :old]
            self._state = active_set.enlarged(self._state, capacity)
        place, block = slice(old, size), gather(self._problem, columns)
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

    def __init__(self, problem: ColumnProblem, columns: Ints, start: Array) -> None:
        if sparse.issparse(problem.x):
            # With columns of one length together, the processor can predict where each loop ends.
            columns = columns[np.argsort(np.diff(problem.x.indptr)[columns], kind="stable")]
        self._block, self._response = gather(problem, columns), weighted_response(problem)
        self._start = start[columns]
        self.columns, self.norms = columns, self._block.norms()

    def solve(self, l1: Array, l2: Array) -> tuple[Array, Array]:
        """As `FactoredSet.solve`, for the first row only."""
        block, response = self._block, self._response
        coefs = conjugate.minimise(block, self.norms, response, l1[0], l2[0], self._start)[None]
        return coefs, response - block.times(coefs)
