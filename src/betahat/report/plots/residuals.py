"""How a fit misses its rows: predictions, residuals, their distribution, and influence."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from betahat.arrays import Array, Ints
from betahat.errors import BetahatError
from betahat.report.effect import MOST_LEVELS, commonest_levels
from betahat.report.plots import canvas
from betahat.report.plots.canvas import BLUE, ORANGE, Caption, placed, sentences
from betahat.report.view import Scale, View

_TAIL = 300  # rows at each end of a Q-Q plot that are all drawn
_NAMED_ROWS = 3
_FOLDERS = re.compile(r" of .*[/\\]")  # as in "line 7 of data/sales.csv"


def predicted(ax: Axes, view: View) -> Caption:
    cases, scale = view.cases, view.response
    x, y = (placed(scale, view.own_units(values)) for values in (cases.fitted, cases.observed))
    both = np.concatenate([x, y])
    canvas.set_axis(ax, "x", _predicted(view), both)
    canvas.set_axis(ax, "y", replace(scale, name=f"Observed {scale.name}"), both)
    note = canvas.cloud(ax, x, y)
    ends = [y.min(), y.max()]
    ax.plot(ends, ends, color=BLUE, linewidth=1.5)
    return Caption("Observed against predicted", sentences(note, canvas.sampling(cases)))


def residuals(ax: Axes, view: View, inputs: Sequence[str] = ()) -> Caption:
    """Against the predictions, or against one input."""
    if len(inputs) > 1:
        raise BetahatError("residuals are drawn against one input at a time; name one")
    cases = view.cases
    scale, x = _predicted(view), view.own_units(cases.fitted)
    if inputs:
        along = commonest_levels(view.input(inputs[0]), MOST_LEVELS)
        scale, x = canvas.with_omissions(view, along.scale), along.values
    known = np.isfinite(x := placed(scale, x))
    x, misses, counts = x[known], _weighted_residuals(view)[known], cases.count[known]
    weighted = "Weighted residual" if np.ptp(cases.weight) else "Residual"
    canvas.set_axis(ax, "x", scale, x)
    canvas.set_axis(ax, "y", f"{weighted} of {canvas.modelled(view)}")
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) if scale.levels else 0
    note = canvas.cloud(ax, x + jitter, misses)
    ax.axhline(0, **canvas.DASHED)
    if (count := min(20, len(x) // 30)) >= 3 or scale.levels:
        band = np.unique(x, return_inverse=True)[1] if scale.levels else equal_bands(x, count)
        sizes = np.bincount(band, counts)
        centres, means = (np.bincount(band, counts * v) / sizes for v in (x, misses))
        ax.plot(centres, means, "o" if scale.levels else "-", color=BLUE, linewidth=1.8)
        mark = "Each large dot" if scale.levels else "The line"
        note = sentences(f"{mark} is the average residual.", note)
    title = f"Residuals by {inputs[0]}" if inputs else "Residuals"
    return Caption(title, sentences(note, canvas.sampling(cases)))


def qq(ax: Axes, view: View) -> Caption:
    """Against normal quantiles at (rank − ½) / n. The band is pointwise, from the beta law."""
    from scipy import special

    values, counts, name = _weighted_residuals(view), view.cases.count, "Standardised residual"
    if view.has_influence and np.isfinite(view.influence.studentized).any():
        values, name = view.influence.studentized, "Studentized residual"
    else:
        values = values / (np.sqrt(np.average(values**2, weights=counts)) or 1)
    known = np.flatnonzero(np.isfinite(values))
    order = known[np.argsort(values[known])]
    ranks = np.cumsum(counts[order]) - (counts[order] - 1) / 2
    n, kept = counts[order].sum(), np.arange(len(order))
    if len(order) > 6 * _TAIL:  # in the middle, the dots lie on top of each other
        middle = special.ndtr(np.linspace(-5, 5, 4 * _TAIL)) * (len(order) - 1)
        kept = np.unique(np.r_[kept[:_TAIL], middle.astype(int), kept[-_TAIL:]])
    ranks = ranks[kept]
    expected = special.ndtri((ranks - 0.5) / n)
    ends = (special.ndtri(special.betaincinv(ranks, n + 1 - ranks, p)) for p in (0.025, 0.975))
    canvas.set_axis(ax, "x", "Expected of normal noise")
    canvas.set_axis(ax, "y", name)
    ax.fill_between(expected, *ends, color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=BLUE, linewidth=1.2)
    canvas.dots(ax, expected, values[order[kept]], alpha=0.7, zorder=3)
    note = "Normal noise would put a dot inside the band 95% of the time."
    return Caption("Normal Q-Q plot", sentences(note, canvas.sampling(view.cases)))


def influence(ax: Axes, view: View) -> Caption:
    found, cases = view.influence, view.cases
    canvas.set_axis(ax, "x", "Leverage")
    canvas.set_axis(ax, "y", "Studentized residual")
    note = canvas.cloud(ax, found.leverage, found.studentized)
    ax.axhline(0, **canvas.DASHED)
    distances = np.where(np.isfinite(found.studentized), found.cooks_distance, np.nan)
    worst = [row for row in np.argsort(-distances)[:_NAMED_ROWS] if distances[row] > 0]
    entries = []
    for row, marker in zip(worst, "osD"):
        at = found.leverage[row], found.studentized[row]
        mark = ax.scatter(*at, s=42, marker=marker, color=ORANGE, edgecolors="white", zorder=3)
        entries.append((mark, f"{distances[row]:.2g}: {_FOLDERS.sub(' of ', cases.place(row))}"))
    canvas.legend(ax, entries, "Largest Cook's distances")
    if exact := int(np.isnan(distances).sum()):
        note = sentences(note, f"Not shown: {exact:,} that the fit must pass through.")
    return Caption("Influence of each row", sentences(note, canvas.sampling(cases)))


def equal_bands(values: Array, count: int) -> Ints:
    """Each value's band, of up to `count` with about as many rows each. None is empty."""
    edges = np.unique(np.quantile(values, np.arange(1, count) / count))
    band = np.searchsorted(edges, values)
    return (np.cumsum(np.bincount(band) > 0) - 1)[band]


def _predicted(view: View) -> Scale:
    return replace(view.response, name=f"Predicted {view.response.name}")


def _weighted_residuals(view: View) -> Array:
    cases = view.cases
    return (cases.observed - cases.fitted) * np.sqrt(cases.weight)
