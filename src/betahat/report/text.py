"""Numbers and tables as text for a terminal."""

from __future__ import annotations

import math
import textwrap
import unicodedata
from collections.abc import Sequence

from betahat.errors import in_words

WIDTH = 100
_MOST_LISTED = 6


def printable(text: str) -> str:
    """Users' text with control and direction characters spelt out, so that none acts."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\xa0" else ascii(c)[1:-1] for c in text)


def figure(value: float, digits: int = 4) -> str:
    """To a few significant digits, with an exponent only for the very large or small."""
    if math.isnan(value):
        return ""
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    size = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    if not -5 < size < 9:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - size)}f}"


def setting_value(value: float) -> str:
    """A penalty to a few digits, and a size in full."""
    return figure(value) if isinstance(value, float) else str(value)


def interval(low: float, high: float) -> str:
    """With digits enough to tell the ends apart."""
    digits = 3 + sum(high - low < 0.1**place * abs(high) for place in range(1, 9))
    return "" if math.isnan(low) else f"{figure(low, digits)} to {figure(high, digits)}"


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1:,} others"]
    return in_words(names)


def paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
    )


def grid(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Aligned columns, the first `left` of them to the left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths)]
        padded = (c + gap if at < left else gap + c for at, (c, gap) in enumerate(zip(row, gaps)))
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    """In terminal cells."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))
