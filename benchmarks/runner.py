"""Run a row: save its data, start each contestant, stop the slow ones and check the answers."""

import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from benchmarks import environments
from benchmarks.contest import CORES, Ceiling, Contestant, Maker, Outcome, Race
from benchmarks.data import load, save

HERE = Path(__file__).parent
WARM_UP_SHRINK = 100
MARGIN = 1.02  # a peer is stopped a little after the time that meets its target
LONGEST = 120.0  # seconds, for a peer's call and for anything between calls
R_PACKAGE_MISSING = 3


@dataclass(frozen=True)
class Runner:
    shrink: int
    patience: float  # seconds that every peer is given
    with_peers: bool

    def race(self, row: Race) -> list[Outcome]:
        """betahat's outcome, then each peer's."""
        with self._saved(row.data) as folder:
            outcomes = [_run(row, 0, folder, LONGEST)]
            for index, peer in enumerate(row.peers if self.with_peers else [], 1):
                outcomes.append(_run(row, index, folder, self.limit(peer, outcomes[0])))
            return _checked(row, outcomes, folder)

    def ceiling(self, row: Ceiling) -> list[tuple[Outcome, ...]]:
        """For each contestant, an outcome per data set."""
        by_data, limit = [], LONGEST * (10 if row.optional else 1)
        for make in row.data:
            with self._saved(make) as folder:
                outcomes = [_run(row, i, folder, limit) for i in range(len(row.contestants))]
                by_data.append(_checked(row, outcomes, folder))
        return list(zip(*by_data))

    def limit(self, peer: Contestant, betahat: Outcome) -> float:
        """Long enough to show whether the target is met. Without one, who is faster."""
        needed = MARGIN * (peer.target or 1) * betahat.seconds if betahat.status == "done" else 0
        return max(self.patience, peer.patience, min(needed, LONGEST))

    @contextmanager
    def _saved(self, make: Maker) -> Iterator[Path]:
        (HERE / ".data").mkdir(exist_ok=True)  # on disk, since /tmp may be held in memory
        with TemporaryDirectory(dir=HERE / ".data") as folder:
            save(make(WARM_UP_SHRINK), Path(folder, "small"))
            save(make(self.shrink), Path(folder, "full"))
            yield Path(folder)


def _checked(row: Race | Ceiling, outcomes: list[Outcome], folder: Path) -> list[Outcome]:
    data = load(folder / "full", mmap_mode="r")
    for outcome in outcomes:
        if row.check and outcome.status == "done":
            outcome.measured = float(row.check.measure(data, outcome.answer))
    return outcomes


def _run(row: Race | Ceiling, index: int, folder: Path, limit: float) -> Outcome:
    if not (command := _command(row, index)):
        return Outcome("missing")
    answer = folder / f"answer{index}"
    # Without bytecode every import would compile its source again.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [*command, folder / "small", folder / "full", answer],
            cwd=HERE.parent,
            env=variables,
            bufsize=0,
            stdout=subprocess.PIPE,
            stderr=log,
            process_group=0,
        )
        times, stopped = watch(process, limit)
        if times and answer.exists() and (stopped or not process.returncode):
            return Outcome("done", min(times), load(answer))
        if stopped:
            return Outcome("stopped", limit)
        log.seek(0)
        last_lines = log.read().splitlines()[-4:]
    print(f"{row.name}, {row.contestants[index].label}:", *last_lines, sep="\n  ", file=sys.stderr)
    return Outcome("missing" if process.returncode == R_PACKAGE_MISSING else "failed")


def _command(row: Race | Ceiling, index: int) -> list | None:
    contestant = row.contestants[index]
    if contestant.environment == "R":
        rscript = shutil.which("Rscript")
        return rscript and [rscript, HERE / "peers.R", contestant.call, str(CORES)]
    python = environments.python(contestant.environment)
    return python and [python, "-m", "benchmarks.worker", row.name, str(index)]


def watch(process: subprocess.Popen, limit: float) -> tuple[list[float], bool]:
    """The seconds of each finished call, and whether one was stopped for passing the limit."""
    times, timing = [], False
    try:
        while select.select([process.stdout], [], [], limit if timing else LONGEST)[0]:
            if not (line := process.stdout.readline().strip()):
                process.wait()
                return times, False
            if not (timing := line == b"start"):
                times.append(float(line))
        return times, timing
    finally:
        with suppress(ProcessLookupError):  # the whole group: a peer may have started workers
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()
