"""A fit as it went on: a solver's steps, and an online model's error."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from betahat.report.plots import canvas
from betahat.report.plots.canvas import BLUE, Caption
from betahat.report.text import figure
from betahat.report.view import Scale, Trace, View


def convergence(ax: Axes, view: View) -> Caption:
    objective, optimality = view.history
    _trace(ax, optimality, Scale("Step"))
    first, last = (figure(value, 6) for value in objective.values[[0, -1]])
    steps = int(objective.steps[-1])
    note = f"The objective went from {first} to {last} in {steps:,} step{'s' * (steps != 1)}."
    return Caption("Convergence", note)


def running_error(ax: Axes, view: View) -> Caption:
    assert view.running_error is not None
    _trace(ax, view.running_error, Scale("Rows learnt", log=True))
    return Caption("Running error", "Each row was predicted before it was learnt.")


def _trace(ax: Axes, trace: Trace, across: Scale) -> None:
    """On a log axis if it spans enough. An exact 0 at the end then falls off the bottom."""
    canvas.set_axis(ax, "x", across, trace.steps)
    canvas.set_axis(ax, "y", Scale(trace.name, log=True), trace.values[trace.values > 0])
    values = np.where(np.isfinite(trace.values), trace.values, np.nan)
    ax.plot(trace.steps, values, "o-" if len(values) < 30 else "-", color=BLUE, markersize=4)
