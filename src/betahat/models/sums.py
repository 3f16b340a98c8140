"""A Gaussian model's data after its first pass, and the sums that it keeps for `partial_fit`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.formula.held_out import HeldOut
from betahat.models.settings import is_auto
from betahat.models.validation import Splits
from betahat.rows.blocks import Rows
from betahat.rows.dealing import by_position, deal
from betahat.rows.folds import Folds, make_folds
from betahat.rows.source import merge_all
from betahat.solvers.moments import Moments, checked, merge_moments, moments_of
from betahat.solvers.samples import Held, Sample, Summed, Unsummed
from betahat.solvers.splits import HeldSplits, SummedSplits, cell_moments, summed_splits
from betahat.solvers.square_roots import RootedSplits, finer_coordinates, with_root


@dataclass(eq=False, slots=True)
class Sums:
    cells: list[Moments | None]  # one, or one for each of the folds that rows are dealt to
    n_rows: int  # each counted once, whatever its count
    weighted: bool

    @property
    def rows(self) -> float:
        return sum(cell.rows for cell in self.cells if cell)

    @property
    def weight(self) -> float:
        return sum(cell.weight for cell in self.cells if cell)

    def in_cells(self, n_cells: int, seed: int) -> Sums:
        """Ready for that many folds. A fit on fewer rows than folds left a row in each cell."""
        if n_cells in (1, len(self.cells)):
            return self
        if not len(self.cells) == (n := int(self.rows)) < n_cells:
            raise BetahatError(
                f"the earlier rows were not summed in the {n_cells} folds that these settings "
                "need; restore the settings, or fit again"
            )
        cells: list[Moments | None] = [None] * n_cells
        positions = np.arange(n)
        for old, new in zip(deal(positions, n, seed), deal(positions, n_cells, seed)):
            cells[new] = self.cells[old]
        return replace(self, cells=cells)

    def adding(self, rows: Rows, seed: int) -> Sums:
        """With more rows, in the folds that one fit on everything would deal them to."""
        if len(self.cells) == 1:
            more = {0: moments_of(rows)}
        else:
            more = cell_moments(by_position(rows, len(self.cells), seed, int(self.rows))[0])
        cells = [merge_all(merge_moments, (c, more.get(at))) for at, c in enumerate(self.cells)]
        checked(merge_all(merge_moments, cells), rows)  # type: ignore[arg-type]
        return Sums(cells, self.n_rows + rows.n_rows, self.weighted or rows.weighted)

    def data(self) -> Data:
        test = np.eye(len(self.cells), dtype=bool)[[cell is not None for cell in self.cells]]
        splits = SummedSplits(self.cells, ~test, test)
        return Data(splits.whole(), splits, self.weighted, None, self)


@dataclass(frozen=True, eq=False)
class Data:
    whole: Sample
    splits: Splits[Sample] | None
    weighted: bool
    rows: Rows | None  # None if they can't be read again
    sums: Sums | None = None
    folds: Folds | None = None


@dataclass(frozen=True, eq=False)
class AveragedSplits:
    """The same splits, but for the test rows of a fold that lacks one of their levels."""

    splits: Splits[Any]
    held_out: HeldOut
    as_test: Callable[[Rows], Any] = Unsummed  # makes them what `splits` would give

    def __len__(self) -> int:
        return len(self.splits)

    def split(self, fold: int) -> tuple[Any, Any]:
        (train, test), folds = self.splits.split(fold), self.held_out.folds
        rows = self.held_out.averaged(folds.train[fold], folds.test[fold])
        return train, test if rows is None else self.as_test(rows)


def read_data(rows: Rows, intercept: bool, tall: bool, cv: Any = None, seed: int = 0) -> Data:
    """Moments if `tall`, else the rows in memory; in folds too, unless `cv` is None."""
    if not tall:
        rows = rows if rows.whole is not None else rows.held(rows.gather())
        if cv is None:
            return Data(Held.of(rows.gather(), rows, intercept), None, rows.weighted, rows)
        held_folds = make_folds(rows, cv, seed)
        held = HeldSplits(held_folds.matching(rows), held_folds, intercept)
        return Data(held.whole(), held, rows.weighted, rows, folds=held_folds)
    folds = None if cv is None else make_folds(rows, cv, seed)
    whole, splits = _summed(rows, folds)
    sums = None if folds else Sums([whole.moments], rows.n_rows, rows.weighted)
    if is_dealt(cv) and isinstance(splits, SummedSplits) and not (rows.n_groups or rows.n_times):
        sums = Sums(list(splits.cells), rows.n_rows, rows.weighted)
    if finer := finer_coordinates(rows, whole.moments, intercept):
        change = finer.apply_to_block
        fine = _summed(rows.map(change), folds and replace(folds, rows=folds.rows.map(change)))
        whole, splits = (
            with_root(whole, fine[0], finer),
            splits and RootedSplits(splits, fine[1], finer),
        )
    return Data(whole, splits, rows.weighted, rows, sums, folds)


def _summed(rows: Rows, folds: Folds | None) -> tuple[Summed, Any]:
    if folds is None:
        return Summed(moments_of(rows)), None
    splits = summed_splits(rows, folds)
    return splits.whole(), splits


def is_dealt(cv: Any) -> bool:
    """Whether a row's fold follows from its position alone."""
    return isinstance(cv, Integral) or is_auto(cv)
