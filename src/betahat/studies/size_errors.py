"""The held-out error of a basis's sizes, by the quickest way that the model allows.

Where each size's columns are among the largest one's, the passes over that serve them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints
from betahat.formula.design import Design
from betahat.formula.held_out import HeldOut
from betahat.models.base import Estimator
from betahat.models.least_squares import LeastSquares
from betahat.models.path_model import PathModel
from betahat.models.result import Result
from betahat.models.settings import count
from betahat.models.sums import AveragedSplits, Data
from betahat.models.tuning import is_fixed
from betahat.models.validation import Splits, Validation, cross_validate
from betahat.rows.blocks import Rows
from betahat.rows.folds import make_folds
from betahat.solvers.moments import MOST_SUMMED_COLUMNS
from betahat.solvers.nested import nested_path, well_conditioned
from betahat.solvers.samples import Summed, Unsummed
from betahat.solvers.splits import summed_splits
from betahat.studies.refitting import held_if_small, total_loss


def tunes_itself(model: Estimator) -> bool:
    """Whether a fit cross-validates a setting, such as its penalty."""
    setting = getattr(model, getattr(model, "_setting", "penalty"), 0)
    return str(getattr(model, "choose", "")).startswith("cv") and not is_fixed(setting)


def works_from_moments(model: Estimator, design: Design, rows: Rows) -> bool:
    if isinstance(model, LeastSquares):
        return design.n_columns <= min(2 * rows.n_rows / 3, MOST_SUMMED_COLUMNS)
    return isinstance(model, PathModel) and tunes_itself(model) and model._is_tall(rows, design)


def is_nested(smaller: Design, larger: Design) -> bool:
    names = set(larger.names)
    return len(names) == larger.n_columns and names.issuperset(smaller.names)


def size_errors(model: Any, designs: Sequence[Design], rows: Rows) -> Validation:
    """`rows` are the last design's. There is only one, unless the model works from moments."""
    largest, rows = designs[-1], held_if_small(designs[-1], rows)
    cv, seed = getattr(model, "cv", "auto"), count("seed", getattr(model, "seed", 0))
    if works_from_moments(model, largest, rows):
        positions = {name: at for at, name in enumerate(largest.names)}
        columns = [np.array([positions[name] for name in each.names], int) for each in designs[:-1]]
        columns.append(np.arange(largest.n_columns))
        if isinstance(model, LeastSquares):
            return _least_squares(columns, rows, largest.intercept)
        data = model._read(rows, largest)
        narrowed = (_narrowed(data, np.append(each, -1)) for each in columns)
        return joined([_least_error(model._from_data(*pair)) for pair in zip(narrowed, designs)])
    if tunes_itself(model):
        return _least_error(model._solve(rows, largest))

    def fit(train: Rows) -> Result:
        return model._solve(held_if_small(largest, train), largest)

    return cross_validate(HeldOut(make_folds(rows, cv, seed)), fit, total_loss, side_by_side=False)


def joined(parts: Sequence[Validation]) -> Validation:
    scores, errors = zip(*((part.scores, part.errors) for part in parts))
    return Validation(np.concatenate(scores), np.concatenate(errors), parts[0].method)


def _least_squares(columns: list[Ints], rows: Rows, intercept: bool) -> Validation:
    """With the columns in the order in which they join, every size is the first so many."""
    order = np.array(list(dict.fromkeys(np.concatenate(columns).tolist())), int)
    change, widths = well_conditioned(rows, order, np.array(list(map(len, columns))), intercept)
    folds = make_folds(rows, "auto", 0)
    changed = replace(folds, rows=change(folds.rows))
    summed = summed_splits(changed.rows, changed)
    splits = AveragedSplits(summed, HeldOut(folds), lambda test: Unsummed(change(test)))

    def score(path: Any, test: Summed) -> tuple[Array, float]:
        return test.squared_errors(path)

    return cross_validate(
        splits, partial(nested_path, widths, intercept), score, side_by_side=False
    )


def _least_error(result: Result) -> Validation:
    """At the best value of the model's own setting."""
    path: Any = result.path
    best = [int(path.scores.argmin())]
    return Validation(path.scores[best], path.score_errors[best], path.criterion)


def _narrowed(data: Data, columns: Ints) -> Data:
    whole: Any = data.whole
    splits: Any = data.splits
    return Data(
        Summed(whole.moments.select(columns)), _Narrowed(splits, columns), data.weighted, None
    )


@dataclass(frozen=True, eq=False)
class _Narrowed:
    splits: Splits[Summed]
    columns: Ints

    def __len__(self) -> int:
        return len(self.splits)

    def split(self, fold: int) -> tuple[Summed, Summed]:
        train, test = (
            Summed(each.moments.select(self.columns)) for each in self.splits.split(fold)
        )
        return train, test
