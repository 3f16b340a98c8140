"""Batches of typed rows that can be loaded again for each pass, and where their rows came from."""

import os
import shutil
import tempfile
import weakref
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from betahat.errors import BetahatError
from betahat.notes import Note

BATCH_BYTES = 8 << 20
Loader = Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class Batches:
    """A file's rows. Loaders are thread-safe and picklable, and give frames of one schema."""

    names: tuple[str, ...]
    loaders: Sequence[Loader]
    lengths: Sequence[int]
    notes: tuple[Note, ...]
    place: Callable[[int], str]  # a data row, from 0, to "line 17 of sales.csv"


@dataclass
class Places:
    """Where each row came from, kept as runs of consecutive lines."""

    rows: int = 0
    runs: list[tuple[int, int, str, str]] = field(default_factory=list)  # row, line, unit, file

    def add_run(self, length: int, line: int, unit: str, file: str) -> None:
        self.runs.append((self.rows, line, unit, file))
        self.rows += length

    def add_lines(self, lines: pl.Series, unit: str, file: str) -> None:
        numbers = lines.to_numpy()
        starts = np.flatnonzero(np.diff(numbers, prepend=-1) != 1)
        for length, line in zip(np.diff(starts, append=len(numbers)), numbers[starts]):
            self.add_run(int(length), int(line), unit, file)

    def __call__(self, row: int) -> str:
        start, line, unit, file = self.runs[bisect_right(self.runs, row, key=lambda r: r[0]) - 1]
        return f"{unit} {line + row - start} of {file}"


class _Folder:
    """A private temporary folder that lasts while a loader refers to it. Copies don't own it."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="betahat-")
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's batches alone
        shutil.rmtree(path, ignore_errors=True)


@dataclass(frozen=True, eq=False)
class _Held:
    frame: pl.DataFrame

    def __call__(self) -> pl.DataFrame:
        return self.frame.clone()  # Polars lets only one thread at a time borrow a frame


@dataclass(frozen=True)
class _Spilled:
    folder: _Folder
    name: str

    def __call__(self) -> pl.DataFrame:
        return pl.read_ipc(os.path.join(self.folder.path, self.name))


class Store:
    """Joins frames into batches. Rows that fill less than one stay in memory; more go to disk."""

    def __init__(self) -> None:
        self.loaders: list[Loader] = []
        self.lengths: list[int] = []
        self._waiting: list[pl.DataFrame] = []
        self._bytes = 0.0
        self._folder: _Folder | None = None

    def add(self, frame: pl.DataFrame) -> None:
        if self._bytes >= BATCH_BYTES:
            self._spill()
        self._waiting.append(frame)
        self._bytes += 8 * frame.height * frame.width

    def close(self) -> None:
        if self.loaders:
            self._spill()
        else:
            self.loaders.append(_Held(self._take()))

    def _take(self) -> pl.DataFrame:
        frame = pl.concat(self._waiting)
        self._waiting, self._bytes = [], 0
        self.lengths.append(frame.height)
        return frame

    def _spill(self) -> None:
        # Column by column, since a query would take a name such as "*" for a pattern.
        frame = pl.DataFrame(
            [one.cast(pl.Categorical) if one.dtype == pl.String else one for one in self._take()]
        )
        try:
            self._folder = self._folder or _Folder()
            name = f"{len(self.loaders)}.arrow"
            frame.write_ipc(os.path.join(self._folder.path, name), record_batch_size=frame.height)
        except (OSError, pl.exceptions.ComputeError) as error:
            raise BetahatError(
                f"the parsed rows can't be kept in the temporary folder ({error}); "
                "set TMPDIR to a folder with more room, or convert the file to Parquet"
            ) from error
        self.loaders.append(_Spilled(self._folder, name))
