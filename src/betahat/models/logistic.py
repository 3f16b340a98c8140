"""Logistic regression, for two classes or more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from betahat.errors import BetahatError, listing, suggestion
from betahat.formula.coding import Coding
from betahat.inference.sandwich import ERRORS
from betahat.models.classifier import Classifier, class_labels
from betahat.models.inputs import AnyDesign
from betahat.models.logistic_maximum import maximum_likelihood
from betahat.models.penalties import given_penalties, penalty_factors
from betahat.models.result import Result
from betahat.models.settings import count, flag, number, one_of
from betahat.models.stepping import SolverSettings
from betahat.models.tuning import CHOICES, is_fixed
from betahat.rows.blocks import Rows
from betahat.solvers.likelihood.passes import Totals, totals_of

MOST_CLASSES = 1000
_FEW_CLASSES = 20


@dataclass(eq=False, repr=False)
class Logistic(SolverSettings, Classifier):
    """Minimise the weighted mean of −log p(y), plus penalty × [l1_ratio × ‖b‖₁ + (1 − l1_ratio) ×
    ‖b‖² / 2]. Two classes model the log odds of the last; more have a score each.

    Args:
        penalty: 0 for maximum likelihood; a number, a list to choose among, or "auto".
        l1_ratio: 0 for a ridge, 1 for a lasso, or between.
        penalty_factors: Multiplies each column's penalty; 0 leaves it unpenalised. A number per
            column, or a dict by the names of terms.
        errors: "auto" (clustered with `groups`, Newey–West with `order`, HC0 with weights, else
            classical), "classical", or "HC0" to "HC3".
        reference: The class that the others are compared with; by default the first.
        firth: Firth's estimate: "auto" on separation, True always, or False to make separation an
            error.
        cv: "auto" (ten folds), a count, "loo", a label per row, (train, test) pairs or a splitter.
        choose: "cv", "cv_1se", "aic" or "bic".
        solver: "auto", or "newton", "cg" or "gradient", with the settings of `SolverSettings`.
        standardize: Whether b belongs to standardised columns.
    """

    penalty: Any = 0
    l1_ratio: float = 0
    penalty_factors: Any = None
    errors: str = "auto"
    reference: Any = None
    firth: bool | str = "auto"
    cv: Any = "auto"
    choose: str = "cv"
    standardize: bool = True
    intercept: bool = True
    seed: int = 0

    title: ClassVar[str] = "Logistic regression"
    _solvers: ClassVar[tuple[str, ...]] = ("newton", "cg", "gradient")

    def _coding(self) -> Coding:
        if not self._penalised:
            return "literal" if self._steps_as_written else "reference"
        return "neutral" if flag("standardize", self.standardize) else "literal"

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        self._check_settings(design)
        totals, reference = _class_totals(rows, design), self._reference(design)
        if self._penalised:
            from betahat.models.logistic_path import penalised_fit

            result = penalised_fit(self, rows, totals, design)
        else:
            result = maximum_likelihood(rows, totals, design, reference, self.errors, self.firth)
        if self.solver != "auto":
            factors = penalty_factors(self.penalty_factors, design)
            self._descend_classes(result, rows, totals, design, factors, reference)
        return result

    @property
    def _penalised(self) -> bool:
        return not (is_fixed(self.penalty) and self.penalty == 0)

    def _check_settings(self, design: AnyDesign) -> None:
        """Those that this fit won't use too, so that a slip never passes unnoticed."""
        given_penalties(self.penalty)
        number("l1_ratio", self.l1_ratio, most=1)
        penalty_factors(self.penalty_factors, design)
        one_of("errors", self.errors, ERRORS)
        one_of("firth", self.firth, ("auto", True, False))
        one_of("choose", self.choose, CHOICES)
        flag("standardize", self.standardize)
        count("seed", self.seed)
        if self._method() and (self.firth is True or (self._penalised and self.l1_ratio)):
            setting = "firth=True" if self.firth is True else "l1_ratio above 0"
            raise BetahatError(f"solver={self.solver!r} can't fit {setting}; use solver='auto'")
        if isinstance(self.cv, str):
            one_of("cv", self.cv, ("auto", "loo"))
        if self._penalised and (self.errors != "auto" or self.firth not in ("auto", False)):
            setting = "errors" if self.errors != "auto" else "firth"
            raise BetahatError(f"{setting} applies only without a penalty; leave one of them out")

    def _reference(self, design: AnyDesign) -> int:
        if self.reference is None:
            return 0
        labels = class_labels(design)
        found = [at for at, v in enumerate(labels) if self.reference in (v, str(v))]
        found = found or [at for at, v in enumerate(labels) if str(self.reference) == v]
        if not found:
            raise BetahatError(
                f"reference: there is no class {self.reference!r}; "
                f"{suggestion(str(self.reference), map(str, labels))}"
            )
        if len(labels) == 2 and found[0]:
            raise BetahatError(
                f"reference: of two classes the last, {labels[1]!r}, is the one modelled; to model "
                f"the other, declare the order or write the response as I(y == {labels[0]!r})"
            )
        return found[0]


def _class_totals(rows: Rows, design: AnyDesign) -> Totals:
    labels, name = class_labels(design), design.response_name
    if len(labels) > MOST_CLASSES:
        raise BetahatError(
            f"{name!r} has {len(labels):,} classes, and the limit is {MOST_CLASSES:,}; for a "
            "numeric response use LeastSquares"
        )
    fractional = any(isinstance(label, float) and not label.is_integer() for label in labels)
    if len(labels) > _FEW_CLASSES and fractional:
        raise BetahatError(
            f"{name!r} has {len(labels):,} different values, such as {labels[1]}, so it looks like "
            "a measurement and not like classes; use LeastSquares"
        )
    totals = totals_of(rows)
    if len(present := np.flatnonzero(totals.by_class).tolist()) < 2:
        raise BetahatError(
            f"{name!r} has only one class ({listing(labels[at] for at in present)}) in the rows "
            "that are used, and Logistic needs at least two"
        )
    if len(labels) > 2 and getattr(design, "offsets", False):
        raise BetahatError(
            "an offset adds to every class's score alike, so with more than two classes it has no "
            "effect; make it an ordinary term"
        )
    return totals
