"""From a path or a glob to local files, and from a library's failure to a message."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager

from betahat.errors import BetahatError, suggestion

_KINDS = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\x1f\x8b": "gzip"}
_UNREAD = {b"\xd0\xcf\x11\xe0": "an old or locked workbook", b"%PDF": "a PDF", b"ARROW1": "Arrow"}


def expand(pattern: str) -> list[str]:
    """The file of this very name, or else the sorted files that match it."""
    if "://" in pattern:
        raise BetahatError(f"{pattern!r} is not a local file; download it first")
    pattern = os.path.expanduser(pattern)
    if os.path.isfile(pattern):
        return [pattern]
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.csv")
        raise BetahatError(f"{pattern!r} is a folder; name a file, or a glob such as {example!r}")
    if os.path.exists(pattern):
        raise BetahatError(f"{pattern!r} is a pipe or a device; save its rows to a file first")
    folder, name = os.path.split(pattern)
    # A real folder may have brackets in its name.
    escaped = os.path.join(glob.escape(folder), name) if os.path.isdir(folder) else pattern
    with reading(pattern):
        if paths := sorted(filter(os.path.isfile, glob.glob(escaped, recursive=True))):
            return paths
        beside = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    hint = suggestion(name, beside)
    raise BetahatError(f"no file matches {pattern!r}" + (f"; {hint}" if hint[-1] == "?" else ""))


def kind_of(path: str) -> str:
    """One of "parquet", "excel", "gzip" and "text", by the first bytes, since names mislead."""
    with reading(path), open(path, "rb") as file:
        start = file.read(8)
    for magic, what in _UNREAD.items():
        if start.startswith(magic):
            raise BetahatError(f"{path} is {what}; save it as CSV, xlsx or Parquet")
    return next((kind for magic, kind in _KINDS.items() if start.startswith(magic)), "text")


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Blame the file for what a decoder raises: a damaged one can cause any error, or a panic."""
    try:
        yield
    except (BetahatError, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if isinstance(error, OSError) and error.strerror:
            raise BetahatError(f"{path} can't be read: {error.strerror}") from error
        cause = str(error).partition("\n")[0][:200]
        raise BetahatError(f"{path} can't be read ({cause!r}); save or copy it again") from error
