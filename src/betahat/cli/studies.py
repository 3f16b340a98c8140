"""`betahat compare` and `betahat curve`."""

import os
from argparse import Namespace
from typing import Any

from betahat.cli import options, terminal
from betahat.errors import BetahatError
from betahat.storage import replacing
from betahat.studies import comparing, curves
from betahat.studies.fitting import Named


def compare(given: Namespace) -> None:
    named = [Named(name) for name in given.model] if given.model else None
    _show(
        comparing.compare(given.formulas, models=named, **_keywords(given)), given.plot, given.json
    )


def curve(given: Namespace) -> None:
    over = options.settings_of([given.over], "--over")
    listed = {name: v if isinstance(v, list) else [v] for name, v in over.items()}
    named, keywords = Named(given.model, options.settings_of(given.set)), _keywords(given)
    findings = curves.curve(given.formula, model=named, over=listed, truth=given.truth, **keywords)
    _show(findings, given.plot, given.json)


def _keywords(given: Namespace) -> dict[str, Any]:
    if given.plot and _format_of(given.plot) not in ("png", "svg", "pdf"):
        raise BetahatError(
            f"--plot needs a name that ends in .png, .svg or .pdf, not {given.plot!r}"
        )
    options.require_outputs([given.plot], given.data)
    if not given.json:
        terminal.notes_will_be_shown()
    return options.roles_of(given) | {
        "data": options.table_of(given),
        "cv": options.value_of(given.cv),
        "seed": given.seed,
        "missing": given.missing,
    }


def _format_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _show(findings: Any, plot: str | None, as_json: bool) -> None:
    if plot:
        with replacing(plot) as file:
            findings.plot().savefig(file, format=_format_of(plot), dpi=200)
    if not as_json:
        terminal.print_text(findings)
        return
    terminal.print_json(
        {
            "loss": findings.loss,
            "table": findings.table.to_dicts(),
            "verdict": findings.verdict,
            "notes": [vars(note) for note in findings.notes],
        }
    )
