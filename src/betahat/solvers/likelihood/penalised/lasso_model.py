"""A quadratic model with an L1 penalty, which the lasso's exact solver minimises."""

from __future__ import annotations

import numpy as np

from betahat.arrays import Array, Ints
from betahat.solvers.lasso import active_set


class LassoModel:
    """Each penalty keeps its own Cholesky factor from step to step, begun from its neighbour's."""

    def __init__(self, hessian: Array, l1: Array, l2: Array, room: Array) -> None:
        """`room` holds the factors."""
        size = len(hessian)
        self._roots = room[: len(l1) * size * (size | 1)].reshape(len(l1), size, -1)
        self._hessian, self._l1, self._l2 = hessian, l1, l2
        self._states: list[active_set.ActiveSet] = []

    def minimum(self, which: Ints, points: Array, gradients: Array) -> Array:
        crosses, targets = points @ self._hessian - gradients, np.empty_like(points)
        for row, at in enumerate(which.tolist()):
            if at == len(self._states):
                self._states.append(self._next_state(points[row]))
            l1, l2, state = self._l1[at : at + 1], self._l2[at : at + 1], self._states[at]
            coefs, _ = active_set.solve_each(self._hessian, crosses[row], 1.0, l1, l2, state)
            targets[row] = coefs[0]
        return targets

    def _next_state(self, start: Array) -> active_set.ActiveSet:
        state = active_set.empty_active_set(len(start))._replace(
            root=self._roots[len(self._states)]
        )
        if not self._states:
            state.coefs[:] = start
            return state
        last = self._states[-1]
        rank = last.rank[0]
        state.root[:rank, :rank] = last.root[:rank, :rank]
        for new, old in zip(state[1:], last[1:]):
            new[:] = old
        return state
