"""The fit over two inputs: a surface for a number, and decision boundaries for classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError
from betahat.report.effect import held, rows_to_draw, steps, written
from betahat.report.plots import canvas
from betahat.report.plots.canvas import AS_TEXT, Caption, colour, placed, sentences
from betahat.report.plots.curves import numeric_inputs
from betahat.report.view import View

_MOST_DOTS = 1_500


def surface(ax: Axes, view: View, inputs: Sequence[str] = ()) -> Caption:
    names = _pair(view, inputs)
    x, y, fitted = _plane(ax, view, names, 80)
    rows, which = rows_to_draw(view, np.arange(len(view.cases)), _MOST_DOTS)
    note = held(view, names)
    heights = np.ma.masked_invalid(view.own_units(fitted))
    observed = view.own_units(view.cases.observed[rows])
    low, high = heights.min(), heights.max()
    locator = ticker.MaxNLocator(12)
    if view.response.log and 0 < 30 * low < high:
        locator = ticker.LogLocator(subs=(1, 2, 5), numticks=30)  # type: ignore[assignment]
    levels = np.asarray(locator.tick_values(*locator.nonsingular(low, high)))
    levels = levels[max(0, levels.searchsorted(low) - 1) : levels.searchsorted(high, "right") + 1]
    shading: dict[str, Any] = {
        "cmap": "viridis",
        "norm": colors.BoundaryNorm(levels, 256, clip=True),
    }
    filled = ax.contourf(x, y, heights, levels, **shading)
    ax.contour(x, y, heights, levels, colors="white", linewidths=0.4, alpha=0.5, linestyles="-")
    bar = ax.figure.colorbar(filled, ax=ax, pad=0.02, aspect=28)
    bar.set_label(canvas.short(view.response.name, 40), **AS_TEXT)
    ticks = levels[::2].tolist()
    labels = [written(view.response, v) if view.response.date else canvas.tick(v) for v in ticks]
    bar.set_ticks(ticks, labels=labels, size=9)
    bar.minorticks_off()
    bar.outline.set_visible(False)
    across, up = _places(view, names, rows)
    look = {"s": 20 if len(rows) < 500 else 8, "edgecolors": "white", "linewidths": 0.5}
    fill = {"color": "#222"} if note else {"c": observed, **shading}
    ax.scatter(across, up, clip_on=False, rasterized=len(rows) > 1000, **look, **fill)  # type: ignore[arg-type]
    dots = f"Dots are {which}{'' if note else ', coloured by what was observed'}."
    return Caption(f"{view.response.name} by {' and '.join(names)}", sentences(note, dots))


def boundary(ax: Axes, view: View, inputs: Sequence[str] = ()) -> Caption:
    names = _pair(view, inputs)
    x, y, chances = _plane(ax, view, names, 160)
    tints = np.array([colors.to_rgb(colour(at)) for at in range(len(view.classes))])
    chances = np.nan_to_num(chances)
    second, best = np.moveaxis(np.sort(chances, axis=-1)[..., -2:], -1, 0)
    likeliest = chances.argmax(axis=-1)
    shade = np.dstack([tints[likeliest], 0.03 + 0.22 * (best - second)])
    ax.pcolormesh(x, y, shade, shading="nearest", rasterized=True, zorder=0.8)
    for at in np.unique(likeliest)[1:]:
        lead = chances[..., at] - np.where(likeliest == at, second, best)
        ax.contour(x, y, lead, [0], colors="#333F4B", linewidths=1)
    rows, which = rows_to_draw(view, np.arange(len(view.cases)), _MOST_DOTS)
    seen = view.cases.observed[rows].astype(int)
    canvas.dots(ax, *_places(view, names, rows), tints[seen], alpha=0.8, clip_on=False)
    keys = (Line2D([], [], marker="o", linestyle="", markersize=5, color=tint) for tint in tints)
    canvas.legend(ax, list(zip(keys, view.classes)), view.response.name, beside=True)
    note = f"The shade is deeper where the model is surer. Dots are {which}."
    note = sentences(held(view, names), note)
    return Caption(f"The likeliest {view.response.name} by {' and '.join(names)}", note)


def _pair(view: View, inputs: Sequence[str]) -> list[str]:
    names = list(inputs) or sorted(numeric_inputs(view, 2), key=view.input_names.index)
    found = [view.input(name) for name in set(names)]
    if len(found) != 2 or any(
        one.scale.levels or not np.nanmax(one.values) > np.nanmin(one.values) for one in found
    ):
        raise BetahatError(
            "this plot needs two numeric inputs, each with more than two values in the data; for "
            "a category use 'fit'"
        )
    return names


def _plane(ax: Axes, view: View, names: list[str], count: int) -> tuple[Array, Array, Array]:
    """Sets the axes. Returns the steps along each, and the predictions, a row for each y."""
    first, second = map(view.input, names)
    x, y = (steps(one.scale, one.values, count) for one in (first, second))
    canvas.set_axis(ax, "x", first.scale, x)
    canvas.set_axis(ax, "y", second.scale, y)
    ax.grid(False)
    fitted = view.predict({names[0]: np.tile(x, count), names[1]: np.repeat(y, count)})
    shaped = fitted.reshape(count, count, *fitted.shape[1:])
    return placed(first.scale, x), placed(second.scale, y), shaped


def _places(view: View, names: list[str], rows: Ints) -> tuple[Array, Array]:
    x, y = (placed(one.scale, one.values[rows]) for one in map(view.input, names))
    return x, y
