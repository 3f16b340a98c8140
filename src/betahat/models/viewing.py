"""A fitted model and some of its rows, as the `View` that plots and pages draw."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError, BetahatWarning
from betahat.formula.design import Design
from betahat.models import predicting
from betahat.models.classifier import block_probabilities
from betahat.models.coefficients import NoSuchResult, term_tests
from betahat.models.probes import ArrayProbe, TableProbe
from betahat.models.result import Result
from betahat.models.settings import count, flag
from betahat.report.plots import kinds
from betahat.report.view import Cases, Influence, Input, Point, TermTest
from betahat.rows.blocks import Block, Rows, as_array, require_finite
from betahat.solvers.linear import Linear
from betahat.storage import FilePath, replacing

_SPREAD_ROWS = 5_000


class ModelView:
    """See `report.view.View`. Of several responses, it shows the one at position `response`."""

    def __init__(
        self, model: Any, data: Any, y: Any = None, sample_weight: Any = None, response: int = 0
    ) -> None:
        self._model, self._fit = model, model._fit
        design, result = self._fit.design, self._fit.result
        kind = TableProbe if isinstance(design, Design) else ArrayProbe
        self._probe = kind(model, data, y, sample_weight)
        self.output, n_responses = count("response", response), self._fit.n_responses
        if response >= n_responses:
            raise BetahatError(f"response must be below {n_responses}, the number that was fitted")
        self.summary = model.summary()
        self.response = self._probe.response_scale(response if n_responses > 1 else None)
        self.classes: Sequence[str] = [*map(str, design.classes.labels)] if design.classes else []
        self.column_names = design.names
        self.input_names = self._probe.names
        self.n_numeric_inputs = self._probe.n_numeric
        self.path = result.path
        self.history = result.attributes.get("history_", {})
        self.has_data = data is not None
        self.has_bands = result.has_mean_interval
        self.has_draws = hasattr(type(model), "sample")
        self.has_influence = result.hat is not None and len(self.classes) <= 2
        self.interpolates = not isinstance(result.predictor, Linear)
        self._inputs: dict[str, Input] = {}

    @cached_property
    def tests(self) -> Sequence[TermTest]:
        design, n_terms = self._fit.design, len(self._fit.design.term_names)
        try:
            p_values = term_tests(self._fit)["p_value"][self.output * n_terms :]
        except NoSuchResult:
            return []
        parts = {parent for parents in design.term_parents for parent in parents}
        terms = enumerate(zip(design.term_names, self._probe.term_inputs, p_values))
        return [TermTest(*term, in_product=at in parts) for at, term in terms]

    @cached_property
    def undetermined(self) -> Collection[str]:
        found: set[str] = set()
        if self._fit.result.dependencies:
            terms = list(zip(self._probe.term_inputs, self._fit.design.term_columns))
            for null in self._fit.restater.nulls[1:].T:
                tied = [names for names, columns in terms if null[columns].any()]
                if tied and not set.intersection(*tied):  # and not just an empty cell of a * b
                    found.update(*tied)
        return found

    def partners(self, name: str) -> Sequence[str]:
        return [other for names in self._probe.term_inputs if name in names for other in names]

    def own_units(self, values: Array) -> Array:
        return self._fit.design.original_scale(values)

    @property
    def cases(self) -> Cases:
        return self._located[1]

    @cached_property
    def influence(self) -> Influence:
        table, index = self._probe.diagnostics(), self._located[0]
        suffix = "" if "leverage" in table.columns else f"_{self.output}"
        names = ("leverage", "studentized", "cooks_distance")
        return Influence(*(table[name + suffix].to_numpy()[index] for name in names))

    @cached_property
    def ranked_inputs(self) -> Sequence[str]:
        if not isinstance(predictor := self._fit.result.predictor, Linear):
            return self._probe.ranked(None)
        slopes = predictor.params[1:] if self.classes else predictor.params[1:, [self.output]]
        x, design = self._sample, self._fit.design
        # An input that these rows hold constant is still one that the fit uses.
        floors = 1e-100 * abs(slopes).max(axis=1)
        sizes = np.maximum(abs(slopes).max(axis=1) * self._columns[0], floors)
        if isinstance(design, Design):  # a term's columns count by the spread of their sum
            sizes = np.array(
                [
                    sizes[at[0]]
                    if len(at) == 1
                    else (x[:, at] @ slopes[at]).std(axis=0).max() + floors[at].sum()
                    for at in design.term_columns
                ]
            )
        return self._probe.ranked(sizes)

    @cached_property
    def spreads(self) -> Array | None:
        if self._fit.design.restatement(expand=False).spills:
            return None
        deviations, two_valued = self._columns
        return np.where(two_valued, 1.0, deviations)

    def input(self, name: str) -> Input:
        if name not in self._inputs:
            self._inputs[name] = self._probe.input(name, self._located[0])
        return self._inputs[name]

    def predict(self, point: Point) -> Array:
        with self._at(point) as data:
            if self.classes:
                return self._model.predict_proba(data, unseen="nan")
            return self._own(self._model.predict(data, unseen="nan", scale="model"))

    def interval(self, point: Point, of: str) -> tuple[Array, Array] | None:
        noise = self._fit.result.noise
        if of == "observation" and noise and noise.weighted:
            return None  # it depends on the new row's weight
        with suppress(NoSuchResult), self._at(point) as data:
            lower, upper = self._model.predict_interval(data, of=of, unseen="nan")
            return self._own(lower), self._own(upper)
        return None

    def draws(self, point: Point, n: int) -> Array:
        with self._at(point) as data:
            return self._model.sample(data, n, unseen="nan")

    @contextmanager
    def _at(self, point: Point) -> Iterator[Any]:
        """A warning about these rows would name places that the user's data doesn't have."""
        with warnings.catch_warnings(action="ignore", category=BetahatWarning):
            yield self._probe.data_at(point, self._located[0])

    def _own(self, values: Array) -> Array:
        return values if values.ndim == 1 or self.classes else values[:, self.output]

    @cached_property
    def _located(self) -> tuple[Ints, Cases]:
        """Where each case stands among the probe's rows, and the cases."""
        rows = self._probe.rows
        parts = list(rows.each(partial(_block_cases, self._fit.result, rows))) or [([],) * 5]
        index, observed, fitted, weight, times = map(np.concatenate, zip(*parts))
        if not (used := weight * times > 0).any():
            raise BetahatError(
                "none of these rows can be drawn: each misses a value, has a level that the model "
                "never saw, or has no weight"
            )
        index = index[used]
        cases = Cases(
            self._own(observed)[used],
            self._own(fitted)[used],
            weight[used],
            times[used],
            lambda case: rows.place(int(index[case])),
            self._probe.sampled_from,
        )
        return index, cases

    @cached_property
    def _sample(self) -> Any:
        """Some rows of the design matrix."""
        return self._probe.rows.spread(_SPREAD_ROWS).x.by_columns()

    @cached_property
    def _columns(self) -> tuple[Array, Array]:
        """Each design column's standard deviation, and whether it has only two values."""
        if isinstance(x := self._sample, np.ndarray):
            mean, deviations, low, high = x.mean(0), x.std(0), x.min(0), x.max(0)
        else:
            low, high = (np.ravel(end.toarray()) for end in (x.min(0), x.max(0)))
            mean = np.ravel(x.mean(0))
            deviations = np.sqrt((np.ravel(x.power(2).mean(0)) - mean**2).clip(min=0))
        # The variance reaches this bound only if every value is at an end (Bhatia and Davis 2000).
        return deviations, deviations**2 >= (1 - 1e-6) * (high - mean) * (mean - low)


def _block_cases(result: Result, rows: Rows, block: Block) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):
        fitted = (block_probabilities if rows.n_classes else predicting.scores)(result, block)
    if not np.isfinite(fitted).all():
        require_finite(block.x, block.index, rows.names, rows.place)
    masses = (np.ones(len(block)) if mass is None else mass for mass in (block.weight, block.count))
    return as_array(block.index), block.y, fitted, *masses


def plot(
    model: Any, kind: Any, data: Any, ax: Any, inputs: Any, standardize: bool, **rows: Any
) -> Figure:
    view = ModelView(model, data, **rows)
    return kinds.plot(view, kind, ax, inputs, flag("standardize", standardize))


def report(model: Any, path: FilePath, data: Any, **rows: Any) -> None:
    from betahat.report.page import page

    with replacing(path) as file:
        file.write(page(ModelView(model, data, **rows)))
