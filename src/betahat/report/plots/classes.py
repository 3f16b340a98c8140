"""How good predicted probabilities are: at ranking rows, and as probabilities."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from betahat.arrays import Array, Mask
from betahat.errors import BetahatError
from betahat.report.plots import canvas
from betahat.report.plots.canvas import Caption, colour, sentences
from betahat.report.plots.residuals import equal_bands
from betahat.report.view import View

_Z = 1.96
_CORNERS = 1_000


def roc(ax: Axes, view: View) -> Caption:
    mass, entries = view.cases.weight * view.cases.count, []
    _square(ax, "False positive rate", "True positive rate")
    for at, (label, chances, actual) in enumerate(_each_class(view)):
        if actual.all() or not actual.any():
            continue
        order = np.argsort(-chances)
        last_of_ties = np.r_[np.flatnonzero(np.diff(chances[order])), len(order) - 1]
        x, y = (
            np.r_[0, np.cumsum((mass * side)[order])[last_of_ties]] for side in (~actual, actual)
        )
        x, y = x / x[-1], y / y[-1]
        kept = np.unique(np.searchsorted(x + y, np.linspace(0, 2, _CORNERS)))
        kept = np.union1d(kept, (kept - 1).clip(min=0))
        (line,) = ax.plot(x[kept], y[kept], color=colour(at), linewidth=1.8)
        entries.append((line, f"{canvas.short(label, 20)}: AUC {np.trapezoid(y, x):.3f}"))
    if not entries:
        raise BetahatError("a ROC curve needs rows of two classes, and these are all of one")
    canvas.legend(ax, entries, view.response.name, loc="lower right")
    return Caption("ROC curve", _note(view, "The dashed line is guessing."))


def calibration(ax: Axes, view: View) -> Caption:
    """Bars are Wilson's intervals, on Kish's effective number of rows."""
    cases, entries, top = view.cases, [], 0.0
    mass = cases.weight * cases.count
    _square(ax, "Predicted probability", "Share observed")
    for at, (label, chances, actual) in enumerate(_each_class(view)):
        band = equal_bands(chances, int(np.clip(len(chances) // 25, 3, 10)))
        total = np.bincount(band, mass)
        said, seen = (np.bincount(band, mass * values) / total for values in (chances, actual))
        n = total**2 / np.bincount(band, mass * cases.weight)
        centre = (seen + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
        margin = _Z * np.sqrt((seen * (1 - seen)).clip(0) / n + (_Z / 2 / n) ** 2) / (1 + _Z**2 / n)
        ax.vlines(said, centre - margin, centre + margin, colour(at), linewidth=1, alpha=0.6)
        (line,) = ax.plot(said, seen, "o-", color=colour(at), linewidth=1.2, markersize=5)
        entries.append((line, label))
        top = max(top, said.max(), (centre + margin).max())
    if top < 0.5:  # a rare class
        ax.set(xlim=(-0.02 * top, 1.05 * top), ylim=(-0.02 * top, 1.05 * top))
    canvas.legend(ax, entries, view.response.name, loc="upper left")
    note = "Rows are grouped by their predicted probability. Bars are 95% intervals."
    return Caption("Calibration", _note(view, note))


def _each_class(view: View) -> Iterator[tuple[str, Array, Mask]]:
    """The modelled class of two; or each of more, against the rest."""
    count = min(len(view.classes), len(canvas.PALETTE))
    for at in range(count == 2, count):
        yield view.classes[at], view.cases.fitted[:, at], view.cases.observed == at


def _note(view: View, note: str) -> str:
    many = len(view.classes) > len(canvas.PALETTE)
    which = f"Each of the first {len(canvas.PALETTE)} classes" if many else "Each class"
    against = f"{which} is set against the rest." if len(view.classes) > 2 else ""
    return sentences(against, note, canvas.sampling(view.cases))


def _square(ax: Axes, x: str, y: str) -> None:
    for which, name, axis in (("x", x, ax.xaxis), ("y", y, ax.yaxis)):
        canvas.set_axis(ax, which, name)
        axis.set_major_formatter(canvas.percent)
    ax.plot([0, 1], [0, 1], **canvas.DASHED)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
