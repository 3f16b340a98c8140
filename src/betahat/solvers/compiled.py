"""How inner loops are compiled. Importing this loads Numba, so import it only where needed."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.core import event

from betahat import progress

F = TypeVar("F", bound=Callable[..., Any])

# For counters passed between kernels: Numba would compile a callee once more for a literal 0.
ZERO = cast(int, np.int64(0))


def compiled(function: F) -> F:
    """Compile a serial kernel that releases the GIL, with arithmetic exactly as written.

    Keep a kernel and the kernels it calls in one file, or use `across_files`: Numba's cache sees
    only that file's edits.
    """
    return _compile(function, set())


def vectorised(function: F) -> F:
    """As `compiled`, but sums may be reordered and fused. NaN and infinity keep their meaning."""
    return _compile(function, {"reassoc", "contract"})


def inlined(function: F) -> F:
    """As `vectorised`, for a step that costs less than a call. Only kernels can call it."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _compile(across_files(function), {"reassoc", "contract"}, forceinline=True, **wrappers)


def across_files(function: F) -> F:
    """Have an edit anywhere in its folder outdate a kernel's cache, which goes by its name."""
    function.__qualname__ += _checksum(Path(function.__code__.co_filename).parent)
    return function


@cache
def _checksum(folder: Path) -> str:
    return f"_{crc32(b''.join(map(Path.read_bytes, sorted(folder.glob('*.py'))))):x}"


def _compile(function: F, flags: set[str], **more: bool) -> F:
    options = {"nogil": True, "fastmath": flags, "error_model": "numpy", **more}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return cast(F, numba.njit(**options)(function))


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: object) -> None:
        if not self.announced:
            self.announced = True
            progress.say("Compiling this model's inner loops; this happens once per machine.")

    def on_end(self, _: object) -> None:
        """Numba requires this method; the end needs no message."""


event.register("numba:compile", _Announcer())
