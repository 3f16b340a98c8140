"""Whether a larger model fits better than one nested in it."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.errors import BetahatError, listing
from betahat.formula.design import Design
from betahat.inference.distributions import chi_squared_tail, f_tail
from betahat.models.base import Estimator
from betahat.models.coefficients import Fitted, joint_tests
from betahat.studies.fitting import require_model
from betahat.studies.nesting import is_spanned


def anova(smaller: Estimator, larger: Estimator) -> dict[str, Any]:
    """An F test, or for classes a likelihood-ratio test: `statistic`, `df` and `p_value`.

    Where the larger fit has robust, clustered or Newey–West errors, it is a Wald test with those.
    """
    if type(require_model(smaller)) is not type(require_model(larger)):
        raise BetahatError("anova needs two fits by the same estimator; use bh.compare for others")
    small, large = smaller._fit, larger._fit
    _require_comparable(small, large)
    before, after = small.result.statistics, large.result.statistics
    df = round(before["df_residual"] - after["df_residual"])
    if df <= 0:
        raise BetahatError("the second model must have more coefficients than the first; swap them")
    gain = np.subtract(before["deviance"], after["deviance"])
    _require_nested(
        small, large, fits_worse=bool(np.any(gain < -1e-8 * np.array(after["deviance"])))
    )
    if large.covariance.kind != "classical":
        return _wald(small, large)
    statistic = np.maximum(gain, 0)
    if large.design.classes:
        chance = chi_squared_tail(statistic, df)
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = statistic / df / (np.array(after["deviance"]) / after["df_residual"])
        chance = f_tail(statistic, df, after["df_residual"])
    return {"statistic": statistic.tolist(), "df": df, "p_value": chance.tolist()}


def _require_comparable(small: Fitted, large: Fitted) -> None:
    first, second = small.result, large.result
    if first.selected or second.selected:
        raise BetahatError("no test is honest after auto has chosen a size; use bh.compare")
    if not (first.sample and second.sample and first.covariance and second.covariance):
        raise BetahatError(
            "anova needs unpenalised fits with standard errors; use bh.compare for others"
        )
    if len(kinds := {fit.covariance.kind.partition(" (")[0] for fit in (small, large)}) > 1:
        raise BetahatError(f"the fits have {listing(sorted(kinds))} errors; anova needs the same")
    counts = first.statistics["rows"], second.statistics["rows"]
    if counts[0] != counts[1]:
        raise BetahatError(
            f"the fits use different rows ({counts[0]:,} and {counts[1]:,}); drop the rows that "
            "miss any of the larger model's values, and fit both again"
        )
    same = len(first.sample) == len(second.sample) and np.allclose(
        first.sample, second.sample, 1e-9, 0
    )
    if not same or small.design.response_name != large.design.response_name:
        raise BetahatError(
            "the fits differ in their rows, response, offset or weights; anova needs the same"
        )


def _require_nested(small: Fitted, large: Fitted, fits_worse: bool) -> None:
    """Without the rows, only the formulas can show that one model lies within the other."""
    outside = []
    if isinstance(small.design, Design) and isinstance(large.design, Design):
        known, names = set(_columns(large, expand=True)), small.design.term_names
        if not known.issuperset(_columns(small, expand=True)):
            outside = [name for name in names if not is_spanned(name, large.design)]
            if small.design.intercept > large.design.intercept and not large.design.categories:
                outside.append("intercept")
    if outside or fits_worse:
        cause = f"lacks {listing(outside)}" if outside else "fits worse"
        raise BetahatError(f"the models are not nested: the larger one {cause}; use bh.compare")


def _wald(small: Fitted, large: Fitted) -> dict[str, Any]:
    before, after = _columns(small, expand=False), _columns(large, expand=False)
    named = large.design.formula or getattr(large.design, "frame_names", None)
    if not named or not set(before) <= set(after):
        raise BetahatError(
            f"with {large.covariance.kind} errors, anova needs every column of the smaller model "
            "in the larger one by name; use test_terms, or errors='classical'"
        )
    names = (frozenset(name.split(":")) for name in large.restater.names)
    added = [at for at, name in enumerate(names) if name in set(after) - set(before)]
    tests = joint_tests(large, [np.array(added)])[0]
    statistic, chance = np.squeeze([[test.statistic, test.p_value] for test in tests]).T.tolist()
    if np.isnan(statistic).any():
        raise BetahatError(
            f"{large.covariance.kind} errors carry too little information to test {len(added)} "
            "columns at once"
        )
    return {"statistic": statistic, "df": tests[0].df, "p_value": chance}


def _columns(fitted: Fitted, expand: bool) -> list[frozenset[str]]:
    """Each column by the parts of its name, so that a:b is b:a."""
    names = fitted.design.restatement(expand).names[not fitted.design.intercept :]
    return [frozenset(name.split(":")) for name in names]
