"""Unpenalised logistic regression: the estimate, its errors, and what separation changes."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError
from betahat.inference.covariance import Covariance
from betahat.inference.gaussian import whole
from betahat.inference.sandwich import Scores, error_kind, sandwich
from betahat.models.classifier import block_residuals
from betahat.models.collinearity import aliased_note
from betahat.models.inputs import AnyDesign
from betahat.models.logistic_cause import Cause, cause_of_separation
from betahat.models.result import Result
from betahat.notes import Note
from betahat.rows.blocks import Block, Rows, compacted
from betahat.rows.matrix import Matrix
from betahat.solvers.conditioning import MOST_COLUMNS
from betahat.solvers.likelihood import separation
from betahat.solvers.likelihood.firth import firth
from betahat.solvers.likelihood.maximum import Problem, maximise, pose
from betahat.solvers.likelihood.newton import Minimum
from betahat.solvers.likelihood.passes import Totals

# scikit-learn's checks fit three classes to 15 rows of 30 columns, which the weak ridge can serve.
_ALWAYS_TRIED_COLUMNS = 30


def maximum_likelihood(
    rows: Rows, totals: Totals, design: AnyDesign, reference: int, errors: str, use_firth: Any
) -> Result:
    kind = _error_kind(errors, rows)
    _require_determined(rows, design, use_firth)
    problem = pose(rows, totals, design.intercept, reference)
    found = maximise(problem)
    directions = separation.open_directions(problem, found)
    if directions is not None:
        cause = cause_of_separation(rows, problem, found, directions, design)
        return _despite_separation(problem, directions, cause, rows, design, kind, use_firth)
    if use_firth in ("auto", False):
        return _with_errors(_result(problem, found, design), problem, found, rows, kind)
    return _firth_result(problem, found.point, rows, design, kind)


def require_overlap(
    rows: Rows, totals: Totals, design: AnyDesign, columns: Ints, setting: str
) -> None:
    """No penalty on the other columns can keep the fit finite if these separate the classes."""
    if not totals.by_class.all() or (rows.n_classes - 1) * len(columns) > MOST_COLUMNS:
        return
    rows = rows.select(columns).map(compacted)
    problem = pose(rows, totals, design.intercept)
    found = maximise(problem)
    if (directions := separation.open_directions(problem, found)) is not None:
        cause = cause_of_separation(rows, problem, found, directions, design)
        raise BetahatError(
            f"{cause.text} (separation), so the fit has no finite answer where {setting} is 0; "
            "make it positive"
        )


def fit_figures(totals: Totals, mean_loss: float, parameters: float) -> dict[str, Any]:
    """As R's glm counts them, with weights scaled to a mean of 1."""
    n = totals.rows
    deviance = 2 * n * mean_loss
    return {
        "rows": whole(n),
        "df_residual": whole(n - parameters) if parameters == parameters else math.nan,
        "log_likelihood": -deviance / 2,
        "deviance": deviance,
        "aic": deviance + 2 * parameters,
        "bic": deviance + math.log(n) * parameters,
        "log_loss": mean_loss,
    }


def _result(
    problem: Problem, found: Minimum, design: AnyDesign, mean_loss: float | None = None
) -> Result:
    totals, dependencies = problem.totals, problem.conditioned.dependencies
    mean_loss = found.last.value if mean_loss is None else mean_loss
    figures = fit_figures(totals, mean_loss, len(found.step)) | {"optimality": found.decrement}
    notes = [aliased_note(design, dependencies)] if dependencies else []
    if not found.converged:
        message = (
            f"The solver stopped at a Newton decrement of {found.decrement:.1e}, so the fit is not "
            "quite the optimum. Look for extreme values in the columns, or add a penalty."
        )
        notes.append(Note("not_converged", message))
    return Result(
        problem.linear(found.point),
        figures,
        tuple(notes),
        dependencies=dependencies,
        sample=(*totals.by_class.tolist(), totals.offset),
    )


def _with_errors(result: Result, problem: Problem, found: Minimum, rows: Rows, kind: str) -> Result:
    coordinates, totals = problem.conditioned.coordinates, problem.totals
    inverse = problem.likelihood.among_all((found.inverse + found.inverse.T) / 2)
    bread = inverse / totals.mass
    result.covariance = Covariance(coordinates, inverse[None] / totals.rows)
    if rows.n_classes == 2:
        result.hat = result.covariance
        result.attributes["mean_weight_"] = totals.mass / totals.rows
    if kind == "classical":
        return result
    plain = Result(result.predictor, {})
    leverage = partial(_leverage, plain, bread if kind in ("HC2", "HC3") else None)
    residuals = partial(_weighted_residuals, plain)
    scores = Scores(coordinates, bread, residuals, leverage, totals.rows, len(found.step), np.inf)
    if rows.n_classes == 2:
        scores = replace(
            scores, precision=partial(_precision, plain), noise=totals.mass / totals.rows
        )
    robust = sandwich(rows, scores, kind)
    result.covariance, result.notes = robust.covariance, result.notes + robust.notes
    result.statistics |= robust.statistics
    return result


def _firth_result(
    problem: Problem, start: Array, rows: Rows, design: AnyDesign, kind: str
) -> Result:
    found = firth(problem, start)
    result = _result(problem, found, design, problem.likelihood.at(found.point).value)
    result.facts = ("The estimates are Firth's: the likelihood is penalised by Jeffreys's prior.",)
    # The deviance is not at its minimum, so a likelihood-ratio test would not hold.
    return replace(_with_errors(result, problem, found, rows, kind), sample=())


def _despite_separation(
    problem: Problem,
    directions: Array,
    cause: Cause,
    rows: Rows,
    design: AnyDesign,
    kind: str,
    use_firth: Any,
) -> Result:
    if not use_firth:
        raise BetahatError(
            f"{cause.text} (separation), so maximum likelihood has no finite answer; use "
            "firth='auto' or penalty='auto'"
        )
    if rows.n_classes == 2:
        result = _firth_result(problem, problem.null, rows, design, kind)
        unknown = np.column_stack([problem.likelihood.params(d)[0] for d in directions.T])
        result.covariance = replace(result.covariance, unknown=1e-2 * unknown)  # type: ignore[type-var]
        remedy = "These are Firth's estimates; those that the separation leaves open have no tests"
    else:
        found = separation.weakly_shrunk(problem, directions)
        result = _result(problem, found, design, problem.likelihood.at(found.point).value)
        remedy = "A weak ridge keeps these estimates finite, and they have no tests"
    message = (
        f"{cause.text} (separation), so maximum likelihood has no finite answer. {remedy} or "
        "intervals. "
        f'{cause.advice}; to predict, penalty="auto" does better.'
    )
    result.notes += (Note("separation", message),)
    return result


def _error_kind(errors: str, rows: Rows) -> str:
    kind = error_kind(errors, rows)
    if kind in ("HC2", "HC3") and rows.n_classes > 2:
        raise BetahatError(f"errors={kind!r} is defined for two classes; use 'HC0' or 'HC1'")
    return "HC0" if errors == "auto" and kind == "classical" and rows.weighted else kind


def _require_determined(rows: Rows, design: AnyDesign, use_firth: Any) -> None:
    k, p = rows.n_classes, rows.n_columns
    if k > 2 and use_firth not in ("auto", False):
        raise BetahatError(f"firth=True needs two classes, but there are {k}; use penalty='auto'")
    if p > rows.n_rows and (k == 2 or p > _ALWAYS_TRIED_COLUMNS):
        raise BetahatError(
            f"{design.explain_width()}, for {rows.n_rows:,} rows: too many for maximum likelihood "
            'to determine; use penalty="auto"'
        )
    if (size := (k - 1) * (p + 1)) > MOST_COLUMNS:
        raise BetahatError(
            f"{design.explain_width()}, so {k:,} classes need {size:,} coefficients, and maximum "
            f"likelihood takes at most {MOST_COLUMNS:,}; leave out identifiers, or use "
            'penalty="auto"'
        )


def _weighted_residuals(result: Result, block: Block) -> Array:
    residuals = block_residuals(result, block)
    return residuals if block.weight is None else residuals * block.weight[:, None]


def _leverage(result: Result, bread: Array | None, block: Block, z: Matrix) -> Array:
    """Without `bread`, zeros: a row of leverage 1 is separated, and has been dealt with."""
    if bread is None:
        return np.zeros(len(block))
    return z.quadratic(bread) * _precision(result, block)[:, 0]


def _precision(result: Result, block: Block) -> Array:
    """w p (1 − p), for two classes."""
    missed = abs(block_residuals(result, block))
    return missed * (1 - missed) * (1 if block.weight is None else block.weight[:, None])
