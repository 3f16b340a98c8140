"""The arguments and options that several commands share."""

import json
import os
import re
from typing import Annotated, Any

from typer import Argument, Option

from betahat.errors import BetahatError

MOST_LISTED = 10_000


def _option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


Data = Annotated[
    str, Argument(metavar="DATA", help="A CSV, TSV, gzip, Parquet or xlsx file, or a quoted glob.")
]
FormulaText = Annotated[str, Argument(metavar="FORMULA", help='Such as "y ~ x + log(z) + region".')]
Saved = Annotated[str, Argument(metavar="MODEL", help="A file from --save.")]
ModelName = Annotated[
    str | None,
    _option(
        "NAME",
        "ols, ridge, lasso, elastic-net, subset, pcr, bayes, gp, logistic or online. By default "
        "ols, or logistic for classes.",
        "--model",
    ),
]
Settings = Annotated[
    list[str] | None,
    _option(
        "KEY=VALUE",
        "A setting of the model, such as penalty=0.1 or size=2,3,4. Repeatable.",
        "--set",
    ),
]
Save = Annotated[str | None, _option("FILE", "Save the model.", "--save")]
Json = Annotated[bool, Option("--json", help="Print JSON at full precision.")]

Missing = Annotated[
    str, _option("drop|fill", "Drop the rows that miss a value (the default), or fill it in.")
]
Weights = Annotated[
    str | None, _option("COLUMN", "Inverse variances; for classes, sampling weights.")
]
Counts = Annotated[str | None, _option("COLUMN", "How many times each row occurred.")]
Groups = Annotated[
    str | None, _option("COLUMN", "Rows that belong together: whole in folds, clustered errors.")
]
Order = Annotated[str | None, _option("COLUMN", "Time: folds predict forward, Newey-West errors.")]

Sep = Annotated[str | None, _option("CHAR", "The file's separator.")]
Decimal = Annotated[str | None, _option("CHAR", "Its decimal mark: . or ,")]
Encoding = Annotated[str | None, _option("NAME", "Its text encoding.")]
Skip = Annotated[int | None, _option("N", "Lines to ignore above its header.")]
Sheet = Annotated[str | None, _option("NAME", "The workbook's sheet.")]
NaValues = Annotated[
    list[str] | None, _option("TEXT", "Another spelling of a missing value. Repeatable.")
]
DateFormat = Annotated[
    str | None, _option("FORMAT", "How its dates are written, such as %d/%m/%Y.")
]
Scheduler = Annotated[
    str | None, _option("ADDRESS", "Make the passes on this Dask cluster, which can see the files.")
]

_FILE_OPTIONS = ("sep", "decimal", "encoding", "skip", "sheet", "na_values", "date_format")


def table_of(given: dict[str, Any]) -> Any:
    """The file that a command's parameters describe."""
    from betahat.rows.files.options import table

    return table(
        given["data"],
        scheduler=given.get("scheduler"),
        **{name: given[name] for name in _FILE_OPTIONS if given[name] not in ((), [])},
    )


def roles_of(given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in ("weights", "counts", "groups", "order")}


def settings_of(pairs: list[str] | None, option: str = "--set") -> dict[str, Any]:
    settings = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise BetahatError(f"{option} takes KEY=VALUE, such as penalty=0.1, not {pair!r}")
        settings[key.strip().replace("-", "_")] = value_of(text.strip())
    return settings


def value_of(text: str) -> Any:
    """A number, true, false, none, JSON, a list as 1,2,3 or 1:3, or else the text itself."""
    if ends := re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", text):
        values = range(int(ends[1]), int(ends[2]) + 1)
        if len(values) > MOST_LISTED:
            raise BetahatError(f"{text} lists more than {MOST_LISTED:,} values")
        return list(values)
    spelt = {"true": "true", "false": "false", "none": "null"}.get(text.casefold(), text)
    for parse in (json.loads, float):
        try:
            return parse(spelt)
        except (ValueError, RecursionError):
            pass
    if "," in text and "(" not in text:
        return [value_of(item.strip()) for item in text.strip("[]").split(",")]
    return text


def require_outputs(outputs: list[str | None], inputs: list[str]) -> None:
    """Before any long work: each output has a folder, and is no other file of this command."""
    taken = {os.path.realpath(path) for path in inputs}
    for path in filter(None, outputs):
        real = os.path.realpath(os.path.expanduser(path))
        if real in taken:
            raise BetahatError(
                f"writing {path!r} would replace another file of this command; choose a new name"
            )
        if not os.path.isdir(os.path.dirname(real)):
            raise BetahatError(f"can't write {path!r}: its folder doesn't exist")
        taken.add(real)
