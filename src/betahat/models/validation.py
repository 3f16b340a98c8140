"""Cross-validation, once for all: fit a path on each fold's training data, and score it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from betahat import progress
from betahat.arrays import Array
from betahat.rows.threads import thread_map

D = TypeVar("D")
D_co = TypeVar("D_co", covariant=True)
P = TypeVar("P")


class Splits(Protocol[D_co]):
    """Folds of any kind of data: `Folds` gives rows, and `solvers.splits` gives moments."""

    def __len__(self) -> int: ...

    def split(self, fold: int) -> tuple[D_co, D_co]:
        """The data to train on, and the data to test on."""


@dataclass(frozen=True, eq=False)
class Validation:
    scores: Array  # for each value, the weighted mean loss of all held-out rows
    errors: Array  # its standard error
    method: str  # in words
    by_fold: Array | None = None  # (folds, values): each fold's mean loss
    weights: Array | None = None  # (folds,)
    paths: Sequence[Any] = ()


def cross_validate(
    splits: Splits[D],
    fit: Callable[[D], P],
    score: Callable[[P, D], tuple[Array, float]],
    keep_paths: bool = False,
    side_by_side: bool = True,
) -> Validation:
    """`score` gives the weighted sum of losses for each value on the path, and the total weight.

    Folds run on threads. Turn `side_by_side` off where one fit uses all the cores or much memory.
    """

    def run(fold: int) -> tuple[Array, float, P | None]:
        train, test = splits.split(fold)
        path = fit(train)
        return *score(path, test), path if keep_paths else None

    folds = range(len(splits))
    results = thread_map(run, folds) if side_by_side else map(run, folds)
    losses, totals, paths = zip(*progress.track(results, "Cross-validating", len(folds)))
    weights = np.array(totals)
    by_fold = np.array(losses) / weights[:, None]
    method = f"{len(folds):,}-fold cross-validation"
    return Validation(
        *mean_and_error(by_fold, weights), method, by_fold, weights, paths * keep_paths
    )


@np.errstate(invalid="ignore")
def mean_and_error(by_fold: Array, weights: Array) -> tuple[Array, Array]:
    """The standard error is the folds' spread over √(K − 1), as in glmnet; NaN for one fold."""
    shares = weights / weights.sum()
    mean = shares @ by_fold
    return mean, np.sqrt(shares @ (by_fold - mean) ** 2 / (len(weights) - 1 or np.nan))
