"""How well a model fits, in sentences."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.report.overview import Overview
from betahat.report.text import figure, p_value


def fit_lines(overview: Overview) -> list[str]:
    lines = (line(overview) for key, line in _FIT_LINES.items() if key in overview.statistics)
    return list(filter(None, lines))


def as_ratio(overview: Overview, error: float) -> str:
    """For a log response, a sentence that restates an error, with a space before it."""
    if not (log := overview.logarithm) or not 0 < error * np.log(log.base) < 20:
        return ""
    up, down = np.expm1(np.array([error, -error]) * np.log(log.base))
    return (
        f" In {log.of} that is a factor of {figure(1 + up, 3 + (up < 0.1) + (up < 0.01))}: "
        f"{figure(100 * up, 2)}% above or {figure(-100 * down, 2)}% below."
    )


def _each(value: Any, write: Any = figure) -> str:
    """One figure, or one for each response."""
    return ", ".join(write(one) or "none" for one in np.ravel(value)[:12].tolist())


def _r_squared(overview: Overview) -> str:
    figures, fixed = overview.statistics, "{:.3f}".format
    adjusted = (
        f" (adjusted {_each(figures['adj_r_squared'], fixed)})"
        if "adj_r_squared" in figures
        else ""
    )
    share = _each(figures["r_squared"], "{:.1%}".format)
    about = "" if overview.intercept else " about zero"
    return (
        f"R² {_each(figures['r_squared'], fixed)}{adjusted}: on these rows the model accounts for "
        f"{share} of the variation in {overview.response}{about}."
    )


def _sigma(overview: Overview) -> str:
    figures = overview.statistics
    df = (
        f", on {round(figures['df_residual'], 1):,.12g} degrees of freedom"
        if "df_residual" in figures
        else ""
    )
    return (
        f"A typical row{' of weight 1' * overview.weighted} is off by {_each(figures['sigma'])} "
        f"(residual standard deviation{df}).{as_ratio(overview, figures['sigma'])}"
    )


def _f_test(overview: Overview) -> str:
    figures = overview.statistics
    chance = _each(figures["f_p_value"], p_value)
    return (
        f"All terms together: F = {_each(figures['f_statistic'])}, p "
        f"{'< ' + chance[1:] if chance[0] == '<' else '= ' + chance}."
    )


def _classified(overview: Overview) -> str:
    figures, sentences = overview.statistics, []
    for prefix, where in (("", "In-sample"), ("cv_", "Held-out")):
        found = [
            f"{name} {figures[prefix + key]:{style}}"
            for key, name, style in _CLASS_MEASURES
            if prefix + key in figures
        ]
        sentences += [f"{where}: {', '.join(found)}."] * bool(found)
    if "rows_checked" in figures:
        sentences.append(f"Accuracy and AUC are for {figures['rows_checked']:,} of the rows.")
    return " ".join(sentences)


def _criteria(overview: Overview) -> str:
    names = {"log_likelihood": "Log-likelihood", "aic": "AIC", "bic": "BIC"}
    if not np.isfinite(overview.statistics["log_likelihood"]).all():
        return ""
    found = (
        f"{name} {_each(overview.statistics[key], '{:,.1f}'.format)}"
        for key, name in names.items()
        if key in overview.statistics
    )
    return "; ".join(found) + "."


_CLASS_MEASURES = (
    ("log_loss", "log loss", ".4g"),
    ("accuracy", "accuracy", ".1%"),
    ("auc", "AUC", ".3f"),
)
_FIT_LINES = {
    "log_loss": _classified,
    "r_squared": _r_squared,
    "sigma": _sigma,
    "f_p_value": _f_test,
    "log_likelihood": _criteria,
}
