"""The pictures of `compare` and `curve`."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from betahat.report.plots import canvas
from betahat.report.plots.canvas import BLUE, GREEN, GREY, ORANGE, PALETTE, Caption
from betahat.report.plots.estimates import error_curve, mark_choice
from betahat.report.text import figure, setting_value
from betahat.report.view import Scale

_PARTS = {
    "train_error": ("training error", GREY, "-"),
    "bias2_plus_noise": ("bias² + noise", GREEN, "--"),
    "bias2": ("bias²", GREEN, "--"),
    "variance": ("variance", PALETTE[3], "--"),
    "noise": ("noise", GREY, ":"),
}


def comparison(columns: Mapping[str, Any], response: str, loss: str, ax: Any) -> Figure:
    """The bars are paired: what decides between models is their difference on the same rows."""
    names, errors = list(map(str, columns["model"])), np.asarray(columns["error"])
    margins, y = 2 * np.nan_to_num(columns["difference_se"]), np.arange(len(names))
    ax = canvas.one_axes(ax, (canvas.SIZE[0], 1.8 + 0.36 * len(names)))
    canvas.set_axis(ax, "x", Scale(f"Held-out {loss} of {response}", log=True), errors)
    canvas.set_names(ax, "y", names)
    ax.axvline(errors[0], **canvas.DASHED)
    ax.hlines(y, np.maximum(errors - margins, errors[0] / 2), errors + margins, BLUE, linewidth=1.8)
    ax.scatter(errors, y, color=[ORANGE, *[BLUE] * (len(y) - 1)], zorder=3)
    canvas.write_values(ax, errors, errors + margins)
    note = (
        "A bar is two standard errors of the difference from the best. If it crosses the dashed "
        "line, these data can't tell the two apart."
    )
    return canvas.captioned(ax, Caption("Models, best first", note))


def error_curves(columns: Mapping[str, Any], setting: str, best: int, loss: str, ax: Any) -> Figure:
    ax, values = canvas.one_axes(ax), list(columns["value"])
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        x = np.array(values)
        steps = np.diff(np.sort(x))
        canvas.set_axis(ax, "x", Scale(setting, log=len(x) > 2 and steps[-1] > 4 * steps[0]), x)
    else:
        x = np.arange(len(values))
        canvas.set_axis(ax, "x", Scale(setting, dict(zip(x.tolist(), map(str, values)))))
    order, test = np.argsort(x), np.asarray(columns["test_error"])
    canvas.set_axis(ax, "y", loss.capitalize())
    line = error_curve(ax, x[order], test[order], columns["test_error_se"][order], BLUE)
    entries = [(line, "test error")]
    for key, (name, color, style) in _PARTS.items():
        if key in columns and not (key == "bias2_plus_noise" and "bias2" in columns):
            (line,) = ax.plot(x[order], columns[key][order], style, color=color, linewidth=1.6)
            entries.append((line, name))
    chosen = setting_value(values[best])
    entries.append((mark_choice(ax, x[best], test[best], ORANGE), f"best: {chosen}"))
    # An overfitted model's error can be thousands of times the rest, and would flatten them.
    ceiling = max(1.75 * np.nanmax(columns["train_error"]), 3 * test[best])
    ax.set_ylim(0, min(ax.get_ylim()[1], ceiling) or None)
    canvas.legend(ax, entries)
    note = "The band is one standard error each way."
    if beyond := int((test > ceiling).sum()):
        note += f" Test errors off the top: {beyond}, up to {figure(np.nanmax(test), 3)}."
    return canvas.captioned(ax, Caption(f"Error by {setting}", note))
