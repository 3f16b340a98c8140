"""`betahat stream`."""

import time
from argparse import Namespace
from typing import Any

from betahat import progress
from betahat.cli import options, terminal
from betahat.cli.fitting import print_model
from betahat.cli.pipe import Pipe
from betahat.errors import BetahatError
from betahat.formula.cleaning import Roles
from betahat.models.saving import load
from betahat.models.settings import number
from betahat.studies.fitting import Named
from betahat.studies.streaming import Stream


def stream(given: Namespace) -> int:
    """The exit status: 0, or 128 plus the signal that ended it."""
    options.require_outputs([given.save])
    table, reports = options.table_of(given), _Reports(given.save, number("--every", given.every))
    pipe: Any = Pipe(reports.if_due)
    with pipe.listening():
        reports.stream = learning = _opened(given)
        try:
            for _ in learning.learn(pipe, table):
                reports.if_due()
        except BetahatError as error:
            if learning.n_read or not pipe.signal:  # else it was only stopped too early
                raise BetahatError(f"{error}{reports.rescue()}") from None
        if learning.has_learnt:
            reports.finish()
            print_model(learning.model(), given)
    return pipe.signal and 128 + pipe.signal


def _opened(given: Namespace) -> Stream:
    named = Named(given.model, options.settings_of(given.set))
    learning = Stream(given.formula, named, given.missing, Roles(**options.roles_of(given)))
    if given.resume:
        learning.resume(load(given.resume))
    return learning


class _Reports:
    """A line on standard error, after a checkpoint that holds the rows it counts."""

    stream: Stream

    def __init__(self, path: str | None, every: float) -> None:
        self._path, self._every = path, every
        self._due, self._n_reported = 0.0, 0

    def if_due(self) -> None:
        if self.stream.n_read > self._n_reported and time.monotonic() >= self._due:
            self._make()

    def finish(self) -> None:
        if self.stream.n_read > self._n_reported or not self._due:
            self._make()

    def _make(self) -> None:
        if self._path:
            self.stream.model().save(self._path, updatable=True)
        terminal.clear()
        progress.say(self.stream.status() + "; saved" * bool(self._path))
        self._due, self._n_reported = time.monotonic() + self._every, self.stream.n_read

    def rescue(self) -> str:
        """Save what was learnt before an error, and give the end of its message."""
        if not self._path or not self.stream.has_learnt:
            return ""
        if not self.stream.n_read:
            return ". None of this input was learnt"
        self.finish()
        return (
            f". {self._path!r} holds all up to data row {self.stream.n_read:,} of this input; give "
            "the header and the later rows to --resume"
        )
