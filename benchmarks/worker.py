"""One contestant in its own process: a warm-up on small data, then timed calls.

Like peers.R, it prints "start" before each timed call and the seconds after it, so that the
runner can stop a call that takes too long.
"""

import os
import re
import sys
import time
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.catalogue import ROWS
from benchmarks.data import load, save

TRYING_SECONDS = 2.0  # other settings are tried until so much time is spent,
REPEATING_SECONDS = 1.0  # and the best one is repeated until so much
MOST_REPEATS = 5
SECOND_CALL_UNDER = 8.0  # betahat may compile a loop that the warm-up did not need


class Timer:
    """Times a `with` block, and reads how much resident memory it needed."""

    def __init__(self, channel=None):
        self.channel = channel

    def __enter__(self):
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        self.before = _peak_bytes()
        self._say("start")
        self.start = time.perf_counter()

    def __exit__(self, error, *_):
        self.seconds = time.perf_counter() - self.start
        peak = _peak_bytes()
        self.memory = {"peak_bytes": peak, "added_bytes": peak - self.before}
        if error is None:
            self._say(self.seconds)

    def _say(self, message):
        if self.channel:
            print(message, file=self.channel, flush=True)


def _peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def caller(contestant, data, timer):
    """A function that makes one call with a given layout and thread count."""
    X = getattr(data, "X", None)
    laid_out = cache(lambda layout: np.asarray(X, order=layout) if isinstance(X, np.ndarray) else X)

    def call(layout, threads):
        data.X, data.threads = laid_out(layout), threads
        with threadpool_limits(threads):
            return contestant.call(data, timer)

    return call


def main(row_name, index, small, full, answer):
    row = ROWS[row_name]
    contestant = row.contestants[int(index)]
    timer = Timer(open(os.dup(1), "w"))  # noqa: SIM115 (it stays open until the process ends)
    os.dup2(2, 1)  # what the libraries print must not reach the runner
    first, *others = product(contestant.layouts, dict.fromkeys(contestant.threads))

    if row.warm_up:
        caller(contestant, load(Path(small)), Timer())(*first)
    call = caller(contestant, load(Path(full)), timer)
    save(call(*first) | timer.memory, Path(answer))
    if not row.repeat:
        return

    times = [(timer.seconds, first)]
    if contestant.environment == "betahat" and timer.seconds < SECOND_CALL_UNDER:
        call(*first)
        times = [(timer.seconds, first)]
    for setting in [*others, *[None] * MOST_REPEATS]:
        if sum(seconds for seconds, _ in times) < (
            TRYING_SECONDS if setting else REPEATING_SECONDS
        ):
            call(*(setting := setting or min(times)[1]))
            times.append((timer.seconds, setting))


if __name__ == "__main__":
    main(*sys.argv[1:])
