"""The settings that name a textbook solver, and what its steps change in a result.

The default solver always runs first. It finds aliased columns, tunes the penalty and gives the
standard errors; the named one then finds the estimates afresh.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from betahat.arrays import Array, Mask
from betahat.errors import BetahatError
from betahat.inference.gaussian import fit_statistics
from betahat.models.inputs import AnyDesign
from betahat.models.result import Noise, Result
from betahat.models.settings import count, flag, is_auto, number, one_of
from betahat.models.sums import read_data
from betahat.notes import Note
from betahat.rows.blocks import Rows
from betahat.solvers.conditioning import MOST_COLUMNS
from betahat.solvers.samples import Sample

if TYPE_CHECKING:
    from betahat.solvers.descent.run import Descent, Method, Task
    from betahat.solvers.likelihood.passes import Totals

# The tolerance and the number of steps that "auto" stands for.
_DEFAULTS = {
    "gradient": (1e-10, 10_000),
    "cg": (1e-10, 10_000),
    "newton": (1e-10, 200),
    "subgradient": (1e-6, 50_000),
}


@dataclass(eq=False, repr=False, kw_only=True)
class SolverSettings:
    """What a model with textbook solvers takes.

    Args:
        solver: "auto" for the fast one, or a name. A named solver leaves `history_`.
        learning_rate: A fixed rate, or "auto" to search. With standardize=False a fixed rate
            takes the textbook's steps, on the columns as written.
        tolerance: Stop when the optimality measure is no larger.
        max_steps: Stop after this many steps.
        start: The first coefficients, in the order and units of `coefficients()`.
    """

    solver: str = "auto"
    learning_rate: float | str = "auto"
    tolerance: float | str = "auto"
    max_steps: int | str = "auto"
    start: Any = None

    _solvers: ClassVar[tuple[str, ...]] = ("gradient", "cg")

    def _method(self) -> Method | None:
        """None for the default solver."""
        standardize = flag("standardize", self.standardize)  # type: ignore[attr-defined]
        rate, tolerance, max_steps = self.learning_rate, self.tolerance, self.max_steps
        settings = (self.solver, rate, tolerance, max_steps)
        if self.start is None and all(map(is_auto, settings)):
            return None
        from betahat.solvers.descent.run import Method

        if one_of("solver", self.solver, ("auto", *self._solvers)) == "auto":
            raise BetahatError(
                "learning_rate, tolerance, max_steps and start apply only to a named solver; add "
                f"solver={self._solvers[0]!r}, or leave them out"
            )
        if self.solver == "cg" and not is_auto(rate):
            raise BetahatError("solver='cg' finds its own step lengths; leave learning_rate out")
        usual_tolerance, usual_steps = _DEFAULTS[self.solver]
        return Method(
            self.solver,
            None if is_auto(rate) else number("learning_rate", rate, positive=True),
            usual_tolerance if is_auto(tolerance) else number("tolerance", tolerance),
            usual_steps if is_auto(max_steps) else min(count("max_steps", max_steps), 1 << 62),
            standardize,
        )

    @property
    def _steps_as_written(self) -> bool:
        """Whether a formula's columns must be left uncentred, for the textbook's steps."""
        return (method := self._method()) is not None and method.as_written

    def _descend(self, result: Result, task: Task, design: AnyDesign) -> Descent:
        """Run the named solver, and put its estimates and its history in the result."""
        from betahat.solvers.descent.run import NAMES, descend

        method: Any = self._method()
        found = descend(task, method, _start(self.start, design, len(task.space.is_free)))
        reached = float(found.optimality[-1])
        result.predictor, result.statistics["optimality"] = found.linear, reached
        result.attributes["history_"] = {
            "objective": found.objective,
            "optimality": found.optimality,
        }
        n_steps = len(found.objective) - 1
        took = f"{NAMES[method.name]} took {n_steps:,} step{'s' * (n_steps != 1)}"
        result.facts += (f"{took}.",)
        if not found.converged:
            result.covariance, result.hat, result.sample = None, None, ()
            result.statistics.pop("cv_error", None)  # which was that of the optimum
            way_out = "Raise max_steps, or use" if n_steps == method.max_steps else "Use"
            message = (
                f"{took} and stopped short of the optimum (optimality {reached:.1e}), so these "
                f"estimates are not the model's best and have no tests. {way_out} solver='auto'."
            )
            result.notes += (Note("not_converged", message),)
        return found

    def _descend_squares(
        self, result: Result, sample: Sample, design: AnyDesign, l1: Any = 0.0, l2: Any = 0.0
    ) -> Result:
        """For a Gaussian model. `l1` and `l2` are each column's weights in the penalty."""
        if self._method() is None:
            return result
        from betahat.solvers.descent.objectives import Squares
        from betahat.solvers.descent.run import Task
        from betahat.solvers.descent.space import Space

        data, ones = sample.standardised(True, design.intercept), np.ones(design.n_columns)
        space = Space.of(data, data.level, _fitted_params(result, design, 1))
        loss, size = Squares(data.problem, space), np.sqrt(data.problem.total) or 1.0
        optimum: Any = result.predictor
        response, df = sample.response, result.statistics["df_residual"]
        least = result.statistics["noise_variance_ml"] * response.rows / response.weight / 2
        task = Task(loss, space, size, l1 * ones, l2 * ones, optimum, least)
        found = self._descend(result, task, design)
        if found.converged and self.solver != "subgradient":
            return result  # the default solver's figures hold, and are the more accurate
        rss, total = response.weight * np.array([[2 * found.loss], [data.problem.total]])
        figures = fit_statistics(response, rss, total, response.rows - df, design.intercept)
        result.statistics |= {key: figures[key] for key in figures if key in result.statistics}
        result.statistics.pop("f_statistic", None)
        if not found.converged and result.noise and df > 0:
            variance = np.maximum(result.noise.variance, rss / df)
            result.noise = Noise(variance, result.noise.weighted)
        return result

    def _descend_classes(
        self,
        result: Result,
        rows: Rows,
        totals: Totals,
        design: AnyDesign,
        factors: Array,
        reference: int,
    ) -> None:
        """For logistic regression. Without a penalty, the `reference` class stays at 0."""
        from betahat.models.logistic_maximum import fit_figures
        from betahat.solvers.descent.objectives import LogLoss
        from betahat.solvers.descent.run import Task

        fitted = _fitted_params(result, design, 1 if rows.n_classes == 2 else rows.n_classes)
        if len(fitted) > 1 and "penalty_" not in result.attributes:
            fitted[reference] = False
        if self.solver == "newton" and fitted.size > MOST_COLUMNS:
            raise BetahatError(
                f"solver='newton' takes at most {MOST_COLUMNS:,} coefficients, but there are "
                f"{fitted.size:,}; use solver='cg'"
            )
        l2 = result.attributes.get("penalty_", 0) * factors
        separated = any(note.code == "separation" for note in result.notes)
        loss = LogLoss.of(rows, totals.mass, fitted, design.intercept)
        optimum: Any = None if separated else result.predictor
        task = Task(loss, loss.space, 1.0, 0 * l2, l2, optimum, result.statistics["log_loss"])
        run = Result(result.predictor, {}) if separated else result
        found = self._descend(run, task, design)
        if separated:
            _add_history(result, run)
        elif not found.converged:
            used = totals.rows - result.statistics["df_residual"]
            result.statistics |= fit_figures(totals, found.loss, used)


def one_response(rows: Rows, design: AnyDesign) -> Sample:
    """The rows of a least-squares fit, as a named solver needs them."""
    if shape := getattr(design, "response_shape", ()):
        if shape != (1,):
            raise BetahatError(
                f"a named solver takes one response, but y has {shape[0]}; fit each in turn, or "
                "use solver='auto'"
            )
        rows = rows.map(lambda block: replace(block, y=block.y[:, 0]))
    return read_data(rows, design.intercept, tall=rows.n_columns <= rows.n_rows).whole


def _add_history(result: Result, run: Result) -> None:
    """On separated classes the steps have no optimum to reach, so the finite estimates stay."""
    result.attributes["history_"] = run.attributes["history_"]
    result.facts += run.facts
    remark = " The named solver's steps only run away: history_ has them, and they are not used."
    result.notes = tuple(
        Note(note.code, note.message + remark * (note.code == "separation"))
        for note in result.notes
    )


def _fitted_params(result: Result, design: AnyDesign, n_scores: int) -> Mask:
    """(n_scores, 1 + p): all but an absent intercept and the aliased columns."""
    fitted = np.ones((n_scores, 1 + design.n_columns), bool)
    fitted[:, 0] = design.intercept
    if result.dependencies:
        fitted[:, 1 + result.dependencies.aliased] = False
    return fitted


def _start(start: Any, design: AnyDesign, n_scores: int) -> Array | None:
    """(n_scores, 1 + p) multiples of the design's own [1, x]."""
    if start is None:
        return None
    restatement, size = design.restatement(False), 1 + design.n_columns
    params = np.zeros((n_scores, len(restatement.names)))
    wanted = params[:, 0 if design.intercept else 1 :]
    try:
        given = np.asarray(start, np.float64)
    except (TypeError, ValueError):
        given = np.array(np.nan)
    if not np.isfinite(given).all() or (given.ndim and given.size != wanted.size):
        raise BetahatError(
            f"start must be one finite number, or {wanted.size:,} in the order of coefficients()"
            + ", the intercept first" * design.intercept
            + f": a row of {wanted.shape[1]:,} for each class" * (n_scores > 1)
        )
    wanted[:] = given.reshape(wanted.shape) if given.ndim else given
    if not restatement.spills:
        return params
    return np.linalg.solve(restatement.apply(np.eye(size))[:size], params.T[:size]).T
