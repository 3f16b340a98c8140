"""A fit as it went on: a solver's steps, and an online model's error."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from betahat.report.plots import canvas
from betahat.report.plots.canvas import BLUE, GREY, Caption
from betahat.report.text import figure
from betahat.report.view import Scale, View


def convergence(ax: Axes, view: View) -> Caption:
    objective, distance = (np.asarray(view.history[key]) for key in ("objective", "optimality"))
    steps = np.arange(len(distance), dtype=float)
    canvas.set_axis(ax, "x", "Step", steps)
    canvas.set_axis(ax, "y", Scale("Optimality measure", log=True), distance[distance > 0])
    ax.plot(steps, distance, "o-" if len(steps) < 30 else "-", color=BLUE, markersize=4)
    first, last = (figure(value, 6) for value in objective[[0, -1]])
    note = f"The measure is 0 at the optimum. The objective went from {first} to {last}."
    return Caption("Convergence", note)


def running_error(ax: Axes, view: View) -> Caption:
    rows, recent, running = (np.asarray(view.history[k]) for k in ("rows", "error", "running"))
    canvas.set_axis(ax, "x", "Rows learnt", rows)
    canvas.set_axis(ax, "y", Scale(canvas.loss_name(view).capitalize(), log=True), running)
    entries = [
        (ax.plot(rows, running, color=BLUE, linewidth=2, zorder=3)[0], "over all rows so far"),
        (ax.plot(rows, recent, color=GREY, linewidth=0.7, alpha=0.6)[0], "in each stretch"),
    ]
    if ax.get_yscale() == "log":  # a stretch of a row or two can be right by luck
        ax.set_ylim(bottom=max(ax.get_ylim()[0], np.median(recent[-10:]) / 10))
    canvas.legend(ax, entries)
    return Caption("Running error", "Each row was predicted before it was learnt.")
