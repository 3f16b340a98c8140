"""What to tell the user of a separation: the columns that cause it, and in how many rows."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.arrays import Array
from betahat.errors import listing
from betahat.models.classifier import class_labels
from betahat.models.inputs import AnyDesign
from betahat.rows.blocks import Rows, compacted
from betahat.solvers.likelihood.maximum import Problem, maximise, pose
from betahat.solvers.likelihood.newton import Minimum
from betahat.solvers.likelihood.passes import totals_of
from betahat.solvers.likelihood.separation import open_directions, rows_by_rivals

_FEW_ROWS = 0.1  # of all: a rare level is then likelier than a term that holds the answer
_TRIAL_ROWS = 10_000  # on which fewer columns are fitted
_MOST_PRUNED = 6  # columns that are each tried without


@dataclass(frozen=True)
class Cause:
    text: str
    advice: str


def cause_of_separation(
    rows: Rows, problem: Problem, found: Minimum, directions: Array, design: AnyDesign
) -> Cause:
    if absent := np.flatnonzero(problem.totals.by_class == 0).tolist():
        labels = listing(class_labels(design)[k] for k in absent)
        return Cause(f"No row that is used has the class {labels}", "Leave that class out")
    columns, counts = _moved(problem, found, directions), rows_by_rivals(rows, problem, directions)
    if directions.shape[1] > 1 and len(columns) > 1:
        columns = _fewest(rows, columns, counts, design.intercept)
    told, total, s = counts[-1] or counts[1:].sum(), counts.sum(), "s" * (len(columns) == 1)
    names = listing(rows.names[at] for at in columns) + " together" * (not s)
    deed = f"tell{s} the classes of {design.response_name} apart without error"
    if not counts[-1]:
        deed = f"rule{s} out a class of {design.response_name}"
    extent = "all" if told == total else f"{told:,.0f} of"
    advice = "Check that no term gives the answer away"
    if told <= _FEW_ROWS * total:
        advice = "With so few rows the usual cause is a rare level: merge it with another"
    return Cause(f"{names} {deed} in {extent} {total:,.0f} rows", advice)


def _moved(problem: Problem, found: Minimum, directions: Array) -> list[int]:
    """The columns that the open directions move, those with the largest effects first."""
    moves = np.array([problem.linear(direction).params[1:] for direction in directions.T])
    spread = _spreads(problem)
    reach = np.linalg.norm(moves, axis=(0, 2)) * spread
    effects = np.linalg.norm(problem.linear(found.last.point).params[1:], axis=1) * spread
    return [at for at in np.argsort(-effects, kind="stable") if reach[at] > 1e-5 * reach.max()]


def _fewest(rows: Rows, columns: list[int], counts: Array, intercept: bool) -> list[int]:
    """Once a class is apart, all of its slopes are open; but few of them are needed to part it."""
    suffice = partial(_suffice, rows, rows.held(rows.spread(_TRIAL_ROWS)), counts, intercept)
    columns = columns[
        : bisect_left(range(len(columns)), True, 1, key=lambda n: suffice(columns[:n]))
    ]
    for column in columns[-2::-1] if len(columns) <= _MOST_PRUNED else ():
        if suffice(others := [at for at in columns if at != column]):
            columns = others
    return columns


def _suffice(rows: Rows, sample: Rows, counts: Array, intercept: bool, columns: list[int]) -> bool:
    """Whether these columns alone rule out as many classes in as many rows."""
    rows, sample = (some.select(np.array(columns)).map(compacted) for some in (rows, sample))
    if not (totals := totals_of(sample)).by_class.all():
        return False
    problem = pose(sample, totals, intercept)
    directions = open_directions(problem, maximise(problem))
    return directions is not None and np.allclose(
        rows_by_rivals(rows, problem, directions), counts, rtol=1e-12
    )


def _spreads(problem: Problem) -> Array:
    """Each column's length, as it was before any weak column was replaced by its residual."""
    found = problem.conditioned
    p = len(found.root)
    gram = found.gram[:p, :p]
    if found.coordinates.weak is not None:
        back = np.linalg.inv(found.coordinates.centred(np.eye(1 + p))[1:, 1:])
        gram = back.T @ gram @ back
    return np.sqrt(gram.diagonal().clip(min=0))
