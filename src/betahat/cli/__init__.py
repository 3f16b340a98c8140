"""The `betahat` command. Each command imports what it needs when it runs, so that help is quick."""

import typer

from betahat.cli import fitting, predicting, streaming, studies
from betahat.cli.terminal import running
from betahat.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    fitting.fit,
    predicting.predict,
    fitting.show,
    studies.compare,
    studies.curve,
    streaming.stream,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _betahat(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Regression that is right by default, says how sure it is, and is fast.

    \b
    betahat fit penguins.csv "body_mass_g ~ flipper_length_mm + species * sex"
    """
    if version:
        print(f"betahat {__version__}")
        raise typer.Exit


def main() -> None:
    with running():
        app(prog_name="betahat")
