"""`betahat fit` and `betahat show`."""

from glob import glob
from typing import Annotated, Any

from typer import Context, Option

from betahat.cli import options, terminal


def fit(
    context: Context,
    data: options.Data,
    formula: options.FormulaText,
    model: options.ModelName = None,
    settings: options.Settings = None,
    save: options.Save = None,
    updatable: Annotated[
        bool, Option("--updatable", help="Save what is needed to add rows later.")
    ] = False,
    report: Annotated[
        str | None, Option("--report", metavar="FILE.html", help="Write a page with plots.")
    ] = None,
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
    """Fit a model, and print its summary."""
    from betahat.formula.cleaning import Roles
    from betahat.studies.fitting import fit_named

    options.require_outputs([save, report], [data, *glob(data, recursive=True)])
    if not as_json:
        terminal.notes_will_be_shown()
    table, roles = options.table_of(context.params), Roles(**options.roles_of(context.params))
    fitted = fit_named(formula, table, model, options.settings_of(settings), missing, roles)
    if save:
        fitted.save(save, updatable)
    if report:
        fitted.report(report, table)
    print_model(fitted, as_json)


def show(model: options.Saved, as_json: options.Json = False) -> None:
    """Print a saved model's summary."""
    from betahat.models.saving import load

    print_model(load(model), as_json)


def print_model(model: Any, as_json: bool) -> None:
    if not as_json:
        terminal.print_text(model.summary())
        return
    from betahat.models import MODELS

    settings = {
        name.removesuffix("_"): value for name, value in model._fit.result.attributes.items()
    }
    terminal.print_json(
        {
            "model": MODELS[type(model).__name__][1],
            "formula": model.formula_,
            "coefficients": model.coefficients().to_dicts() if hasattr(model, "coef_") else [],
            "statistics": model.statistics(),
            "notes": [vars(note) for note in model.notes_],
            "fitted": {
                name: value
                for name, value in settings.items()
                if isinstance(value, int | float | str)
            },
        }
    )
