"""From what was typed to what the library takes."""

import json
import os
import re
from argparse import Namespace
from glob import glob
from typing import Any

from betahat.errors import BetahatError
from betahat.rows.files.options import Table, table

MOST_LISTED = 10_000
_FILE_OPTIONS = (
    "sep",
    "decimal",
    "encoding",
    "skip",
    "sheet",
    "na_values",
    "date_format",
    "scheduler",
)


def table_of(given: Namespace) -> Table:
    return table(given.data, **{name: getattr(given, name) for name in _FILE_OPTIONS})


def roles_of(given: Namespace) -> dict[str, Any]:
    return {name: getattr(given, name) for name in ("weights", "counts", "groups", "order")}


def settings_of(pairs: list[str] | None, option: str = "--set") -> dict[str, Any]:
    settings = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise BetahatError(f"{option} takes KEY=VALUE, such as penalty=0.1, not {pair!r}")
        settings[key.strip().replace("-", "_")] = value_of(text.strip())
    return settings


def value_of(text: str) -> Any:
    """A number, true, false, none, JSON, a list as 1,2,3 or first:last:step, or else the text."""
    if ends := re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})(?::([1-9][0-9]{0,8}))?", text):
        values = range(int(ends[1]), int(ends[2]) + 1, int(ends[3] or 1))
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


def require_outputs(outputs: list[str | None], *inputs: str) -> None:
    """Before any long work: each output has a folder, and is no other file of this command."""
    patterns = list(map(os.path.expanduser, inputs))
    taken = {os.path.realpath(path) for p in patterns for path in (p, *glob(p, recursive=True))}
    for path in filter(None, outputs):
        real = os.path.realpath(os.path.expanduser(path))
        if real in taken:
            raise BetahatError(
                f"writing {path!r} would replace another file of this command; choose a new name"
            )
        if not os.path.isdir(os.path.dirname(real)):
            raise BetahatError(f"can't write {path!r}: its folder doesn't exist")
        taken.add(real)
