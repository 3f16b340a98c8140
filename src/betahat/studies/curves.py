"""`curve`: training error, test error, variance and squared bias along one setting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError, suggestion
from betahat.formula.arithmetic import columns_in, innermost
from betahat.formula.bases import BASES, basis_call
from betahat.formula.cleaning import Roles
from betahat.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Negated,
    Node,
    label,
    rewrite,
    walk,
)
from betahat.formula.terms import Formula
from betahat.models import model_class
from betahat.models.least_squares import LeastSquares
from betahat.models.predicting import scores
from betahat.notes import Note
from betahat.studies.findings import ErrorCurve, as_text
from betahat.studies.fitting import Named, for_classes, resolved
from betahat.studies.refitting import loss_name, with_settings
from betahat.studies.trials import Study, Trained, Trial, blaming

MOST_VALUES = 1000
_VARIANCE_ROWS = 20_000
_MOST_VARIANCE_CELLS = 1 << 22
_NO_JACKKNIFE = Note(
    "no_variance",
    "Variance and bias are left out: they need each row to be left out of exactly one fold, "
    "which folds that follow time, or random splits, don't do.",
)


def curve(
    formula: str,
    data: Any,
    model: Any = None,
    *,
    over: Mapping[str, Any],
    truth: str | None = None,
    cv: Any = "auto",
    seed: int = 0,
    missing: str = "drop",
    weights: str | None = None,
    counts: str | None = None,
    groups: str | None = None,
    order: str | None = None,
) -> ErrorCurve:
    """Cross-validate a model at each value of one setting, on the same rows and folds.

    The other keywords are those of `fit` and `compare`.

    Args:
        over: Such as {"degree": range(1, 13)}: a placeholder in the formula, as in
            poly(x, degree), or a setting of the model.
        truth: A column with the response as it would be without noise, in its own units. It
            separates squared bias from noise.
    """
    (name, values), written = _only_entry(over), Formula.parse(formula)
    model = Named() if model is None else model
    noiseless = [] if truth is None else [_truth_formula(written, truth)]
    if truth is not None:
        written = _replaced(written, Dot(), Chain(Dot(), (("-", Name(truth)),)))
    in_formula = _is_placeholder(name, written, model)
    formulas = [
        _replaced(written, Name(name), _node(name, v)) if in_formula else written for v in values
    ]
    if len({innermost(each.response) for each in formulas}) > 1:
        raise BetahatError(f"{name} changes what is predicted, so the errors can't be compared")
    roles = Roles(weights, counts, groups, order)
    study = Study([*formulas, *noiseless], data, roles, missing, for_classes(model), cv, seed)
    model, rows = resolved(model, study.surveys[formulas[0]]), []
    if noiseless and for_classes(model):
        raise BetahatError("truth splits a squared error, so it needs a numeric response")
    for value, each in zip(values, formulas):
        with blaming(f"{name} = {as_text(value)}"):
            varied = model if in_formula else with_settings(model).set_params(**{name: value})
            rows.append(_figures(trial := study.trial(varied, each)))
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    if noiseless:
        noise = study.trial(LeastSquares(), noiseless[0]).validate().scores
        columns["bias2"] = (columns["bias2_plus_noise"] - noise).clip(min=0)
        columns["noise"] = noise.repeat(len(values))
    response, loss = label(innermost(formulas[0].response)), loss_name(trial.smallest)
    heading = (
        f"{model.title}, {Formula.parse(formula)}: {loss} of {response}, by {len(trial):,}-fold "
        f"cross-validation on {study.rows_used()}."
    )
    best, verdict = _verdict(name, values, columns)
    table = {"value": values, **columns}
    notes = study.notes() + (_NO_JACKKNIFE,) * bool(np.isnan(columns.get("variance", 0)).all())
    return ErrorCurve(table, heading, response, loss, verdict, notes, name, best)


def _only_entry(over: Any) -> tuple[str, list[Any]]:
    entries = list(over.items()) if isinstance(over, Mapping) else []
    if len(entries) != 1 or isinstance(entries[0][1], str) or not np.iterable(entries[0][1]):
        raise BetahatError(
            'over must give one name and its values, such as {"degree": range(1, 13)}'
        )
    values = [
        v.item() if isinstance(v, np.generic) else v for v in islice(entries[0][1], MOST_VALUES + 1)
    ]
    if not 0 < len(values) <= MOST_VALUES:
        raise BetahatError(f"over must list from 1 to {MOST_VALUES:,} values")
    if any(isinstance(value, float) for value in values):  # a column has one type
        values = [float(value) if type(value) is int else value for value in values]
    return str(entries[0][0]), values


def _is_placeholder(name: str, formula: Formula, model: Any) -> bool:
    """A basis's size or option comes first, then a setting, since a column may share its name."""
    calls = (n for n in walk(formula.right) if isinstance(n, Call) and n.function in BASES)
    if any(
        name in columns_in(node)
        for basis in map(basis_call, calls)
        for node in (basis.size, *basis.options.values())
    ):
        return True
    kinds = map(model_class, model.kinds) if isinstance(model, Named) else [type(model)]
    settings = [setting for kind in kinds for setting in kind().get_params()]
    if name in settings:
        return False
    if name in (*columns_in(formula.right), *columns_in(formula.response)):
        return True
    raise BetahatError(
        f"over names {name!r}, which is neither in the formula, as in poly(x, {name}), nor among "
        f"the model's settings; {suggestion(name, settings)}"
    )


def _node(name: str, value: Any) -> Node:
    if isinstance(value, str):
        return Constant(value)
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise BetahatError(f"{name} stands in the formula, so it can't be {value!r}")
    return Negated(Constant(-float(value))) if value < 0 else Constant(float(value))


def _replaced(formula: Formula, old: Node, new: Node) -> Formula:
    sides = (formula.response, formula.right)
    return Formula(*(rewrite(side, lambda node: new if node == old else node) for side in sides))


def _truth_formula(formula: Formula, truth: str) -> Formula:
    """y ~ 0 + offset(truth): a model with nothing to fit, whose error is the noise."""
    if not isinstance(truth, str):
        raise BetahatError(f"truth is a column's name, not a {type(truth).__name__}")
    right = Chain(Constant(0.0), (("+", Call("offset", (Name(truth),))),))
    return Formula(innermost(formula.response), right)


def _figures(trial: Trial) -> dict[str, float]:
    found, everything = trial.validate(keep_fits=True), trial.folds.sizes > 0
    losses, weight = trial.fit(everything).loss(everything)
    figures = {
        "train_error": losses[0] / weight,
        "test_error": found.scores[0],
        "test_error_se": found.errors[0],
    }
    if trial.smallest.classes:
        return figures
    left_out = ~trial.folds.train[:, everything]
    is_jackknife = (left_out.sum(axis=0) == 1).all() and len(trial) > 1
    variance = _jackknife(found.paths) if is_jackknife else np.nan
    with np.errstate(invalid="ignore"):
        rest = np.maximum(found.scores[0] - variance, 0)
    return figures | {"variance": variance, "bias2_plus_noise": rest}


@np.errstate(over="ignore", invalid="ignore")
def _jackknife(fits: Sequence[Trained]) -> float:
    """K − 1 times the variance (divisor K) of the folds' predictions, averaged over fixed rows.

    The folds share most of their rows, so their plain spread is K − 1 times too small.
    """
    size = min(_VARIANCE_ROWS, _MOST_VARIANCE_CELLS // len(fits))
    size = min(size, max(500, _MOST_VARIANCE_CELLS // max(1, *(f.design.entries for f in fits))))
    blocks = {folds: folds.rows.spread(size) for folds in {fit.folds for fit in fits}}
    predictions = [f.design.original_scale(scores(f.result, blocks[f.folds])[:, 0]) for f in fits]
    variances = (len(fits) - 1) * np.var(predictions, axis=0)
    return float(np.average(variances, weights=blocks[fits[0].folds].mass))


def _verdict(name: str, values: list[Any], columns: dict[str, Array]) -> tuple[int, str]:
    """The simplest of several values is the one that fits the training rows least closely."""
    errors = np.nan_to_num(columns["test_error"], nan=np.inf, posinf=np.inf)
    best = int(np.argmax(errors <= errors.min() * (1 + 1e-10)))
    near = errors <= errors[best] + np.nan_to_num(columns["test_error_se"][best])
    simplest = int(np.where(near, columns["train_error"], -np.inf).argmax())
    sentence = f"The test error is lowest at {name} = {as_text(values[best])}"
    numeric = len(values) > 2 and all(type(value) in (int, float) for value in values)
    if numeric and values[best] == max(values):
        sentence += ", the largest value tried"
    elif numeric and values[best] == min(values) and values[best] not in (0, 1):
        sentence += ", the smallest value tried"
    if columns["train_error"][simplest] > columns["train_error"][best] * (1 + 1e-10):
        sentence += f"; {as_text(values[simplest])} is simpler, and within one standard error of it"
    return best, sentence + "."
