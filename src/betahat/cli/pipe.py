"""Standard input for a command that must stay awake while nothing arrives, and stop when told."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Queue

from betahat.errors import BetahatError

_PIECE_BYTES = 1 << 16  # what a pipe usually holds
_MOST_PIECES = 32  # that wait to be read, or are read at once
_NAP = 0.1  # seconds
_GATHERING = 0.005  # seconds to wait for one more piece, since a long frame costs less a row


class Pipe:
    """Reads as a file does. After SIGINT or SIGTERM it ends, with its last whole line."""

    def __init__(self, while_idle: Callable[[], None]) -> None:
        self.signal = 0
        self._while_idle, self._rest, self._ended = while_idle, b"", False
        self._pieces: Queue[bytes | OSError] = Queue(_MOST_PIECES)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """A signal only sets a flag, so it never cuts an update or a save short; a second does."""
        stops = (signal.SIGINT, signal.SIGTERM)
        earlier = {number: signal.signal(number, self._stop) for number in stops}
        threading.Thread(target=self._fill, daemon=True).start()
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def read(self, size: int) -> bytes:
        """The whole lines that have arrived, waiting for at least one. Empty at the end."""
        while not self._ended:
            stopping = self.signal
            arrived = self._rest + self._arrived()
            self._ended = self._ended or bool(stopping)
            cut = max(arrived.rfind(b"\n"), arrived.rfind(b"\r")) + 1
            # A signal may have killed the writer in mid-line; and the reader refuses a long line.
            if (self._ended and not self.signal) or len(arrived) - cut > size:
                cut = len(arrived)
            lines, self._rest = arrived[:cut], arrived[cut:]
            if lines:
                return lines
            self._while_idle()
        return b""

    def _arrived(self) -> bytes:
        pieces: list[bytes] = []
        with suppress(Empty):
            while len(pieces) < _MOST_PIECES and not self._ended:
                piece = self._pieces.get(timeout=_GATHERING if pieces else _NAP)
                if isinstance(piece, OSError):
                    raise BetahatError(f"can't read standard input: {piece.strerror}")
                pieces.append(piece)
                self._ended = not piece
        return b"".join(pieces)

    def _fill(self) -> None:
        """Unbuffered, since Python can't exit while a thread waits inside `sys.stdin`."""
        try:
            while piece := os.read(0, _PIECE_BYTES):
                self._pieces.put(piece)
            self._pieces.put(b"")
        except OSError as error:
            self._pieces.put(error)

    def _stop(self, number: int, _: object) -> None:
        self.signal = number
        signal.signal(number, signal.SIG_DFL)
