"""Coefficients: as fitted, and along the path that a tuned model chose from."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from betahat.arrays import Array, Ints, as_dense
from betahat.errors import BetahatError
from betahat.report.plots import canvas
from betahat.report.plots.canvas import BLUE, DASHED, GREY, ORANGE, Caption, colour, sentences
from betahat.report.text import setting_value
from betahat.report.view import Scale, View

MOST_TERMS = 24
_MOST_NAMED_PATHS = 10
_MOST_PATHS = 300
_PER_DEVIATION = "per standard deviation"
_TWO_VALUES = "A column of two values, such as a level, keeps its own unit."


def coefficients(ax: Axes, view: View, standardize: bool = False) -> Caption:
    overview, n_columns = view.summary.overview, len(view.column_names)
    table, names = overview.coefficients, list(view.column_names)
    outputs = table.get("class", table.get("response", [None]))
    outputs = list(dict.fromkeys(outputs))
    scale = _spreads(view) if standardize else 1.0
    estimate, lower, upper = (
        np.reshape(table[key], (len(outputs), -1))[:, -n_columns:] * scale
        for key in ("estimate", "lower", "upper")
    )
    if "response" in table:
        outputs = [None]
        estimate, lower, upper = (values[[view.output]] for values in (estimate, lower, upper))
    terms, note = _largest(estimate, upper - estimate, standardize)
    shown = [at for at in range(len(outputs)) if np.nan_to_num(estimate[at]).any()] or [0]
    what = "log odds" if view.classes else canvas.modelled(view)
    canvas.set_axis(ax, "x", f"Change in {what} {_PER_DEVIATION if standardize else 'per unit'}")
    canvas.set_names(ax, "y", [names[term] for term in terms])
    ax.axvline(0, **DASHED)
    entries = []
    for place, at in enumerate(shown):
        y = np.arange(len(terms)) + 0.7 * ((place + 0.5) / len(shown) - 0.5)
        ax.hlines(y, lower[at, terms], upper[at, terms], colour(at), linewidth=1.8)
        (mark,) = ax.plot(estimate[at, terms], y, "o", color=colour(at), markersize=5.5)
        entries.append((mark, str(outputs[at])))
    if len(outputs) > 1:
        canvas.legend(ax, entries, view.response.name, beside=True)
    else:
        canvas.write_values(ax, estimate[0, terms], upper[0, terms])
    bars = "Bars are 95% intervals." if np.isfinite(lower).any() else ""
    return Caption("Coefficients", sentences(bars, note, _TWO_VALUES * standardize))


def path(ax: Axes, view: View, standardize: bool = False) -> Caption:
    found, names = view.path, view.column_names
    # Only the columns that are ever used are made dense: a sparse path can be very wide.
    sizes = np.ravel(as_dense(abs(found.stored).max(axis=0)))
    scale = np.resize(_spreads(view), len(sizes)) if standardize else np.ones(len(sizes))
    chosen = abs(as_dense(found.stored[[found.chosen]])[0])
    order = np.lexsort((-sizes * scale, -chosen * scale))
    used = order[sizes[order] > 0][:_MOST_PATHS]
    lines = as_dense(found.stored[:, used]) * scale[used]
    x = _setting_axis(ax, found)
    canvas.set_axis(ax, "y", f"Coefficient {_PER_DEVIATION if standardize else 'per unit'}")
    ax.plot(x, lines[:, _MOST_NAMED_PATHS:], color=GREY, linewidth=0.6, alpha=0.35)
    entries = []
    for at, position in enumerate(used[:_MOST_NAMED_PATHS].tolist()):
        output, column = divmod(position, len(names))
        of = f" ({view.classes[output]})" if len(sizes) > len(names) else ""
        (line,) = ax.plot(x, lines[:, at], color=colour(at), linewidth=1.6)
        entries.append((line, names[column] + of))
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.axvline(x[found.chosen], **DASHED)
    canvas.legend(ax, entries)
    more = "Those largest there are named." * (len(used) > _MOST_NAMED_PATHS)
    if (total := np.count_nonzero(sizes)) > len(used):
        more += f" Of {total:,} paths, {len(used)} are drawn."
    value = setting_value(found.values[found.chosen])
    note = f"The dashed line is the {found.setting} chosen, {value}."
    return Caption("Coefficient paths", sentences(note, more, _TWO_VALUES * standardize))


def cv(ax: Axes, view: View) -> Caption:
    found = view.path
    x, held_out = _setting_axis(ax, found), bool(np.isfinite(found.score_errors).any())
    scores = np.where(np.isfinite(found.scores), found.scores, np.nan)
    height = Scale(
        f"Held-out {canvas.loss_name(view)}" if held_out else found.criterion, log=held_out
    )
    canvas.set_axis(ax, "y", height, scores)
    error_curve(ax, x, scores, found.score_errors, BLUE)
    marks: list[tuple[int, str, Any]] = [(found.chosen, "chosen", ORANGE)]
    if found.simplest_within_error not in (None, found.chosen):
        marks.append(
            (found.simplest_within_error, "simplest within 1 SE", ax.xaxis.label.get_color())
        )
    entries = [
        (mark_choice(ax, x[at], scores[at], color), f"{name}: {setting_value(found.values[at])}")
        for at, name, color in marks
    ]
    canvas.legend(ax, entries)
    band = "The band is one standard error (SE) each way." if held_out else ""
    return Caption(f"Choosing the {found.setting}", sentences(f"By {found.criterion}.", band))


def error_curve(ax: Axes, x: Array, scores: Array, errors: Array, color: str) -> Any:
    lower = scores - errors
    if ax.get_yscale() == "log":
        lower = np.maximum(lower, np.nanmin(scores) / 2)
    ax.fill_between(x, lower, scores + errors, color=color, alpha=0.15, linewidth=0)
    return ax.plot(x, scores, "o-" if len(x) < 30 else "-", color=color, markersize=4, lw=2)[0]


def mark_choice(ax: Axes, x: float, y: float, color: Any) -> Any:
    return ax.scatter(x, y, s=90, facecolors="none", edgecolors=color, linewidths=1.8, zorder=4)


def _setting_axis(ax: Axes, found: Any) -> Array:
    """The simplest model is on the left."""
    x, name = np.asarray(found.values), f"{found.setting} (richer models to the right)"
    canvas.set_axis(ax, "x", Scale(name, log=x.dtype.kind == "f"), x)
    ax.xaxis.set_inverted(bool(x[0] > x[-1]))
    return x


def _largest(estimates: Array, margins: Array, comparable: bool) -> tuple[Ints, str]:
    """The terms to show, in the model's order, and what was left out."""
    sizes = abs(np.nan_to_num(estimates))
    present = np.flatnonzero(sizes.any(axis=0) | (margins > 0).any(axis=0))
    if not len(present):
        present = np.arange(min(sizes.shape[1], MOST_TERMS))
    zeros = sizes.shape[1] - len(present)
    note = f"Not shown: {zeros:,} that {'is' if zeros == 1 else 'are'} 0." if zeros else ""
    if len(present) <= MOST_TERMS:
        return present, note
    by_margin = not comparable and bool((margins > 0).any())
    if by_margin:
        sizes = sizes / np.where(margins > 0, margins, np.inf)
    kept = np.argsort(-sizes.max(axis=0), kind="stable")[:MOST_TERMS]
    which = f"The {MOST_TERMS} {'clearest' if by_margin else 'largest'} of {len(present):,}."
    return np.sort(kept), sentences(which, note)


def _spreads(view: View) -> Array:
    if view.spreads is None:
        raise BetahatError(
            "standardize=True can't be used with this fit's powers or products; use 'effects'"
        )
    return view.spreads
