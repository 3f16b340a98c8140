"""A fit's findings in plain words, for a reader who will not look at the table."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from betahat.arrays import Array
from betahat.report.effect import effect_of, steps, typical, written
from betahat.report.text import figure
from betahat.report.view import Scale, View

_MOST_EFFECTS = 4
_TRIED = 10
_MOST_LISTED = 6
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
        parts.append(
            f"On rows held out from the fit, its root mean squared error in {modelled} is "
            f"{figure(figures['cv_error'] ** 0.5, 3)}."
        )
    return " ".join(parts)


def effects(view: View) -> list[str]:
    """A sentence for each of the inputs that move the prediction most, the largest first.

    An input whose every term could be chance gets none.
    """
    if not view.has_data:
        return []
    tested = {name for test in view.tests for name in test.inputs}
    shown = {name for test in view.tests if not test.p_value >= _LEVEL for name in test.inputs}
    names = [name for name in view.ranked_inputs if name in shown or name not in tested]
    found = sorted((one for name in names[:_TRIED] for one in _effect(view, name)), reverse=True)
    return [sentence for size, sentence in found[:_MOST_EFFECTS] if size > _SLIGHT * found[0][0]]


def evidence(view: View) -> str:
    """Which terms stand out from chance, where the fit has tests."""
    tests = {t.term: t.p_value for t in view.tests if not t.in_product and t.p_value >= 0}
    clear = [name for name in sorted(tests, key=tests.__getitem__) if tests[name] < _LEVEL]
    unclear = [name for name in tests if tests[name] >= _LEVEL]
    parts = []
    if clear:
        parts.append(f"The link with {_listed(clear)} stands out from chance (p\xa0<\xa0{_LEVEL}).")
    if unclear:
        parts.append(f"Any link with {_listed(unclear)} could be chance.")
    if clear and len(tests) >= 20:
        parts.append(
            f"Of {len(tests):,} terms with no link, about {_LEVEL * len(tests):,.0f} would pass "
            "that "
            "test by chance."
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
    """Its size and its sentence. A number runs over the middle 80% of its values."""
    found = effect_of(view, name)
    scale, x = found.along.scale, found.lines[0].point[name]
    if len(x) < 2:
        return
    if not scale.levels:
        ends = np.nanquantile(found.along.values, [0.1, 0.9], method="nearest")
        x = steps(scale, ends if ends[0] < ends[1] else x, 101)
    y = view.predict({name: x})
    if (known := np.isfinite(y).reshape(len(x), -1).all(axis=1)).sum() < 2:
        return
    x, y, what = x[known], y[known], f"predicted {view.response.name}"
    if view.classes:
        at = 1 if len(view.classes) == 2 else int(np.ptp(y, axis=0).argmax())
        y, what = y[:, at], f"the probability that {view.response.name} is {view.classes[at]}"
    else:
        y = view.own_units(y)
    if size := float(np.ptp(y)):
        partners = sorted({*view.partners(name)} - {name})
        where = f" That is for {typical(view, partners)}." if 0 < len(partners) < 4 else ""
        yield size, _in_words(view, scale, what, x, y) + where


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


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1:,} other terms"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
