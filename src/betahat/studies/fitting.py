"""`fit` and `design`: from a formula and a table to a model, or to its matrix."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar, overload

from betahat.errors import BetahatError
from betahat.formula.building import training_rows
from betahat.formula.cleaning import Roles
from betahat.formula.design import Design
from betahat.formula.held_out import HeldOut
from betahat.formula.remarks import data_notes
from betahat.formula.survey import Survey, survey
from betahat.formula.terms import Formula
from betahat.models import class_names, model_class
from betahat.models.base import Estimator
from betahat.models.sums import is_dealt
from betahat.notes import Note
from betahat.rows.blocks import Rows, require_memory
from betahat.rows.folds import make_folds
from betahat.studies.refitting import prepare, with_settings
from betahat.studies.sizing import after_sizing, automatic_bases, choose_sizes, with_sizes

if TYPE_CHECKING:
    import polars as pl

M = TypeVar("M", bound=Estimator)


@overload
def fit(formula: str, data: Any, model: M, **keywords: Any) -> M: ...
@overload
def fit(formula: str, data: Any, model: None = None, **keywords: Any) -> Any: ...
def fit(  # type: ignore[misc]
    formula: str,
    data: Any,
    model: Estimator | None = None,
    *,
    missing: str = "drop",
    weights: str | None = None,
    counts: str | None = None,
    groups: str | None = None,
    order: str | None = None,
) -> Any:
    """Fit a copy of `model`, and check its residuals.

    Args:
        formula: Such as "y ~ x + log(z) + region", or "y ~ spline(x, auto)" for a curve whose size
            is cross-validated.
        data: A path or glob, a `table(...)`, a data frame, or a dict of columns.
        model: By default `LeastSquares`, or `Logistic` for a text, boolean, categorical or 0/1
            response.
        missing: "drop" the rows that miss a value, or "fill" the value in.
        weights: A column of inverse variances; for classes, of sampling weights.
        counts: A column saying how many times each row occurred.
        groups: A column that marks rows belonging together: folds keep them whole, and errors
            are clustered.
        order: A column of times: folds only predict forward, and errors are Newey–West.
    """
    roles = Roles(weights, counts, groups, order)
    return _fit(formula, data, Named() if model is None else model, missing, roles)


def design(formula: str, data: Any, *, missing: str = "drop") -> pl.DataFrame:
    """The columns that least squares would report, with a row for each row that it would use."""
    import polars as pl

    surveyed = survey(Formula.parse(formula), data, Roles(), missing)
    learnt = Design.learn(surveyed, "literal", intercept=True, classes=surveyed.response_is_classes)
    rows = training_rows(learnt, surveyed)
    require_memory(8 * rows.n_rows * rows.n_columns, rows)
    x, first = rows.gather().x.with_ones().to_dense(), 0 if learnt.intercept else 1
    names = ["intercept", *learnt.names][first:]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise BetahatError(
            f"two columns of the design would be named {twice!r}; remove or rename one"
        )
    return pl.DataFrame(dict(zip(names, x.T[first:])))


def fit_surveyed(model: M, surveyed: Survey) -> M:
    bases = automatic_bases(surveyed)
    sizes, tunings = choose_sizes(
        model, surveyed, lambda s: prepare(model, with_sizes(surveyed, s))
    )
    learnt, rows = prepare(model, surveyed := with_sizes(surveyed, sizes))
    result = model._checked(model._solved(rows, learnt), rows, learnt)
    result = after_sizing(result, learnt, bases, tunings)
    new_levels = _on_new_levels(model, learnt, rows) if "cv_error" in result.statistics else ()
    result = replace(
        result,
        notes=(*data_notes(learnt, surveyed), *result.notes, *new_levels),
        statistics=result.statistics | {"rows_dropped": surveyed.tally.n_dropped},
    )
    return with_settings(model)._adopt(learnt, result)


def _on_new_levels(model: Estimator, design: Design, rows: Rows) -> tuple[Note, ...]:
    """Looking costs passes, and random folds lack most rows' levels only if those are tiny."""
    cv, is_random = getattr(model, "cv", "auto"), not (rows.n_groups or rows.n_times)
    most_levels = max((len(levels.labels) for levels in design.categories), default=0)
    if not is_dealt(cv) or most_levels <= is_random * rows.n_rows / 4:
        return ()
    return HeldOut(make_folds(rows, cv, getattr(model, "seed", 0))).notes()


@dataclass(frozen=True, eq=False)
class Named:
    """A model by its name at the command line, or the default one.

    Where a name covers both numbers and classes, the response decides.
    """

    name: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def kinds(self) -> list[str]:
        return class_names(self.name)


def for_classes(model: Estimator | Named) -> bool | None:
    """None if the response is to decide."""
    if not isinstance(model, Named):
        return require_model(model)._response == "classes"
    return model_class(model.kinds[0])._response == "classes" if len(model.kinds) == 1 else None


def resolved(model: Estimator | Named, surveyed: Survey) -> Estimator:
    if not isinstance(model, Named):
        return model
    kind = model.kinds[-1 if surveyed.response_is_classes else 0]
    return model_class(kind)().set_params(**model.settings)


def fit_named(
    formula: str, data: Any, name: str | None, settings: dict[str, Any], missing: str, roles: Roles
) -> Estimator:
    """As `fit`, for a model given by its name at the command line."""
    return _fit(formula, data, Named(name, settings), missing, roles)


def _fit(
    formula: str, data: Any, model: Estimator | Named, missing: str, roles: Roles
) -> Estimator:
    classes = for_classes(model)
    surveyed = survey(Formula.parse(formula), data, roles, missing, classes)
    return fit_surveyed(resolved(model, surveyed), surveyed)


def require_model(model: Any) -> Estimator:
    if not isinstance(model, Estimator):
        raise BetahatError(f"model must be a betahat model, such as bh.Lasso(), not {model!r}")
    return model
