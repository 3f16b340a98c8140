"""`partial_fit`, for every model with a memory of its rows that more rows can be added to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from betahat.errors import BetahatError
from betahat.formula import extending, remarks
from betahat.formula.building import further_rows
from betahat.formula.design import Design
from betahat.formula.survey import Tally
from betahat.models.base import Estimator
from betahat.models.coefficients import Fitted
from betahat.models.inputs import AnyDesign, new_rows, training_arrays
from betahat.models.result import Result
from betahat.models.settings import flag
from betahat.notes import Note, warn_about
from betahat.rows.blocks import Rows

_LASTING = ("numbers_as_text", "selected")  # notes that more rows don't undo


@dataclass(eq=False, slots=True)
class Learnt:
    """What the rows so far have left behind."""

    design: AnyDesign
    memory: Any  # the model's own, with `rows` (Σ count) and `weight`; None before any rows
    n_dropped: int = 0
    notes: tuple[Note, ...] = ()  # on the data, rather than on the fit


class Deferred(Fitted):
    """A fit whose result is worked out when it is first wanted, so that a small batch is cheap."""

    learnt: Learnt
    conclude: Callable[[Any, AnyDesign], Result]

    def __init__(self, learnt: Learnt, conclude: Callable[[Any, AnyDesign], Result]) -> None:
        vars(self).update(design=learnt.design, learnt=learnt, conclude=conclude)

    @cached_property
    def result(self) -> Result:
        result = self.conclude(self.learnt.memory, self.design)
        statistics = result.statistics | {"rows_dropped": self.learnt.n_dropped}
        return replace(result, statistics=statistics, notes=(*self.learnt.notes, *result.notes))


class Updatable(Estimator):
    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, counts: Any = None
    ) -> Self:
        """Learn more rows: X and y, or after a formula a table that holds all of its columns.

        A level that is new goes last. If the rows are refused, the model stays as it was.
        """
        return self._settle(self._after(X, y, sample_weight=sample_weight, counts=counts))

    def _recall(self, result: Result, design: AnyDesign) -> Any:
        """The memory that a result holds; or a refusal, if it holds none."""
        raise NotImplementedError

    def _absorb(self, before: Learnt, design: AnyDesign, rows: Rows) -> Any:
        """The memory with these rows added, for a design that may have grown since `before`."""
        raise NotImplementedError

    def _defer(self, learnt: Learnt) -> Deferred:
        raise NotImplementedError

    def _settle(self, learnt: Learnt) -> Self:
        """Adopt what was learnt, once nothing more can go wrong."""
        fitted = self._defer(learnt)
        self._warn_of_new(fitted.result.notes)
        self._fitted = Fitted(fitted.design, fitted.result)
        return self

    def _extended(self, before: Learnt, design: Design, tally: Tally) -> Design:
        return extending.extended(design, tally, before.memory.weight, self._coding())

    def _learnt(self) -> Learnt:
        if isinstance(fitted := self._fit, Deferred):
            return fitted.learnt
        design, result = fitted.design, fitted.result
        notes = tuple(note for note in result.notes if note.code in (*_LASTING, "many_dropped"))
        n_dropped = result.statistics.get("rows_dropped", 0)
        return Learnt(design, self._recall(result, design), n_dropped, notes)

    def _after(self, data: Any, y: Any, **roles: Any) -> Learnt:
        if not self.__sklearn_is_fitted__():
            return self._first(*self._first_arrays(data, y, **roles))
        before = self._learnt()
        if isinstance(before.design, Design):
            if y is not None or any(value is not None for value in roles.values()):
                raise BetahatError("after a formula, partial_fit takes only a table of new rows")
            return self._after_table(before, data)
        return self._after_arrays(before, before.design, data, y, **roles)

    def _first_arrays(self, x: Any, y: Any, **roles: Any) -> tuple[AnyDesign, Rows]:
        if y is None:
            raise BetahatError(
                "partial_fit requires y to be passed, but the target y is None; to use a formula, "
                "give the first rows to bh.fit"
            )
        return training_arrays(x, y, flag("intercept", self.intercept), self._response, **roles)

    def _first(self, design: AnyDesign, rows: Rows) -> Learnt:
        return Learnt(design, self._absorb(Learnt(design, None), design, rows))

    def _after_arrays(
        self, before: Learnt, design: AnyDesign, x: Any, y: Any, **roles: Any
    ) -> Learnt:
        rows = new_rows(design, x, type(self).__name__, response=True, y=y, **roles)
        return Learnt(design, self._absorb(before, design, rows))

    def _after_table(self, before: Learnt, data: Any) -> Learnt:
        design: Any = before.design
        if role := next((r for r in ("groups", "order") if getattr(design.roles, r)), None):
            raise BetahatError(
                f"partial_fit can't follow a fit with {role}, which needs the old rows again; fit "
                f"all the rows at once, or leave out {role}"
            )
        (chunks, tally), memory = extending.survey_more(design, data), before.memory
        if tally.n_used:
            design = self._extended(before, design, tally)
            memory = self._absorb(before, design, further_rows(design, chunks, tally.n_used))
        n_dropped = before.n_dropped + tally.n_dropped
        dropped = [*remarks.dropped_notes(n_dropped, round(memory.rows) + n_dropped, tally)]
        if dropped and not tally.n_dropped:  # only the earlier note can name the columns
            dropped = [note for note in before.notes if note.code == "many_dropped"]
        lasting = (note for note in before.notes if note.code in _LASTING)
        notes = (
            *lasting,
            *remarks.filled_notes(design),
            *chunks.notes,
            *dropped,
            *remarks.level_notes(design),
        )
        return Learnt(design, memory, n_dropped, notes)

    def _warn_of_new(self, notes: tuple[Note, ...]) -> None:
        """The count of dropped rows changes with each batch, and is warned of only once."""
        earlier = self._learnt().notes if notes and self.__sklearn_is_fitted__() else ()
        warned = {note.code for note in earlier}
        warn_about(note for note in notes if note.code not in warned)
