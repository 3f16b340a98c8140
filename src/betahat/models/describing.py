"""What the summary and `statistics()` are told of a fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.formula.design import Design
from betahat.formula.factors import Dummies
from betahat.inference.distributions import f_tail
from betahat.models.coefficients import Fitted, coefficient_table
from betahat.models.result import Result
from betahat.report.summary import Overview, Summary
from betahat.solvers.linear import Linear


def statistics(result: Result) -> dict[str, Any]:
    figures = {"rows": result.statistics["rows"], "rows_dropped": 0, **result.statistics}
    if result.selected:
        figures.pop("f_statistic", None)
    if "f_statistic" in figures and result.covariance:
        slopes = (
            figures["rows"]
            - figures["df_residual"]
            - bool(result.hat and result.hat.matrix[0, 0, 0])
        )
        figures["f_p_value"] = f_tail(figures["f_statistic"], slopes, result.covariance.df)
    plain = {key: np.asarray(value).tolist() for key, value in figures.items()}
    return {key: value for key, value in plain.items() if value == value}


def summary(title: str, fitted: Fitted) -> Summary:
    design, result = fitted.design, fitted.result
    table = {}
    if isinstance(result.predictor, Linear):
        table = coefficient_table(fitted, 0.95, expand=False, exponentiate=False)
        if result.chosen is not None:
            shares = np.r_[np.nan, result.chosen][not design.intercept :]
            table["chosen"] = np.tile(shares, len(table["term"]) // len(shares))
    overview = Overview(
        title=title,
        formula=design.formula,
        response=design.response_name,
        classes=design.classes.labels if design.classes else (),
        references=_references(design) if isinstance(design, Design) else {},
        statistics=statistics(result),
        notes=result.notes,
        coefficients=table,
        errors=result.covariance.kind if result.covariance else None,
        facts=result.facts,
        has_products=any(design.term_parents),
        intercept=design.intercept,
    )
    return Summary(overview)


def _references(design: Design) -> dict[str, Any]:
    factors = (f for term in design.terms for f in term.factors if isinstance(f, Dummies))
    return {
        f.levels.name: f.levels.labels[f.reference]
        for f in factors
        if f.reference is not None and f.width
    }
