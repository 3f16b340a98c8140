"""Ridge regression."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.models.inputs import AnyDesign
from betahat.models.path_model import PathModel, Plan
from betahat.models.penalties import GRID_SIZE, NO_PENALTY, deeper, given_penalties
from betahat.models.result import Result
from betahat.models.settings import count
from betahat.models.spectral import decomposes_columns
from betahat.models.stepping import SolverSettings
from betahat.models.sums import Data, read_data
from betahat.models.tuning import is_fixed
from betahat.models.validation import Validation
from betahat.report.text import figure
from betahat.rows.blocks import Rows
from betahat.solvers import krylov
from betahat.solvers.leave_one_out import leave_one_out
from betahat.solvers.samples import LinearPath, Standardised
from betahat.solvers.spectrum import MOST_ORDER, Spectrum, spectrum

_ITERATED_ORDER = 2000
_FOLDED_COLUMNS = 1000  # up to here, leave-one-out also sums by fold, which `partial_fit` needs


@dataclass(eq=False, repr=False)
class Ridge(SolverSettings, PathModel):
    """Minimise the weighted mean of r² / 2, plus penalty × ‖b‖² / 2.

    Args:
        penalty: A number, a list to choose among, or "auto".
        cv: "auto" is the closed-form leave-one-out, or ten folds with `groups` or `order`. Else a
            count, "loo", a label per row, (train, test) pairs or a scikit-learn splitter.
        choose: "cv", "cv_1se", "aic" or "bic".
        solver: "auto", or "gradient" or "cg", with the settings of `SolverSettings`.
        standardize: Whether b belongs to standardised columns.
    """

    penalty: Any = "auto"
    cv: Any = "auto"
    choose: str = "cv"
    standardize: bool = True
    intercept: bool = True
    seed: int = 0

    title: ClassVar[str] = "Ridge regression"
    _setting: ClassVar[str] = "penalty"

    def _is_tall(self, rows: Rows, design: AnyDesign) -> bool:
        return not self._iterates(rows) and decomposes_columns(rows, design, self.title)

    def _iterates(self, rows: Rows | None) -> bool:
        """Where a decomposition is out of reach, or a waste on one penalty and sparse columns."""
        if rows is None:
            return False
        order, sparse = (
            min(rows.n_rows, rows.n_columns),
            rows.whole and rows.whole.x.sparse is not None,
        )
        return order > (_ITERATED_ORDER if sparse and is_fixed(self.penalty) else MOST_ORDER)

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        if not self._has_closed_form(rows):
            return super()._solve(rows, design)
        tall = self._is_tall(rows, design)
        cv = "auto" if tall and rows.n_columns <= _FOLDED_COLUMNS else None
        return self._from_data(
            read_data(rows, design.intercept, tall, cv, count("seed", self.seed)), design
        )

    def _has_closed_form(self, rows: Rows | None) -> bool:
        by_rows = rows is not None and rows.n_rows > 1 and not rows.n_groups and not rows.n_times
        by_rows = by_rows and not self._iterates(rows)
        return by_rows and self._cross_validates and isinstance(self.cv, str) and self.cv == "auto"

    def _plan(self, data: Data, whole: Standardised, design: AnyDesign) -> Plan:
        def describe(result: Result, penalty: float, noise: float) -> None:
            self._descend_squares(result, data.whole, design, l2=penalty)
            _describe(self._standardizes, result, penalty, noise)

        given = given_penalties(self.penalty)
        if self._iterates(data.rows):
            return replace(_iterative_plan(whole, given), describe=describe)
        found = spectrum(whole.problem, self._standardizes)

        def solve(sample: Standardised, penalties: Array) -> LinearPath:
            known = found if sample is whole else spectrum(sample.problem, self._standardizes)
            gains = known.ridge_gains(penalties)
            return sample.path(known.coefs(gains), known.rss(gains), gains @ known.values)

        def validate(penalties: Array) -> Validation:
            scores = leave_one_out(data.rows, data.whole, whole, found, penalties, design.intercept)  # type: ignore[arg-type]
            return Validation(*scores, "leave-one-out cross-validation")

        return Plan(
            _grid(found, data.whole.response.rows) if given is None else given,
            solve,
            richest=NO_PENALTY,
            validate=validate if self._has_closed_form(data.rows) else None,
            describe=describe,
        )


def _iterative_plan(whole: Standardised, given: Array | None) -> Plan:
    def solve(sample: Standardised, penalties: Array) -> LinearPath:
        problem: Any = sample.problem
        coefs, rss, gradients = krylov.ridge_path(problem, penalties)
        df = krylov.ridge_df(problem, penalties) if sample is whole else np.zeros(len(penalties))
        return sample.path(coefs, rss, df, gradients)

    if given is not None:
        return Plan(given, solve)
    typical = krylov.mean_eigenvalue(whole.problem) or 1  # type: ignore[arg-type]
    return Plan(typical * np.logspace(4, -2, GRID_SIZE // 3), solve, deeper, NO_PENALTY)


def _grid(found: Spectrum, n: float) -> Array:
    """From where no direction keeps a thousandth of its fit, to where all keep nearly all."""
    if not found.rank:
        return np.zeros(1)
    unexplained = found.rss(found.ridge_gains(np.zeros(1)))[0] / (found.total or 1)
    # With little noise or many rows even a slight bias shows, unless the fit only interpolates.
    slight = np.clip(unexplained / n, 1e-12, 1e-4) if found.rank < n - 1 else 1e-4
    return np.geomspace(1e3 * found.values[0], slight * found.values[found.rank - 1], GRID_SIZE)


def _describe(standardized: bool, result: Result, penalty: float, noise: float) -> None:
    result.facts += (
        f"The slopes use {figure(result.statistics['effective_df'], 3)} effective degrees of "
        "freedom.",
    )
    if penalty and noise > 0:
        result.facts += (
            "The penalty amounts to a Gaussian prior on each "
            f"{'standardised ' * standardized}slope, "
            f"with standard deviation {figure(np.sqrt(noise / penalty), 3)}.",
        )
