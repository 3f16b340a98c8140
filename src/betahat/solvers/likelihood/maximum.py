"""Maximum likelihood for classes. On tall data a subsample shows the way, and all rows decide."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from betahat.arrays import Array
from betahat.rows.blocks import Rows
from betahat.rows.threads import single_threaded_blas
from betahat.solvers.conditioning import Conditioned, condition
from betahat.solvers.likelihood.families import Family, family_for
from betahat.solvers.likelihood.newton import Minimum, inverted, minimise, quasi_newton
from betahat.solvers.likelihood.objective import Likelihood, WithPrior
from betahat.solvers.likelihood.passes import Totals, totals_of
from betahat.solvers.linear import Linear
from betahat.solvers.moments import moments_of

_LEAST_SAMPLE = 10_000
_ROWS_PER_PARAM = 20
_SAMPLE_CELLS = 1 << 22
_SHARED_CELLS = 1 << 18
_MANY_COLUMNS = 300
_THREADED_PARAMS = 1000
_GUIDE_PRIOR = 0.003  # of the curvature without slopes: keeps a subsample's rare levels finite
_QUASI_STEPS = 30


@dataclass(frozen=True, eq=False)
class Problem:
    """A likelihood in well-conditioned coordinates, and what its solvers need beside it."""

    likelihood: Likelihood
    totals: Totals
    conditioned: Conditioned
    null: Array  # the point that fits each class's share
    metric: Array  # a step's mean square in the scores, over the rows or a subsample
    sample: Likelihood  # in memory; `likelihood` itself, if the rows are few
    between: int  # how many BFGS steps are worth trying before another Hessian

    def linear(self, point: Array) -> Linear:
        coordinates = self.conditioned.coordinates
        return Linear(coordinates.centre, coordinates.centred(self.likelihood.params(point).T))


def pose(rows: Rows, totals: Totals, intercept: bool, reference: int = 0) -> Problem:
    """Aliased columns, and with more than two classes the reference class, are held at 0."""
    family, p = family_for(rows.n_classes), rows.n_columns
    block = rows.spread(_sample_size(rows, family))
    # Pieces put the work on the thread pool, which copes with a busy machine as BLAS's own doesn't.
    pieces = 2 if family.n_scores * block.x.dense.size > _SHARED_CELLS else 1
    sample, complete = rows.held(block, pieces), len(block) == rows.n_rows
    moments = moments_of(sample)
    found = condition(sample, moments, p, intercept)
    if found.dependencies and not complete:  # the other rows may break them
        moments = moments_of(rows)
        found = condition(rows, moments, p, intercept)
    if found.coordinates.weak is not None or found.coordinates.centre.any():
        sample = rows.held(found.coordinates.apply_to_block(block), pieces)
        rows = rows.map(found.coordinates.apply_to_block)
    fitted, null = np.ones((family.n_scores, 1 + p), bool), np.zeros((family.n_scores, 1 + p))
    fitted[:, 0], null[:, 0] = intercept, family.levels(totals.shares) - totals.offset / totals.mass
    if found.dependencies:
        fitted[:, 1 + found.dependencies.aliased] = False
    if family.n_scores > 1:
        fitted[reference], null = False, null - null[reference]
    free = np.flatnonzero(fitted)
    guide = Likelihood(sample, family, free, totals.mass if complete else totals_of(sample).mass)
    whole = guide if complete else Likelihood(rows, family, free, totals.mass)
    metric = guide.among_free(_metric(found, moments.weight, family))
    # Where a pass has to read or build its rows, that outweighs all but a large Hessian.
    width = family.n_scores * block.x.dense.shape[1]
    at_hand = rows.whole is not None or rows.persisted
    dear = width >= (32 if at_hand and not complete else 150)
    dear |= (
        rows.pieces.in_memory and p >= _MANY_COLUMNS
    )  # sparse ones, whose Hessian is still dense
    return Problem(whole, totals, found, null.take(free), metric, guide, _QUASI_STEPS * dear)


def maximise(problem: Problem) -> Minimum:
    # After a small inverse, BLAS's own threads would spin through the next pass.
    in_passes = problem.sample is not problem.likelihood and len(problem.null) < _THREADED_PARAMS
    with single_threaded_blas() if in_passes else nullcontext():
        return _maximum(problem)


def _maximum(problem: Problem) -> Minimum:
    likelihood, totals = problem.likelihood, problem.totals
    start = problem.null if problem.sample is likelihood else _guided_start(problem)
    # With less loss than one row would have on the boundary, the classes are wholly apart.
    floor = np.log(2) * totals.least / totals.mass / 2
    stretch = start is problem.null and likelihood.family.n_scores == 1
    found = minimise(
        likelihood, start, problem.metric, problem.between, floor=floor, stretch=stretch
    )
    if not np.isfinite(found.decrement + found.last.value):
        likelihood.rows.refuse_non_finite()
    return found


def _guided_start(problem: Problem) -> Array:
    shares = problem.totals.shares
    curvature = shares.min() / 2
    guide = WithPrior(problem.sample, problem.null, _GUIDE_PRIOR * curvature * problem.metric)
    # The subsample's optimum is itself about this far from the true one.
    tolerance = 0.1 * len(problem.null) / problem.sample.rows.n_rows
    start = problem.null
    if problem.between:  # with equally likely classes, the Hessian there is a multiple of `metric`
        inverse = inverted((shares.prod() if len(shares) == 2 else shares.mean()) * problem.metric)[
            0
        ]
        start = quasi_newton(guide, guide.at(start), inverse, problem.between, tolerance)
    found = minimise(guide, start, problem.metric, problem.between, tolerance)
    start = found.last.point + found.step * (found.decrement < 0.1 * found.last.value)
    # A subsample has too few rows of each level of a large factor for its Hessian to steer by.
    if not problem.between or problem.sample.rows.gather().x.sparse is not None:
        return start
    here = problem.likelihood.at(start)
    if not np.isfinite(here.value + here.gradient.sum()):
        return start
    return quasi_newton(problem.likelihood, here, found.inverse, problem.between)


def _sample_size(rows: Rows, family: Family) -> int:
    """All the rows, unless a subsample would be a small part of them."""
    p = rows.n_columns + 1
    wanted = max(_LEAST_SAMPLE, _ROWS_PER_PARAM * family.n_scores * p, rows.n_rows // 25)
    size = min(wanted, max(_SAMPLE_CELLS // p, _ROWS_PER_PARAM * p, _LEAST_SAMPLE))
    return rows.n_rows if rows.n_rows <= 2 * size else size


def _metric(found: Conditioned, weight: float, family: Family) -> Array:
    """The Hessian of the mean loss, were every row's curvature about 1."""
    p = len(found.root)
    mean = np.concatenate(([1.0], found.mean[:p]))
    gram = mean * mean[:, None]
    gram[1:, 1:] += found.gram[:p, :p] / weight
    return family.assemble(np.repeat(gram[None] / family.n_scores, family.n_parts, axis=0))
