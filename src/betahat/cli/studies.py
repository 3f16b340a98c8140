"""`betahat compare` and `betahat curve`."""

import os
from glob import glob
from typing import Annotated, Any

from typer import Argument, Context, Option

from betahat.cli import options, terminal
from betahat.errors import BetahatError

Folds = Annotated[
    str,
    Option(
        "--cv", metavar="K|loo", help="The number of folds; ten by default.", show_default=False
    ),
]
Seed = Annotated[int, Option("--seed", metavar="N", help="Deals the rows to the folds.")]
Plot = Annotated[str | None, Option("--plot", metavar="FILE", help="Draw it: .png, .svg or .pdf.")]


def compare(
    context: Context,
    data: options.Data,
    formulas: Annotated[list[str], Argument(metavar="FORMULA...", help="With the same response.")],
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="NAME",
            help="As for fit. Repeatable; by default, those that suit the data.",
            show_default=False,
        ),
    ] = None,
    cv: Folds = "auto",
    seed: Seed = 0,
    plot: Plot = None,
    as_json: options.Json = False,
    missing: options.Missing = "drop",
    weights: options.Weights = None,
    counts: options.Counts = None,
    groups: options.Groups = None,
    order: options.Order = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    skip: options.Skip = None,
    sheet: options.Sheet = None,
    na_values: options.NaValues = None,
    date_format: options.DateFormat = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Cross-validate models or formulas, and say which to use."""
    from betahat.studies import comparing
    from betahat.studies.fitting import Named

    _require_picture(plot, data)
    named = [Named(name) for name in models] if models else None
    _show(comparing.compare(formulas, models=named, **_keywords(context.params)), plot, as_json)


def curve(
    context: Context,
    data: options.Data,
    formula: options.FormulaText,
    over: Annotated[
        str,
        Option(
            metavar="NAME=VALUES",
            help="A placeholder, as in poly(x, degree), or a setting: degree=1:12, penalty=0.1,1.",
        ),
    ],
    model: options.ModelName = None,
    settings: options.Settings = None,
    truth: Annotated[
        str | None, Option(metavar="COLUMN", help="The response without noise, if that is known.")
    ] = None,
    cv: Folds = "auto",
    seed: Seed = 0,
    plot: Plot = None,
    as_json: options.Json = False,
    missing: options.Missing = "drop",
    weights: options.Weights = None,
    counts: options.Counts = None,
    groups: options.Groups = None,
    order: options.Order = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    skip: options.Skip = None,
    sheet: options.Sheet = None,
    na_values: options.NaValues = None,
    date_format: options.DateFormat = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Show training error, test error, bias and variance along one setting."""
    from betahat.studies import curves
    from betahat.studies.fitting import Named

    _require_picture(plot, data)
    given = options.settings_of([over], "--over")
    listed = {name: v if isinstance(v, list) else [v] for name, v in given.items()}
    named, keywords = Named(model, options.settings_of(settings)), _keywords(context.params)
    _show(curves.curve(formula, model=named, over=listed, truth=truth, **keywords), plot, as_json)


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    if not given["as_json"]:
        terminal.notes_will_be_shown()
    return options.roles_of(given) | {
        "data": options.table_of(given),
        "cv": options.value_of(given["cv"]),
        "seed": given["seed"],
        "missing": given["missing"],
    }


def _require_picture(path: str | None, data: str) -> None:
    if path and _format_of(path) not in ("png", "svg", "pdf"):
        raise BetahatError(f"--plot needs a name that ends in .png, .svg or .pdf, not {path!r}")
    options.require_outputs([path], [data, *glob(data, recursive=True)])


def _format_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def _show(findings: Any, plot: str | None, as_json: bool) -> None:
    if plot:
        from betahat.storage import replacing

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
