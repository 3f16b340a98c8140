"""Models and formulas on the same rows and folds, each fitted from scratch in every fold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from betahat.arrays import Array, Mask
from betahat.errors import BetahatError
from betahat.formula.cleaning import Roles
from betahat.formula.design import Design
from betahat.formula.held_out import HeldOut
from betahat.formula.remarks import data_notes
from betahat.formula.survey import Plan, Survey, survey, wanted_by
from betahat.formula.terms import Formula
from betahat.models.base import Estimator
from betahat.models.result import Result
from betahat.models.settings import count
from betahat.models.validation import Validation, cross_validate
from betahat.notes import Note, warn_about
from betahat.rows.blocks import Rows, as_array
from betahat.rows.folds import Folds, make_folds, repeatable
from betahat.rows.tables import Chunk, open_table
from betahat.rows.threads import on_this_thread
from betahat.studies.refitting import for_folds, held_if_small, is_small, prepare, total_loss
from betahat.studies.sizing import Sizes, automatic_bases, choose_sizes, with_sizes

_RARE_CLASS = 2.5  # rows
_LEAST_SHARED_CELLS = 20_000  # below this, threads cost more than they save


class Study:
    """A table, opened once, and cut to the rows that all of the formulas can use."""

    def __init__(
        self,
        formulas: Sequence[Formula],
        data: Any,
        roles: Roles,
        missing: str,
        classes: bool | None,
        cv: Any,
        seed: int,
    ) -> None:
        self._cv, self._seed = cv, count("seed", seed)
        chunks = open_table(data, wanted_by(formulas, roles, classes))
        self._alone = self.surveys = {
            each: survey(each, chunks, roles, missing, classes) for each in dict.fromkeys(formulas)
        }
        if plans := [s.plan for s in self._alone.values() if s.tally.n_used < chunks.n_rows]:
            source = chunks.source.flat_map(partial(_usable_by_all, plans))
            if not source.reduce(len, int.__add__):
                raise BetahatError(
                    'no row has the values for all of the formulas; try missing="fill"'
                )
            shared = replace(chunks, source=source)
            self.surveys = {f: survey(f, shared, roles, missing, classes) for f in self._alone}
        self._notes: dict[Formula, tuple[Note, ...]] = {}

    def folds(self, rows: Rows) -> Folds:
        """The same for any formula's rows, since a row's fold depends only on its place."""
        self._cv = repeatable(self._cv, rows)
        return make_folds(rows, self._cv, self._seed)

    def trial(self, model: Estimator, formula: Formula) -> Trial:
        trial = Trial(self, model, self.surveys[formula])
        if formula not in self._notes:
            on_data = data_notes(trial.smallest, self._alone[formula])
            self._notes[formula] = (*on_data, *trial.held_out.notes())
        return trial

    def rows_used(self) -> str:
        surveyed = next(iter(self.surveys.values()))
        used, total = surveyed.tally.n_used, surveyed.chunks.n_rows
        return f"{used:,} rows" if used == total else f"{used:,} of the {total:,} rows"

    def notes(self) -> tuple[Note, ...]:
        """On the data. Those that change what the result means are warnings too."""
        notes = tuple(dict.fromkeys(note for found in self._notes.values() for note in found))
        warn_about(notes)
        return notes


@dataclass(frozen=True, eq=False)
class Trained:
    design: Design
    result: Result
    held_out: HeldOut  # all the rows, in this design
    cells: Mask  # that it was trained on

    @property
    def folds(self) -> Folds:
        return self.held_out.folds

    def loss(self, cells: Mask) -> tuple[Array, float]:
        rows = self.held_out.averaged(self.cells, cells) or self.folds.only(cells)
        return total_loss(self.result, rows, self.design)


class Trial:
    """One model with one formula. A fold is a set of cells, since its design may be its own."""

    def __init__(self, study: Study, model: Estimator, surveyed: Survey) -> None:
        self._study, self._model, self._surveyed = study, model, surveyed
        self._bases, self._known = automatic_bases(surveyed), dict[Sizes, tuple[Design, HeldOut]]()
        self.smallest, self.held_out = self._at((1,) * len(self._bases))
        self.folds = self.held_out.folds
        self._model = for_folds(model, self.folds.rows)

    def __len__(self) -> int:
        return len(self.folds)

    def split(self, fold: int) -> tuple[Mask, Mask]:
        return self.folds.train[fold], self.folds.test[fold]

    def fit(self, cells: Mask) -> Trained:
        def prepared(sizes: Sizes) -> tuple[Design, Rows]:
            design, held_out = self._at(sizes)
            return design, held_out.folds.only(cells)

        sizes = choose_sizes(self._model, self._surveyed, prepared)[0] if self._bases else ()
        design, rows = prepared(sizes)
        try:
            result = self._model._solve(held_if_small(design, rows), design)
        except BetahatError as error:
            if (
                not design.classes
                or design.classes.shares.min() * self.folds.rows.n_rows > _RARE_CLASS
                or cells.all()
            ):
                raise
            rarest = design.classes.labels[int(design.classes.shares.argmin())]
            raise BetahatError(
                f"in one fold, {error}. The class {rarest!r} has too few rows to be both learnt "
                "and tested; merge it with another, or drop it"
            ) from None
        # The rest can be as large as the data, and every fold's fit may be kept.
        return Trained(design, Result(result.predictor, {}), self._at(sizes)[1], cells)

    def validate(self, keep_fits: bool = False) -> Validation:
        rows = self.folds.rows
        # A kernel model's work goes by pairs of rows.
        cells = rows.n_rows * (rows.n_rows if self._model._pairs_rows else rows.n_columns)
        with on_this_thread() if cells < _LEAST_SHARED_CELLS else nullcontext():
            return cross_validate(
                self, self.fit, Trained.loss, keep_fits, is_small(self.smallest, rows)
            )

    def _at(self, sizes: Sizes) -> tuple[Design, HeldOut]:
        """Levels, knots and centres come from all the rows; the response plays no part in them."""
        if sizes not in self._known:
            design, rows = prepare(self._model, with_sizes(self._surveyed, sizes))
            folds = self._study.folds(rows)
            if not sizes:  # else there are too many designs to hold
                folds = replace(folds, rows=held_if_small(design, folds.rows))
            self._known[sizes] = design, HeldOut(folds)
        return self._known[sizes]


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Say which of the candidates an error is about."""
    try:
        yield
    except BetahatError as error:
        raise BetahatError(f"{name}: {error}") from None


def _usable_by_all(plans: Sequence[Plan], chunk: Chunk) -> list[Chunk]:
    for plan in plans:
        if len(kept := plan.usable(chunk).index) < len(chunk):
            chunk = chunk.take(as_array(chunk.index).searchsorted(as_array(kept)))
    return [chunk]
