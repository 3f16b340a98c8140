"""A fit's parameters as the user knows them: named, uncentred, and tested."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from betahat.arrays import Array, Mask
from betahat.errors import BetahatError
from betahat.inference.covariance import Covariance
from betahat.inference.distributions import critical_value, two_sided_p
from betahat.inference.wald import JointTest, wald_test
from betahat.models.inputs import AnyDesign, ArrayDesign
from betahat.models.result import Result
from betahat.solvers.coordinates import Dependencies
from betahat.solvers.linear import Linear, uncentred

Columns = dict[str, Any]  # a table; NaN stands for null


class Restater:
    """Maps multiples of the design's [1, x] to those of the reported columns."""

    def __init__(self, design: AnyDesign, dependencies: Dependencies | None, expand: bool) -> None:
        self._restatement = design.restatement(expand)
        self.names = self._restatement.names
        self.aliased = 1 + dependencies.aliased if dependencies else np.zeros(0, int)
        self.nulls = np.zeros((len(self.names), 0))
        if dependencies:
            self.nulls = self._restated_nulls(uncentred(dependencies.centre, dependencies.nulls))

    def __call__(self, plain: Any) -> Array:
        restated = np.asarray(self._restatement.apply(plain), np.float64)
        if len(self.aliased) and self._restatement.spills:  # one may reach a left-out column
            restated -= self.nulls @ restated[self.aliased]
            restated[self.aliased] = 0
        return restated

    @property
    def entangled(self) -> Mask:
        """The slopes whose values depend on which column was left out."""
        return np.r_[False, self.nulls[1:].any(axis=1)]

    def _restated_nulls(self, plain: Array) -> Array:
        if not self._restatement.spills:
            return plain
        restated = self._restatement.apply(plain)
        fitted = restated[: len(plain)]
        fitted[abs(fitted) <= 1e-9 * abs(plain)] = 0  # a spill has cancelled it
        return restated @ np.linalg.inv(restated[self.aliased])


@dataclass(frozen=True, eq=False)
class Fitted:
    """A design and the result of fitting it."""

    design: AnyDesign
    result: Result

    @property
    def response_shape(self) -> tuple[int, ...]:
        """(k,) if y had columns, which only arrays allow."""
        return self.design.response_shape if isinstance(self.design, ArrayDesign) else ()

    @property
    def n_responses(self) -> int:
        return math.prod(self.response_shape)

    @property
    def linear(self) -> Linear:
        if not isinstance(self.result.predictor, Linear):
            raise NoSuchResult("this model has no coefficients")
        return self.result.predictor

    @property
    def covariance(self) -> Covariance:
        if self.result.covariance is None:
            for note in () if "penalty_" in self.result.attributes else self.result.notes:
                if note.code in ("separation", "not_converged"):
                    raise NoSuchResult(f"this fit has no standard errors. {note.message}")
            raise NoSuchResult(
                "this fit has no standard errors; LeastSquares, Logistic and BayesianLinear give "
                "them, though not after a penalty, a selection or an exact fit"
            )
        return self.result.covariance

    @cached_property
    def restater(self) -> Restater:
        return Restater(self.design, self.result.dependencies, expand=False)

    @cached_property
    def estimates(self) -> Array:
        """(1 + p, k): the intercept, then the slopes."""
        return self.restater(self.linear.plain())


class NoSuchResult(BetahatError, AttributeError):
    """This kind of fit doesn't have what was asked for."""


def covariance_matrix(fitted: Fitted) -> Array:
    """In the order of the coefficient table: the intercept first, if there is one."""
    matrix = fitted.covariance.restated(fitted.restater if fitted.design.formula else None)
    if not fitted.design.intercept:
        slopes = np.flatnonzero(np.arange(matrix.shape[1]) % len(fitted.restater.names))
        matrix = matrix[:, slopes][:, :, slopes]
    return matrix[0] if len(matrix) == 1 else matrix


@np.errstate(all="ignore")
def coefficient_table(fitted: Fitted, level: float, expand: bool, exponentiate: bool) -> Columns:
    design, covariance = fitted.design, fitted.result.covariance
    restater = Restater(design, fitted.result.dependencies, expand) if expand else fitted.restater
    estimates = restater(fitted.linear.plain()) if expand else fitted.estimates.copy()
    estimates[restater.aliased] = np.nan
    errors, df = np.full_like(estimates, np.nan), np.inf
    if covariance and not fitted.result.selected:
        errors, df = covariance.standard_errors(restater), covariance.df
        errors[restater.entangled] = np.nan
    tested = covariance and covariance.kind != "posterior"
    statistics = estimates / errors if tested else np.full_like(estimates, np.nan)
    margins = critical_value(level, df) * errors
    table = {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistics,
        "p_value": two_sided_p(statistics, df),
        "lower": estimates - margins,
        "upper": estimates + margins,
    }
    if exponentiate:  # as in R's broom, the error and the test stay on the model's scale
        table |= {name: np.exp(table[name]) for name in ("estimate", "lower", "upper")}
    first = 0 if design.intercept else 1
    names = list(restater.names[first:])
    labelled = {"term": names * estimates.shape[1], **_outputs(fitted, len(names))}
    return labelled | {name: values[first:].T.ravel() for name, values in table.items()}


def term_tests(fitted: Fitted) -> Columns:
    """Each term given all the others. A class model tests a term in all classes at once."""
    if fitted.covariance.kind == "posterior":
        raise NoSuchResult("a posterior has credible intervals, and no tests; see coefficients()")
    if fitted.result.selected:
        raise NoSuchResult("no test is honest after auto has chosen a size; give the size")
    by_term = joint_tests(fitted, [1 + columns for columns in fitted.design.term_columns])
    tests = [test for by_output in zip(*by_term) for test in by_output]
    names, separate = list(fitted.design.term_names), len(fitted.covariance.matrix)
    return {
        "term": names * separate,
        **(_outputs(fitted, len(names)) if separate > 1 else {}),
        "df": [test.df for test in tests],
        "statistic": np.array([test.statistic for test in tests]),
        "p_value": np.array([test.p_value for test in tests]),
    }


def joint_tests(fitted: Fitted, groups: list[Any]) -> list[list[JointTest]]:
    """For each group of positions in [1, x], a Wald test for each separate response."""
    covariance, restater = fitted.covariance, fitted.restater
    roots, size = covariance.roots(restater), len(restater.names)
    estimates = fitted.estimates.T.reshape(len(roots), -1)
    unknown: Any = np.isnan(covariance.standard_errors(restater)).any(axis=1)
    tests = []
    for group in groups:
        # A dependency that ends in another term leaves open what this one means.
        elsewhere = restater.nulls[group][:, ~np.isin(restater.aliased, group)]
        kept = np.setdiff1d(group, restater.aliased)
        rows = np.add.outer(np.arange(0, estimates.shape[1], size), kept).ravel()
        if covariance.joint:  # the reference class has nothing to test
            rows = rows[roots[0][rows].any(axis=1)]
        usable = not elsewhere.any() and not unknown[kept].any()
        tests.append(
            [
                wald_test(b[rows], usable * root[rows], covariance.df)
                for b, root in zip(estimates, roots)
            ]
        )
    return tests


def _outputs(fitted: Fitted, repeats: int) -> Columns:
    """The column that tells one class's or response's rows from another's."""
    n_outputs, classes = fitted.estimates.shape[1], fitted.design.classes
    if n_outputs == 1:
        return {}
    labels = classes.labels if classes else range(n_outputs)
    return {"class" if classes else "response": [v for v in labels for _ in range(repeats)]}


def as_frame(columns: Columns) -> Any:
    import polars as pl

    return pl.DataFrame(
        [
            pl.Series(name, values, nan_to_null=True)
            if isinstance(values, np.ndarray)
            else pl.Series(name, values, None if values else pl.String, strict=False)
            for name, values in columns.items()
        ]
    )
