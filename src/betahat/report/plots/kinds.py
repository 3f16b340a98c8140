"""The kinds of plot: which fits have them, and what each tells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from betahat.errors import BetahatError, listing, suggestion
from betahat.report.effect import splitter
from betahat.report.plots import canvas, classes, curves, estimates, maps, residuals, traces
from betahat.report.plots.canvas import Caption
from betahat.report.view import View

MOST_EFFECTS = 9
MOST_CHOSEN_EFFECTS = 30


@dataclass(frozen=True)
class Kind:
    draw: Callable[..., Caption]
    applies: Callable[[View], Any]
    reading: str = ""  # what to look for, for a reader of the report
    option: str | None = None  # the keyword of `plot` that it takes
    needs_data: bool = True


KINDS = {
    "fit": Kind(curves.fit, lambda view: view.input_names, option="inputs"),
    "effects": Kind(curves.effect, lambda view: view.input_names, option="inputs"),
    "surface": Kind(
        maps.surface, lambda view: view.n_numeric_inputs > 1 and not view.classes, option="inputs"
    ),
    "boundary": Kind(
        maps.boundary, lambda view: view.n_numeric_inputs > 1 and view.classes, option="inputs"
    ),
    "draws": Kind(
        curves.draws,
        lambda view: view.has_draws and view.input_names,
        "Each is a curve that could have produced the data.",
        "inputs",
    ),
    "predicted": Kind(
        residuals.predicted,
        lambda view: not view.classes,
        "The closer the rows lie to the line, the better the fit.",
    ),
    "residuals": Kind(
        residuals.residuals,
        lambda view: not view.classes,
        "Observed less predicted. A bend means that a curve was missed, and a funnel that some "
        "rows are noisier than others.",
        "inputs",
    ),
    "qq": Kind(
        residuals.qq,
        lambda view: not view.classes,
        "If the ends bend away, large misses are commoner or rarer than the intervals assume.",
    ),
    "influence": Kind(
        residuals.influence,
        lambda view: view.has_influence,
        "Rows to the right have unusual inputs. One with a Cook's distance near 1 moves the fit "
        "by itself.",
    ),
    "roc": Kind(
        classes.roc,
        lambda view: view.classes,
        "AUC is the chance that a row of the class outranks a row outside it.",
    ),
    "calibration": Kind(
        classes.calibration,
        lambda view: view.classes,
        "Near the dashed line, the probabilities can be taken at their word.",
    ),
    "coefficients": Kind(
        estimates.coefficients,
        lambda view: view.summary.overview.coefficients and view.column_names,
        option="standardize",
        needs_data=False,
    ),
    "path": Kind(
        estimates.path,
        lambda view: view.path and view.column_names,
        option="standardize",
        needs_data=False,
    ),
    "cv": Kind(estimates.cv, lambda view: view.path, "Lower is better.", needs_data=False),
    "convergence": Kind(
        traces.convergence, lambda view: "objective" in view.history, needs_data=False
    ),
    "running_error": Kind(
        traces.running_error, lambda view: len(view.history.get("running", ())), needs_data=False
    ),
}


def plot(
    view: View, kind: Any, ax: Any, inputs: str | Sequence[str] | None, standardize: bool
) -> Figure:
    names = _input_names(view, inputs)
    kind = default_kind(view, names) if kind is None else kind
    found = _require(view, kind)
    options = {key: v for key, v in {"inputs": names, "standardize": standardize}.items() if v}
    for option in options.keys() - {found.option}:
        takers = (name for name, one in KINDS.items() if one.option == option)
        raise BetahatError(f"{option} is for {listing(takers)}, not {kind!r}")
    if (found.needs_data or standardize) and not view.has_data:
        raise BetahatError(
            f"a model keeps no rows, and this plot needs some: pass them, as in plot({kind!r}, "
            "data)"
        )
    if kind == "effects":
        return _effects(view, ax, names)
    ax = canvas.one_axes(ax, size_of(view, kind, canvas.SIZE))
    return canvas.captioned(ax, found.draw(ax, view, **options))


def applicable(view: View) -> list[str]:
    return [name for name, kind in KINDS.items() if kind.applies(view)]


def default_kind(view: View, inputs: Sequence[str] = ()) -> str:
    """With data, the whole fit if it can be seen at once. Without, what the model holds."""
    kinds = applicable(view)
    if not view.has_data:
        wanted = ("running_error", "cv", "coefficients")
        return next((kind for kind in wanted if kind in kinds and not inputs), kinds[0])
    names = inputs or view.input_names
    if not names:
        return "calibration" if view.classes else "qq"
    if len(names) > 2:
        return "effects"
    if len(names) == 2 and not any(view.input(name).scale.levels for name in names):
        return "boundary" if view.classes else "surface"
    return "effects" if len(names) == 2 and (inputs or len(view.classes) > 2) else "fit"


def effect_inputs(view: View, most: int) -> list[str]:
    """Those with the largest effects, in the formula's order. Two categories share one panel."""
    shown: dict[frozenset[str | None], str] = {}
    for name in view.ranked_inputs or view.input_names:
        by = splitter(view, name) if view.input(name).scale.levels else None
        shown.setdefault(frozenset((name, by)), name)
        if len(shown) == most:
            break
    return sorted(shown.values(), key=view.input_names.index)


def size_of(view: View, kind: str, usual: tuple[float, float]) -> tuple[float, float]:
    if kind != "coefficients":
        return usual
    rows = min(len(view.summary.table), len(view.column_names), estimates.MOST_TERMS)
    return usual[0], min(1.5 + max(rows, 3) * max(0.27, 0.11 * len(view.classes)), 12)


def _effects(view: View, ax: Any, chosen: list[str]) -> Figure:
    if len(chosen) > MOST_CHOSEN_EFFECTS:
        raise BetahatError(f"a figure holds at most {MOST_CHOSEN_EFFECTS} effects; name fewer")
    given = [] if ax is None else canvas.given_axes(ax)
    if given and len(chosen) > len(given):
        raise BetahatError(f"{len(chosen)} inputs need as many axes, and ax holds {len(given)}")
    names = chosen or effect_inputs(view, len(given) or MOST_EFFECTS)
    axes = given or canvas.new_axes(len(names))
    captions = [curves.effect(panel, view, [name]) for panel, name in zip(axes, names)]
    if given or len(axes) == 1:
        for panel, caption in zip(axes, captions):
            whole = canvas.captioned(panel, caption)
        return whole
    for panel in axes:
        panel.yaxis.label.set_visible(panel.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    return canvas.headed(axes[0].figure.figure, curves.effects_caption(view, names))


def _require(view: View, kind: Any) -> Kind:
    kinds = applicable(view)
    if not isinstance(kind, str):
        raise BetahatError("the kind of plot comes first; for the usual one write plot(data=...)")
    if kind not in kinds:
        cause = "this fit has no plot" if kind in KINDS else "there is no plot"
        raise BetahatError(f"{cause} {kind!r}; those that apply are {listing(kinds, len(kinds))}")
    return KINDS[kind]


def _input_names(view: View, inputs: Any) -> list[str]:
    names = [] if inputs is None else list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    for name in names:
        if name not in view.input_names:
            raise BetahatError(
                f"the model has no input {name!r}; {suggestion(str(name), view.input_names)}"
            )
    return names
