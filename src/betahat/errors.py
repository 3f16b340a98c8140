"""The one error and the one warning, and help in wording them."""

from collections.abc import Iterable, Sequence


class BetahatError(ValueError):
    """Bad input. The message names the column, row or term, and the way out."""


class BetahatWarning(UserWarning):
    """Something that changes what a result means."""


def listing(items: Iterable[object], most: int = 6) -> str:
    """Quote the first few items: "'a', 'b' and 3 more"."""
    quoted = [repr(str(item)) for item in items]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most:,} more"]
    return in_words(quoted)


def in_words(parts: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest one, or else those that exist."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"did you mean {by_folded[nearest[0]]!r}?"
    return f"there are {listing(by_folded.values(), 12)}" if by_folded else "there are none"
