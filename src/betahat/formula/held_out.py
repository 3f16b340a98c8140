"""Held-out rows whose level their fold's training rows lack.

Left as built they would pass for the reference level. They are built again, with the average over
the levels that the fold does have, as `predict` does with unseen="average".
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import listing
from betahat.formula.building import training_rows
from betahat.formula.design import Design
from betahat.formula.factors import Dummies, Factor, Levels
from betahat.formula.pieces import Piece
from betahat.formula.survey import Plan, Survey
from betahat.notes import Note
from betahat.rows.blocks import BLOCK_CELLS, Block, Rows, as_array, take_chosen
from betahat.rows.folds import Folds
from betahat.rows.tables import Chunk


@dataclass(frozen=True, eq=False)
class Origin:
    """What training rows with categories were built from."""

    design: Design
    survey: Survey

    @cached_property
    def by_row(self) -> tuple[Ints, Ints]:
        """The used rows' places, and their levels in each category. One pass."""
        in_chunk = partial(_levels_in, self.design.categories, self.survey.plan)
        index, levels = zip(*filter(None, self.survey.chunks.source.each(in_chunk)))
        return np.concatenate(index), np.concatenate(levels, axis=1)

    def averaged(self, places: Ints, shares: dict[str, Array]) -> Rows:
        """Some of the rows, with the levels that have no share replaced by the average one."""

        def in_fold(factor: Factor) -> Factor:
            if not isinstance(factor, Dummies) or factor.levels.name not in shares:
                return factor
            coding = factor.levels, factor.reference, factor.centred
            return _Averaging(*coding, shares=shares[factor.levels.name])

        terms = (replace(t, factors=tuple(map(in_fold, t.factors))) for t in self.design.terms)
        rows = training_rows(replace(self.design, terms=tuple(terms)), self.survey)
        length = max(1, BLOCK_CELLS // rows.n_columns)  # an average fills every level's column
        chosen = rows.pieces.flat_map(partial(take_chosen, places))
        pieces = chosen.flat_map(methodcaller("split", length))
        return replace(rows, pieces=pieces, n_rows=len(places))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Folds, whose test rows are averaged where they need to be."""

    folds: Folds

    def __len__(self) -> int:
        return len(self.folds)

    def split(self, fold: int) -> tuple[Rows, Rows]:
        train, test = self.folds.train[fold], self.folds.test[fold]
        return self.folds.only(train), self.averaged(train, test) or self.folds.only(test)

    def averaged(self, train: Mask, test: Mask) -> Rows | None:
        """The rows of the `test` cells; None if the `train` cells have all of their levels."""
        if not (new := self._new_levels(train, test)):
            return None
        tested = self._members.take(np.flatnonzero(test[self._members.cell]))
        places, row = np.unique(as_array(tested.index), return_inverse=True)
        rows = self.folds.rows.origin.averaged(places, {name: new[name][0] for name in new})
        if tested.count is None:
            return rows
        return rows.map(partial(_with_counts, places, np.bincount(row, tested.count)))

    def notes(self) -> tuple[Note, ...]:
        folds, n_new = self.folds, dict[str, int]()
        for train, test in zip(folds.train, folds.test):
            for name, (_, count) in self._new_levels(train, test).items():
                n_new[name] = n_new.get(name, 0) + count
        n_tested = (folds.test @ folds.sizes).sum()
        if not (names := [name for name in n_new if n_new[name] > n_tested / 2]):
            return ()
        message = (
            f"Most held-out rows have a level of {listing(names)} that their fold's training rows "
            "lack. So the held-out error is that of predicting a new level, and says little of "
            "more rows from the known ones."
        )
        return (Note("new_levels", message),)

    def _new_levels(self, train: Mask, test: Mask) -> dict[str, tuple[Array, int]]:
        """For each category with any: the shares in training, and how many test rows have none."""
        if (origin := self.folds.rows.origin) is None:
            return {}
        members, found = self._members, {}
        trains, tests = train[members.cell], test[members.cell]
        mass = None if members.mass is None else members.mass[trains]
        for category, positions in zip(origin.design.categories, self._levels):
            masses = np.bincount(positions[trains], mass, len(category.labels))
            if not masses.all() and (count := np.count_nonzero(masses[positions[tests]] == 0)):
                found[category.name] = masses / masses.sum(), int(count)
        return found

    @cached_property
    def _members(self) -> Block:
        """The folds' rows without their columns. One with a count may stand in several cells."""
        return Block.stack(list(self.folds.rows.each(Block.without_columns)))

    @cached_property
    def _levels(self) -> Ints:
        places, levels = self.folds.rows.origin.by_row
        return levels[:, places.searchsorted(as_array(self._members.index))]


@dataclass(frozen=True, eq=False)
class _Averaging(Dummies):
    shares: Array = field(kw_only=True)  # in a fold's training rows

    def values(self, chunk: Chunk, averaging: bool) -> Piece:
        positions = self.levels.positions(chunk)
        return self.columns(positions, self.shares[positions] == 0, self.shares)


def _levels_in(categories: list[Levels], plan: Plan, chunk: Chunk) -> tuple[Any, ...]:
    if not len(used := plan.usable(chunk)):
        return ()
    narrowest = np.min_scalar_type(max(len(category.labels) for category in categories))
    levels = np.array([category.positions(used) for category in categories]).astype(narrowest)
    return as_array(used.index), levels


def _with_counts(places: Ints, counts: Any, block: Block) -> Block:
    """Only the copies that are held out."""
    return replace(block, count=counts[places.searchsorted(as_array(block.index))])
