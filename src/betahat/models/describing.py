"""What the summary and `statistics()` are told of a fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.formula.design import Design
from betahat.formula.factors import Curve, Dummies
from betahat.formula.syntax import Call, label, parse
from betahat.inference.distributions import f_tail
from betahat.models.coefficients import Columns, Fitted, coefficient_table
from betahat.models.result import Result
from betahat.models.settings import count
from betahat.report.overview import Logarithm, Overview, Ranking
from betahat.report.summary import Summary
from betahat.solvers.linear import Linear

LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}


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


def summary(title: str, fitted: Fitted, rows: int | None) -> Summary:
    design, result = fitted.design, fitted.result
    table, terms, ranking = {}, [], Ranking((), "")
    if isinstance(result.predictor, Linear):
        table = coefficient_table(fitted, 0.95, expand=False, exponentiate=False)
        if result.chosen is not None:
            table["chosen"] = _by_estimate(fitted, result.chosen, np.nan)
        terms, ranking = _terms(fitted), _ranking(fitted, table)
    covariance = None if result.selected else result.covariance
    overview = Overview(
        title=title,
        formula=design.formula,
        response=design.response_name,
        logarithm=_logarithm(design) if isinstance(design, Design) else None,
        classes=design.classes.labels if design.classes else (),
        references=_references(design) if isinstance(design, Design) else {},
        statistics=statistics(result),
        notes=result.notes,
        coefficients=table,
        ranking=ranking,
        terms=terms,
        curves=_curves(design) if isinstance(design, Design) else (),
        errors=covariance.kind if covariance else None,
        test_df=covariance.df if covariance else np.inf,
        facts=result.facts,
        has_products=any(design.term_parents),
        intercept=design.intercept,
        weighted=bool(result.noise and result.noise.weighted),
    )
    return Summary(overview, None if rows is None else count("rows", rows, 1))


def _by_estimate(fitted: Fitted, by_column: Any, intercept: Any) -> Any:
    """A value for each row of the coefficient table."""
    values = np.append([intercept] * fitted.design.intercept, by_column)
    return np.tile(values, fitted.estimates.shape[1])


def _terms(fitted: Fitted) -> list[str]:
    design = fitted.design
    names = np.repeat(np.array(design.term_names, object), [*map(len, design.term_columns)])
    return _by_estimate(fitted, names, "intercept").tolist()


@np.errstate(all="ignore")
def _ranking(fitted: Fitted, table: Columns) -> Ranking:
    """By the best measure that the fit has. An intercept is not a finding, so it comes last."""
    result, scores = fitted.result, dict[str, Any]()
    sizes = abs(table["estimate"])
    if covariance := result.covariance:
        errors = covariance.standard_errors(fitted.restater)[not fitted.design.intercept :]
        errors = errors.T.ravel() if result.selected else table["std_error"]
        tested = not np.isnan(table["p_value"]).all()
        ratio = "|z|" if np.isinf(covariance.df) else "|t|"
        scores[f"largest in {ratio if tested else 'relation to their uncertainty'}"] = (
            sizes / errors
        )
    elif result.spreads is not None:
        scores["largest per standard deviation"] = sizes * _by_estimate(fitted, result.spreads, 0)
    else:
        scores["largest in their own units"] = sizes
    if "chosen" in table:
        scores = {"most often chosen by the folds": table["chosen"], **scores}
    is_slope = _by_estimate(fitted, np.ones(fitted.design.n_columns), 0)
    return Ranking([is_slope, *scores.values()], ", then ".join(scores))


def _logarithm(design: Design) -> Logarithm | None:
    response = parse(design.response)
    if design.classes or not isinstance(response, Call):
        return None
    inner = label(response.arguments[0])
    if response.function == "log1p":
        return Logarithm(f"1 + {inner}", np.e)
    return Logarithm(inner, base) if (base := LOG_BASES.get(response.function)) else None


def _curves(design: Design) -> list[str]:
    return [t.name for t in design.terms if any(isinstance(f, Curve) for f in t.factors)]


def _references(design: Design) -> dict[str, Any]:
    factors = (f for term in design.terms for f in term.factors if isinstance(f, Dummies))
    return {
        f.levels.name: f.levels.labels[f.reference]
        for f in factors
        if f.reference is not None and f.width
    }
