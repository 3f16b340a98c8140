"""Best subset selection: the l0 problem."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError, listing, suggestion
from betahat.formula.coding import Coding
from betahat.models.inputs import AnyDesign
from betahat.models.path_model import PathModel, Plan
from betahat.models.penalties import term_positions
from betahat.models.result import Result
from betahat.models.settings import count, one_of
from betahat.models.sums import Data
from betahat.models.tuning import candidates
from betahat.notes import Note
from betahat.rows.blocks import Rows
from betahat.solvers.moments import is_tall
from betahat.solvers.samples import LinearPath, Standardised

_FIRST_SIZES = 60  # with more terms, larger sizes are tried only while they keep winning


@dataclass(eq=False, repr=False)
class BestSubset(PathModel):
    """Least squares on the best subset of terms.

    A factor is in or out whole, and a product or a power needs its lower-order terms.

    Args:
        size: A number of terms, a list to choose among, or "auto".
        search: "exact", "forward", "backward", or "auto": exact up to 40 terms, and beyond that
            forward search with swaps.
        keep: Terms that are always in, by name or position. They count towards `size`.
        cv: "auto" (ten folds), a count, "loo", a label per row, (train, test) pairs or a splitter.
        choose: "cv", "cv_1se", "aic" or "bic".
    """

    size: Any = "auto"
    search: str = "auto"
    keep: Any = None
    cv: Any = "auto"
    choose: str = "cv"
    intercept: bool = True
    seed: int = 0

    title: ClassVar[str] = "Best subset"
    _setting: ClassVar[str] = "size"

    @property
    def _standardizes(self) -> bool:
        return True  # no fit depends on it, so it is not a setting

    def _coding(self) -> Coding:
        return "reference"

    def _is_tall(self, rows: Rows, design: AnyDesign) -> bool:
        return is_tall(rows, least=_FIRST_SIZES)

    def _plan(self, data: Data, whole: Standardised, design: AnyDesign) -> Plan:
        from scipy.sparse import csr_array

        from betahat.solvers.subset import best_subsets

        search = one_of("search", self.search, ("auto", "exact", "forward", "backward"))
        terms, parents, n = design.term_columns, _parents(design), data.whole.response.rows
        keep, found = _with_parents(_positions(self.keep, design), parents), {}

        def solve(sample: Standardised, sizes: Array) -> LinearPath:
            subsets = best_subsets(sample.problem, terms, parents, keep, search, int(sizes[-1]))
            if sample is whole:
                found["subsets"] = subsets
            at = np.searchsorted(subsets.sizes, sizes).clip(max=len(subsets.sizes) - 1)
            return sample.path(
                csr_array(subsets.coefs[at]), subsets.rss[at], subsets.rank[at].astype(np.float64)
            )

        def describe(result: Result, size: int, noise: float) -> None:
            if subsets := found.get("subsets"):
                chosen = subsets.chosen[min(size - len(keep), len(subsets.chosen) - 1)]
                _describe(result, list(compress(design.term_names, chosen)), len(terms))
                result.notes += _unproven(search) if not subsets.proven else ()
            if (
                "cv_error" not in result.statistics
                and len(keep) < size < len(terms)
                and design.n_columns > n / 4
            ):
                result.noise = None  # the best of so many subsets has fitted the noise too

        # With as many terms as rows, a larger subset would only interpolate.
        most = max(
            len(keep), len(terms) if design.n_columns < n - 1 else min(len(terms), int(n) // 2)
        )

        def grow(sizes: Array) -> Array | None:
            return np.arange(sizes[0], min(2 * sizes[-1], most) + 1) if sizes[-1] < most else None

        if (given := _sizes(self.size, len(keep), len(terms))) is not None:
            return Plan(given, solve, selects=True, describe=describe)
        richest = (
            "No term is worth leaving out."
            if most == len(terms)
            else "The largest size tried won; Lasso or Ridge may predict better."
        )
        first: Any = np.arange(len(keep), min(most, len(keep) + _FIRST_SIZES) + 1)
        return Plan(first, solve, grow, richest, selects=True, describe=describe)


def _sizes(setting: Any, n_kept: int, n_terms: int) -> Array | None:
    sizes = candidates("size", setting, count)
    if sizes is not None and (sizes[0] < n_kept or sizes[-1] > n_terms):
        raise BetahatError(
            f"size must lie between {n_kept}, the terms that are kept, and {n_terms:,}, all of "
            f"them, but {sizes[0] if sizes[0] < n_kept else sizes[-1]} was asked for"
        )
    return sizes


def _positions(keep: Any, design: AnyDesign) -> list[int]:
    if keep is None:
        return []
    known: dict[Any, int] = {
        **term_positions(design),
        **{at: at for at in range(len(design.term_names))},
    }
    wanted = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable) else list(keep)
    for name in wanted:
        if not isinstance(name, str | Integral) or isinstance(name, bool) or name not in known:
            raise BetahatError(
                f"keep: there is no term {name!r}; {suggestion(str(name), design.term_names)}"
            )
    return [known[name] for name in wanted]


def _parents(design: AnyDesign) -> Sequence[Sequence[int]]:
    """The design's own, and for a power those that its centring draws on."""
    if not (spills := design.restatement(expand=False).spills):
        return design.term_parents
    owner = np.repeat(np.arange(len(design.term_names)), list(map(len, design.term_columns)))
    parents = [set(own) for own in design.term_parents]
    for target, source, _ in spills:
        if target and owner[target - 1] != owner[source - 1]:
            parents[owner[source - 1]].add(int(owner[target - 1]))
    return [sorted(own) for own in parents]


def _with_parents(terms: Iterable[int], parents: Sequence[Sequence[int]]) -> list[int]:
    needed = set(terms)
    while more := {parent for term in needed for parent in parents[term]} - needed:
        needed |= more
    return sorted(needed)


def _describe(result: Result, names: list[str], n_terms: int) -> None:
    result.attributes["terms_"] = names
    result.facts += (
        f"{len(names):,} of {n_terms:,} terms are in{': ' * bool(names)}{listing(names, 12)}.",
    )


def _unproven(search: str) -> tuple[Note, ...]:
    if search in ("forward", "backward"):
        return (Note("not_proven", f"A {search} search is not proven to find the best subset."),)
    message = (
        "The subset is not proven to be the best: there are too many terms to search them all, "
        "so it comes from forward search with swaps."
    )
    return (Note("approximate", message),)
