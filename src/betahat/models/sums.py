"""A Gaussian model's data after its first pass, and the sums that it keeps for `partial_fit`."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from betahat.models.validation import Splits
from betahat.rows.blocks import Rows
from betahat.rows.folds import make_folds
from betahat.solvers.moments import Moments, moments_of
from betahat.solvers.samples import Held, Sample, Summed
from betahat.solvers.splits import HeldSplits, SummedSplits, summed_splits


@dataclass(eq=False, slots=True)
class Sums:
    cells: list[Moments | None]  # one, or one for each of the folds that rows are dealt to


@dataclass(frozen=True, eq=False)
class Data:
    whole: Sample
    splits: Splits[Sample] | None
    weighted: bool
    rows: Rows | None  # None if they can't be read again
    sums: Sums | None = None


def read_data(rows: Rows, intercept: bool, tall: bool, cv: Any = None, seed: int = 0) -> Data:
    """Moments if `tall`, else the rows in memory; in folds too, unless `cv` is None."""
    if cv is None and tall:
        moments = moments_of(rows)
        return Data(Summed(moments), None, rows.weighted, rows, Sums([moments]))
    if not tall:
        rows = rows if rows.whole is not None else rows.held(rows.gather())
        if cv is None:
            return Data(Held.of(rows.gather(), rows, intercept), None, rows.weighted, rows)
    folds = make_folds(rows, cv, seed)
    splits = summed_splits(rows, folds) if tall else HeldSplits(rows, folds, intercept)
    dealt = (isinstance(cv, Integral) or (isinstance(cv, str) and cv == "auto")) and not (
        rows.n_groups or rows.n_times
    )
    sums = Sums(list(splits.cells)) if dealt and isinstance(splits, SummedSplits) else None
    return Data(splits.whole(), splits, rows.weighted, rows, sums)
