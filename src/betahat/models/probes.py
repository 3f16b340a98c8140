"""For plots: the user's rows in memory, and made-up rows at which to try a model.

A formula's inputs are columns of a table, and an array's are its own columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints, as_dense
from betahat.formula import building
from betahat.formula.arithmetic import columns_in, innermost, is_defined
from betahat.formula.design import Design
from betahat.formula.syntax import Call, Name, Node, label, parse, walk
from betahat.models.describing import LOG_BASES
from betahat.report.effect import some, written
from betahat.report.view import Input, Point, Scale
from betahat.rows.blocks import Block, Rows, as_array, block_length, spread_index, take_chosen
from betahat.rows.columns import Categories, Column, Numbers, sort_labels
from betahat.rows.source import Source
from betahat.rows.tables import Chunk, Chunks, open_table

MOST_ROWS = 2_000_000
_MOST_CELLS = 1 << 25
_TYPICAL_ROWS = 20_000


class TableProbe:
    def __init__(self, model: Any, data: Any, y: Any, sample_weight: Any) -> None:
        self._model, self._data = model, data
        self._arrays = {"y": y, "sample_weight": sample_weight}  # only to be refused
        self._design: Design = model._fit.design
        self.names = self._design.inputs
        self._categorical = {levels.name for levels in self._design.categories}
        self.n_numeric = sum(
            self._design.kinds[name] in ("number", "date") and name not in self._categorical
            for name in self.names
        )
        self._typical: dict[str, float] = {}

    def response_scale(self, position: int | None) -> Scale:
        response = parse(self._design.response)
        inner = innermost(response)
        is_date = isinstance(inner, Name) and self._design.kinds[inner.name] == "date"
        return Scale(label(inner), date=is_date, log=inner in _logged([response]))

    @cached_property
    def rows(self) -> Rows:
        return self._model._observed(self._table, unseen="nan", **self._arrays)

    @property
    def sampled_from(self) -> int | None:
        total = self._opened.n_rows
        return total if len(self._chunk) < total else None

    def diagnostics(self) -> Any:
        return self._model.diagnostics(self._table)

    @cached_property
    def term_inputs(self) -> list[set[str]]:
        return [
            {name for text in term.expressions for name in columns_in(parse(text))}
            for term in self._design.terms
        ]

    def ranked(self, sizes: Array | None) -> Sequence[str]:
        """`sizes` has a value for each term. An offset's input comes last."""
        if sizes is None:
            return self.names
        totals = {name: 1e-300 for text in self._design.offsets for name in columns_in(parse(text))}
        for names, size in zip(self.term_inputs, sizes):
            for name in names:
                totals[name] = np.hypot(totals.get(name, 0.0), size)
        return sorted((name for name in self.names if totals.get(name)), key=lambda n: -totals[n])

    def input(self, name: str, index: Ints) -> Input:
        column = self._columns[name]
        if isinstance(column, Categories):
            values = column.codes[index].astype(np.float64)
            seen = np.flatnonzero(np.bincount(column.codes[index])).tolist()
            return _input(Scale(name, {float(at): str(column.labels[at]) for at in seen}), values)
        scale = Scale(name, date=column.is_date, log=Name(name) in self._logs)
        return _numeric_input(scale, column.values[index], name in self._categorical)

    def data_at(self, point: Point, index: Ints) -> Chunks:
        """A row at which the formula has no value, as log(a - b) may not, is made a missing one."""
        if not self._typical:
            few = index[some(len(index), _TYPICAL_ROWS)]
            self._typical = {name: self.input(name, few).typical for name in self.names}
        length = len(next(iter(point.values())))
        columns = {
            name: _like(self._columns[name], point.get(name, np.full(length, self._typical[name])))
            for name in self.names
        }
        chunk = Chunk(columns, range(length))
        filled, defined = self._design.cleaning.fill(chunk), np.ones(length, bool)
        for node in self._arithmetic:
            defined &= is_defined(node, filled)
        return _as_table(chunk.take(np.flatnonzero(defined)), length)

    @cached_property
    def _opened(self) -> Chunks:
        roles = self._design.roles
        names = [
            *self.names,
            *columns_in(parse(self._design.response)),
            roles.weights,
            roles.counts,
        ]
        return open_table(self._data, building.wanted_for(self._design, list(filter(None, names))))

    @cached_property
    def _chunk(self) -> Chunk:
        table = self._opened
        most, source = min(MOST_ROWS, _MOST_CELLS // len(table.names)), table.source
        if table.n_rows > most:
            source = source.flat_map(partial(take_chosen, spread_index(table.n_rows, most)))
        return Chunk.stack(list(source.each(_itself)))

    @cached_property
    def _table(self) -> Chunks:
        chunk = self._chunk
        return _as_table(Chunk(chunk.columns, range(len(chunk)), chunk.where), len(chunk))

    @cached_property
    def _columns(self) -> dict[str, Column]:
        """As in training. A category's gaps are filled, and its levels put in the model's order."""
        design, chunk = self._design, self._chunk
        columns = {n: building.as_trained(chunk.columns[n], n, design.kinds[n]) for n in self.names}
        filled = design.cleaning.fill(replace(chunk, columns=columns)).columns
        trained = {levels.name: levels.labels for levels in design.categories}
        for name in self.names:
            if isinstance(column := filled[name], Categories):
                known = list(map(str, trained.get(name, ())))
                ranks = {text: at for at, text in enumerate(known)}
                labels = sorted(sort_labels(column.labels), key=lambda v: ranks.get(str(v), -1))
                places = {level: at for at, level in enumerate(labels)}
                recode = np.array([*map(places.get, column.labels), -1])
                columns[name] = Categories(recode[column.codes], tuple(labels))
        return columns

    @cached_property
    def _arithmetic(self) -> list[Node]:
        nodes = map(parse, self._design.expressions)
        return [node for node in nodes if not isinstance(node, Name)]

    @cached_property
    def _logs(self) -> set[Node]:
        return _logged(self._arithmetic)


class ArrayProbe:
    def __init__(self, model: Any, data: Any, y: Any, sample_weight: Any) -> None:
        self._model, self._design = model, model._fit.design
        self._data, self._arrays = data, {"y": y, "sample_weight": sample_weight}
        self.names = self._design.names
        self.n_numeric = len(self.names)

    def response_scale(self, position: int | None) -> Scale:
        y = self._arrays["y"]
        name = y.name if type(y).__name__ == "Series" else None
        return Scale(str(name or "y") if position is None else f"y[{position}]")

    @cached_property
    def rows(self) -> Rows:
        block, index, place = self._block, as_array(self._block.index), self._all.place
        held = self._all.held(replace(block, index=range(len(block))))
        return replace(held, n_source_rows=len(block), place=lambda row: place(int(index[row])))

    @property
    def sampled_from(self) -> int | None:
        return self._all.n_rows if self._all.n_rows > len(self._block) else None

    def diagnostics(self) -> Any:
        block = self._block
        y = self._model.classes_[block.y.astype(int)] if self._design.classes else block.y
        return self._model.diagnostics(self._x, y, block.weight)

    @cached_property
    def term_inputs(self) -> list[set[str]]:
        return [{name} for name in self.names]

    def ranked(self, sizes: Array | None) -> Sequence[str]:
        if sizes is None:
            return self.names
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        return [self.names[column] for column in order]

    def input(self, name: str, index: Ints) -> Input:
        values = as_dense(self._x[:, [self.names.index(name)]])
        return _numeric_input(Scale(name), values[index, 0], False)

    def data_at(self, point: Point, index: Ints) -> Any:
        positions = [self.names.index(name) for name in point]
        values, typical = np.column_stack(list(point.values())), self._typical.copy()
        if isinstance(self._x, np.ndarray):
            x = np.tile(typical, (len(values), 1))
            x[:, positions] = values
            return x
        from scipy.sparse import csr_array

        typical[positions] = 1
        columns = np.flatnonzero(typical)
        stored = np.tile(typical[columns], (len(values), 1))
        stored[:, columns.searchsorted(positions)] = values
        starts = len(columns) * np.arange(len(values) + 1)
        parts = (stored.ravel(), np.tile(columns, len(values)), starts)
        return csr_array(parts, shape=(len(values), len(typical)))

    @cached_property
    def _all(self) -> Rows:
        return self._model._observed(self._data, **self._arrays)

    @cached_property
    def _block(self) -> Block:
        rows = self._all
        in_memory = rows.whole is not None
        return rows.spread(
            MOST_ROWS if in_memory else min(MOST_ROWS, _MOST_CELLS // len(self.names))
        )

    @cached_property
    def _x(self) -> Any:
        x = self._block.x
        return x.to_dense() if x.sparse is None else x.to_sparse()

    @cached_property
    def _typical(self) -> Array:
        """The medians. A sparse column's is 0 unless half of its cells are filled."""
        x = self._x[some(len(self._block), _TYPICAL_ROWS)]
        if isinstance(x, np.ndarray):
            return _median(x)
        typical = np.zeros(x.shape[1])
        full = np.flatnonzero(2 * np.bincount(x.indices, minlength=len(typical)) >= x.shape[0])
        typical[full] = _median(x[:, full].toarray())
        return typical


def _numeric_input(scale: Scale, values: Array, categorical: bool) -> Input:
    """A number that has only two values is drawn as a category."""
    values = values.astype(np.float64, copy=False)
    known = values[~np.isnan(values)]
    if categorical or (len(known) and np.isin(known, [known.min(), known.max()]).all()):
        levels = {value: written(scale, value) for value in np.unique(known).tolist()}
        scale = Scale(scale.name, levels)
    return _input(scale, values)


def _input(scale: Scale, values: Array) -> Input:
    known = values[some(len(values), _TYPICAL_ROWS)]
    if not len(known := known[~np.isnan(known)]):
        return Input(scale, values, np.nan)
    if not scale.levels:
        return Input(scale, values, float(_median(known)))
    levels, counts = np.unique(known, return_counts=True)
    return Input(scale, values, float(levels[counts.argmax()]))


def _median(values: Array) -> Array:
    """The lower one, which is a value that occurs."""
    return np.quantile(values, 0.5, axis=0, method="lower")


def _like(column: Column, values: Array) -> Column:
    if isinstance(column, Numbers):
        return Numbers(values, column.is_date)
    return Categories(values.astype(np.int32), column.labels)


def _logged(expressions: Sequence[Node]) -> set[Node]:
    calls = (node for expression in expressions for node in walk(expression))
    return {
        call.arguments[0] for call in calls if isinstance(call, Call) and call.function in LOG_BASES
    }


def _as_table(chunk: Chunk, n_rows: int) -> Chunks:
    width = max(1, len(chunk.columns))
    pieces = chunk.split(block_length(n_rows, width, width))
    return Chunks(Source.of(pieces), tuple(chunk.columns), n_rows, chunk.place)


def _itself(chunk: Chunk) -> Chunk:
    return chunk
