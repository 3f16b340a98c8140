"""A design and a table, as `Rows`: the training rows, or new ones to predict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError, listing
from betahat.formula.arithmetic import columns_in, evaluate, numbers
from betahat.formula.cleaning import (
    MISSING_LEVEL,
    Roles,
    missing_by_column,
    with_mass,
    without_rows,
)
from betahat.formula.design import Design
from betahat.formula.factors import UNKNOWN, Levels
from betahat.formula.survey import Plan, Survey
from betahat.formula.syntax import Name, parse, render
from betahat.formula.tally import LevelMasses
from betahat.rows.blocks import Block, Rows, block_length
from betahat.rows.columns import Categories, Column, Numbers, as_column
from betahat.rows.tables import Chunk, Chunks, Wanted, open_table


def training_rows(design: Design, survey: Survey) -> Rows:
    roles, tally = design.roles, survey.tally
    groups, times = (_Ranks.of(survey, name) for name in (roles.groups, roles.order))
    if (
        times
        and isinstance(times.known, Levels)
        and not tally.summaries["distinct", roles.order].declared
    ):
        raise BetahatError(
            f"order needs numbers or dates, but {roles.order!r} holds text "
            f"({listing(times.known.labels, 3)})"
        )
    clean = tally.n_used == survey.chunks.n_rows and not design.cleaning.fills
    build = partial(_training_block, design, None if clean else survey.plan, groups, times)
    return replace(
        _rows(design, survey.chunks, build, design.entries),
        n_rows=tally.n_used,
        n_groups=len(groups) if groups else 0,
        n_times=len(times) if times else 0,
        weighted=roles.weights is not None,
        counted=roles.counts is not None,
    )


def new_rows(
    design: Design, data: Any, unseen: str = "error", response: bool = False, weights: bool = False
) -> Rows:
    """The rows that can be predicted. `response` and `weights` also bring those, with counts."""
    if unseen not in ("error", "nan", "average"):
        raise BetahatError(f"unseen must be 'error', 'nan' or 'average', not {unseen!r}")
    roles = Roles(
        design.roles.weights if weights else None,
        design.roles.counts if response and weights else None,
    )
    names = [
        *design.inputs,
        *(columns_in(parse(design.response)) if response else []),
        *roles.columns,
    ]
    chunks = open_table(data, wanted_for(design, names))
    build = partial(_new_block, design, unseen, response, roles, chunks.names)
    averaging = unseen == "average" or bool(design.cleaning.fills)
    return _rows(design, chunks, build, design.n_columns if averaging else design.entries)


def further_rows(design: Design, chunks: Chunks, n_used: int) -> Rows:
    """More training rows, for a design that knows all their levels."""
    build = partial(_further_block, design, training_columns(design))
    rows = _rows(design, chunks, build, design.entries)
    weighted, counted = design.roles.weights is not None, design.roles.counts is not None
    return replace(rows, n_rows=n_used, weighted=weighted, counted=counted)


def training_columns(design: Design) -> list[str]:
    names = [*design.inputs, *columns_in(parse(design.response)), *design.roles.columns]
    return list(dict.fromkeys(names))


def filled_as_trained(design: Design, names: Sequence[str], chunk: Chunk) -> Chunk:
    columns = {name: as_trained(chunk.columns[name], name, design.kinds[name]) for name in names}
    return design.cleaning.fill(Chunk(columns, chunk.index, chunk.place))


def wanted_for(design: Design, names: list[str]) -> Wanted:
    """Read these columns of a file as in training; without the response, for predicting."""
    names = list(dict.fromkeys(names))
    text = {name for name in names if design.kinds[name] == "text"}
    trained = {
        ls.name: list(map(str, ls.labels))
        for ls in filter(None, (*design.categories, design.classes))
    }
    numeric = {name for name in names if design.kinds[name] in ("number", "date")}
    return Wanted(
        tuple(names),
        text=frozenset(text),
        levels={name: trained[name] for name in names if name in trained},
        labels=frozenset(numeric & set(trained)),
        numbers=frozenset(numeric - set(trained)),
        predicting=not set(columns_in(parse(design.response))) <= set(names),
    )


@dataclass(frozen=True, eq=False)
class _Ranks:
    """Turns a column of labels into their ranks."""

    name: str
    known: Levels | Array

    @classmethod
    def of(cls, survey: Survey, name: str | None) -> _Ranks | None:
        if name is None:
            return None
        if isinstance(found := survey.distinct(name), LevelMasses):
            return cls(name, Levels(render(Name(name)), tuple(found.labels), np.empty(0)))
        return cls(name, found)

    def __len__(self) -> int:
        return len(self.known.labels if isinstance(self.known, Levels) else self.known)

    def __call__(self, chunk: Chunk) -> Ints:
        if isinstance(self.known, Levels):
            return self.known.positions(chunk)
        return np.searchsorted(self.known, chunk.columns[self.name].values)  # type: ignore[union-attr]


def _rows(design: Design, chunks: Chunks, build: Any, entries: int) -> Rows:
    length = block_length(chunks.n_rows, design.n_columns, max(1, entries))
    pieces = chunks.source.flat_map(methodcaller("split", length))
    n_classes = len(design.classes.labels) if design.classes else 0
    return Rows(
        pieces, build, design.names, chunks.n_rows, chunks.n_rows, n_classes, place=chunks.place
    )


def _training_block(
    design: Design, plan: Plan | None, groups: _Ranks | None, times: _Ranks | None, chunk: Chunk
) -> Block:
    chunk = plan.usable(chunk) if plan else chunk
    block = _block(design, chunk, response=True, roles=design.roles)
    if len(chunk):
        block.group, block.time = groups(chunk) if groups else None, times(chunk) if times else None
    return block


def _further_block(design: Design, names: list[str], chunk: Chunk) -> Block:
    chunk = filled_as_trained(design, names, chunk)
    chunk = with_mass(without_rows(chunk, missing_by_column(chunk, names).values()), design.roles)
    return _block(design, chunk, response=True, roles=design.roles)


def _block(
    design: Design, chunk: Chunk, response: bool, roles: Roles, averaging: bool = False
) -> Block:
    y: Any = np.zeros(len(chunk))
    if response:
        y = (
            design.classes.positions(chunk)
            if design.classes
            else numbers(parse(design.response), chunk)
        )
    return Block(
        design.matrix(chunk, averaging), y, chunk.index, *roles.masses(chunk), design.offset(chunk)
    )


def _new_block(
    design: Design, unseen: str, response: bool, roles: Roles, names: tuple[str, ...], chunk: Chunk
) -> Block:
    chunk = filled_as_trained(design, names, chunk)
    chunk = without_rows(chunk, missing_by_column(chunk, names).values())
    if response and design.classes:
        _refuse_unseen(design.classes, chunk, "a model can't predict a class that it never saw")
    if unseen == "nan":
        chunk = without_rows(chunk, [_unseen(levels, chunk) for levels in design.categories])
    for levels in design.categories if unseen == "error" else ():
        _refuse_unseen(
            levels, chunk, 'pass unseen="nan" or unseen="average" to predict the other rows'
        )
    for curve in design.curves:
        curve.warn_if_beyond(chunk)
    return _block(
        design, chunk, response, roles, unseen == "average" or bool(design.cleaning.fills)
    )


def _unseen(levels: Levels, chunk: Chunk) -> Mask:
    """A value that is filled is never unseen: if training had none, it counts as the average."""
    column = evaluate(parse(levels.expression), chunk).as_categories()
    unknown = levels.positions_in(column) == UNKNOWN
    if MISSING_LEVEL in column.labels:
        unknown &= column.codes != column.labels.index(MISSING_LEVEL)
    return unknown


def _refuse_unseen(levels: Levels, chunk: Chunk, way_out: str) -> None:
    if (unknown := _unseen(levels, chunk)).any():
        row = int(unknown.argmax())
        column = evaluate(parse(levels.expression), chunk).as_categories()
        raise BetahatError(
            f"column {levels.name!r} has the level {column.labels[column.codes[row]]!r} in "
            f"{chunk.where(row)}, which the model never saw (it knows {listing(levels.labels)}); "
            f"{way_out}"
        )


def as_trained(column: Column, name: str, kind: str) -> Column:
    """Read ISO text as the dates it stands for, and never take a date for a plain number."""
    if kind == "number" and isinstance(column, Numbers) and column.is_date:
        raise BetahatError(f"column {name!r} holds dates, but held plain numbers in training")
    if kind == "date" and isinstance(column, Numbers) and not column.is_date:
        if column.missing().all():
            return replace(column, is_date=True)
        # A spreadsheet's day numbers start in 1900, and would be 70 years out.
        raise BetahatError(
            f"column {name!r} held dates in training, but holds plain numbers; write them as "
            "dates, such as 2024-01-31"
        )
    if kind != "date" or not isinstance(column, Categories):
        return column
    try:
        return as_column(np.array([*column.labels, None], "datetime64[us]")[column.codes], name)
    except ValueError as error:
        raise BetahatError(f"column {name!r} held dates in training: {error}") from None
