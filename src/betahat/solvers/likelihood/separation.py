"""Separation: directions in which the likelihood rises for ever (Albert and Anderson 1984).

Newton's step s settles the matter. The residuals that it predicts, r − w z's, are orthogonal to
every column; if no score moves by 1 or more they also keep their signs, and by Stiemke's lemma no
direction then separates the classes. Otherwise the rows that are still in doubt are those where
the classes overlap. The estimates can only run off in the directions that those rows leave open,
and a linear program over those few directions says whether they do.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.rows.blocks import Block, Rows
from betahat.solvers.likelihood.families import Family
from betahat.solvers.likelihood.margins import has_separating_direction
from betahat.solvers.likelihood.maximum import Problem
from betahat.solvers.likelihood.newton import FAINT, Minimum, minimise
from betahat.solvers.likelihood.objective import WithPrior
from betahat.solvers.likelihood.passes import scores_of, tiles, weighted_grams
from betahat.solvers.linear import Linear

WEAK_RIDGE = 1e-6
_SAFE_MOVE = 0.25  # two scores may move apart by twice this, which leaves room for rounding
_MOST_DOUBT = 1e-3
_LEVEL = 1e-5  # between two scores, whose mean square is at least about 1
_OPEN = 1e-11  # of a direction's mean square in all rows: what rounding leaves in the overlap


def open_directions(problem: Problem, found: Minimum) -> Array | None:
    """Columns that span the directions without a finite estimate; None if there are none.

    They have unit length in the problem's metric. An ordinary fit needs no pass.
    """
    likelihood, totals, size = problem.likelihood, problem.totals, len(found.step)
    if not size:
        return None
    if _wholly_apart(problem, found):
        return _null_space(np.zeros((size, size)), problem.metric)
    faint = max(found.decrement, FAINT) * totals.mass  # in the summed loss
    if found.reliable:
        # By Cauchy and Schwarz, this bounds the square of any score's move.
        if faint * np.vdot(found.inverse, problem.metric) < 0.01 * totals.least:
            return None
        move = partial(_largest_move, likelihood.params(found.step))
        if likelihood.rows.reduce(move, max) < _SAFE_MOVE:
            return None
    doubt = min(100 * max(found.decrement, found.faint) * likelihood.rows.n_rows, _MOST_DOUBT)
    overlap = partial(_overlap, likelihood.family, likelihood.params(found.last.point), doubt)
    gram = likelihood.among_free(likelihood.family.assemble(likelihood.rows.reduce(overlap)))
    directions = _null_space(gram / likelihood.rows.n_rows, problem.metric)
    if not directions.size:
        return None
    basis = np.array([likelihood.params(direction) for direction in directions.T])
    guess = found.step @ problem.metric @ directions
    return directions if has_separating_direction(likelihood.rows, basis, guess) else None


def _wholly_apart(problem: Problem, found: Minimum) -> bool:
    """Whether every row is on its own class's side: one on the boundary would lose log 2."""
    return found.last.value * problem.totals.mass < np.log(2) * problem.totals.least / 2


def rows_by_rivals(rows: Rows, problem: Problem, directions: Array) -> Array:
    """How many rows have none of the other classes ruled out, how many one, and so on.

    The open directions keep a row's own score level with just those of the classes still in doubt,
    so a random mix of them shows which those are. A second mix guards against a chance tie.
    """
    mixes = np.random.default_rng(0).normal(size=(2, directions.shape[1])) @ directions.T
    return rows.reduce(partial(_count_rivals, [problem.linear(mix) for mix in mixes]))


def weakly_shrunk(problem: Problem, directions: Array) -> Minimum:
    """The optimum with a weak ridge on the scores' mean square along these directions only."""
    pull = problem.metric @ directions
    objective = WithPrior(problem.likelihood, problem.null, WEAK_RIDGE * pull @ pull.T)
    return minimise(objective, problem.null, problem.metric, problem.between)


def _null_space(gram: Array, metric: Array) -> Array:
    scale = metric.diagonal() ** -0.5
    root = scale[:, None] * np.linalg.inv(np.linalg.cholesky(metric * scale * scale[:, None]).T)
    values, vectors = np.linalg.eigh(root.T @ gram @ root)
    return root @ vectors[:, values < _OPEN]


def _largest_move(step: Array, block: Block) -> float:
    return float(abs(scores_of(step, replace(block, offset=None))).max())


def _count_rivals(mixes: list[Linear], block: Block) -> Any:
    scores = np.array([mix.predict(block.x) for mix in mixes])
    if scores.shape[2] == 1:  # the first of two classes scores 0
        scores = np.concatenate([np.zeros_like(scores), scores], axis=2)
    margins = abs(scores - scores[:, np.arange(len(block)), block.classes, None]).max(axis=0)
    return np.bincount((margins > _LEVEL).sum(axis=1), block.count, scores.shape[2])


def _overlap(family: Family, params: Array, doubt: float, block: Block) -> Array:
    """Gram matrices of the rows that leave a pair of classes in doubt."""

    def grams(tile: Block) -> Array:
        curvature = family.curvature(family.misfit(scores_of(params, tile), tile.y)[1], tile.y)
        return weighted_grams(tile.x, (curvature > doubt).astype(np.float64))

    return sum(map(grams, tiles(block, family.n_parts)))  # type: ignore[return-value]
