"""The `betahat` command. A command's module loads only when it runs, so that help is quick."""

import atexit
import gc
import sys
from importlib import import_module

from betahat.cli.arguments import parser
from betahat.cli.terminal import running


def main() -> None:
    with running():
        given = parser().parse_args(sys.argv[1:] or ["--help"])
        # Imports make many objects and no garbage. Searching them, as they load and at exit,
        # would take a tenth of a small fit's time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        module, command = given.command
        sys.exit(getattr(import_module(f"betahat.cli.{module}"), command)(given) or 0)
