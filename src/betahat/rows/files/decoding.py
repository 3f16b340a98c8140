"""Bytes in any encoding, with any line ends, to pieces of UTF-8 whose lines end in a line feed."""

import codecs
from collections.abc import Iterable, Iterator

import numpy as np

from betahat.errors import BetahatError

_GUESSED = ["utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_SAMPLE_BYTES = 1 << 16


def count(data: bytes, character: str) -> int:
    """Several times faster than `bytes.count`."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 18  # a temporary that stays in the cache
    parts = (codes[start : start + step] for start in range(0, len(codes), step))
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)


def utf8_pieces(pieces: Iterable[bytes], encoding: str | None, file: str) -> Iterator[bytes]:
    carried = b""
    for index, piece in enumerate(_decoded(pieces, encoding, file)):
        piece = carried + (piece if index else piece.removeprefix(codecs.BOM_UTF8))
        # The line feed of a carriage return may come in the next piece.
        piece, carried = (piece[:-1], b"\r") if piece.endswith(b"\r") else (piece, b"")
        if b"\r" in piece:
            codes = np.frombuffer(piece + b" ", np.uint8)
            if (codes[np.flatnonzero(codes == ord("\r")) + 1] != ord("\n")).any():
                piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield piece


def _decoded(pieces: Iterable[bytes], encoding: str | None, file: str) -> Iterator[bytes]:
    """The encoding is left open while all is ASCII, since the first accent may come late."""
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    try:
        for piece in pieces:
            if decoder is None and (not piece.isascii() or _is_wide(piece)):
                encoding = _guess(piece, file)
                decoder = codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(piece).encode() if decoder else piece
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeError as error:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f" near {error.object[max(0, error.start - 20) : error.end + 10]!r}"
        raise BetahatError(
            f"{file} is not {encoding} text{near}; give encoding=, or save it as UTF-8"
        ) from error


def _is_wide(piece: bytes) -> bool:
    return b"\0\n\0" in piece[:_SAMPLE_BYTES] and piece[:64].count(0) > 8


def _guess(piece: bytes, file: str) -> str:
    """Valid UTF-8 is not put to the vote: charset-normalizer takes some of it for Windows-1252."""
    try:
        if not _is_wide(piece):
            codecs.utf_8_decode(piece, "strict", False)
            return "utf-8"
    except UnicodeDecodeError:
        pass
    from charset_normalizer import from_bytes

    sample = piece[: min(len(piece), _SAMPLE_BYTES) // 2 * 2]
    # Any even number of bytes is valid UTF-16, but a table's digits and commas then hold zeros.
    allowed = _GUESSED if b"\0" in sample else ["cp1252"]
    if (match := from_bytes(sample, cp_isolation=allowed, threshold=10).best()) is None:
        raise BetahatError(
            f"{file} is not UTF-8, UTF-16 or Windows-1252 text; "
            "give encoding=, or save it as CSV in UTF-8"
        )
    return match.encoding
