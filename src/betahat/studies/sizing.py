"""`auto` as a basis's size: which sizes are tried, and the fit at the best of them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from betahat.errors import BetahatError
from betahat.formula.bases import AUTO, BASES, BasisCall, basis_call
from betahat.formula.bases.gaps import swings_between
from betahat.formula.design import Design
from betahat.formula.factors import Curve, input_values
from betahat.formula.survey import Survey
from betahat.formula.syntax import Call, Node, render, rewrite
from betahat.models.base import Estimator
from betahat.models.result import Result
from betahat.models.settings import is_auto
from betahat.models.tuning import Tuning, tune
from betahat.models.validation import Validation
from betahat.notes import Note
from betahat.report.text import figure
from betahat.rows.blocks import Rows
from betahat.rows.folds import DEFAULT_FOLDS
from betahat.studies import size_errors
from betahat.studies.refitting import for_folds, loss_name, with_settings

Sizes: TypeAlias = tuple[int, ...]  # one for each automatic basis
Prepared: TypeAlias = Callable[[Sizes], tuple[Design, Rows]]

MOST_ADDED_COLUMNS = 1024
_CHEAP_COLUMNS = 130
_CHEAP_DEGREE = 15  # higher powers are so alike that they need further passes
_PATIENCE = 3  # where each size needs its own refits, after so many losers the steps double
_MOST_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class _Rung:
    size: int
    sizes: Sizes  # of all the bases
    added: int  # columns, beyond the smallest size's
    design: Design
    rows: Rows
    is_cheap: bool  # else it is tried only while sizes keep winning


def automatic_bases(surveyed: Survey) -> list[BasisCall]:
    """A basis that is written twice in the same way, as in a product, has one size."""
    calls = (
        v for v in surveyed.plan.terms.variables if isinstance(v, Call) and v.function in BASES
    )
    return [basis for basis in map(basis_call, calls) if basis.size == AUTO]


def with_sizes(surveyed: Survey, sizes: Sizes) -> Survey:
    """The survey still holds, since no size changes which rows are used, or what they hold."""
    if not sizes:
        return surveyed
    sized: dict[Node, Node] = {
        basis.call: basis.sized(size) for basis, size in zip(automatic_bases(surveyed), sizes)
    }
    terms, formula = surveyed.plan.terms, surveyed.formula
    products = (tuple(dict.fromkeys(sized.get(v, v) for v in each)) for each in terms.products)
    return replace(
        surveyed,
        formula=replace(formula, right=rewrite(formula.right, lambda node: sized.get(node, node))),
        plan=replace(surveyed.plan, terms=replace(terms, products=tuple(dict.fromkeys(products)))),
    )


def choose_sizes(
    model: Estimator, surveyed: Survey, prepared: Prepared
) -> tuple[Sizes, list[Tuning[None]]]:
    """Each in turn, with the others held, until none changes."""
    bases = automatic_bases(surveyed)
    sizes, tunings, settled = [1] * len(bases), dict[int, Tuning[None]](), 0
    for turn in range(_MOST_ROUNDS * len(bases)):
        at = turn % len(bases)
        ladder = list(_ladder(model, bases[at], at, sizes, prepared))
        tunings[at] = tuning = _tune(model, ladder, partial(_swings, model, bases[at], surveyed))
        size = int(tuning.values[tuning.chosen])
        settled, sizes[at] = settled + 1 if size == sizes[at] else 1, size
        if settled == len(bases):
            break
    return tuple(sizes), list(tunings.values())


def after_sizing(
    result: Result, design: Design, bases: list[BasisCall], tunings: list[Tuning[None]]
) -> Result:
    """The result, saying how its sizes were chosen, and without the tests that this spoils."""
    if not bases:
        return result
    facts, notes = [], []
    for basis, tuning in zip(bases, tunings):
        kind, size = BASES[basis.call.function], int(tuning.values[tuning.chosen])
        choice = tuning.facts(kind.size_name, "")[0]
        facts.append(f"{render(basis.call)}: {choice[0].lower()}{choice[1:]}")
        if size == kind.auto_sizes[-1]:
            message = (
                f"{render(basis.call)} took the largest size that auto tries; try a larger one."
            )
            notes.append(Note("grid_edge", message))
    statistics = dict(result.statistics)
    if "cv_error" not in statistics:
        statistics |= tunings[-1].statistics()
        error, spread = tunings[-1].statistics().values()
        facts.append(f"Held-out {loss_name(design)}: {figure(error)} ± {figure(spread, 2)}.")
    if result.covariance is not None and result.covariance.kind != "posterior":
        notes.append(_SELECTED)
    return replace(
        result,
        statistics=statistics,
        notes=(*result.notes, *notes),
        facts=(*facts, *result.facts),
    )


_SELECTED = Note(
    "selected",
    "The data chose a size, so tests and intervals for the coefficients would look surer than "
    "they are, and are left out. Intervals for predictions take the size as known. Fit formula_ "
    "itself to see the rest on that same assumption.",
)


def _ladder(
    model: Estimator, basis: BasisCall, at: int, sizes: list[int], prepared: Prepared
) -> Iterator[_Rung]:
    """The sizes that the basis accepts, and the rows can support."""
    smallest = 0
    for size in BASES[basis.call.function].auto_sizes:
        try:
            design, rows = prepared(together := (*sizes[:at], size, *sizes[at + 1 :]))
        except BetahatError:
            if smallest:
                return
            raise
        smallest = smallest or design.n_columns
        if design.n_columns - smallest > min(
            _room(model, design, rows, smallest), MOST_ADDED_COLUMNS
        ):
            return
        added, steep = (
            design.n_columns - smallest,
            basis.call.function == "poly" and size > _CHEAP_DEGREE,
        )
        yield _Rung(size, together, added, design, rows, added <= _CHEAP_COLUMNS and not steep)


def _room(model: Estimator, design: Design, rows: Rows, used: int) -> float:
    """How many more columns the rows can support."""
    if size_errors.tunes_itself(model):
        return rows.n_rows
    if design.classes and (others := len(design.classes.labels) - 1):
        # With few rows of a class for each column, the classes separate and fits are slow.
        rare = rows.n_rows * (1 - design.classes.shares.max()) / others
        return max(rare / 4, 2)
    return max(rows.n_rows - used, 0) / 2


def _swings(model: Estimator, call: BasisCall, surveyed: Survey, rung: _Rung) -> bool:
    """Whether a fit could be wild between the rows. Several inputs have no such place."""
    if len(call.inputs) > 1:
        return False
    products = with_sizes(surveyed, rung.sizes).plan.terms.products
    factors = (
        pair for p, term in zip(products, rung.design.terms) for pair in zip(p, term.factors)
    )
    curves = {variable: each for variable, each in factors if isinstance(each, Curve)}
    basis = curves[call.sized(rung.size)].basis
    if basis.entries < basis.width and model._coding() != "reference":
        return False  # a penalty is meant to choose among more wavelets than the rows pin down
    return swings_between(basis, input_values(call.inputs, surveyed.sample))


def _tune(model: Estimator, ladder: list[_Rung], swings: Callable[[_Rung], bool]) -> Tuning[None]:
    choose, model = getattr(model, "choose", "cv"), _for_search(model, ladder[0].rows)
    tried: list[_Rung] = []
    found: list[Validation] = []
    refusal: BetahatError | None = None
    for batch in _batches(model, ladder):
        if found and not _is_worth_trying(model, batch[0], tried, size_errors.joined(found)):
            continue
        try:
            found.append(size_errors.size_errors(model, [r.design for r in batch], batch[-1].rows))
        except BetahatError as error:  # too small for n_components, or so large that it separates
            refusal = refusal or error
            if found:
                break
        else:
            tried += batch
    if refusal and not found:
        raise refusal
    rule = "cv_1se" if choose == "cv_1se" else "cv"
    return _best(tried, size_errors.joined(found), rule, swings)


def _best(
    tried: list[_Rung], found: Validation, rule: str, swings: Callable[[_Rung], bool]
) -> Tuning[None]:
    """If the winner could swing between the rows, the sizes end before the first that can."""
    values: Any = np.array([rung.size for rung in tried])
    tuning = tune(values, lambda _: None, lambda *_: found, rule, 0)
    if not (at := tuning.chosen) or not swings(tried[at]):
        return tuning
    at = bisect_left(tried, True, 1, at, key=swings)
    smaller = Validation(found.scores[:at], found.errors[:at], found.method)
    why = ". A larger size did better at the rows, but could swing wildly in the gaps between them"
    return replace(_best(tried[:at], smaller, rule, swings), criterion=tuning.criterion + why)


def _for_search(model: Estimator, rows: Rows) -> Estimator:
    """All sizes need the same folds, and ridge's leave-one-out can't share its pass."""
    model = for_folds(model, rows)
    cv, choose = getattr(model, "cv", None), getattr(model, "choose", None)
    return with_settings(
        model,
        cv=DEFAULT_FOLDS if is_auto(cv) else cv,
        choose="cv" if choose == "cv_1se" else choose,
    )


def _batches(model: Estimator, ladder: list[_Rung]) -> list[list[_Rung]]:
    """Runs of sizes that can share their passes."""
    batches = [ladder[:1]]
    for last, rung in pairwise(ladder):
        if (
            rung.is_cheap
            and size_errors.works_from_moments(model, rung.design, rung.rows)
            and size_errors.is_nested(last.design, rung.design)
        ):
            batches[-1].append(rung)
        else:
            batches.append([rung])
    return batches


def _is_worth_trying(model: Estimator, rung: _Rung, tried: list[_Rung], found: Validation) -> bool:
    losers = len(tried) - 1 - int(np.nan_to_num(found.scores, nan=np.inf).argmin())
    if not rung.is_cheap:
        return losers < 2
    is_quick = size_errors.works_from_moments(model, rung.design, rung.rows)
    return is_quick or losers < _PATIENCE or rung.added >= 2 * tried[-1].added
