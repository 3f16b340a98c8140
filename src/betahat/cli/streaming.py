"""`betahat stream`."""

import time
from typing import Annotated, Any

from typer import Context, Exit, Option

from betahat import progress
from betahat.cli import options, terminal
from betahat.cli.fitting import print_model
from betahat.errors import BetahatError


def stream(
    context: Context,
    formula: options.FormulaText,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="online (the default), ols, ridge, lasso, elastic-net, subset, pcr or bayes.",
        ),
    ] = None,
    settings: options.Settings = None,
    save: Annotated[
        str | None, Option(metavar="FILE", help="Save the model at each report, and at the end.")
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="FILE", help="Start from this saved model.")
    ] = None,
    every: Annotated[
        float, Option(metavar="SECONDS", min=0, help="The time between reports.")
    ] = 10,
    as_json: options.Json = False,
    missing: options.Missing = "drop",
    weights: options.Weights = None,
    counts: options.Counts = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    skip: options.Skip = None,
    na_values: options.NaValues = None,
    date_format: options.DateFormat = None,
) -> None:
    """Learn from CSV on standard input, for as long as it lasts.

    The first 1,000 rows settle the columns' types. Ctrl-C or SIGTERM saves, and then exits.
    """
    from betahat.cli.pipe import Pipe

    options.require_outputs([save], [])
    table = options.table_of(context.params | {"data": "-", "sheet": None})
    reports = _Reports(save, every)
    pipe: Any = Pipe(reports.if_due)
    with pipe.listening():
        reports.stream = learning = _opened(context.params)
        try:
            for _ in learning.learn(pipe, table):
                reports.if_due()
        except BetahatError as error:
            if learning.n_read or not pipe.signal:  # else it was only stopped too early
                raise BetahatError(f"{error}{reports.rescue()}") from None
        if learning.has_learnt:
            reports.finish()
            print_model(learning.model(), as_json)
    if pipe.signal:
        raise Exit(128 + pipe.signal)


def _opened(given: dict[str, Any]) -> Any:
    from betahat.formula.cleaning import Roles
    from betahat.models.saving import load
    from betahat.studies.fitting import Named
    from betahat.studies.streaming import Stream

    named = Named(given["model"], options.settings_of(given["settings"]))
    roles = Roles(given["weights"], given["counts"])
    learning = Stream(given["formula"], named, given["missing"], roles)
    if given["resume"]:
        learning.resume(load(given["resume"]))
    return learning


class _Reports:
    """A line on standard error, after a checkpoint that holds the rows it counts."""

    stream: Any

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
