"""Gaussian process regression."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError, listing
from betahat.formula.coding import Coding
from betahat.formula.design import Design
from betahat.formula.factors import Curve, Dummies
from betahat.inference.gaussian import whole
from betahat.models import predicting
from betahat.models.base import SUMMARY_ROWS
from betahat.models.checks import residual_notes
from betahat.models.coefficients import as_frame
from betahat.models.inputs import AnyDesign
from betahat.models.regressor import Regressor
from betahat.models.result import Noise, Result
from betahat.models.settings import count, flag, is_auto, number, one_of
from betahat.notes import Note
from betahat.report.process import ProcessSummary, process_facts, process_notes
from betahat.rows.blocks import Block, Rows, require_finite, require_memory
from betahat.rows.matrix import Matrix
from betahat.rows.outputs import per_row
from betahat.solvers.gp import METHODS, Process, fit_process

if TYPE_CHECKING:
    import polars as pl

MOST_COLUMNS = 2_000
LARGEST = 1e60  # its fourth power, which a product of kernels can reach, is still a float
_DENSE_CELLS = 1 << 24  # of a sparse block, at a time
_DIAGNOSTICS = ("fitted", "residual", "leverage", "loo_residual", "studentized")


@dataclass(eq=False, repr=False)
class GaussianProcess(Regressor):
    """y = constant + f(x) + noise, where f is a Gaussian process and the constant's prior is flat.

    Args:
        kernel: A sum or product of rbf, matern12, matern32, matern52, rational_quadratic,
            periodic and linear, such as "rbf + rbf * periodic(period=1)". A value that is given
            is fixed, in the data's units; the evidence sets the rest.
        noise_variance: Of a row of weight 1: a number, or "auto" for the evidence to set it.
        method: "exact", "approximate" (at a cost linear in the rows), or "auto" to go by size.
        standardize: Whether the linear kernel acts on standardised columns, and every level of a
            factor has a column.
        seed: For the search's starts and subsamples, and for `sample`.
    """

    kernel: str = "matern52"
    noise_variance: Any = "auto"
    method: str = "auto"
    standardize: bool = True
    intercept: bool = True
    seed: int = 0

    title: ClassVar[str] = "Gaussian process"
    _pairs_rows: ClassVar[bool] = True

    def sample(
        self, data: Any, n: int = 1, *, unseen: str = "error", scale: str = "original"
    ) -> Array:
        """(n, rows): joint draws of the regression function, without the noise."""
        rows = self._rows(data, unseen)
        require_memory(8 * rows.n_rows * (count("n", n, 1) + rows.n_columns), rows)
        points = per_row(rows, _offset_and_inputs, 1 + rows.n_columns)
        known = ~np.isnan(points[:, 0])
        draws, rng = np.tile(points[:, 0], (n, 1)), np.random.default_rng(count("seed", self.seed))
        draws[:, known] += self._surface.process.sample(points[known, 1:], n, rng)
        return self._on_scale(draws, scale)

    def diagnostics(self, data: Any, y: Any = None, sample_weight: Any = None) -> pl.DataFrame:
        """A row per row, on the model's scale: fitted and residual; and for the rows that were
        fitted, leverage, the error without the row (loo_residual), and that in standard deviations.
        """
        rows = self._observed(data, y, sample_weight, "nan")
        values = per_row(rows, partial(_diagnostics, self._fit.result), len(_DIAGNOSTICS))
        return as_frame(dict(zip(_DIAGNOSTICS, values.T)))

    def summary(self, rows: int | None = SUMMARY_ROWS) -> ProcessSummary:
        """One screen: the rows used, notes, each input's relevance and length scale, and fit."""
        surface = self._surface
        return ProcessSummary(super().summary(rows).overview, rows, surface.process, surface.inputs)

    @property
    def length_scales_(self) -> dict[str, float]:
        """Each input's shortest in the kernel, in its own units; infinite if it has none."""
        return self._by_input(self._surface.process.covariance.length_scales())

    @property
    def relevance_(self) -> dict[str, float]:
        """The share of the fitted function's variance that involves each input."""
        return self._by_input(self._surface.process.relevance)

    def _coding(self) -> Coding:
        return "neutral" if flag("standardize", self.standardize) else "literal"

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        noise = self.noise_variance
        settings: dict[str, Any] = {
            "kernel": self.kernel,
            "noise_variance": (
                None if is_auto(noise) else number("noise_variance", noise, positive=True)
            ),
            "method": one_of("method", self.method, METHODS),
            "standardize": flag("standardize", self.standardize),
            "seed": count("seed", self.seed),
        }
        block = _all_rows(rows, design)
        names, inputs, categorical = _inputs(design)
        process = fit_process(
            _dense(block.x),
            _in_range(block.target, "the response"),
            weight=block.weight,
            count=block.count,
            inputs=inputs,
            categorical=categorical,
            intercept=design.intercept,
            **settings,
        )
        ignored = [_ignored(design)] if rows.n_groups or rows.n_times else []
        return Result(
            Surface(process, names),
            _statistics(process, design.intercept),
            notes=(*process_notes(process), *ignored),
            attributes={"kernel_": process.kernel, "noise_variance_": process.noise_variance},
            facts=process_facts(process),
            noise=Noise(np.array([process.widening * process.noise_variance]), rows.weighted),
        )

    def _checked(self, result: Result, rows: Rows, design: AnyDesign) -> Result:
        """Only for uneven noise, and only where the residuals are mostly noise: the fit shapes
        those of rows with much leverage.
        """
        if 3 * result.statistics["effective_df"] > result.statistics["rows"]:
            return result
        uneven = (n for n in residual_notes(result, rows, design) if n.code == "uneven_variance")
        return replace(result, notes=(*result.notes, *uneven))

    def _rows(self, data: Any, unseen: str = "error", **wanted: Any) -> Rows:
        rows = super()._rows(data, unseen, **wanted)
        self._surface.process.prepare()
        return rows

    @property
    def _surface(self) -> Surface:
        return self._fit.result.predictor  # type: ignore[return-value]

    def _by_input(self, values: Array) -> dict[str, float]:
        return dict(zip(self._surface.inputs, values.tolist()))


@dataclass(frozen=True, eq=False)
class Surface:
    """A process as a `Predictor`, with the names of its inputs."""

    process: Process
    inputs: tuple[str, ...]

    @property
    def df(self) -> float:
        return self.process.interval_df

    def predict(self, x: Matrix) -> Array:
        return _at_finite_rows(self.process.predict, x)

    def variance(self, x: Matrix) -> Array:
        return _at_finite_rows(self.process.variance, x)


def _ignored(design: AnyDesign) -> Note:
    advice = "The kernel allows for such a column only if it is among the inputs."
    if isinstance(design, Design):
        named = list(dict.fromkeys(filter(None, (design.roles.groups, design.roles.order))))
        advice = f"The kernel already allows for {listing(named)}, among the inputs."
        if absent := [name for name in named if name not in design.inputs]:
            advice = f"Put {listing(absent)} among the inputs, and the kernel allows for that."
    cause = "This model takes the noise to be independent, so groups and order change nothing."
    return Note("ignored", f"{cause} {advice}")


def _all_rows(rows: Rows, design: AnyDesign) -> Block:
    if not rows.n_columns:
        raise BetahatError("a Gaussian process needs at least one input; add a term")
    if rows.n_columns > MOST_COLUMNS:
        raise BetahatError(
            f"{design.explain_width()}, and a Gaussian process takes at most {MOST_COLUMNS:,}; "
            "leave out identifiers, or use Ridge or Lasso"
        )
    require_memory(8 * rows.n_rows * (2 * rows.n_columns + 8), rows)
    block = rows.gather()
    require_finite(block.x, block.index, rows.names, rows.place)
    return block


def _inputs(design: AnyDesign) -> tuple[tuple[str, ...], Ints, Mask]:
    """The inputs' names, the input of each column, and which inputs are categories.

    A term is one input. A basis's columns differ in their units, so each is an input of its own.
    """
    if not isinstance(design, Design):
        return tuple(design.names), np.arange(design.n_columns), np.zeros(design.n_columns, bool)
    names, widths, categorical = zip(*_formula_inputs(design))
    return names, np.repeat(np.arange(len(names)), widths), np.array(categorical)


def _formula_inputs(design: Design) -> Iterator[tuple[str, int, bool]]:
    for term, columns in zip(design.terms, design.term_columns):
        if any(isinstance(factor, Curve) for factor in term.factors):
            yield from ((design.names[column], 1, False) for column in columns)
        else:
            yield term.name, term.width, all(isinstance(f, Dummies) for f in term.factors)


def _statistics(process: Process, intercept: bool) -> dict[str, Any]:
    return {
        "rows": whole(process.data.rows),
        "r_squared": process.r_squared,
        "sigma": np.sqrt(process.noise_variance),
        "effective_df": max(process.effective_df - intercept, 0.0),
        "log_evidence": process.log_evidence,
        "cv_error": process.loo_error,
        "optimality": process.optimality,
    }


def _in_range(values: Array, name: str) -> Array:
    if (largest := abs(values).max(initial=0)) > LARGEST:
        raise BetahatError(
            f"{name} reaches {largest:.3g}, and a Gaussian process takes at most {LARGEST:g}; "
            "express it in larger units"
        )
    return values


def _dense(x: Matrix) -> Array:
    """In C order, so that no sum's rounding depends on the container."""
    return _in_range(np.ascontiguousarray(x.to_dense(), np.float64), "an input")


def _at_finite_rows(function: Callable[[Array], Array], x: Matrix) -> Array:
    """(n, 1). The other rows get NaN, by which the caller knows to name the cell."""
    values, finite = np.full((len(x), 1), np.nan), np.flatnonzero(x.finite_rows())
    step = _DENSE_CELLS // x.n_columns
    for start in range(0, len(finite), step):
        rows = finite[start : start + step]
        values[rows, 0] = function(_dense(x.take(rows)))
    return values


def _offset_and_inputs(block: Block) -> Array:
    offset = np.zeros(len(block)) if block.offset is None else block.offset
    return np.column_stack([offset, block.x.to_dense()])


def _diagnostics(result: Result, block: Block) -> Array:
    process: Process = result.predictor.process  # type: ignore[attr-defined]
    left_out = process.leave_out(block.x.to_dense(), block.target, block.weight_column[:, 0])
    return np.column_stack([predicting.block_diagnostics(result, block), *left_out])
