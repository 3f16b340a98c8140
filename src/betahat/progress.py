"""Long work reports here. Nothing is shown unless someone, such as the command line, listens."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

T = TypeVar("T")


class Listener(Protocol):
    def advance(self, label: str, done: float, total: float | None) -> None: ...

    def say(self, message: str) -> None: ...


_listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def advance(label: str, done: float, total: float | None) -> None:
    for listener in _listeners:
        listener.advance(label, done, total)


def say(message: str) -> None:
    for listener in _listeners:
        listener.say(message)


def track(items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    """Yield the items, reporting each as it arrives."""
    for done, item in enumerate(items, 1):
        advance(label, done, total)
        yield item
