"""An input's effect: the prediction as it varies, with the other inputs held at typical values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat.arrays import Array, Ints
from betahat.report.text import figure, listed
from betahat.report.view import Input, Point, Scale, View
from betahat.rows.blocks import spread_index

MOST_LEVELS = 16
MOST_LINES = 6
HELD_UNNAMED = "Other inputs are held at their medians or commonest levels."
_STEPS = 300
_MOST_OWN_VALUES = 1_200
_MOST_NAMED = 4
_FAR = 0.25  # of the span of the rows' own predictions
_COMMON = 10  # rows of a level


@dataclass(frozen=True, eq=False)
class Line:
    label: str  # the level of the second input, if there is one
    point: Point
    rows: Ints  # the cases that belong to it


@dataclass(frozen=True, eq=False)
class Effect:
    along: Input
    by: Input | None  # a category, with a line for each level
    lines: list[Line]

    @property
    def names(self) -> list[str]:
        return [one.scale.name for one in (self.along, self.by) if one]


def effect_of(view: View, name: str, by: str | None = None) -> Effect:
    """A line runs only where its level has rows, so that it claims nothing that was never seen."""
    along = commonest_levels(view.input(name), MOST_LEVELS)
    known = np.isin(along.values, list(along.scale.levels)) | (not along.scale.levels)
    known &= ~np.isnan(along.values)
    if by is None:
        rows = np.flatnonzero(known)
        return Effect(along, None, [Line("", {name: grid(along, rows)}, rows)])
    second, lines = commonest_levels(view.input(by), MOST_LINES), []
    for value, label in second.scale.levels.items():
        if len(rows := np.flatnonzero(known & (second.values == value))):
            steps = grid(along, rows)
            lines.append(Line(label, {name: steps, by: np.full(len(steps), value)}, rows))
    return Effect(along, second, lines)


def usual_values(view: View, name: str) -> Array:
    """A category's levels, without the rare ones; or steps over a number's middle 80%."""
    one = view.input(name)
    known = ~np.isnan(one.values)
    values, which = np.unique(one.values[known], return_inverse=True)
    if len(values) < 2:
        return values
    if one.scale.levels:
        counts = np.bincount(which, view.cases.count[known])
        return values[counts >= min(_COMMON, max(2, counts.sum() / 50), counts.max() / 2)]
    ends = np.quantile(one.values[known], [0.1, 0.9], method="nearest")
    return steps(one.scale, ends if ends[0] < ends[1] else values, 101)


def entangled(view: View, names: Iterable[str]) -> list[str]:
    """Those that, varied alone, take the prediction far beyond that of any real row."""
    if len(view.input_names) < 2:
        return []
    fitted = _unbounded(view, view.cases.fitted)
    low, high = fitted.min(axis=0), fitted.max(axis=0)
    margin, found = _FAR * (high - low) + 1e-9 * abs(high), []
    for name in names:
        if len(x := usual_values(view, name)) > 1:
            y = _unbounded(view, view.predict({name: x}))
            found += [name] * bool(((y < low - margin) | (y > high + margin)).any())
    return found


def entangled_in_words(names: Sequence[str]) -> str:
    if not names:
        return ""
    return (
        "Some inputs move together, so they can't be read one at a time: varied alone, "
        f"{listed(names)} {'each ' * (len(names) > 1)}would give predictions far beyond those for "
        "any real row."
    )


def _unbounded(view: View, predictions: Array) -> Array:
    """Probabilities as log odds, which show how far out they are."""
    if not view.classes:
        return predictions
    shares = predictions.clip(1e-15, 1 - 1e-15)
    return np.log(shares / (1 - shares))


def splitter(view: View, name: str) -> str | None:
    """The category to draw separate lines for: one that interacts, or the only other input."""
    if len(view.classes) > 2:
        return None  # the classes are the lines
    others = view.input_names if len(view.input_names) == 2 else view.partners(name)
    found = (other for other in view.ranked_inputs if other != name and other in others)
    return next((o for o in found if 1 < len(view.input(o).scale.levels) <= MOST_LINES), None)


def grid(along: Input, rows: Ints) -> Array:
    """Even steps, and the rows' own values, which catch a cycle that the steps would miss."""
    values = along.values[rows]
    if along.scale.levels or not len(values):
        return np.unique(values)
    return np.union1d(
        steps(along.scale, values, _STEPS), values[some(len(values), _MOST_OWN_VALUES)]
    )


def steps(scale: Scale, values: Array, count: int) -> Array:
    low, high = np.nanmin(values), np.nanmax(values)
    return (np.geomspace if scale.log and low > 0 else np.linspace)(low, high, count)


def some(total: int, most: int) -> Ints:
    return np.arange(total) if total <= most else spread_index(total, most)


def rows_to_draw(view: View, rows: Ints, most: int) -> tuple[Ints, str]:
    """At most so many of them, and what they are in words. A rare class gets its full share."""
    if len(rows) <= most:
        return rows, "the rows"
    if not view.classes:
        return rows[some(len(rows), most)], "a sample of the rows"
    by_class = (rows[view.cases.observed[rows] == at] for at in range(len(view.classes)))
    share = max(1, most // len(view.classes))
    kept = np.concatenate([own[some(len(own), share)] for own in by_class])
    return np.sort(kept), f"up to {share:,} rows of each class"


def commonest_levels(one: Input, most: int) -> Input:
    if len(one.scale.levels) <= most:
        return one
    values, counts = np.unique(one.values, return_counts=True)
    kept = np.sort(values[np.argsort(-counts, kind="stable")[:most]]).tolist()
    return replace(one, scale=replace(one.scale, levels={v: one.scale.levels[v] for v in kept}))


def held(view: View, varied: Collection[str]) -> str:
    """Where the other inputs are held, in words."""
    others = [name for name in view.ranked_inputs if name not in varied]
    if len(others) > _MOST_NAMED:
        return HELD_UNNAMED
    return f"At {typical(view, others)}." if others else ""


def typical(view: View, names: Iterable[str]) -> str:
    found = map(view.input, names)
    return ", ".join(f"{one.scale.name} = {written(one.scale, one.typical)}" for one in found)


def written(scale: Scale, value: float, digits: int = 4) -> str:
    """A value as the user would write it."""
    if scale.levels:
        return scale.levels[value]
    if scale.date:
        return str(np.datetime64(round(value * 1440), "m")).replace("T", " ").removesuffix(" 00:00")
    if float(value).is_integer() and abs(value) < 1e15:
        return f"{value:.0f}" if abs(value) < 3000 else f"{value:,.0f}"  # a year has no comma
    text = figure(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text
