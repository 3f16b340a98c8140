"""`compare`: which model or formula predicts best, and whether chance could explain it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError, in_words
from betahat.formula.arithmetic import innermost
from betahat.formula.cleaning import Roles
from betahat.formula.design import Design
from betahat.formula.survey import Survey
from betahat.formula.syntax import Constant, label, parse
from betahat.formula.terms import Formula
from betahat.inference.distributions import critical_value
from betahat.models import model_class
from betahat.models.base import Estimator
from betahat.models.validation import Validation, mean_and_error
from betahat.studies.findings import Comparison
from betahat.studies.fitting import Named, for_classes, resolved
from betahat.studies.refitting import loss_name, prepare
from betahat.studies.sizing import automatic_bases, with_sizes
from betahat.studies.trials import Study, blaming

MOST_CANDIDATES = 1000
_MOST_RIDGE_ORDER = 2000
_MOST_SUBSET_TERMS = 15
_MOST_PROCESS_ROWS, _MOST_PROCESS_COLUMNS = 500, 20  # seconds, for ten fits


def compare(
    formula: str | Sequence[str],
    data: Any,
    models: Any = None,
    *,
    cv: Any = "auto",
    seed: int = 0,
    missing: str = "drop",
    weights: str | None = None,
    counts: str | None = None,
    groups: str | None = None,
    order: str | None = None,
) -> Comparison:
    """Cross-validate every model with every formula, on the same rows and folds.

    Each is tuned afresh inside every fold. The error is the mean squared error in the response's
    own units, or log loss. The other keywords are those of `fit`.

    Args:
        formula: One, or a list with the same response, which each may transform in its own way.
        models: A list. By default, those that suit the response and the data's size; or for
            several formulas, the one that `fit` would use.
        cv: "auto" (ten folds), a count, "loo", a label per row, (train, test) pairs or a splitter.
    """
    formulas = list(dict.fromkeys(map(Formula.parse, _listed(formula, "formula"))))
    baseline = Formula(_shared_response(formulas), Constant(1.0))
    given = [Named()] if models is None else _listed(models, "models")
    if len(formulas) * len(given) > MOST_CANDIDATES:
        raise BetahatError(f"compare takes at most {MOST_CANDIDATES:,} models and formulas")
    roles, classes = Roles(weights, counts, groups, order), _all_for_classes(given)
    study = Study([*formulas, baseline], data, roles, missing, classes, cv, seed)
    first = study.surveys[formulas[0]]
    chosen = [resolved(model, first) for model in given]
    if _all_for_classes(chosen) is None:
        raise BetahatError(
            "some of the models are for numbers and some for classes; choose one kind"
        )
    simplest = model_class("Logistic" if for_classes(chosen[0]) else "LeastSquares")()
    if models is None and len(formulas) == 1:
        chosen = _usual_models(simplest, first)
    names = _names(chosen, formulas)
    names.append("class shares (baseline)" if for_classes(simplest) else "mean (baseline)")
    found = []
    for name, pair in zip(
        names, [*((m, f) for f in formulas for m in chosen), (simplest, baseline)]
    ):
        with blaming(name):
            found.append((trial := study.trial(*pair)).validate())
    return _comparison(names, found, study, trial.smallest)


def _listed(value: Any, name: str) -> list[Any]:
    listed = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if not listed:
        raise BetahatError(f"{name} is an empty list, so there is nothing to compare")
    return listed


def _shared_response(formulas: Sequence[Formula]) -> Any:
    first, *others = dict.fromkeys(innermost(formula.response) for formula in formulas)
    if others:
        raise BetahatError(
            f"the formulas predict different things, {label(first)!r} and {label(others[0])!r}, so "
            "their errors can't be compared"
        )
    return first


def _all_for_classes(models: Sequence[Any]) -> bool | None:
    """None if they disagree, or leave it to the response."""
    kinds = set(map(for_classes, models)) - {None}
    return kinds.pop() if len(kinds) == 1 else None


def _usual_models(plain: Estimator, surveyed: Survey) -> list[Estimator]:
    n_bases = len(automatic_bases(surveyed))
    design = prepare(plain, with_sizes(surveyed, (1,) * n_bases))[0]
    n, p = surveyed.tally.n_used, design.n_columns
    unpenalised = [plain] if p < min(n / 2, _MOST_RIDGE_ORDER) or not p else []
    if not p:
        return unpenalised
    if design.classes:
        return [*unpenalised, *(type(plain)(penalty="auto", l1_ratio=r) for r in (0, 1))]  # type: ignore[call-arg]
    suits = {
        "Ridge": min(n, p) <= _MOST_RIDGE_ORDER,
        "Lasso": True,
        "BestSubset": bool(unpenalised) and 1 < len(design.terms) <= _MOST_SUBSET_TERMS,
        # It finds curves by itself, so a basis's columns would only slow it.
        "GaussianProcess": n <= _MOST_PROCESS_ROWS
        and p <= min(n / 5, _MOST_PROCESS_COLUMNS)
        and not design.curves,
    }
    return [*unpenalised, *(model_class(name)() for name in suits if suits[name])]


def _names(models: Sequence[Estimator], formulas: Sequence[Formula]) -> list[str]:
    """By what differs, with a number where even that is the same."""
    names, seen = [], Counter[str]()
    for formula in formulas:
        for model in models:
            name = repr(model).removesuffix("()")
            if len(formulas) > 1:
                name = f"{name}: {formula}" if len(models) > 1 else str(formula)
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names


def _comparison(
    names: list[str], found: list[Validation], study: Study, design: Design
) -> Comparison:
    """The baseline is the last."""
    losses: list[Any] = [each.by_fold for each in found]
    by_fold = np.nan_to_num(np.hstack(losses), nan=np.inf, posinf=np.inf)
    weights: Any = found[0].weights
    ranked = np.argsort(weights @ by_fold, kind="stable")
    by_fold, names = by_fold[:, ranked], [names[at] for at in ranked]
    errors, spreads = mean_and_error(by_fold, weights)
    gaps, gap_spreads = mean_and_error(by_fold - by_fold[:, :1], weights)
    columns = {
        "model": names,
        "error": errors,
        "error_se": spreads,
        "difference": gaps,
        "difference_se": gap_spreads,
    }
    baseline, loss = int(ranked.argmax()), loss_name(design)
    response = label(innermost(parse(design.response)))
    heading = f"Held-out {loss} of {response}, by {found[0].method} on {study.rows_used()}."
    verdict = _verdict(names, errors, gap_spreads, baseline, len(weights))
    return Comparison(columns, heading, response, loss, verdict, study.notes())


def _verdict(names: list[str], errors: Array, spreads: Array, baseline: int, n_folds: int) -> str:
    """A difference is clear if a paired t test over the folds finds it, at 5%."""
    margins = spreads * critical_value(0.95, max(1, n_folds - 1))
    # A wild fold widens the margin as much as the gap, but twice the error is no tie.
    close = (errors - errors[0] <= margins + 1e-10 * errors[baseline]) & (
        errors <= 2 * errors[0] + 1e-10 * errors[baseline]
    )
    if close[baseline]:
        plain = names[baseline].removesuffix(" (baseline)")
        return f"Use the {plain}: no model predicts better than that by more than chance."
    gain = min(1 - errors[0] / errors[baseline], 0.99)
    start = (
        f"Use {names[0]}: its error is the lowest, {'over ' * int(gain == 0.99)}{gain:.0%} below "
        "the baseline's"
    )
    if n_folds == 1:
        return f"{start}, though one split can't show how much of that is chance."
    rivals = [name for name, is_close in zip(names[1:], close[1:]) if is_close]
    if not rivals:
        return f"{start}{', and clearly below the others' * (len(names) > 2)}."
    if len(rivals) > 3:
        rivals[2:] = [f"{len(rivals) - 2} more"]
    named = in_words(rivals)
    return f"{start}, though {named} {'is' if len(rivals) == 1 else 'are'} as good within chance."
