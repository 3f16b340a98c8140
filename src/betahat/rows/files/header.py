"""Finding the header among title rows, and the wanted columns in the header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from betahat.errors import BetahatError, listing, suggestion
from betahat.notes import Note
from betahat.rows.wanted import Wanted

SEARCHED_ROWS = 100
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # the row labels of R and pandas
Row = Sequence[str]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def best_header(rows: Sequence[Row], wanted: Wanted) -> tuple[tuple[int, ...], int]:
    """A score, to compare separators or sheets by, and the index of the likeliest header.

    That is the first row with the most variables, unless it is too narrow to be more than a title.
    """
    variables = {_fold(name) for name in wanted.names}
    usual = Counter(len(row) for row in rows if row).most_common(1)

    def score(index: int) -> tuple[int, ...]:
        names = [_fold(cell) for cell in rows[index] if cell.strip()]
        wide = len(names) > 1 and len(rows[index]) >= usual[0][0] - 1
        return len(variables.intersection(names)), wide, bool(names), -index, len(names)

    return max(((score(index), index) for index in range(len(rows))), default=((-1,), 0))


def holds_all(header: Row, wanted: Wanted) -> bool:
    return {_fold(name) for name in wanted.names} <= {_fold(cell) for cell in header}


def _positions(name: str, header: Row) -> list[int]:
    if name in header:
        return [at for at, cell in enumerate(header) if cell.strip() == name or cell == name]
    for spell in (str.strip, _fold):
        if found := [at for at, cell in enumerate(header) if spell(cell) == spell(name)]:
            return found
    return []


def _position(name: str, header: Row, file: str) -> int:
    found = _positions(name, header)
    if len(found) > 1:
        raise BetahatError(
            f"columns {found[0] + 1} and {found[1] + 1} of {file} are both named {name!r}; "
            "rename one of them"
        )
    if not found:
        known = [cell.strip() for cell in header if cell.strip()]
        hint = suggestion(name, known)
        if len(known) == 1 and len(known[0]) > len(name) + 2:
            hint = f"its only column is {known[0][:80]!r}; if that is several, give sep="
        raise BetahatError(f"{file} has no column {name!r}; {hint}")
    return found[0]


def choose_columns(
    headers: Sequence[tuple[str, Row]], wanted: Wanted
) -> tuple[list[dict[str, int]], list[Note]]:
    """For each (file, header), the position of each column to give, in the first file's order."""
    names = list(dict.fromkeys(wanted.names))
    names += [
        name
        for name in dict.fromkeys(wanted.optional)
        if name not in names and any(_positions(name, header) for _, header in headers)
    ]
    unnamed: dict[int, None] = {}
    for file, header in headers if wanted.everything else ():
        taken = {_position(name, header, file) for name in names}
        for at, cell in enumerate(header):
            if _UNNAMED.fullmatch(cell.strip()):
                if at not in taken and (cell.strip() or any(header[at:])):
                    unnamed[at + 1] = None
            elif at not in taken:
                names.append(cell.strip())
    found = [{name: _position(name, header, file) for name in names} for file, header in headers]
    order = sorted(found[0], key=found[0].__getitem__)
    notes = []
    if unnamed:
        which = listing(unnamed).replace("'", "")
        notes.append(Note("unnamed_column", f"Columns without a name were left out: {which}."))
    return [{name: positions[name] for name in order} for positions in found], notes


def all_columns(headers: Sequence[Row]) -> tuple[list[str], list[dict[str, int]]]:
    """Distinct names for the columns of all files, and each file's positions by those names."""
    names: dict[str, None] = {}
    found = []
    for header in headers:
        earlier = {_fold(name): name for name in names}
        positions: dict[str, int] = {}
        for at, cell in enumerate(header):
            name = cell if cell in names else earlier.get(_fold(cell), cell)
            while name in positions:
                name = f"{name}_{at + 1}"
            positions[name] = at
        names |= dict.fromkeys(positions)
        found.append(positions)
    return list(names), found
