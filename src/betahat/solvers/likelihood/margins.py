"""Whether some direction puts no row on the wrong side: a linear program (Konis 2007).

A *margin* is the score of a row's own class less another's. There is a constraint for each, but
the program is given only those that an earlier answer broke, so the rows stay in passes.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from betahat.arrays import Array
from betahat.rows.blocks import Block, Rows
from betahat.solvers.likelihood.passes import against_columns, scores_of

_SLACK = 1e-6  # for scores with a mean square of about 1
_ADDED = 500  # constraints at a time
_MOST_ROUNDS = 100


def has_separating_direction(rows: Rows, basis: Array, guess: Array) -> bool:
    """Among combinations of `basis`: (d, k, 1 + p) params whose scores have a mean square of 1.

    `guess` is tried first, and usually spares the program.
    """
    if basis.shape[1] == 1:  # the first of two classes scores 0
        basis = np.concatenate([np.zeros_like(basis), basis], axis=1)
    constraints = np.empty((0, len(basis)))
    if guess.any():
        constraints = _broken(rows, basis, guess / abs(guess).max())
        if not len(constraints):
            return True
    from scipy.optimize import linprog

    total = np.tensordot(basis, rows.reduce(partial(_summed_margins, rows.n_classes)))
    for _ in range(_MOST_ROUNDS):
        best = linprog(-total, -constraints, np.zeros(len(constraints)), bounds=(-1, 1))
        if not best.success or -best.fun < 0.1:  # a real direction would gain at least √n
            return False
        if not len(broken := _broken(rows, basis, best.x)):
            return True
        constraints = np.concatenate([constraints, broken])
    return False


def _broken(rows: Rows, basis: Array, multiples: Array) -> Array:
    """The constraints that this combination breaks most."""
    return rows.reduce(partial(_block_broken, basis, multiples), partial(_worst, multiples))


def _block_broken(basis: Array, multiples: Array, block: Block) -> Array:
    block = replace(block, offset=None)
    scores = scores_of(np.tensordot(multiples, basis, 1), block)
    margins = scores[block.classes, np.arange(len(block))] - scores.max(axis=0)
    wrong = np.flatnonzero(margins < -_SLACK)
    wrong = wrong[np.argsort(margins[wrong])[:_ADDED]]
    by_direction, at = scores_of(basis, block.take(wrong)), np.arange(len(wrong))
    rivals = scores[:, wrong].argmax(axis=0)
    return (by_direction[:, block.classes[wrong], at] - by_direction[:, rivals, at]).T


def _worst(multiples: Array, first: Array, second: Array) -> Array:
    both = np.concatenate([first, second])
    return both[np.argsort(both @ multiples)[:_ADDED]]


def _summed_margins(k: int, block: Block) -> Array:
    return against_columns(k * (block.classes == np.arange(k)[:, None]) - 1.0, block.x)
