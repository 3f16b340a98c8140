"""The one map-and-merge. Only a source knows where its pieces are, and where a pass runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, ClassVar, Generic, TypeVar

from betahat import progress
from betahat.errors import BetahatError
from betahat.rows.threads import thread_map

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S")

PASS_LABEL = "Passing over the rows"


@dataclass(frozen=True, eq=False)
class Source(Generic[T]):
    """Parts, such as a file's batches, each of which `load` turns into pieces. Runs on threads."""

    parts: Sequence[Any]
    load: Callable[[Any], Iterable[T]]
    in_memory: bool = field(default=False, kw_only=True)  # so that a pass reads nothing

    on_dask: ClassVar[bool] = False

    @property
    def is_lazy(self) -> bool:
        """Whether the data is a Dask collection, so that values per row should be one too."""
        return False

    def refuse_order(self) -> None:
        if self.on_dask:
            raise BetahatError(
                "order can't be used on Dask, since errors over time need every time's sums in "
                "one place; fit the files without a scheduler, or use groups for blocks of time"
            )

    @staticmethod
    def of(pieces: Sequence[U]) -> Source[U]:
        """A source of pieces that are already in memory."""
        return Source(pieces, _alone, in_memory=True)

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> Source[U]:
        """Each piece replaced by any number of others, when a pass comes to it."""
        return replace(self, load=partial(_load_and_map, self.load, function))  # type: ignore[return-value, arg-type]

    def each(self, function: Callable[[T], S]) -> Iterator[S]:
        """function(piece) for every piece, in order."""
        for results in self._run(partial(_apply, self.load, function)):
            yield from results

    def reduce(self, summarise: Callable[[T], S], merge: Callable[[S, S], S]) -> S | None:
        """Merge every piece's summary in a fixed order, so that a result never depends on timing.

        None if there are no pieces. `merge` may reuse its first argument's memory.
        """
        summaries = self._run(partial(summarise_part, self.load, summarise, merge))
        return merge_all(merge, summaries)

    def _run(self, task: Callable[[Any], S]) -> Iterable[S]:
        if len(self.parts) == 1:
            return (task(self.parts[0]),)
        return progress.track(thread_map(task, self.parts), PASS_LABEL, len(self.parts))


def summarise_part(
    load: Callable[[Any], Iterable[T]],
    summarise: Callable[[T], S],
    merge: Callable[[S, S], S],
    part: Any,
) -> S | None:
    return merge_all(merge, map(summarise, load(part)))


def merge_all(merge: Callable[[S, S], S], summaries: Iterable[S | None]) -> S | None:
    present = (summary for summary in summaries if summary is not None)
    first = next(present, None)
    return None if first is None else reduce(merge, present, first)


def add(first: Any, second: Any) -> Any:
    """The merge for sums: numbers, arrays, or tuples of them."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    return first + second


def _alone(piece: T) -> tuple[T]:
    return (piece,)


def _load_and_map(
    load: Callable[[Any], Iterable[T]], function: Callable[[T], Iterable[U]], part: Any
) -> Iterator[U]:
    for piece in load(part):
        yield from function(piece)


def _apply(load: Callable[[Any], Iterable[T]], function: Callable[[T], S], part: Any) -> list[S]:
    return [function(piece) for piece in load(part)]
