"""What each command takes."""

from argparse import ArgumentParser
from typing import Any, NoReturn

from betahat.errors import BetahatError
from betahat.version import __version__

_LINEAR = "ols, ridge, lasso, elastic-net, subset, pcr, bayes"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BetahatError(f"{message}; see {self.prog} --help")


def parser() -> ArgumentParser:
    top = _Parser(
        "betahat",
        description="Regression that is right by default, says how sure it is, and is fast.",
        epilog='Try: betahat fit penguins.csv "body_mass_g ~ species * sex"',
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"betahat {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module, declare, purpose in [
        ("fit", "fitting", _fit, "Fit a model, and print its summary."),
        ("predict", "predicting", _predict, "Write the data's rows as CSV, with predictions."),
        ("show", "fitting", _show, "Print a saved model's summary."),
        (
            "compare",
            "studies",
            _compare,
            "Cross-validate models or formulas, and say which to use.",
        ),
        ("curve", "studies", _curve, "Show error, bias and variance along one setting."),
        (
            "stream",
            "streaming",
            _stream,
            "Learn from CSV on standard input, for as long as it lasts.",
        ),
    ]:
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        command.set_defaults(command=(module, name))
        declare(command)
    return top


def _fit(command: ArgumentParser) -> None:
    _data(command)
    _formula_and_model(command)
    _option(command, "--save FILE", "Save the model.")
    command.add_argument(
        "--updatable", action="store_true", help="Also save what is needed to add rows."
    )
    _option(command, "--report FILE.html", "Write a page with plots.")
    _printing(command)
    _roles(command)


def _predict(command: ArgumentParser) -> None:
    _saved(command)
    _data(command)
    _option(command, "--interval LEVEL", "Add lower and upper, such as 0.95.", type=float)
    _option(command, "--of observation|mean", "What the interval is for.")
    _option(command, "--output FILE", "Write the CSV here.")
    _option(command, "--unseen error|nan|average", "What a new level gets.", default="error")
    _option(command, "--scale original|model", "For a response such as log(y).", default="original")


def _show(command: ArgumentParser) -> None:
    _saved(command)
    _printing(command)


def _compare(command: ArgumentParser) -> None:
    _data(command)
    command.add_argument("formulas", metavar="FORMULA", nargs="+", help="With the same response.")
    _option(
        command,
        "--model NAME",
        "As for fit. Repeatable; by default, those that suit the data.",
        action="append",
    )
    _study(command)


def _curve(command: ArgumentParser) -> None:
    _data(command)
    _formula_and_model(command)
    _option(
        command,
        "--over NAME=VALUES",
        "A placeholder, as in poly(x, degree), or a setting: degree=1:12, penalty=0.1,1.",
        required=True,
    )
    _option(command, "--truth COLUMN", "The response without noise, if that is known.")
    _study(command)


def _stream(command: ArgumentParser) -> None:
    command.epilog = (
        "The first 1,000 rows settle the types. Ctrl-C or SIGTERM saves, and then exits."
    )
    command.set_defaults(data="-", sheet=None, scheduler=None, groups=None, order=None)
    _formula_and_model(command, f"online (the default), or {_LINEAR}.")
    _option(command, "--save FILE", "Save the model at each report, and at the end.")
    _option(command, "--resume FILE", "Start from this saved model.")
    _option(
        command,
        "--every SECONDS",
        "The time between reports; 10 by default.",
        type=float,
        default=10,
    )
    _printing(command)
    _roles(command, dependent=False)
    _text_options(command)


def _study(command: ArgumentParser) -> None:
    _option(command, "--cv K|loo", "The number of folds; ten by default.", default="auto")
    _option(command, "--seed N", "Deals the rows to the folds.", type=int, default=0)
    _option(command, "--plot FILE", "Draw it: .png, .svg or .pdf.")
    _json(command)
    _roles(command)


def _formula_and_model(command: ArgumentParser, models: str | None = None) -> None:
    command.add_argument("formula", metavar="FORMULA", help='Such as "y ~ x + log(z) + region".')
    usual = f"{_LINEAR}, gp, logistic or online. By default ols, or logistic for classes."
    _option(command, "--model NAME", models or usual)
    _option(
        command,
        "--set KEY=VALUE",
        "A setting of the model, such as penalty=0.1 or size=2,3,4. Repeatable.",
        action="append",
    )


def _roles(command: ArgumentParser, dependent: bool = True) -> None:
    group = command.add_argument_group("how rows count")
    _option(
        group,
        "--missing drop|fill",
        "Drop a row that misses a value (the default), or fill it in.",
        default="drop",
    )
    _option(group, "--weights COLUMN", "Inverse variances; for classes, sampling weights.")
    _option(group, "--counts COLUMN", "How many times each row occurred.")
    if dependent:
        _option(
            group, "--groups COLUMN", "Rows that belong together: whole in folds, clustered errors."
        )
        _option(group, "--order COLUMN", "Time: folds predict forward, Newey-West errors.")


def _data(command: ArgumentParser) -> None:
    command.add_argument(
        "data", metavar="DATA", help="A CSV, TSV, gzip, Parquet or xlsx file, or a quoted glob."
    )
    group = _text_options(command)
    _option(group, "--sheet NAME", "The workbook's sheet.")
    _option(
        group,
        "--scheduler ADDRESS",
        "Make the passes on this Dask cluster, which can see the files.",
    )


def _text_options(command: ArgumentParser) -> Any:
    group = command.add_argument_group("how the data is read, where that can't be told from it")
    _option(group, "--sep CHAR", "The separator.")
    _option(group, "--decimal CHAR", "The decimal mark: . or ,")
    _option(group, "--encoding NAME", "The text encoding.")
    _option(group, "--skip N", "Lines to ignore above the header.", type=int)
    _option(
        group, "--na-values TEXT", "A spelling of a missing value. Repeatable.", action="append"
    )
    _option(group, "--date-format FORMAT", "How dates are written, such as %%d/%%m/%%Y.")
    return group


def _saved(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="A file from --save.")


def _printing(command: ArgumentParser) -> None:
    command.add_argument("--all", action="store_true", help="Print every coefficient.")
    _json(command)


def _json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="Print JSON at full precision.")


def _option(group: Any, usage: str, text: str, **more: Any) -> None:
    name, metavar = usage.split()
    group.add_argument(name, metavar=metavar, help=text, **more)
