"""`betahat predict`."""

import sys
from glob import glob
from typing import Annotated, Any

from typer import Context, Option

from betahat.cli import options, terminal
from betahat.errors import BetahatError


def predict(
    context: Context,
    model: options.Saved,
    data: options.Data,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add lower and upper, such as 0.95.")
    ] = None,
    of: Annotated[
        str | None, Option(metavar="observation|mean", help="What the interval is for.")
    ] = None,
    output: Annotated[str | None, Option(metavar="FILE", help="Write the CSV here.")] = None,
    unseen: Annotated[
        str, Option(metavar="error|nan|average", help="What a new level gets.")
    ] = "error",
    scale: Annotated[
        str, Option(metavar="original|model", help="For a response such as log(y).")
    ] = "original",
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    skip: options.Skip = None,
    sheet: options.Sheet = None,
    na_values: options.NaValues = None,
    date_format: options.DateFormat = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Write the data's rows as CSV, with a prediction for each."""
    from betahat import storage
    from betahat.formula.building import wanted_for
    from betahat.models.saving import load
    from betahat.report.spreadsheet import write_csv
    from betahat.rows.files import read_verbatim
    from betahat.rows.tables import open_table

    options.require_outputs([output], [model, data, *glob(data, recursive=True)])
    if output and output.casefold().endswith((".xlsx", ".parquet", ".gz")):
        raise BetahatError(
            f"predictions are written as CSV, so {output!r} would be misnamed; use .csv"
        )
    fitted, table = load(model), options.table_of(context.params)
    design = fitted._fit.design
    if design.formula is None:
        raise BetahatError(
            f"{model!r} was fitted on arrays, so it has no formula to find columns by; predict in "
            "Python"
        )
    weighted = interval is not None and of != "mean" and not design.classes and design.roles.weights
    wanted = wanted_for(design, [*design.inputs, *([weighted] if weighted else [])])
    chunks = open_table(table, wanted)
    added = (
        _for_classes(fitted, chunks, unseen)
        if design.classes
        else {"prediction": fitted.predict(chunks, unseen, scale)}
    )
    if interval is not None:
        more = (
            {"of": of or "mean"} if design.classes else {"of": of or "observation", "scale": scale}
        )
        added |= _bounds(fitted, *fitted.predict_interval(chunks, interval, unseen=unseen, **more))
    terminal.clear()
    if output is None:
        write_csv(read_verbatim(table, wanted), added, sys.stdout.buffer)
        return
    with storage.replacing(output) as file:
        write_csv(read_verbatim(table, wanted), added, file)


def _for_classes(model: Any, chunks: Any, unseen: str) -> dict[str, Any]:
    import numpy as np
    import polars as pl

    probabilities, classes = model.predict_proba(chunks, unseen), model.classes_.tolist()
    likeliest = pl.Series(
        np.where(np.isnan(probabilities[:, 0]), len(classes), probabilities.argmax(axis=1))
    )
    labels = pl.Series([*map(str, classes), None]).gather(likeliest)
    return {"prediction": labels} | {
        f"probability[{label}]": p for label, p in zip(classes, probabilities.T)
    }


def _bounds(model: Any, lower: Any, upper: Any) -> dict[str, Any]:
    if lower.ndim == 1:
        return {"lower": lower, "upper": upper}
    ends = (("lower", lower), ("upper", upper))
    return {
        f"{end}[{label}]": values[:, at]
        for at, label in enumerate(model.classes_)
        for end, values in ends
    }
