"""What a benchmark is made of. Peers' environments import this, so it needs only NumPy."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1  # it only runs on Linux
ALL_FIRST, ONE_FIRST = (CORES, 1), (1, CORES)  # orders in which to try thread counts

Maker = Callable[[int], dict]  # from how many times to shrink the data, to named values


@dataclass(frozen=True)
class Contestant:
    """`call(data, timed)` does its work inside `with timed:` and returns its answer as a dict.

    For the environment "R", `call` names a function in peers.R. Layouts of `data.X` and thread
    counts are tried in order while that is quick, so a slow contestant lists its best first.
    """

    label: str
    environment: str
    call: Callable | str
    target: float | None = None  # the least that its time over betahat's should be
    layouts: str = "C"
    threads: tuple[int, ...] = ALL_FIRST
    patience: float = 0  # seconds to wait regardless, where this peer's answer is needed


def ours(call: Callable, label: str = "betahat", layouts: str = "C") -> Contestant:
    """betahat chooses its own threads."""
    return Contestant(label, "betahat", call, layouts=layouts, threads=(CORES,))


@dataclass(frozen=True)
class Check:
    """A measure of an answer, where lower is better.

    betahat's must be at most `most`, or at most `slack` above that of the best peer.
    """

    label: str
    measure: Callable[[SimpleNamespace, SimpleNamespace], float]
    most: float | None = None
    slack: float | None = None
    style: str = ".0e"

    def bar(self, peers: list[float]) -> float | None:
        """The highest value that passes; None if there is nothing to compare with."""
        bars = [] if self.most is None else [self.most]
        if peers and self.slack is not None:
            bars.append(min(peers) + self.slack)
        return max(bars, default=None)


@dataclass(frozen=True)
class Race:
    """betahat's time against its peers'."""

    name: str
    title: str
    data: Maker
    check: Check | None
    betahat: Contestant
    peers: list[Contestant]
    calls: int = 1  # the times are shown divided by this
    optional: bool = False

    warm_up = repeat = True

    @property
    def contestants(self) -> list[Contestant]:
        return [self.betahat, *self.peers]


@dataclass(frozen=True)
class Ceiling:
    """A figure of betahat's own, from an `Outcome` per data set, that must not pass `most`."""

    name: str
    title: str
    data: list[Maker]
    check: Check | None
    contestants: list[Contestant]
    figure: Callable[..., float]
    most: float
    unit: str
    warm_up: bool = True
    repeat: bool = False
    optional: bool = False


@dataclass
class Outcome:
    status: str  # "done", "stopped" (then `seconds` is a lower bound), "failed" or "missing"
    seconds: float = float("nan")
    answer: SimpleNamespace = field(default_factory=SimpleNamespace)
    measured: float | None = None  # by the row's check
