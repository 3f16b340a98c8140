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

    best: tuple[tuple[int, ...], int] = (-1,), 0
    for index in range(len(rows)):
        best = max(best, (score(index), index))
        if best[0][:2] == (len(variables), True):
            break
    return best


def holds_all(header: Row, wanted: Wanted) -> bool:
    return {_fold(name) for name in wanted.names} <= {_fold(cell) for cell in header}


class _Header:
    """A file's column names, indexed, since there may be tens of thousands."""

    def __init__(self, file: str, cells: Row) -> None:
        self.file, self.cells = file, cells
        self._alike: dict[str, list[int]] = {}
        for at, cell in enumerate(cells):
            self._alike.setdefault(_fold(cell), []).append(at)

    def matches(self, name: str) -> list[int]:
        """A name spelt in the same case wins over those that only look alike."""
        alike = self._alike.get(_fold(name), [])
        return [at for at in alike if self.cells[at].strip() == name.strip()] or alike

    def position(self, name: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise BetahatError(
                f"columns {found[0] + 1} and {found[1] + 1} of {self.file} are both named "
                f"{name!r}; rename one of them"
            )
        if not found:
            known = [cell.strip() for cell in self.cells if cell.strip()]
            hint = suggestion(name, known)
            if len(known) == 1 and (gap := re.search(r"[^\w.\"']", known[0])):
                hint = (
                    f"its only column is {known[0][:80]!r}; if that is several, give sep={gap[0]!r}"
                )
            elif len(known) == 1 and hint[-1] != "?":
                hint += "; if that is only a title, give sep="
            raise BetahatError(f"{self.file} has no column {name!r}; {hint}")
        return found[0]


def named_width(header: Row) -> int:
    """The width without the unnamed columns that a closing separator leaves."""
    return max((at + 1 for at, cell in enumerate(header) if cell.strip()), default=1)


def choose_columns(
    files: Sequence[tuple[str, Row]], wanted: Wanted
) -> tuple[list[dict[str, int]], list[Note]]:
    """For each (file, header), the position of each column to give, in the first file's order."""
    headers = [_Header(file, cells) for file, cells in files]
    present = [name for name in wanted.optional if any(one.matches(name) for one in headers)]
    names = list(dict.fromkeys([*wanted.names, *present]))
    unnamed: dict[int, None] = {}
    for header in headers if wanted.everything else ():
        taken = set(map(header.position, names))
        for at, cell in enumerate(header.cells[: named_width(header.cells)]):
            if at not in taken and _UNNAMED.fullmatch(cell.strip()):
                unnamed[at + 1] = None
            elif at not in taken:
                names.append(cell.strip())
    found = [{name: header.position(name) for name in names} for header in headers]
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
