"""Penalised logistic regression: the path, the choice along it, and the fit that is kept."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError
from betahat.formula.held_out import HeldOut
from betahat.models.checks import CHECKED_ROWS
from betahat.models.classifier import class_measures
from betahat.models.inputs import AnyDesign
from betahat.models.logistic_maximum import fit_figures, require_overlap
from betahat.models.penalties import (
    GRID_SIZE,
    NO_PENALTY,
    deeper,
    given_penalties,
    penalty_factors,
    penalty_grid,
)
from betahat.models.predicting import scores
from betahat.models.result import Result
from betahat.models.sums import AveragedSplits
from betahat.models.tuning import Tuning, is_fixed, tune
from betahat.models.validation import Splits, Validation, cross_validate
from betahat.notes import Note
from betahat.report.text import figure
from betahat.rows.blocks import Block, Rows, spread_index, take_chosen
from betahat.rows.folds import Folds, make_folds
from betahat.rows.matrix import Matrix
from betahat.solvers.likelihood.passes import Totals
from betahat.solvers.likelihood.penalised.path import PathSolver, Penalty
from betahat.solvers.likelihood.penalised.rotated import path_solver
from betahat.solvers.likelihood.penalised.scaled import Scaled, in_memory
from betahat.solvers.likelihood.penalised.scores import ScorePath
from betahat.solvers.linear import Linear

if TYPE_CHECKING:
    from betahat.models.logistic import Logistic

_CONVERGED = 1e-6  # a standardised gradient
_SATURATED = 1e-3  # of the null loss: the rows are fitted, and less penalty only inflates slopes
_KEPT_NUMBERS = 1 << 25  # in the folds' ridge paths
_RIDGE_DEPTH = 1e-6
_THREADED_CELLS = 1 << 15  # below this a fold is mostly Python, which threads only slow down


def penalised_fit(model: Logistic, rows: Rows, totals: Totals, design: AnyDesign) -> Result:
    factors = penalty_factors(model.penalty_factors, design)
    penalty = Penalty(factors, float(model.l1_ratio), bool(model.standardize))
    rows, given = in_memory(rows), given_penalties(model.penalty)
    solver = _solver(penalty, design.intercept, rows)
    _require_finite_answers(rows, totals, design, solver, given)
    by_folds = model.choose.startswith("cv") and not is_fixed(model.penalty)
    folds = make_folds(rows, model.cv, model.seed) if by_folds else None
    levels = design.intercept * (rows.n_classes - 1)

    def judge(values: Array, path: ScorePath) -> Validation | tuple[Array, Array]:
        if folds:
            return _validated(folds, rows, penalty, design.intercept, values)
        return 2 * totals.rows * path.losses, levels + _freedom(model, solver, path, values)

    if given is None:
        tuning = _tuned_on_a_grid(solver, judge, model.choose)
    else:
        tuning = tune(given, solver.solve, judge, model.choose, totals.rows)
    result = _result(solver, tuning, totals, levels)
    if is_fixed(model.penalty):
        result.facts = (f"Penalty: {model.penalty:g}, as given.",)
    else:
        _add_choice(result, tuning, automatic=given is None)
    if folds and tuning.validation and (paths := tuning.validation.paths):
        fits = [path.linear(tuning.chosen) for path in paths]
        result.statistics |= _held_out_measures(fits, folds)
        if penalty.l1_ratio:
            result.chosen = np.mean([fit.params[1:].any(axis=1) for fit in fits], axis=0)
    result.facts += _described(result, penalty, totals)
    return result


def _require_finite_answers(
    rows: Rows, totals: Totals, design: AnyDesign, solver: PathSolver, given: Array | None
) -> None:
    if solver.unpenalised.any():
        require_overlap(rows, totals, design, np.flatnonzero(solver.unpenalised), "penalty_factors")
    if given is not None and not given[-1]:
        if rows.n_columns > rows.n_rows:
            raise BetahatError("with more columns than rows, every penalty must be above 0")
        require_overlap(rows, totals, design, np.arange(rows.n_columns), "penalty")


def _tuned_on_a_grid(solver: PathSolver, judge: Any, choose: str) -> Tuning[ScorePath]:
    totals, least_losses = solver.problem.totals, []

    def solve(values: Array) -> ScorePath:
        path = solver.solve(values)
        least_losses.append(path.losses[-1])
        return path

    def grow(values: Array) -> Array | None:
        return deeper(values) if least_losses[-1] > _SATURATED * totals.entropy else None

    return tune(_grid(solver), solve, judge, choose, totals.rows, grow)


def _validated(
    folds: Folds, rows: Rows, penalty: Penalty, intercept: bool, values: Array
) -> Validation:
    held, numbers = rows.whole is not None, len(folds) * len(values) * rows.n_classes
    splits: Splits[Rows] = (
        _HeldFolds(folds, folds.matching(rows), folds.cell_of_each_row()) if held else folds
    )
    if not penalty.standardize:  # so a factor has a reference level
        splits = AveragedSplits(splits, HeldOut(folds), lambda test: test)
    return cross_validate(
        splits,
        lambda train: _solver(penalty, intercept, train).solve(values),
        ScorePath.summed_losses,
        keep_paths=bool(penalty.l1_ratio) or numbers * rows.n_columns <= _KEPT_NUMBERS,
        side_by_side=held and rows.n_rows * rows.n_columns > _THREADED_CELLS,
    )


@dataclass(frozen=True, eq=False)
class _HeldFolds:
    """Training shares x with the whole, and gives the other rows no weight."""

    folds: Folds
    rows: Rows
    cell: Ints

    def __len__(self) -> int:
        return len(self.folds)

    def split(self, fold: int) -> tuple[Rows, Rows]:
        block = self.rows.whole
        assert block is not None
        weight = block.weighted(self.folds.train[fold, self.cell].astype(np.float64))
        test = block.take(np.flatnonzero(self.folds.test[fold, self.cell]))
        return self.rows.held(replace(block, weight=weight, count=None)), self.rows.held(test)


def _solver(penalty: Penalty, intercept: bool, rows: Rows) -> PathSolver:
    return path_solver(Scaled.of(rows, intercept), penalty)


def _grid(solver: PathSolver) -> Array:
    largest = solver.largest_penalty()
    if solver.l1.any() or not largest:
        return penalty_grid(largest, wide=solver.problem.totals.rows < len(solver.penalised))
    ridges = solver.l2[1:][solver.penalised]
    return largest * np.geomspace(1, _RIDGE_DEPTH * ridges.min() / ridges.max(), GRID_SIZE)


def _freedom(model: Logistic, solver: PathSolver, path: ScorePath, values: Array) -> Array:
    if len(values) == 1:
        return np.zeros(1)  # there is nothing to choose
    df = np.array([solver.effective_df(path, at, value) for at, value in enumerate(values)])
    if np.isnan(df).any():
        raise BetahatError(
            f"choose={model.choose!r} needs degrees of freedom, and there are too many "
            "coefficients to count them; use choose='cv'"
        )
    return df


def _result(solver: PathSolver, tuning: Tuning[ScorePath], totals: Totals, levels: int) -> Result:
    value = float(tuning.values[tuning.chosen])
    kept = solver.refined(tuning.path, tuning.chosen, value)
    df, violation = solver.effective_df(kept, 0, value), float(kept.violations[0])
    statistics = fit_figures(totals, float(kept.losses[0]), df + levels)
    statistics |= {"effective_df": df, "optimality": violation, **tuning.statistics()}
    result = Result(kept.linear(0), statistics, attributes={"penalty_": value})
    with np.errstate(divide="ignore"):
        result.spreads = 1 / solver.problem.factor[1:]
    if not violation <= _CONVERGED:
        message = (
            f"The solver stopped with a gradient of {violation:.1e}, so the fit is not quite the "
            "optimum. Raise the penalty."
        )
        result.notes = (Note("not_converged", message),)
    return result


def _add_choice(result: Result, tuning: Tuning[ScorePath], automatic: bool) -> None:
    path, at = tuning.path, tuning.chosen
    used, params = path.in_use()
    result.path = tuning.record(
        "penalty", path.coefs, path.levels - params[..., 1:] @ path.centre[used]
    )
    result.facts = tuple(tuning.facts("penalty", "log loss"))
    if automatic:
        result.notes += tuple(tuning.edge_notes(at == 0, NO_PENALTY))


def _held_out_measures(fits: list[Linear], folds: Folds) -> dict[str, float]:
    """Accuracy and AUC, on spread-out rows that are each scored by the fit that left them out."""
    rows = folds.rows
    chosen = spread_index(rows.n_source_rows, CHECKED_ROWS * rows.n_source_rows // rows.n_rows)
    scored = rows.reduce(partial(_scored_apart, fits, folds.test, chosen))
    block = Block.stack(scored) if scored else None
    figures = class_measures(block.x.dense, block) if block else {}
    return {f"cv_{key}": figures[key] for key in ("accuracy", "auc") if key in figures}


def _scored_apart(fits: list[Linear], tests: Mask, chosen: Ints, block: Block) -> list[Block]:
    """For each fold, its test rows among the chosen, with their scores in place of x."""
    block = take_chosen(chosen, block)[0]
    tested = (block.take(np.flatnonzero(test[block.cell])) for test in tests)
    return [
        replace(part, x=Matrix(scores(Result(fit, {}), part)))
        for fit, part in zip(fits, tested)
        if len(part)
    ]


def _described(result: Result, penalty: Penalty, totals: Totals) -> tuple[str, ...]:
    """How much is left of the slopes, and the prior whose posterior mode the fit is."""
    strength, ratio = totals.rows * result.attributes["penalty_"], penalty.l1_ratio
    slopes, priors = result.predictor.params[1:], []  # type: ignore[attr-defined]
    if strength * ratio:
        priors.append(f"a Laplace prior with scale {figure(1 / strength / ratio, 3)}")
    if ridge := strength * (1 - ratio):
        priors.append(f"a Gaussian prior with standard deviation {figure(ridge**-0.5, 3)}")
    kept = f"{np.count_nonzero(slopes):,} of {slopes.size:,} slopes are not zero."
    prior = (
        f"On each {'standardised ' * penalty.standardize}slope, the penalty amounts to "
        f"{' times '.join(priors)}."
    )
    return (kept,) * bool(ratio) + (prior,) * bool(priors)
