"""A model that learns CSV from a pipe, a frame at a time, in constant memory."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from betahat.errors import BetahatError
from betahat.formula.building import training_columns, wanted_for
from betahat.formula.cleaning import Roles
from betahat.formula.design import Design
from betahat.formula.remarks import data_notes
from betahat.formula.survey import survey, wanted_by
from betahat.formula.terms import Formula
from betahat.models import predicting
from betahat.models.summing import Summing
from betahat.models.updating import Learnt, Updatable
from betahat.report.text import figure
from betahat.rows.blocks import Block
from betahat.rows.files import Table, read_stream
from betahat.rows.source import Source
from betahat.rows.tables import Chunks, chunk_of
from betahat.rows.threads import single_threaded_blas
from betahat.rows.wanted import Wanted
from betahat.solvers.online import Diverged
from betahat.studies.fitting import Named, for_classes, resolved
from betahat.studies.refitting import prepare
from betahat.studies.sizing import choose_sizes, with_sizes


class Stream:
    """Sums are added for every frame, but solved only when the model is asked for."""

    def __init__(self, formula: str, named: Named, missing: str, roles: Roles) -> None:
        self._formula, self._named = Formula.parse(formula), named
        self._new = replace(named, name=named.name or "online")
        self._missing, self._roles = missing, roles
        self._wanted = wanted_by([self._formula], roles, for_classes(self._new))
        self._model: Any = None
        self._learnt: Learnt | None = None
        self._solved: Learnt | None = None
        self._errors = np.zeros(2)  # Σ w r² and Σ w, for a model that keeps no running error
        self.n_read = 0  # rows of this input that have been learnt or dropped

    @property
    def has_learnt(self) -> bool:
        return self._learnt is not None

    def resume(self, model: Any) -> None:
        """Go on from a saved model, which must be the one that was asked for."""
        design, named = _updatable(model)._fit.design, self._named
        if not isinstance(design, Design):
            raise BetahatError("the saved model was fitted on arrays, so it has no formula")
        # A size that was "auto" has since become a number.
        written = re.escape(str(self._formula)).replace("auto", r"(auto|\d+)")
        settings = model.get_params()
        for what, differs in {
            f"formula, {design.formula}": not re.fullmatch(written, design.formula),
            f"kind, {type(model).__name__}": named.name and type(model).__name__ not in named.kinds,
            f"settings, {model!r}": any(settings.get(k) != v for k, v in named.settings.items()),
            "weights and counts": self._roles not in (Roles(), design.roles),
            "way with missing values": self._missing != "drop" and not design.cleaning.fills,
        }.items():
            if differs:
                raise BetahatError(f"a resumed model keeps its {what}; ask for no other")
        self._wanted = wanted_for(design, training_columns(design))
        self._model, self._learnt = model, model._learnt()
        self._solved = self._learnt

    def learn(self, source: BinaryIO, table: Table) -> Iterator[None]:
        """Learn the text, pausing after each frame."""
        for frame in read_stream(source, table, self._wanted):
            with single_threaded_blas():  # the other cores are writing the pipe, and parsing it
                self._learn_until_refused(frame)
            yield

    def model(self) -> Any:
        """The fit to every row so far."""
        if self._solved is not self._learnt:
            self._model._settle(self._learnt)
            self._solved = self._learnt
        return self._model

    def status(self) -> str:
        figures = self.model().statistics()
        error = figures.get("running_error", self._errors[0] / (self._errors[1] or math.nan))
        loss = "log loss" if self._model._fit.design.classes else "mean squared error"
        running = f"; running {loss} {figure(error)}" if error == error else ""
        recent = f", lately {figure(figures['recent_error'])}" if "recent_error" in figures else ""
        return f"{figures['rows']:,.12g} rows{running}{recent}"

    def _learn_until_refused(self, frame: pl.DataFrame) -> None:
        """A frame that is refused is halved, so that the rows before a bad one are kept."""
        place = partial(_place, self.n_read)
        chunk = chunk_of(frame, Wanted(tuple(frame.columns)), place=place)
        chunks = Chunks(Source.of([chunk]), tuple(chunk.columns), len(chunk), place)
        try:
            (self._add if self._learnt else self._begin)(chunks)
        except BetahatError as error:
            if not self._learnt or len(frame) < 2 or isinstance(error, Diverged):
                raise
            self._learn_until_refused(frame[: len(frame) // 2])
            self._learn_until_refused(frame[len(frame) // 2 :])
        else:
            self.n_read += len(frame)

    def _add(self, chunks: Chunks) -> None:
        learnt = self._model._after_table(self._learnt, chunks)
        self._score(chunks)
        self._learnt = learnt

    def _begin(self, chunks: Chunks) -> None:
        """The opening rows settle the kind of model, and its design."""
        named = self._new
        surveyed = survey(self._formula, chunks, self._roles, self._missing, for_classes(named))
        model = _updatable(resolved(named, surveyed))
        sizes, _ = choose_sizes(model, surveyed, lambda s: prepare(model, with_sizes(surveyed, s)))
        design, rows = prepare(model, surveyed := with_sizes(surveyed, sizes))
        learnt = model._first(design, rows)
        learnt.n_dropped, learnt.notes = surveyed.tally.n_dropped, (*data_notes(design, surveyed),)
        self._model = model._settle(learnt)
        self._learnt = self._solved = learnt

    def _score(self, chunks: Chunks) -> None:
        """Predict a frame from earlier ones. The fit that does so has at least half of them."""
        learnt, solved = self._learnt, self._solved
        if not isinstance(self._model, Summing) or not (learnt and solved):
            return
        model = self.model() if learnt.memory.rows > 2 * solved.memory.rows else self._model
        rows = model._rows(chunks, "nan", response=True, weights=True)
        self._errors += sum(rows.each(partial(_squared_errors, model._fit.result)))


def _squared_errors(result: Any, block: Block) -> Any:
    errors = block.y - predicting.scores(result, block)[:, 0]
    return block.weighted(np.column_stack([errors**2, np.ones(len(block))])).sum(axis=0)


def _place(before: int, row: int) -> str:
    return f"data row {before + row + 1:,} of standard input"


def _updatable(model: Any) -> Updatable:
    if not isinstance(model, Updatable):
        raise BetahatError(
            f"{type(model).__name__} needs all its rows at once, so it can't learn from a stream; "
            "use --model online"
        )
    return model
