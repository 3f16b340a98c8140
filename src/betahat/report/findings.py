"""A fit's findings in plain words, for a reader who will not look at the table."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from betahat.arrays import Array
from betahat.report.effect import (
    entangled,
    entangled_in_words,
    some,
    typical,
    usual_values,
    written,
)
from betahat.report.quality import as_ratio
from betahat.report.text import figure, listed
from betahat.report.view import Scale, View

_MOST_EFFECTS = 4
_TRIED = 10
_SPREAD_ROWS = 2_000
_LEVEL = 0.05
_SLIGHT = 0.02  # a turn or an effect below this share of the largest change is not worth a word


def verdict(view: View) -> str:
    """How well the model predicts."""
    figures, name = view.summary.overview.statistics, view.response.name
    if view.classes:
        return _class_verdict(view) if view.has_data else ""
    parts, modelled = [], view.summary.overview.response
    if np.ndim(figures.get("r_squared", [])) == 0:
        share, about = figures["r_squared"], " about zero" * (not view.summary.overview.intercept)
        written_share = "over 99.9%" if 0.999 < share < 1 else f"{share:.{int(share > 0.99)}%}"
        parts.append(
            f"The model accounts for {written_share if share > 0 else 'none'} of the variation in "
            f"{modelled}{about}, on the rows that it was fitted to."
        )
    if view.has_data:
        cases = view.cases
        misses = abs(view.own_units(cases.observed) - view.own_units(cases.fitted))
        half = np.quantile(misses, 0.5, weights=cases.count, method="inverted_cdf")
        days = " days" * view.response.date
        parts.append(
            f"For half of the rows shown here, it predicts {name} to within "
            f"{figure(half, 3)}{days}."
        )
    if "cv_error" in figures:
        error = figures["cv_error"] ** 0.5
        among = " (each among the others, so not a forecast)" * view.interpolates
        parts.append(
            f"On rows held out from the fit{among}, its root mean squared error in {modelled} is "
            f"{figure(error, 3)}.{as_ratio(view.summary.overview, error)}"
        )
    return " ".join(parts)


def effects(view: View) -> list[str]:
    """A sentence for each of the inputs that move the rows' predictions most, the largest first.

    An input whose every term could be chance gets none, nor does one that can't be varied alone.
    """
    if not view.has_data:
        return []
    tested = {name for test in view.tests for name in test.inputs}
    shown = {name for test in view.tests if not test.p_value >= _LEVEL for name in test.inputs}
    names = [name for name in view.ranked_inputs if name in shown or name not in tested]
    names = [name for name in names if name not in view.undetermined][:_TRIED]
    unreadable = entangled(view, names)
    if 2 * len(unreadable) > len(names):  # the rest are small parts of the same tangle
        return []
    readable = (name for name in names if name not in unreadable)
    found = sorted((one for name in readable for one in _effect(view, name)), reverse=True)
    return [sentence for size, sentence in found[:_MOST_EFFECTS] if size > _SLIGHT * found[0][0]]


def caution(view: View) -> str:
    """Why the largest effects get no sentence, if they don't."""
    return entangled_in_words(entangled(view, view.ranked_inputs[:_TRIED])) if view.has_data else ""


def evidence(view: View) -> str:
    """Which terms stand out from chance, where the fit has tests."""
    tests = {t.term: t.p_value for t in view.tests if not t.in_product and t.p_value >= 0}
    clear = [name for name in sorted(tests, key=tests.__getitem__) if tests[name] < _LEVEL]
    unclear = [name for name in tests if tests[name] >= _LEVEL]
    parts = []
    if clear:
        parts.append(f"The link with {listed(clear)} stands out from chance (p\xa0<\xa0{_LEVEL}).")
    if unclear:
        parts.append(f"Any link with {listed(unclear)} could be chance.")
    if clear and len(tests) >= 20:
        parts.append(
            f"Of {len(tests):,} terms with no link, about {_LEVEL * len(tests):,.0f} would pass "
            "that test by chance."
        )
    return " ".join(parts)


def _class_verdict(view: View) -> str:
    cases = view.cases
    mass = cases.weight * cases.count
    right = np.average(cases.fitted.argmax(axis=1) == cases.observed, weights=mass)
    shares = np.bincount(cases.observed.astype(int), mass) / mass.sum()
    return (
        f"The model picks the right {view.response.name} for {right:.1%} of the rows shown here. "
        f"Always picking “{view.classes[shares.argmax()]}” would be right for {shares.max():.1%}."
    )


def _effect(view: View, name: str) -> Iterator[tuple[float, str]]:
    """Its size (the spread that its usual values give the rows' predictions), and its sentence."""
    along = view.input(name)
    if len(x := usual_values(view, name)) < 2:
        return
    rare = len(along.scale.levels) - len(x) if along.scale.levels else 0
    y = view.predict({name: x})
    if (known := np.isfinite(y).reshape(len(x), -1).all(axis=1)).sum() < 2:
        return
    x, y, what = x[known], y[known], f"predicted {view.response.name}"
    rows = np.flatnonzero(np.isin(along.values, x) if rare else ~np.isnan(along.values))
    rows = rows[some(len(rows), _SPREAD_ROWS)]
    by_row = view.predict({name: along.values[rows].clip(x[0], x[-1])})
    if view.classes:
        at = 1 if len(view.classes) == 2 else int(np.ptp(y, axis=0).argmax())
        y, by_row = y[:, at], by_row[:, at]
        what = f"the probability that {view.response.name} is {view.classes[at]}"
    else:
        y = view.own_units(y)
    if np.ptp(y) and (known := np.isfinite(by_row)).any():
        partners = sorted({*view.partners(name)} - {name})
        where = f" That is for {typical(view, partners)}." if 0 < len(partners) < 4 else ""
        aside = f" That leaves aside {rare:,} rare level{'s' * (rare > 1)}." * bool(rare)
        variance = np.cov(by_row[known], aweights=view.cases.count[rows][known], bias=True)
        yield float(variance) ** 0.5, _in_words(view, along.scale, what, x, y) + where + aside


def _in_words(view: View, scale: Scale, what: str, x: Array, y: Array) -> str:
    decimals = max(0, 2 - int(np.floor(np.log10(np.ptp(y)))))  # three digits of the change

    def height(at: int) -> str:
        if view.classes:
            return "over 99%" if y[at] > 0.995 else _percent(y[at])
        if view.response.date:
            return written(view.response, round(y[at]))
        return f"{y[at]:z,.{decimals}f}" if decimals < 7 and abs(y[at]) < 1e12 else figure(y[at], 6)

    def place(at: int) -> str:
        return written(scale, x[at].round() if scale.date and np.ptp(x) > 10 else x[at])

    low, high = int(y.argmin()), int(y.argmax())
    if scale.levels:
        return (
            f"By {scale.name}, {what} runs from {height(low)} for {place(low)} to {height(high)} "
            f"for {place(high)}."
        )
    start = f"As {scale.name} goes from {place(0)} to {place(-1)}, {what}"
    if abs(np.diff(y)).sum() - abs(y[-1] - y[0]) <= _SLIGHT * np.ptp(y):
        return f"{start} {'rises' if y[-1] > y[0] else 'falls'} from {height(0)} to {height(-1)}."
    return (
        f"{start} both rises and falls: it is lowest near {place(low)} ({height(low)}) and highest "
        f"near {place(high)} ({height(high)})."
    )


def _percent(share: float) -> str:
    return "under 0.01%" if share < 1e-4 else f"{figure(100 * share, 2)}%"
