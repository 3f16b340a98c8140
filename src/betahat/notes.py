"""What the user should know about a fit."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from betahat.errors import BetahatWarning

# These change what the result means, so they reach a user who never reads the summary.
WARNED_CODES = frozenset({"aliased", "separation", "not_converged", "approximate", "many_dropped"})


@dataclass(frozen=True)
class Note:
    """A `code` for programs and a `message` for people."""

    code: str
    message: str


_relay: ContextVar[Callable[[str], None] | None] = ContextVar("relay", default=None)


@contextmanager
def relayed(send: Callable[[str], None]) -> Iterator[None]:
    """Hand this thread's warnings to `send`, where the user is in another process."""
    token = _relay.set(send)
    try:
        yield
    finally:
        _relay.reset(token)


def warn(message: str) -> None:
    """Issue a `BetahatWarning` that points at the user's own line."""
    if send := _relay.get():
        send(message)
        return
    package, frame, level = os.path.dirname(__file__), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BetahatWarning, stacklevel=level)


def warn_about(notes: Iterable[Note]) -> None:
    for note in notes:
        if note.code in WARNED_CODES:
            warn(note.message)
