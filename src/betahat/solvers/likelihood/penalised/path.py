"""The path: minimise mean loss + λ Σ (l1 |b| + l2 b² / 2) for each λ, from the largest down.

A batch of penalties is solved on the columns that look about to matter, and one pass then checks
the rest. A poor guess costs time, never accuracy.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.rows.threads import single_threaded_blas
from betahat.solvers.likelihood.penalised.matrix_free import settle_without_hessian
from betahat.solvers.likelihood.penalised.scaled import Scaled
from betahat.solvers.likelihood.penalised.scores import ScorePath, joined
from betahat.solvers.likelihood.penalised.settling import MOST_PARAMS, Batch, Workspace, settle

GAP = 5e-8  # as a share of the null loss
TIGHT_GAP = 1e-11
_LOOSE_GAP = 1e-3  # at stepping stones
_BATCH = 12
_SHORT_BATCH = 8
_FEW_SCORES = 2000  # for each penalty: a pass is then mostly overhead
_BATCH_CELLS = 1 << 24  # of the factors that a batch keeps
_SPAN = 0.4  # the last penalty of a batch over its first; a ridge path bends half as fast
_ALWAYS_ALL = 64  # params: too few for screening to pay
_THREADED_PARAMS = 200  # below this, BLAS's threads mostly wait for each other
_MARGIN = 0.2  # of the fall in the penalty: how far a predicted gradient may be out


@dataclass(frozen=True, eq=False)
class Penalty:
    factors: Array  # for each column
    l1_ratio: float
    standardize: bool


class PathSolver:
    def __init__(self, problem: Scaled, penalty: Penalty) -> None:
        self.problem, self._k = problem, problem.family.n_scores
        # Unstandardised, a standardised param stands for a slope of param × factor.
        unit = np.ones_like(problem.factor) if penalty.standardize else problem.factor
        factors = np.append(0.0, penalty.factors)
        self.l1 = penalty.l1_ratio * factors * unit
        self.l2 = (1 - penalty.l1_ratio) * factors * unit**2
        self._workspace = Workspace()
        self._varies = problem.factor[1:] > 0
        self.unpenalised = self._varies & (penalty.factors == 0)
        self.penalised = self._varies & (penalty.factors > 0)

    @cached_property
    def top(self) -> Batch:
        """The fit under an infinite penalty, with every column's gradient."""
        start, nothing = self.problem.null.reshape(1, -1), np.zeros(1)
        return self._on(self.unpenalised, start, nothing, nothing + TIGHT_GAP)

    def largest_penalty(self) -> float:
        """Where the last column leaves; or for a ridge, where next to nothing is left of any."""
        gradients = abs(self.top.gradients.reshape(self._k, -1)[:, 1:][:, self.penalised])
        if self.l1.any():
            return float((gradients / self.l1[1:][self.penalised]).max(initial=0))
        reach = 1 / self.l2[1:][self.penalised]
        gain = float((gradients**2 * reach).sum()) / self.problem.totals.entropy
        return 100 * max(10 * gain, reach.max(initial=0))

    def solve(self, penalties: Array, gap: float = GAP) -> ScorePath:
        steps, gaps, given = self._with_stones(penalties, gap)
        known = [(self.largest_penalty(), self.top.points[0], self.top.gradients[0])]
        found, done = [], 0
        while done < len(steps):
            span = slice(done, done + self._batch_size(steps[done:], known[-1][1]))
            batch = self._advance(known, steps[span], gaps[span])
            known = [*known, *zip(steps[span], batch.points, batch.gradients)][-4:]
            found.append(self._stored(batch))
            done = span.stop
        return joined(found, given)

    def refined(self, path: ScorePath, at: int, penalty: float) -> ScorePath:
        """One row of the path, as near to its optimum as rounding allows."""
        start = self._standardised(path.params(at)).reshape(1, -1)
        held = self._in_use(start) | self.unpenalised | (self.penalised & ~self.l1[1:].astype(bool))
        return self._stored(self._checked(held, start, np.array([penalty]), np.array([TIGHT_GAP])))

    def effective_df(self, path: ScorePath, at: int, penalty: float) -> float:
        """tr(H (H + L2)⁻¹) over the params in use, less the intercepts; NaN for too many."""
        params = self._standardised(path.params(at))
        used = params != 0
        used[:, 0] = self.problem.factor[0] > 0
        if not penalty * self.l2.any():  # a column that all classes use has one param too many
            return float(used[:, 1:].sum() - (self._k > 1) * used[:, 1:].all(axis=0).sum())
        columns = np.flatnonzero(used[:, 1:].any(axis=0))
        if self._k * len(columns) > MOST_PARAMS:
            return np.nan
        kept = np.append(0, 1 + columns)
        inside = np.flatnonzero(used[:, kept])
        hessian = self.problem.narrowed(columns).hessian(params[:, kept])[np.ix_(inside, inside)]
        ridge = np.tile(penalty * self.l2[kept], self._k)[inside] + 1e-9 * hessian.diagonal()
        trace = np.linalg.solve(hessian + np.diag(ridge), hessian).trace()
        return max(0.0, float(trace - used[0, 0] * max(1, self._k - 1)))

    def _with_stones(self, penalties: Array, gap: float) -> tuple[Array, Array, Ints]:
        steps = penalties
        given: Ints = np.arange(len(penalties))
        if self.l1.any():
            from betahat.solvers.lasso.path import with_stepping_stones

            steps, given = with_stepping_stones(self.largest_penalty(), penalties)
        gaps = np.full(len(steps), _LOOSE_GAP)
        gaps[given] = gap
        return steps, gaps, given

    def _batch_size(self, steps: Array, last: Array) -> int:
        """Long where Python's overhead is the cost; short where the columns' factors are."""
        span, most, in_use = _SPAN if self.l1.any() else _SPAN**2, _BATCH, np.count_nonzero(last)
        if len(last) <= _ALWAYS_ALL and self._k * self.problem.rows.n_rows <= _FEW_SCORES:
            span, most = span**3, 3 * most
        elif self.l1.any() and in_use > _THREADED_PARAMS:
            most = _SHORT_BATCH
        near = np.count_nonzero(steps[:most] > span * steps[0])
        return max(1, min(int(near), 3 + _BATCH_CELLS // (1 + int(in_use)) ** 2))

    def _advance(self, known: list[tuple[float, Array, Array]], steps: Array, gaps: Array) -> Batch:
        """Go on from the latest solutions, along the line through the first and last of them."""
        (earlier, before, slopes_before), (last, point, slopes) = known[0], known[-1]
        starts, expected = np.tile(point, (len(steps), 1)), slopes
        if earlier > last > steps[-1] > 0:
            reach = np.log(last / steps).clip(0, 2) / max(np.log(earlier / last), 0.05)
            starts += np.outer(reach, point - before)
            starts[(starts * point <= 0) & (np.tile(self.l1, self._k) > 0)] = 0
            fall = (last - steps[-1]) / (earlier - last)
            expected = slopes + min(fall, 5) * (slopes - slopes_before)
        level = steps[-1] - _MARGIN * max(last - steps[-1], 0)
        in_use = self._in_use(point[None]) | self.unpenalised
        return self._checked(in_use | self._likeliest(expected, level, in_use), starts, steps, gaps)

    def _likeliest(self, gradients: Array, level: float | Array, held: Mask) -> Mask:
        """The other columns whose gradients exceed this penalty, the most urgent only."""
        if not self.l1.any() or self._k * len(held) <= _ALWAYS_ALL:
            return self._varies & ~held
        sizes = abs(gradients).reshape(-1, self._k, len(self.l1))
        sizes -= np.reshape(level, (-1, 1, 1)) * self.l1
        excess = sizes.max(axis=(0, 1))[1:]
        wanted = np.flatnonzero((excess > 0) & self._varies & ~held)
        chosen = np.zeros_like(held)
        chosen[wanted[np.argsort(-excess[wanted])[: 200 + held.sum()]]] = True
        return chosen

    def _checked(self, held: Mask, starts: Array, steps: Array, gaps: Array) -> Batch:
        for attempt in count():
            if 3 * held.sum() > 2 * len(held) and self._k * len(held) < MOST_PARAMS / 4:
                held = np.ones_like(held)  # the rest cost less to hold than to check
            batch = self._on(held, starts, steps, gaps)
            missed = self._likeliest(batch.gradients, steps, held)
            if not missed.any() or not batch.unsettled(gaps, self.problem.totals.entropy).any():
                break
            if not attempt:  # the guesses that went unused would only make the next Hessian dearer
                held = self._in_use(batch.points) | self.unpenalised
            held, starts = held | missed, batch.points
        return batch

    def _on(self, held: Mask, starts: Array, steps: Array, gaps: Array) -> Batch:
        """The optima with only these columns, and the gradients of all."""
        l1, l2 = (np.outer(steps, np.tile(weights, self._k)) for weights in (self.l1, self.l2))
        inside = np.flatnonzero(np.tile(np.append(True, held), self._k))
        problem = self.problem.narrowed(np.flatnonzero(held))
        batch = Batch.at(problem, *(values.take(inside, 1) for values in (starts, l1, l2)))
        if len(inside) > MOST_PARAMS:
            settle_without_hessian(problem, batch)
        else:
            with single_threaded_blas() if len(inside) < _THREADED_PARAMS else nullcontext():
                settle(problem, batch, gaps, self._workspace)
        if problem is self.problem:
            return batch
        points = np.zeros_like(starts)
        points[:, inside] = batch.points
        return Batch.at(self.problem, points, l1, l2)

    def _in_use(self, points: Array) -> Mask:
        return points.reshape(-1, len(self.l1))[:, 1:].any(axis=0)  # type: ignore[return-value]

    def _standardised(self, params: Array) -> Array:
        params, factor = params.copy(), self.problem.factor
        params[:, 0] += params[:, 1:] @ self.problem.mean
        return np.divide(params, factor, out=np.zeros_like(params), where=factor > 0)

    def _stored(self, batch: Batch) -> ScorePath:
        params = batch.points.reshape(len(batch.points), self._k, -1).copy()
        if self._k > 1:  # adding to every class alike changes nothing, unless an L1 part charges
            free = np.flatnonzero(self.l1 == 0)
            params[..., free] -= params[..., free].mean(axis=1, keepdims=True)
        params = self.problem.unscaled(params)
        coefs = params[..., 1:].reshape(len(params), -1)
        if self.l1.any():
            from scipy.sparse import csr_array

            coefs = csr_array(coefs)
        fit = batch.losses, batch.violations().max(axis=1), self.problem.totals
        return ScorePath(self.problem.centre, params[..., 0].copy(), coefs, *fit)
