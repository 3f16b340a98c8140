"""The fit along one input: with the data and its bands, or as draws from the posterior."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.report.effect import (
    Effect,
    Line,
    effect_of,
    entangled,
    entangled_in_words,
    held,
    rows_to_draw,
    splitter,
)
from betahat.report.plots import canvas
from betahat.report.plots.canvas import BLUE, GREY, MOST_DOTS, Caption, colour, placed, sentences
from betahat.report.view import Scale, View

_MOST_ADJUSTED = 2_000  # each costs a prediction
_DRAWS = 20


def fit(ax: Axes, view: View, inputs: Sequence[str] = ()) -> Caption:
    """Along the first of `inputs`, with a line for each level of the second."""
    found = _chosen(view, inputs)
    note = sentences(
        held(view, found.names), draw_effect(ax, view, found, True), canvas.sampling(view.cases)
    )
    return Caption(f"{outcome(view)} by {' and '.join(found.names)}", note)


def effect(ax: Axes, view: View, inputs: Sequence[str] = ()) -> Caption:
    """As `fit`, without the band for new rows."""
    found = _chosen(view, inputs)
    draw_effect(ax, view, found, False)
    return Caption(" and ".join(found.names), held(view, found.names))


def effects_caption(view: View, names: Sequence[str]) -> Caption:
    """For these inputs' `effect` panels together."""
    total = len(view.input_names)
    shown = len({*names, *filter(None, (splitter(view, name) for name in names))})
    which = "a sample of the rows" if len(view.cases) > _MOST_ADJUSTED else "the rows"
    top = canvas.short(view.classes[-1]) if view.classes else ""
    note = sentences(
        "Each panel varies one input, with the others at their medians or commonest levels.",
        f"Dots are {which}, adjusted to those values." * (not view.classes),
        f"Ticks are {which}, with {top} at the top." if len(view.classes) == 2 else "",
        "Bands and bars are 95% intervals for the fit." * view.has_bands,
        entangled_in_words(entangled(view, names)),
        f"These are {shown} of the {total:,} inputs." * (shown < total),
        canvas.sampling(view.cases),
    )
    return Caption(f"{outcome(view)}, by each input", note)


def draws(ax: Axes, view: View, inputs: Sequence[str] = ()) -> Caption:
    name = (inputs or numeric_inputs(view, 1))[0]
    found = effect_of(view, name)
    scale, (line,) = found.along.scale, found.lines
    x = placed(scale, line.point[name])
    _set_axes(ax, view, found)
    note = _rows(ax, view, found, line, GREY, 0.0)
    ax.plot(x, view.draws(line.point, _DRAWS).T, color=BLUE, linewidth=0.8, alpha=0.45)
    return Caption(f"{_DRAWS} draws from the posterior", sentences(held(view, [name]), note))


def outcome(view: View) -> str:
    name, classes = view.response.name, view.classes
    if len(classes) == 2:
        return f"Probability that {name} is {classes[1]}"
    return f"Probability of each {name}" if classes else name


def numeric_inputs(view: View, count: int) -> list[str]:
    """Those with the largest effects; categories only where there is nothing else."""
    ranked = list(dict.fromkeys([*view.ranked_inputs, *view.input_names[:50]]))[:50]
    return sorted(ranked, key=lambda name: bool(view.input(name).scale.levels))[:count]


def draw_effect(ax: Axes, view: View, found: Effect, new_rows: bool) -> str:
    """Returns how to read it."""
    _set_axes(ax, view, found)
    several, notes = len(found.lines) > 1, dict[str, None]()
    entries: list[tuple[Any, str]] = []
    crowded = _is_raw(view, found) and len(view.cases) > MOST_DOTS and not found.along.scale.levels
    if crowded and not view.classes:
        x, y = found.along.values, view.own_units(view.cases.observed)
        notes[canvas.cloud(ax, placed(found.along.scale, x), placed(view.response, y))] = None
    for at, line in enumerate(found.lines):
        shift = 0.7 * ((at + 0.5) / len(found.lines) - 0.5) * bool(found.along.scale.levels)
        if view.classes or not crowded:
            notes[_rows(ax, view, found, line, colour(at) if several else GREY, shift)] = None
        handles, note = _curves(ax, view, found, line, at, shift, new_rows and not several)
        entries += zip(handles, view.classes if len(view.classes) > 2 else [line.label])
        notes[note] = None
    if view.classes:  # from 0, and up to 1 unless the class is rare
        ax.update_datalim([(0, 0), (0, ax.dataLim.y1 > 0.4)], updatex=False)
        ax.margins(y=0.07)
    if len(entries) > 1:
        title = canvas.with_omissions(view, found.by.scale).name if found.by else view.response.name
        canvas.legend(ax, entries, title, beside=bool(found.along.scale.levels))
    return sentences(*notes)


def _chosen(view: View, inputs: Sequence[str]) -> Effect:
    if len(inputs) > 2 or (len(inputs) == 2 and not view.input(inputs[1]).scale.levels):
        raise BetahatError(
            "this plot takes one input, or an input and then a category to draw a line for each "
            f"level of; for two numbers use {'boundary' if view.classes else 'surface'!r}"
        )
    if len(inputs) == 2 and len(view.classes) > 2:
        raise BetahatError("this plot has a line for each class, so it takes only one input")
    name = (inputs or numeric_inputs(view, 1))[0]
    return effect_of(view, name, inputs[1] if len(inputs) == 2 else splitter(view, name))


def _set_axes(ax: Axes, view: View, found: Effect) -> None:
    canvas.set_axis(ax, "x", canvas.with_omissions(view, found.along.scale), found.along.values)
    if view.classes:
        canvas.set_axis(ax, "y", outcome(view))
        ax.yaxis.set_major_formatter(canvas.percent)
    else:
        canvas.set_axis(ax, "y", view.response, view.own_units(view.cases.observed))


def _is_raw(view: View, found: Effect) -> bool:
    """Whether nothing is held, so that rows can be drawn as they are."""
    return set(view.ranked_inputs) <= set(found.names)


def _rows(ax: Axes, view: View, found: Effect, line: Line, color: str, shift: float) -> str:
    """Where other inputs are held, a row is drawn at its prediction there plus its residual."""
    cases, scale, raw = view.cases, found.along.scale, _is_raw(view, found)
    most = (MOST_DOTS if raw and not view.classes else _MOST_ADJUSTED) // len(found.lines)
    rows, which = rows_to_draw(view, line.rows, most)
    x, y = placed(scale, found.along.values[rows]), cases.observed[rows]
    note = f"Dots are {which}." if len(rows) < len(line.rows) else ""
    if view.classes:
        if len(view.classes) > 2 or scale.levels:
            return ""
        (ticks,) = ax.plot(x, 0.02 + 0.96 * y, "|", transform=ax.get_xaxis_transform())
        ticks.set(color=color, markeredgewidth=0.7, alpha=0.35, rasterized=True)
        return f"Ticks are {which}, with {canvas.short(view.classes[1])} at the top."
    if not raw:
        there = view.predict({name: view.input(name).values[rows] for name in found.names})
        y = y - cases.fitted[rows] + there
        note = f"Dots are {which}, adjusted to those values."
    if scale.levels:
        x = x + shift + np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) / len(found.lines)
    faint: dict[str, Any] = {"alpha": 0.25} if scale.levels else {}
    canvas.dots(ax, x, placed(view.response, view.own_units(y)), color, **faint)
    return note


def _curves(
    ax: Axes, view: View, found: Effect, line: Line, at: int, shift: float, new_rows: bool
) -> tuple[list[Any], str]:
    """The prediction and its bands: one curve, or one for each of three or more classes."""
    scale = found.along.scale
    x = placed(scale, line.point[scale.name]) + shift
    centre = view.predict(line.point)
    centre = centre if view.classes else view.own_units(centre)
    mean = view.interval(line.point, "mean")
    new = view.interval(line.point, "observation") if new_rows and not view.classes else None
    handles, outputs = [], range(len(view.classes)) if len(view.classes) > 2 else [-1]
    for output in outputs:
        color = colour(max(output, at))
        there = x
        if scale.levels and len(outputs) > 1:
            there = x + 0.6 * ((output + 0.5) / len(outputs) - 0.5)
        for ends, strong in ((new, False), (mean, True)):
            if ends:
                _band(ax, scale, there, [_column(view, end, output) for end in ends], color, strong)
        y = _column(view, centre, output)
        look: dict[str, Any] = {"linewidth": 1.1 if _turns(y) > 20 else 2}
        if scale.levels:
            look = {"marker": "o", "linestyle": "", "markersize": 7, "markeredgecolor": "white"}
        handles += ax.plot(there[np.isfinite(y)], y[np.isfinite(y)], color=color, zorder=3, **look)
    return handles, _bands_in_words(bool(mean), bool(new), "bar" if scale.levels else "band")


def _turns(y: Array) -> int:
    with np.errstate(invalid="ignore"):
        return int((np.diff(y[1:]) * np.diff(y[:-1]) < 0).sum())


def _column(view: View, values: Array, output: int) -> Array:
    return values[:, output] if values.ndim > 1 else placed(view.response, values)


def _band(ax: Axes, scale: Scale, x: Array, ends: list[Array], color: str, strong: bool) -> None:
    known = np.isfinite(ends).all(axis=0)
    x, (low, high) = x[known], (end[known] for end in ends)
    if scale.levels:
        ax.vlines(x, low, high, color, linewidth=2.5 if strong else 0.8, zorder=2.5)
    else:
        fill, edge = (color, 0.25 if strong else 0.08), (color, 0 if strong else 0.45)
        ax.fill_between(x, low, high, facecolor=fill, edgecolor=edge, linewidth=0.5)


def _bands_in_words(mean: bool, new: bool, mark: str) -> str:
    if mean and new:
        return f"The inner {mark} is a 95% interval for the mean, and the outer one for a new row."
    if new:
        return f"The {mark} is a 95% interval for a new row."
    return f"{mark.capitalize()}s are 95% intervals for the fit." if mean else ""
