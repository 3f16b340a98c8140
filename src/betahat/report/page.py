"""The report: one HTML page that loads nothing and runs nothing."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import style

from betahat.report import findings
from betahat.report.effect import HELD_UNNAMED, entangled
from betahat.report.html import render
from betahat.report.plots import canvas, curves, kinds
from betahat.report.view import View
from betahat.version import __version__

_SIZE = (4.4, 3.1)  # small, so that the lettering is still legible at a phone's width
_MOST_EFFECTS = 6
_MOST_ESTIMATES = 5_000
# The browser sets the text, so it has every script's letters. Ids are the same on every run.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "betahat"}


@dataclass(frozen=True)
class Image:
    title: str
    note: str
    source: str


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str
    images: list[Image]


def page(view: View) -> bytes:
    with style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.* does not support .* natively")
        sections = [section for section in _sections(view) if section.images]
    text = render(
        "page.html",
        summary=view.summary,
        whole=view.summary.with_rows(_MOST_ESTIMATES) if view.summary.picked else None,
        response=view.response.name,
        verdict=findings.verdict(view),
        effects=findings.effects(view),
        caution=findings.caution(view),
        several_inputs=len(view.input_names) > 1,
        evidence=findings.evidence(view),
        sections=sections,
        version=__version__,
    )
    return text.encode()


def _sections(view: View) -> Iterator[Section]:
    possible = [k for k in kinds.applicable(view) if view.has_data or not kinds.KINDS[k].needs_data]

    def images(*wanted: str) -> list[Image]:
        return [_image(view, kind) for kind in wanted if kind in possible]

    if "effects" in possible:
        yield from _fit_sections(view)
    ranking = ("roc",) * bool("roc" in possible and np.ptp(view.cases.observed))
    checks = images("predicted", "residuals", "qq", *ranking, "calibration", "influence")
    if "residuals" in possible:
        dates = [name for name in view.ranked_inputs[:_MOST_EFFECTS] if view.input(name).scale.date]
        checks += [_image(view, "residuals", inputs=[name]) for name in dates[:1]]
    yield Section("How well it fits", "", checks)
    # Powers and products mean little one at a time, and their effects are drawn above.
    plain = not view.summary.overview.has_products and len(view.column_names) > 1
    plain &= not view.has_data or view.spreads is not None
    shown = ("coefficients",) * (plain or not view.has_data)
    yield Section(
        "Inside the model", "", images(*shown, "cv", "path", "convergence", "running_error")
    )


def _fit_sections(view: View) -> Iterator[Section]:
    """The whole fit in one picture, if it can be; then each input's effect."""
    kind = kinds.default_kind(view)
    whole = [kind] * (kind != "effects")
    whole += ["draws"] * bool(kind == "fit" and view.has_draws and view.n_numeric_inputs)
    yield Section("What the model predicts", "", [_image(view, name) for name in whole])
    if kind != "fit":
        names = kinds.effect_inputs(view, _MOST_EFFECTS)
        unreadable = entangled(view, names)
        names = [name for name in names if name not in unreadable]
        images = [_image(view, "effects", inputs=[name]) for name in names]
        yield Section("Input by input", curves.effects_caption(view, names).note, images)


def _image(view: View, name: str, **options: Any) -> Image:
    kind, (ax,) = kinds.KINDS[name], canvas.new_axes(1, kinds.size_of(view, name, _SIZE))
    if kind.option == "standardize":
        options["standardize"] = view.has_data and view.spreads is not None
    caption = kind.draw(ax, view, **options)
    ax.figure.figure.savefig(svg := io.BytesIO(), format="svg", dpi=200, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    note = "" if caption.note == HELD_UNNAMED else caption.note  # the section says it once
    return Image(caption.title, canvas.sentences(kind.reading, note), source)
