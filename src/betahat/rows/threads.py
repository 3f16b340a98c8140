"""The one thread pool. Tasks run with BLAS held to one thread, so cores are never shared."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class _ThisThread(threading.local):
    busy = False  # with a task, or with work too small to share


_this_thread = _ThisThread()


@cache
def core_count() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(asked) if asked.isdecimal() else sys.maxsize))


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(core_count(), "betahat", lambda: setattr(_this_thread, "busy", True))


@cache
def _blas(scipy_loaded: bool) -> Any:
    """Finding the libraries takes milliseconds; SciPy brings a second one when it loads."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS's thread count belongs to the process, so the last user to leave restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limiter: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limiter = _blas("scipy.linalg" in sys.modules).limit(limits=1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limiter.restore_original_limits()


single_threaded_blas = _BlasLimit()


@contextmanager
def on_this_thread() -> Iterator[None]:
    """For work so small that Python's overhead is most of it, and threads would only take turns."""
    was_busy, _this_thread.busy = _this_thread.busy, True
    try:
        with single_threaded_blas():
            yield
    finally:
        _this_thread.busy = was_busy


def thread_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield function(item) in order, holding only a few results at a time.

    A task that calls this again runs its items itself, so nesting can't deadlock.
    """
    if len(items) < 2 or _this_thread.busy:
        return map(function, items)
    return _map_on_pool(function, items)


def _map_on_pool(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    pool = _pool(os.getpid())
    pending: deque[Future[R]] = deque()
    with single_threaded_blas():
        try:
            for item in items:
                # The context holds such things as the current Dask client.
                pending.append(pool.submit(copy_context().run, function, item))
                if len(pending) > 2 * core_count():
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
