"""A quadratic model with an L1 penalty, which the lasso's exact solver minimises."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dtrtrs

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
        slopes = gradients + self._l2[which] * points + self._l1[which] * np.sign(points)
        entering = ((points == 0) & (abs(gradients) > self._l1[which])).any(axis=1)
        targets, solved = points.copy(), np.zeros(len(points), bool)
        for row, at in enumerate(which.tolist()):
            if at < len(self._states) and not entering[row]:
                solved[row] = _step_within_signs(self._states[at], targets[row], slopes[row])
        rest = np.flatnonzero(~solved)
        for row, cross in zip(rest.tolist(), points[rest] @ self._hessian - gradients[rest]):
            if (at := which[row]) == len(self._states):
                self._states.append(self._next_state(points[row]))
            l1, l2, state = self._l1[at : at + 1], self._l2[at : at + 1], self._states[at]
            targets[row] = active_set.solve_each(self._hessian, cross, 1.0, l1, l2, state)[0][0]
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


def _step_within_signs(state: active_set.ActiveSet, point: Array, slopes: Array) -> bool:
    """Move the point by Newton's step, if the factor has just its columns and no sign changes.

    That takes two triangular solves, and never reads the Hessian.
    """
    rank = state.rank[0]
    columns, lower = state.order[:rank], state.root[:rank].T
    if not rank or np.count_nonzero(point) != rank:
        return False
    step = dtrtrs(lower, dtrtrs(lower, slopes[columns], lower=1)[0], lower=1, trans=1)[0]
    before = point[columns]
    if not (before * (after := before - step)).min() > 0:
        return False
    point[columns] = after
    return True
