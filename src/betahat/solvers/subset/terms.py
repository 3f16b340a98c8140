"""Terms as the searches see them: each one's columns, and which terms it needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.arrays import Ints, Mask


@dataclass(frozen=True, eq=False)
class Terms:
    columns: Ints  # the problem's columns, term after term
    starts: Ints  # term t has columns[starts[t] : starts[t + 1]]
    needs: Ints  # (2, pairs): a term, over one that must be in with it, directly or not
    kept: Mask

    def __len__(self) -> int:
        return len(self.kept)

    @cached_property
    def owners(self) -> Ints:
        """The term of each of `columns`."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def can_join(self, chosen: Mask) -> Mask:
        allowed = ~chosen
        allowed[self.needs[0, ~chosen[self.needs[1]]]] = False
        return allowed

    def can_leave(self, chosen: Mask) -> Mask:
        allowed = chosen & ~self.kept
        allowed[self.needs[1, chosen[self.needs[0]]]] = False
        return allowed

    def only(self, pool: Mask) -> "Terms":
        """These terms, renumbered. The pool must hold whatever its members need."""
        starts = np.append(0, np.cumsum(np.diff(self.starts)[pool]))
        needs = (np.cumsum(pool) - 1)[self.needs[:, pool[self.needs[0]]]]
        return Terms(self.columns[pool[self.owners]], starts, needs, self.kept[pool])


def arrange(terms: Sequence[Ints], parents: Sequence[Sequence[int]], keep: Sequence[int]) -> Terms:
    pairs = [
        (term, ancestor)
        for term in range(len(terms))
        if len(parents[term])
        for ancestor in _ancestors(term, parents)
    ]
    needs = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    kept = np.zeros(len(terms), dtype=bool)
    kept[list(keep)] = True
    kept[needs[1, kept[needs[0]]]] = True
    columns = np.concatenate([np.empty(0, np.int64), *terms]).astype(np.int64)
    return Terms(columns, np.cumsum([0, *map(len, terms)], dtype=np.int64), needs, kept)


def _ancestors(term: int, parents: Sequence[Sequence[int]]) -> set[int]:
    return set(parents[term]).union(*(_ancestors(parent, parents) for parent in parents[term]))
