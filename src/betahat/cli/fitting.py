"""`betahat fit` and `betahat show`."""

from argparse import Namespace
from typing import Any

from betahat.cli import options, terminal
from betahat.formula.cleaning import Roles
from betahat.models import MODELS
from betahat.studies.fitting import fit_named


def fit(given: Namespace) -> None:
    options.require_outputs([given.save, given.report], given.data)
    if not given.json:
        terminal.notes_will_be_shown()
    table, roles = options.table_of(given), Roles(**options.roles_of(given))
    settings = options.settings_of(given.set)
    fitted = fit_named(given.formula, table, given.model, settings, given.missing, roles)
    if given.save:
        fitted.save(given.save, given.updatable)
    if given.report:
        fitted.report(given.report, table)
    print_model(fitted, given)


def show(given: Namespace) -> None:
    from betahat.models.saving import load

    print_model(load(given.model), given)


def print_model(model: Any, given: Namespace) -> None:
    if not given.json:
        terminal.print_text(model.summary(rows=None) if given.all else model.summary())
        return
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
