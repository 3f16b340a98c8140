"""The lasso and the elastic net."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.models.inputs import AnyDesign
from betahat.models.path_model import PathModel, Plan
from betahat.models.penalties import (
    NO_PENALTY,
    deeper,
    given_penalties,
    penalty_factors,
    penalty_grid,
)
from betahat.models.result import Result
from betahat.models.settings import number
from betahat.models.stepping import SolverSettings
from betahat.models.sums import Data
from betahat.report.text import figure
from betahat.rows.blocks import Rows
from betahat.solvers.moments import is_tall
from betahat.solvers.samples import LinearPath, Standardised
from betahat.solvers.spectrum import spectrum
from betahat.solvers.standardised import GramProblem

_MOST_DECOMPOSED = 1000


@dataclass(eq=False, repr=False)
class Lasso(SolverSettings, PathModel):
    """Minimise the weighted mean of r² / 2, plus penalty × ‖b‖₁, exactly.

    Args:
        penalty: A number, a list to choose among, or "auto".
        penalty_factors: Multiplies each column's penalty; 0 leaves it unpenalised. A number per
            column, or a dict by the names of terms.
        cv: "auto" (ten folds), a count, "loo", a label per row, (train, test) pairs or a splitter.
        choose: "cv", "cv_1se", "aic" or "bic".
        solver: "auto", or "subgradient", with the settings of `SolverSettings`.
        standardize: Whether b belongs to standardised columns.
    """

    penalty: Any = "auto"
    penalty_factors: Any = None
    cv: Any = "auto"
    choose: str = "cv"
    standardize: bool = True
    intercept: bool = True
    seed: int = 0

    title: ClassVar[str] = "Lasso"
    _setting: ClassVar[str] = "penalty"
    _solvers: ClassVar[tuple[str, ...]] = ("subgradient",)

    def _is_tall(self, rows: Rows, design: AnyDesign) -> bool:
        return is_tall(rows)

    def _plan(self, data: Data, whole: Standardised, design: AnyDesign) -> Plan:
        from betahat.solvers.lasso import effective_df, largest_penalty, lasso_path

        values, ratio = given_penalties(self.penalty), self._l1_ratio
        factors = penalty_factors(self.penalty_factors, design)

        def ridge_weight(sample: Standardised) -> float:
            return (1 - ratio) / (np.sqrt(sample.problem.total) or 1 if self._standardizes else 1)

        def solve(sample: Standardised, penalties: Array) -> LinearPath:
            path = lasso_path(sample.problem, penalties, factors, ratio, ridge_weight(sample))
            df = path.df.astype(np.float64)
            if ratio < 1 and sample is whole:
                df = effective_df(sample.problem, path, penalties, factors, ridge_weight(sample))
            return sample.path(path.stored, path.rss, df, path.gaps)

        def describe(result: Result, penalty: float, noise: float) -> None:
            weights = penalty * ratio * factors, penalty * ridge_weight(whole) * factors
            self._descend_squares(result, data.whole, design, *weights)
            kept = np.count_nonzero(result.predictor.params[1:])  # type: ignore[attr-defined]
            result.facts += (f"{kept:,} of {design.n_columns:,} slopes are not zero.",)
            if penalty and noise > 0:
                result.facts += (self._prior(noise / penalty, ratio, ridge_weight(whole)),)

        plan = Plan(values, solve, richest=NO_PENALTY, selects=True, describe=describe)  # type: ignore[arg-type]
        if values is None:
            largest = (
                largest_penalty(whole.problem, factors, ratio)
                if len(factors) and whole.problem.total
                else 0
            )
            wide = data.whole.response.rows < design.n_columns
            plan.values, plan.grow = penalty_grid(largest, wide), deeper
            harmless = _harmless_penalty(whole, data.whole.response.rows, self._standardizes)
            while plan.values[-1] > harmless and (longer := deeper(plan.values)) is not None:
                plan.values = longer
        return plan

    @property
    def _l1_ratio(self) -> float:
        return 1.0

    def _prior(self, spread: float, l1_weight: float, l2_weight: float) -> str:
        each = f"each {'standardised ' * self._standardizes}slope"
        text = (
            f"The penalty amounts to a Laplace prior on {each}, with scale "
            f"{figure(spread / l1_weight, 3)}"
        )
        if l2_weight:
            deviation = figure(np.sqrt(spread / l2_weight), 3)
            text += f", times a Gaussian one with standard deviation {deviation}"
        return text + "."


def _harmless_penalty(whole: Standardised, n: float, standardized: bool) -> float:
    """The penalty whose bias is no more than the noise in least squares.

    A grid must reach it, since an effect that lies in the difference of two similar columns stays
    hidden until then. Near least squares the RSS grows by λ² s'G⁻¹s, for the slopes' signs s.
    """
    if not isinstance(whole.problem, GramProblem) or not 1 < len(whole.scale) <= min(
        n / 2, _MOST_DECOMPOSED
    ):
        return np.inf
    found = spectrum(whole.problem, standardized)
    gains = found.ridge_gains(np.zeros(1))
    growth = gains[0] @ (np.sign(found.coefs(gains)[0]) @ found.vectors) ** 2
    return np.sqrt(found.rss(gains)[0] * found.rank / n / growth) if growth else np.inf


@dataclass(eq=False, repr=False)
class ElasticNet(Lasso):
    """As `Lasso`, with the penalty × [l1_ratio × ‖b‖₁ + (1 − l1_ratio) × ‖b‖² / 2].

    With `standardize`, the second part is divided by the response's standard deviation, as in
    glmnet, so that the response's unit doesn't matter.
    """

    l1_ratio: float = 0.5

    title: ClassVar[str] = "Elastic net"

    @property
    def _l1_ratio(self) -> float:
        return number("l1_ratio", self.l1_ratio, positive=True, most=1)
