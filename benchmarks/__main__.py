"""The command: choose rows, run them, and print or write the tables."""

import argparse
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import environments, table
from benchmarks.catalogue import ROWS
from benchmarks.contest import Race
from benchmarks.runner import Runner

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
QUICK_SHRINK = 20


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time betahat and peers.")
    add = parser.add_argument
    add("--list", action="store_true", help="name the rows, and run nothing")
    add("--only", nargs="+", default=["*"], metavar="NAME", help="rows, or patterns like 'lasso*'")
    add("--peers", choices=["all", "none"], default="all", help="none: time betahat alone")
    add("--patience", type=float, default=3, metavar="SECONDS", help="the least that a peer gets")
    add("--quick", action="store_true", help="small data, to test the harness")
    add("--write", action="store_true", help="replace the results in docs/benchmarks.md")
    options = parser.parse_args()
    if options.write and (options.quick or options.peers == "none"):
        parser.error("--write needs full sizes and the peers")
    if unknown := [pattern for pattern in options.only if not chosen([pattern])]:
        parser.error(f"no row is called {unknown[0]!r}; --list names them")
    return options


def chosen(patterns: list[str]) -> list:
    """An optional row runs only when it is named in full."""
    return [
        row
        for name, row in ROWS.items()
        if name in patterns or (not row.optional and any(fnmatch(name, p) for p in patterns))
    ]


def results(rows: list, runner: Runner) -> str:
    races, ceilings = [], []
    for row in rows:
        start = time.monotonic()
        if isinstance(row, Race):
            races += (lines := table.race_lines(row, runner.race(row)))
        else:
            ceilings += (lines := table.ceiling_lines(row, runner.ceiling(row)))
        progress = ["  ".join(filter(None, cells)) for cells in lines]
        print(
            f"{row.name} ({time.monotonic() - start:.0f} s)", *progress, sep="\n  ", file=sys.stderr
        )
    tables = [(table.RACE_HEADER, races), (table.CEILING_HEADER, ceilings)]
    return "\n\n".join(table.markdown(header, lines) for header, lines in tables if lines)


def main() -> None:
    options = parse_options()
    if options.list:
        for name, row in ROWS.items():
            print(f"{name:22}{row.title}{' (only when named)' if row.optional else ''}")
        return
    rows, with_peers = chosen(options.only), options.peers == "all"
    used = [c.environment for row in rows for c in row.contestants] if with_peers else ["betahat"]
    setting = environments.describe(list(dict.fromkeys(used)))  # installs before any timing
    runner = Runner(QUICK_SHRINK if options.quick else 1, options.patience, with_peers)
    if options.quick:
        setting = f"On shrunken data, so these figures mean nothing. {setting}"
    text = f"{results(rows, runner)}\n\n{setting}"
    print(text)
    if options.write:
        PAGE.write_text(table.replace_results(PAGE.read_text(), text))


if __name__ == "__main__":
    main()
