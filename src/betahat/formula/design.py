"""A formula with all that it learnt from the training data: chunks in, design matrices out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from itertools import product as choices

import numpy as np

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError
from betahat.formula.arithmetic import columns_in, numbers, undo
from betahat.formula.cleaning import Cleaning, Roles
from betahat.formula.coding import Coding, Term, code_terms, levels_of
from betahat.formula.factors import Curve, Dummies, Levels, Number
from betahat.formula.pieces import Part, Parts, Piece, Scattered, column_name, interact
from betahat.formula.restate import Restatement, restatement
from betahat.formula.survey import Survey
from betahat.formula.syntax import label, parse, render
from betahat.formula.terms import inputs_of
from betahat.rows.matrix import Matrix
from betahat.rows.tables import Chunk

MOST_COLUMNS = 1_000_000
MOST_ENTRIES_PER_ROW = 100_000
_SMALL_CELLS = 1 << 16  # below this a dense block is quicker than importing scipy.sparse


@dataclass(frozen=True, eq=False)
class Design:
    formula: str
    response: str
    classes: Levels | None
    terms: tuple[Term, ...]
    offsets: tuple[str, ...]
    intercept: bool
    roles: Roles
    cleaning: Cleaning
    kinds: dict[str, str]  # of every column used: "number", "date", "boolean" or "text"

    @classmethod
    def learn(cls, survey: Survey, coding: Coding, intercept: bool, classes: bool) -> Design:
        plan = survey.plan
        intercept = intercept and plan.terms.intercept
        response = inputs_of(plan.terms.response)[0]
        return cls(
            formula=str(survey.formula),
            response=render(response),
            classes=levels_of(plan.terms.response, survey) if classes else None,
            terms=code_terms(survey, coding, intercept),
            offsets=tuple(map(render, plan.terms.offsets)),
            intercept=intercept,
            roles=plan.roles,
            cleaning=plan.cleaning,
            kinds=survey.tally.kinds,
        ).within_limits()

    def within_limits(self) -> Design:
        if self.n_columns > MOST_COLUMNS or self.entries > MOST_ENTRIES_PER_ROW:
            most = MOST_COLUMNS if self.n_columns > MOST_COLUMNS else MOST_ENTRIES_PER_ROW
            raise BetahatError(
                f"{self.explain_width()}, and the limit is {most:,}; simplify that term"
            )
        return self

    @cached_property
    def n_columns(self) -> int:
        return sum(term.width for term in self.terms)

    @cached_property
    def entries(self) -> int:
        """How many values a row of the matrix stores."""
        return sum(term.entries for term in self.terms)

    @cached_property
    def names(self) -> Sequence[str]:
        return self.restatement(expand=False).names[1:]

    @property
    def response_name(self) -> str:
        return label(parse(self.response))

    @property
    def term_names(self) -> Sequence[str]:
        return [term.name for term in self.terms]

    @cached_property
    def term_columns(self) -> Sequence[Ints]:
        starts = accumulate((term.width for term in self.terms), initial=0)
        return [start + np.arange(term.width) for term, start in zip(self.terms, starts)]

    @property
    def term_parents(self) -> Sequence[Sequence[int]]:
        return [term.parents for term in self.terms]

    @cached_property
    def categories(self) -> list[Levels]:
        factors = (factor for term in self.terms for factor in term.factors)
        return list(
            {f.levels.expression: f.levels for f in factors if isinstance(f, Dummies)}.values()
        )

    @cached_property
    def curves(self) -> list[Curve]:
        return [f for term in self.terms for f in term.factors if isinstance(f, Curve)]

    @property
    def expressions(self) -> set[str]:
        """All that a prediction evaluates on the data."""
        return {*(text for term in self.terms for text in term.expressions), *self.offsets}

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        names = {name for text in self.expressions for name in columns_in(parse(text))}
        return [name for name in self.kinds if name in names]

    @cached_property
    def columns(self) -> list[Parts]:
        """What each column is the product of."""
        return [
            sum(reversed(parts), ())
            for term in self.terms
            for parts in choices(*(factor.parts() for factor in reversed(term.factors)))
        ]

    @cached_property
    def haar_heights(self) -> Array | None:
        """Each Haar wavelet's height, and 0 for the other columns; None if there are none."""
        heights = np.zeros(self.n_columns)
        for term, columns in zip(self.terms, self.term_columns):
            if len(term.factors) == 1 and isinstance(curve := term.factors[0], Curve):
                heights[columns] = getattr(curve.basis, "heights", 0)
        return heights if heights.any() else None

    def restatement(self, expand: bool) -> Restatement:
        return self._expanded if expand else self._reported

    def explain_width(self) -> str:
        widest = max(self.terms, key=lambda term: term.width)
        return (
            f"the formula makes {self.n_columns:,} columns, {widest.width:,} of them from "
            f"{widest.name!r}"
        )

    def original_scale(self, predictions: Array) -> Array:
        return undo(parse(self.response), predictions)

    def offset(self, chunk: Chunk) -> Array | None:
        return (
            reduce(np.add, [numbers(parse(text), chunk) for text in self.offsets])
            if self.offsets
            else None
        )

    @np.errstate(over="ignore", invalid="ignore")  # whoever uses the matrix names the column
    def matrix(self, chunk: Chunk, averaging: bool = False) -> Matrix:
        """For rows with nothing missing. With `averaging`, an unknown level is the average one."""
        small = len(chunk) * self.n_columns <= _SMALL_CELLS
        dense: list[tuple[Ints, Array]] = []
        scattered: list[tuple[Ints, Scattered]] = []
        for term, columns in zip(self.terms, self.term_columns):
            piece: Piece = reduce(interact, (f.values(chunk, averaging) for f in term.factors))
            if isinstance(piece, Scattered) and not small and term.width:
                scattered.append((columns, piece))
            elif term.width:
                dense.append((columns, piece.to_dense() if isinstance(piece, Scattered) else piece))
        by_column = np.concatenate([np.empty((0, len(chunk))), *(piece.T for _, piece in dense)])
        if not scattered:
            return Matrix(by_column.T)
        order = np.concatenate([columns for columns, _ in (*dense, *scattered)]).argsort()
        return Matrix(by_column.T, _compressed([piece for _, piece in scattered]), order)

    @cached_property
    def _reported(self) -> Restatement:
        return restatement(self.columns, self._aliases, expand=False)

    @cached_property
    def _expanded(self) -> Restatement:
        return restatement(self.columns, self._aliases, expand=True)

    @property
    def _aliases(self) -> dict[str, str]:
        centred = (f for term in self.terms for f in term.factors if isinstance(f, Number))
        return {
            column_name((Part(label(parse(f.expression)), f.power),)): f.alias
            for f in centred
            if f.alias and f.hidden and f.power > 1
        }


def _compressed(pieces: Sequence[Scattered]) -> object:
    from scipy.sparse import csr_array

    *starts, width = accumulate((piece.width for piece in pieces), initial=0)
    columns = np.hstack(
        [piece.columns + start for piece, start in zip(pieces, starts)], dtype=np.int32
    )
    values = np.hstack([piece.values for piece in pieces])
    row_starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return csr_array((values.ravel(), columns.ravel(), row_starts), shape=(len(values), width))
