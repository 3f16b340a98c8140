"""Results go to standard output. Progress, warnings and errors go to standard error."""

from __future__ import annotations

import json
import math
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from betahat import progress
from betahat.errors import BetahatError, BetahatWarning
from betahat.report.text import printable

_PATIENCE = 0.7  # seconds of work before a bar appears
_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141
_KEYWORD = re.compile(
    r"(?<![\w'-])(missing|unseen|sep|decimal|encoding|skip|sheet|na_values|date_format)="
)


class _Bar:
    """One bar, on a terminal. Rich loads only if it appears."""

    def __init__(self) -> None:
        self._quiet_until = time.monotonic() + _PATIENCE
        self._display: Any = None

    def advance(self, label: str, done: float, total: float | None) -> None:
        if time.monotonic() < self._quiet_until or not sys.stderr.isatty():
            return
        if threading.current_thread() is not threading.main_thread():
            return
        if self._display is None:
            from rich.console import Console
            from rich.progress import (
                BarColumn,
                Progress,
                TaskProgressColumn,
                TextColumn,
                TimeElapsedColumn,
            )

            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TimeElapsedColumn(),
            )
            self._display = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._display.add_task(label)
            self._display.start()
        task = self._display.task_ids[0]
        self._display.update(task, description=printable(label), completed=done, total=total)

    def say(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None


_bar = _Bar()


@contextmanager
def running() -> Iterator[None]:
    """Bad input ends the process with status 2 and a message, and never a traceback."""
    for stream in (sys.stdout, sys.stderr):  # a terminal may lack a character such as ²
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with progress.listening(_bar), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _bar.say(f"Warning: {message}")
            try:
                yield
            finally:
                sys.stdout.flush()
    except (BetahatError, MemoryError) as error:
        _bar.close()
        print(f"Error: {_as_typed(str(error)) or 'out of memory'}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_PIPE_CLOSED)
    finally:
        _bar.close()


def _as_typed(message: str) -> str:
    """Advice such as unseen="nan", as it is given at the command line."""
    return printable(_KEYWORD.sub(lambda found: f"--{found[1].replace('_', '-')} ", message))


def notes_will_be_shown() -> None:
    """A note that is about to appear on this screen needs no warning as well."""
    if sys.stdout.isatty():
        warnings.simplefilter("ignore", BetahatWarning)


def clear() -> None:
    """Take the bar away before results are written."""
    _bar.close()


def print_text(result: object) -> None:
    clear()
    print(result)


def print_json(result: Any) -> None:
    print_text(json.dumps(_finite(result), indent=1, allow_nan=False))


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
