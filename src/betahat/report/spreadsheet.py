"""CSV that a spreadsheet or a terminal shows as the text it is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import IO, Any

import polars as pl

_STARTS_A_FORMULA = r"^[\t\r]|^\s*[=+@-]"
_SIGNED_NUMBER = r"^\s*[-+][0-9.,' ]*([eE][-+]?[0-9]+)?\s*%?$"  # a bare sign is harmless too
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]"


def write_csv(batches: Iterable[pl.DataFrame], added: Mapping[str, Any], file: IO[bytes]) -> None:
    """The batches with more columns, which span all of them. NaN is written as an empty cell."""
    extra = pl.DataFrame(
        [pl.Series(name, values, nan_to_null=True) for name, values in added.items()]
    )
    start, header = 0, True
    for batch in batches:
        columns = [*batch.get_columns(), *extra.slice(start, batch.height).get_columns()]
        if header:
            names = [
                *(
                    _apart(name, {*batch.columns, *added}) if name in added else name
                    for name in batch.columns
                ),
                *added,
            ]
            _write([pl.Series([name]) for name in names], file)
        _write(columns, file)
        start, header = start + batch.height, False


def _apart(name: str, taken: set[str]) -> str:
    """An input column, such as an earlier prediction, is kept under another name."""
    return _apart(f"{name}_input", taken) if name in taken else name


def _write(columns: list[pl.Series], file: IO[bytes]) -> None:
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    text = pl.col(pl.String)
    acts = text.str.contains(_STARTS_A_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    frame = frame.with_columns(pl.when(acts).then("'" + text).otherwise(text).name.keep())
    if file.isatty():
        frame = frame.with_columns(text.str.replace_all(_CONTROL, "\ufffd"))
    file.write(frame.write_csv(include_header=False).encode())
