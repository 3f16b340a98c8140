"""The models that choose a point on a path of linear fits: ridge, lasso, subsets and components."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.formula.coding import Coding
from betahat.formula.held_out import HeldOut
from betahat.inference.gaussian import fit_statistics, log_likelihood
from betahat.models.inputs import AnyDesign
from betahat.models.result import Noise, Result
from betahat.models.settings import count, flag, is_auto, one_of
from betahat.models.summing import Summing, needs_old_rows
from betahat.models.sums import AveragedSplits, Data, is_dealt, read_data
from betahat.models.tuning import CHOICES, Tuning, is_fixed, tune
from betahat.models.validation import Validation, cross_validate
from betahat.notes import Note
from betahat.rows.blocks import Rows
from betahat.rows.folds import DEFAULT_FOLDS
from betahat.solvers.moments import NEGLIGIBLE, Moments
from betahat.solvers.samples import LinearPath, Sample, Standardised

_CONVERGED = 1e-7  # a duality gap, or ridge's relative gradient


@dataclass(eq=False)
class Plan:
    """How one model searches, made afresh for each fit."""

    values: Array  # simplest first
    solve: Callable[[Standardised, Array], LinearPath]
    grow: Callable[[Array], Array | None] | None = None  # only an automatic grid grows
    richest: str | None = None  # what it means if an automatic grid's last value wins
    validate: Callable[[Array], Validation] | None = None  # if there is a way without refitting
    selects: bool = False  # whether terms are left out
    # What the model adds to the result, given the chosen value and the noise variance / Σw.
    describe: Callable[[Result, Any, float], None] = field(default=lambda *_: None)


class PathModel(Summing):
    _setting: ClassVar[str]  # the name of the one that is tuned
    cv: Any
    choose: str
    standardize: bool
    seed: int

    def _plan(self, data: Data, whole: Standardised, design: AnyDesign) -> Plan:
        raise NotImplementedError

    def _is_tall(self, rows: Rows, design: AnyDesign) -> bool:
        """Whether to work from moments. May refuse what is too large either way."""
        raise NotImplementedError

    def _coding(self) -> Coding:
        return "neutral" if self._standardizes else "literal"

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        return self._from_data(self._read(rows, design), design)

    def _read(self, rows: Rows, design: AnyDesign) -> Data:
        cv = self.cv if self._cross_validates else None
        tall = self._is_tall(rows, design)
        data = read_data(rows, design.intercept, tall, cv, count("seed", self.seed))
        # With a column for every level, one that a fold lacks is already no other level.
        if data.splits and data.folds and self._coding() != "neutral":
            return replace(data, splits=AveragedSplits(data.splits, HeldOut(data.folds)))
        return data

    def _n_cells(self) -> int:
        if not self._cross_validates:
            return 1
        if not is_dealt(self.cv):
            raise needs_old_rows("a cv other than a count", "cv=10")
        return DEFAULT_FOLDS if is_auto(self.cv) else count("cv", self.cv, 2)

    def _from_data(self, data: Data, design: AnyDesign) -> Result:
        whole = data.whole.standardised(self._standardizes, design.intercept)
        plan, response = self._plan(data, whole, design), data.whole.response

        def judge(values: Array, path: LinearPath) -> Validation | tuple[Array, Array]:
            if not self._cross_validates:
                return _deviances(path, response, whole), path.df + design.intercept + 1
            if plan.validate:
                return plan.validate(values)

            def fit(train: Sample) -> LinearPath:
                fold = train.standardised(self._standardizes, design.intercept)
                if design.haar_heights is not None and self._standardizes and design.intercept:
                    fold = fold.without_one_sided(design.haar_heights)
                return _path(plan, fold, values)

            splits: Any = data.splits
            return cross_validate(splits, fit, _held_out, keep_paths=plan.selects)

        tuning = tune(
            plan.values,
            lambda values: _path(plan, whole, values),
            judge,
            self.choose,
            response.rows,
            plan.grow,
        )
        result = self._result(tuning, plan, data, whole, design)
        result.sums = data.sums
        return result

    def _result(
        self,
        tuning: Tuning[LinearPath],
        plan: Plan,
        data: Data,
        whole: Standardised,
        design: AnyDesign,
    ) -> Result:
        path, at, response = tuning.path, tuning.chosen, data.whole.response
        n, fitted = response.rows, float(path.df[at]) + design.intercept
        rss, total = (
            response.weight * path.rss[[at]],
            response.weight * np.array([whole.problem.total]),
        )
        figures = fit_statistics(response, rss, total, fitted, design.intercept)
        statistics = {
            key: figures[key] for key in figures if key not in ("f_statistic", "adj_r_squared")
        }
        statistics |= {"effective_df": float(path.df[at]), **tuning.statistics()}
        value = tuning.values[at].item()
        result = Result(path.linear(at), statistics, attributes={f"{self._setting}_": value})
        result.spreads = whole.scale if self._standardizes else None
        if tuning.validation:
            result.noise = Noise(tuning.scores[[at]] * response.weight / n, data.weighted)
        elif fitted < n:  # generalised cross-validation (Golub, Heath and Wahba 1979)
            result.noise = Noise(rss / n / (1 - fitted / n) ** 2, data.weighted)
        if is_fixed(setting := getattr(self, self._setting)):
            result.facts = (f"{self._setting.capitalize()}: {setting:g}, as given.",)
        else:
            self._add_choice(result, tuning, plan, automatic=isinstance(setting, str))
        if path.gaps is not None:
            result.statistics["optimality"] = float(path.gaps[at])
            result.notes += _unconverged(path.gaps[at])
        if not whole.problem.total:
            result.notes += (
                Note("exact_fit", "The response is constant, so there is nothing to explain."),
            )
        elif path.rss[at] < NEGLIGIBLE * whole.problem.total and fitted < n / 2:
            message = "The fit passes through every row. Was the response computed from the terms?"
            result.notes += (Note("exact_fit", message),)
        plan.describe(result, value, figures["sigma"] ** 2 / response.weight)
        return result

    def _add_choice(
        self, result: Result, tuning: Tuning[LinearPath], plan: Plan, automatic: bool
    ) -> None:
        path, at = tuning.path, tuning.chosen
        result.path = tuning.record(
            self._setting, path.coefs, path.levels - path.coefs @ path.centre
        )
        result.facts = tuple(tuning.facts(self._setting, "mean squared error"))
        if automatic:
            result.notes = tuple(tuning.edge_notes(at == 0, plan.richest))
        if tuning.validation and (folds := tuning.validation.paths):
            result.chosen = sum(fold.slopes(at) != 0 for fold in folds) / len(folds)  # type: ignore[assignment]

    @property
    def _standardizes(self) -> bool:
        return flag("standardize", self.standardize)

    @property
    def _cross_validates(self) -> bool:
        by_folds = one_of("choose", self.choose, CHOICES).startswith("cv")
        return by_folds and not is_fixed(getattr(self, self._setting))


def _path(plan: Plan, data: Standardised, values: Array) -> LinearPath:
    if data.problem.total and np.isfinite(data.scale).any():
        return plan.solve(data, values)
    nothing = np.zeros(len(values))  # to explain, or to explain it with
    return data.path(
        np.zeros((len(values), len(data.scale))), nothing + data.problem.total, nothing
    )


def _held_out(path: LinearPath, test: Sample) -> tuple[Array, float]:
    return test.squared_errors(path)


def _deviances(path: LinearPath, response: Moments, whole: Standardised) -> Array:
    """Exact fits tie, since what the moments leave of their RSS is only rounding."""
    floor = NEGLIGIBLE * whole.problem.total or 1.0
    return np.array(
        [-2 * log_likelihood(response, response.weight * max(rss, floor)) for rss in path.rss]
    )


def _unconverged(gap: float) -> tuple[Note, ...]:
    message = (
        f"The solver stopped at an optimality of {gap:.1e}, so the fit is not quite the optimum. "
        "Nearly collinear columns with next to no penalty cause this; raise the penalty."
    )
    return () if gap <= _CONVERGED else (Note("not_converged", message),)
