"""`betahat predict`."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
import polars as pl

from betahat import storage
from betahat.cli import options, terminal
from betahat.errors import BetahatError
from betahat.formula.building import wanted_for
from betahat.models.saving import load
from betahat.report.spreadsheet import write_csv
from betahat.rows.files import read_verbatim
from betahat.rows.tables import Chunks, open_table


def predict(given: Namespace) -> None:
    options.require_outputs([given.output], given.model, given.data)
    if given.output and given.output.casefold().endswith((".xlsx", ".parquet", ".gz")):
        raise BetahatError(
            f"predictions are written as CSV, so {given.output!r} would be misnamed; use .csv"
        )
    model, table = load(given.model), options.table_of(given)
    design = model._fit.design
    if design.formula is None:
        raise BetahatError(
            f"{given.model!r} was fitted on arrays, so it has no formula to find columns by; "
            "predict in Python"
        )
    with_noise = given.interval is not None and given.of != "mean" and not design.classes
    weights = [design.roles.weights] if with_noise and design.roles.weights else []
    wanted = wanted_for(design, [*design.inputs, *weights])
    added = (_for_classes if design.classes else _for_numbers)(
        model, open_table(table, wanted), given
    )
    terminal.clear()
    if given.output is None:
        write_csv(read_verbatim(table, wanted), added, sys.stdout.buffer)
        return
    with storage.replacing(given.output) as file:
        write_csv(read_verbatim(table, wanted), added, file)


def _for_numbers(model: Any, chunks: Chunks, given: Namespace) -> dict[str, Any]:
    predictions = {"prediction": model.predict(chunks, given.unseen, given.scale)}
    return predictions | _bounds(
        model, chunks, given, of=given.of or "observation", scale=given.scale
    )


def _for_classes(model: Any, chunks: Chunks, given: Namespace) -> dict[str, Any]:
    probabilities, classes = model.predict_proba(chunks, given.unseen), model.classes_.tolist()
    likeliest = np.where(np.isnan(probabilities[:, 0]), len(classes), probabilities.argmax(axis=1))
    labels = pl.Series([*map(str, classes), None]).gather(likeliest)
    by_class = {f"probability[{label}]": p for label, p in zip(classes, probabilities.T)}
    return {"prediction": labels} | by_class | _bounds(model, chunks, given, of=given.of or "mean")


def _bounds(model: Any, chunks: Chunks, given: Namespace, **keywords: str) -> dict[str, Any]:
    if given.interval is None:
        return {}
    lower, upper = model.predict_interval(chunks, given.interval, unseen=given.unseen, **keywords)
    if lower.ndim == 1:
        return {"lower": lower, "upper": upper}
    ends = (("lower", lower), ("upper", upper))
    return {
        f"{end}[{label}]": values[:, at]
        for at, label in enumerate(model.classes_)
        for end, values in ends
    }
