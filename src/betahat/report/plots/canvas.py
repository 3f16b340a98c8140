"""What all plots share: the figure, the look, users' text, and axes in users' units.

Everything is set on the artists themselves, so Matplotlib's global settings are never touched.
"""

from __future__ import annotations

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib import colors, dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.report.text import figure, printable
from betahat.report.view import Cases, Scale, View

# After Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#7B4FA3", "#8C613C", "#8F9A1B", "#333F4B", "#B2182B", "#7FC9B5"),
)
BLUE, ORANGE, GREEN = PALETTE[:3]
GREY = "#6b7580"
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3))}
MOST_DOTS = 5_000
SIZE = (6.4, 4.4)
_MOST_INSIDE = 5  # entries of a legend; a longer one stands beside the axes
_TITLE = {"fontsize": 11, "fontweight": "bold", **AS_TEXT}
_NOTE = {"fontsize": 8.5, "color": GREY, **AS_TEXT}
_CELLS = (170, 110)
_SHADES = colors.LinearSegmentedColormap.from_list("shades", ["#c3c9d0", "#3b4650"])
_WORTH_A_LOG = 10  # the largest value over the smallest


@dataclass(frozen=True)
class Caption:
    """Set around the axes in a figure, and as text on a page."""

    title: str
    note: str = ""


class Picture(Figure):
    """A figure that pyplot doesn't hold, so none is ever left open."""

    def show(self, warn: bool = True) -> None:
        """Open a window, through pyplot."""
        from matplotlib import pyplot

        pyplot.figure(FigureClass=lambda *_, **__: self)  # type: ignore[arg-type]
        pyplot.show()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """For notebooks, at twice the screen's resolution."""
        self.savefig(image := io.BytesIO(), format="png", dpi=200)
        return image.getvalue(), {"width": round(100 * self.get_figwidth())}


def new_axes(count: int = 1, size: tuple[float, float] = SIZE) -> list[Axes]:
    """On a new figure. Several share their vertical axis."""
    columns = count if count < 4 else 2 if count == 4 else 3
    rows = -(-count // columns)
    if count > 1:
        size = (0.5 + 3.3 * columns, 0.5 + 2.8 * rows)
    grid = Picture(size, layout="constrained").subplots(rows, columns, sharey=True, squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    return [styled(ax) for ax in grid.flat[:count]]


def given_axes(ax: Any) -> list[Axes]:
    found = list(np.ravel(np.array(ax, object)))
    if not found or not all(isinstance(one, Axes) for one in found):
        raise BetahatError(f"ax must be Matplotlib axes, not a {type(ax).__name__}")
    return list(map(styled, found))


def one_axes(ax: Any, size: tuple[float, float] = SIZE) -> Axes:
    return (new_axes(1, size) if ax is None else given_axes(ax))[0]


def styled(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set(color=GREY, linewidth=0.6)
    ax.tick_params(which="both", color=GREY, width=0.6, labelsize=9)
    ax.grid(True, color=GREY, alpha=0.15, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def captioned(ax: Axes, caption: Caption) -> Figure:
    """Returns the whole figure. The note goes below, so that `set_title` can't collide with it."""
    title = textwrap.fill(short(caption.title, 120), max(16, int(12.5 * _inches(ax))))
    ax.set_title(title, **_TITLE)
    note = textwrap.fill(printable(caption.note), max(20, int(16 * _inches(ax))))
    below: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points", "va": "top"}
    ax.annotate(note, (0.5, 0), (0, -5), ha="center", **below, **_NOTE)
    return ax.figure.figure


def headed(whole: Figure, caption: Caption) -> Figure:
    """For a figure of several panels."""
    whole.suptitle(short(caption.title, 64), **_TITLE)
    note = textwrap.fill(printable(caption.note), int(15 * whole.get_figwidth()))
    whole.supxlabel(note, **_NOTE)
    return whole


def short(text: str, most: int = 32) -> str:
    """Both ends are kept, since names often differ only at one of them."""
    text, half = printable(text), most // 2
    return text if len(text) <= most else f"{text[: most - half - 1]}…{text[-half:]}"


def colour(position: int) -> str:
    return PALETTE[position % len(PALETTE)]


def legend(
    ax: Axes, entries: Sequence[tuple[Any, str]], title: str = "", beside: bool = False, **more: Any
) -> None:
    """The labels are put in afterwards, since Matplotlib hides one that starts with "_"."""
    if not entries:
        return
    if len(entries) > len(PALETTE):  # the colours repeat from here on
        title, entries = f"first {len(PALETTE)} of {len(entries):,}", entries[: len(PALETTE)]
    look: dict[str, Any] = {
        "fontsize": 8.5,
        "edgecolor": "#d9dee3",
        "framealpha": 0.85,
        "labelspacing": 0.3,
    }
    look |= {"alignment": "left", "handlelength": 1.2, "handletextpad": 0.5}
    if beside := beside or len(entries) > _MOST_INSIDE:
        more = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2}
        more |= {"fontsize": 8, "frameon": False}
    box = ax.legend([handle for handle, _ in entries], ["-"] * len(entries), **look | more)
    for text, (_, label) in zip(box.get_texts(), entries):
        text.set(text=short(label, 22 if beside else 36), **AS_TEXT)
    if title:
        box.set_title(short(title))
        box.get_title().set(size=8.5, weight="bold", **AS_TEXT)


def set_axis(ax: Axes, which: str, scale: Scale | str, values: Array | None = None) -> None:
    """Name the "x" or "y" axis and choose its ticks, before anything is drawn on it."""
    scale = Scale(scale) if isinstance(scale, str) else scale
    axis = getattr(ax, f"{which}axis")
    name = textwrap.fill(
        short(scale.name, 76), 40 if which == "y" else max(30, int(9 * _inches(ax)))
    )
    axis.set_label_text(name, fontsize=10, **AS_TEXT)
    if scale.levels:
        set_names(ax, which, list(scale.levels.values()))
    elif scale.date:
        axis.axis_date()
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif scale.log and values is not None and (decades := _decades(values)) > 0:
        ax.set(**{f"{which}scale": "log"})
        steps = (1, 2, 5) if decades < 2 else (1, 3) if decades < 3 else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=7))
        axis.set_major_formatter(lambda value, _: tick(value))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        bins = int(np.clip(1.7 * _inches(ax), 3, 8)) if which == "x" else 7
        whole = values is not None and not (np.nan_to_num(values[:1000]) % 1).any()
        axis.set_major_locator(ticker.MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole))
        axis.set_major_formatter(_Ticks())


def with_omissions(view: View, scale: Scale) -> Scale:
    shown, total = len(scale.levels), len(view.input(scale.name).scale.levels)
    return replace(scale, name=scale.name + f" ({shown} commonest of {total:,})" * (shown < total))


def set_names(ax: Axes, which: str, names: Sequence[str]) -> None:
    """Ticks at 0, 1, ... with these labels."""
    labels = [short(name, 18 if which == "x" else 30) for name in names]
    crowded = which == "x" and len(labels) * max(map(len, labels)) > 9 * _inches(ax)
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis = getattr(ax, f"{which}axis")
    axis.set_ticks(range(len(labels)), labels, **slant, **AS_TEXT)
    axis.grid(False)
    ends = (-0.6, len(labels) - 0.4)
    ax.set(**{f"{which}lim": ends if which == "x" else ends[::-1]})


def placed(scale: Scale, values: Array) -> Array:
    """Where values stand on their axis. A level that is not shown has no place."""
    if scale.levels:
        known = np.fromiter(scale.levels, float)
        positions = np.searchsorted(known, values).clip(max=len(known) - 1)
        return np.where(known[positions] == values, positions, np.nan)
    return values + dates.date2num(np.datetime64(0, "D")) if scale.date else values


def cloud(ax: Axes, x: Array, y: Array, color: Any = GREY) -> str:
    """Dots; or for many, cells shaded by the log of their count, in which a lone row still shows.

    Returns what a caption must say of that.
    """
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) <= MOST_DOTS:
        dots(ax, x, y, color)
        return ""
    (across, x_edges), (up, y_edges) = map(_cells, (ax.xaxis, ax.yaxis), (x, y), _CELLS)
    counts = np.bincount(up * _CELLS[0] + across, minlength=np.prod(_CELLS))
    mesh = ax.pcolormesh(
        x_edges,
        y_edges,
        np.ma.masked_equal(counts.reshape(_CELLS[::-1]), 0),
        cmap=_SHADES,
        norm=colors.LogNorm(1, max(2, counts.max())),
        rasterized=True,
        zorder=0.8,
    )
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    return f"Darker cells hold more of the {len(x):,} rows."


def dots(ax: Axes, x: Array, y: Array, color: Any = GREY, **more: Any) -> Any:
    """Smaller and fainter, the more there are."""
    size, alpha = (np.interp(len(x), [50, 500, 5000], by) for by in ([22, 11, 4], [0.7, 0.45, 0.3]))
    look: dict[str, Any] = {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": len(x) > 1000}
    return ax.scatter(x, y, color=color, **look | more)


def write_values(ax: Axes, values: Array, ends: Array) -> None:
    """To the right of horizontal bars, where a small value would otherwise look like 0."""
    for y, (value, end) in enumerate(zip(values, np.fmax(values, ends))):
        text = figure(value, 3).replace("-", "−")
        label = ax.annotate(text, (end, y), (6, 0), textcoords="offset points", va="center", size=8)
        label.set_bbox({"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1})
    transform = ax.xaxis.get_transform()
    low, high = transform.transform(ax.get_xlim())
    ax.set_xlim(right=transform.inverted().transform([high + 0.14 * (high - low)])[0])


def sampling(cases: Cases) -> str:
    total = cases.sampled_from
    return f"From {len(cases):,} rows spread over all {total:,}." if total else ""


def modelled(view: View) -> str:
    """The response on the model's scale: log(y), where `view.response` is y."""
    overview = view.summary.overview
    return overview.response if overview.formula else view.response.name


def loss_name(view: View) -> str:
    return "log loss" if view.classes else "mean squared error"


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


class _Ticks(ticker.ScalarFormatter):
    """Plain numbers with thousands marks, but none in a year. Extreme ones keep their exponent."""

    def __init__(self) -> None:
        super().__init__(useMathText=False)
        self.set_powerlimits((-5, 9))

    def set_locs(self, locs: Any) -> None:
        self.set_useOffset(self._largest >= 1e9)  # such as seconds since 1970
        super().set_locs(locs)

    def __call__(self, x: float, pos: int | None = None) -> str:
        text = super().__call__(x, pos)
        return tick(x) if 3000 < self._largest < 1e9 and text.lstrip("−-").isdigit() else text

    @property
    def _largest(self) -> float:
        return max(map(abs, self.axis.get_view_interval()))  # type: ignore[union-attr]


def tick(value: float) -> str:
    return (f"{value:,.10g}" if 1 <= abs(value) < 1e9 else f"{value + 0.0:.6g}").replace("-", "−")


def percent(share: float, _: Any = None) -> str:
    return f"{100 * share:g}%"


def _inches(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def _decades(values: Array) -> float:
    """How many a log axis would span; 0 if it is not worth having."""
    known = values[np.isfinite(values)]
    if not len(known) or known.min() <= 0 or known.max() < _WORTH_A_LOG * known.min():
        return 0.0
    return float(np.log10(known.max() / known.min()))


def _cells(axis: Any, values: Array, count: int) -> tuple[Array, Array]:
    """Each value's cell, and the cells' edges: even on the axis, whatever its scale."""
    transform = axis.get_transform()
    even = transform.transform(values)
    low, span = even.min(), np.ptp(even) or 1.0
    cells = ((even - low) * (count / span)).astype(np.intp).clip(max=count - 1)
    return cells, transform.inverted().transform(np.linspace(low, low + span, count + 1))
