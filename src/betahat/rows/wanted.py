"""Which columns of a table are wanted, whether it is a frame or a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from betahat.errors import BetahatError, suggestion


@dataclass(frozen=True)
class Wanted:
    """The columns to open, and what is already known of their types, which only text needs."""

    names: tuple[str, ...]  # must be present; in a file they find the header line
    everything: bool = False  # give all other named columns too
    optional: tuple[str, ...] = ()  # give if present
    text: frozenset[str] = frozenset()  # never typed as numbers
    levels: Mapping[str, Collection[str]] = field(default_factory=dict)  # never missing
    labels: frozenset[str] = frozenset()  # numbers if that loses no distinction, else text
    numbers: frozenset[str] = frozenset()  # numbers, dates or booleans, else an error
    predicting: bool = False  # keep every row that could be a record, and warn of the rest

    def among(self, available: Sequence[str]) -> tuple[str, ...]:
        """The wanted names, in the table's order."""
        known, asked = set(available), {*self.names, *self.optional}
        for name in self.names:
            if name not in known:
                raise BetahatError(
                    f"the data has no column {name!r}; {suggestion(name, available)}"
                )
        chosen = tuple(name for name in available if self.everything or name in asked)
        if len(set(chosen)) < len(chosen):
            twice = next(name for name in chosen if chosen.count(name) > 1)
            raise BetahatError(f"two columns are named {twice!r}; rename one of them")
        return chosen
