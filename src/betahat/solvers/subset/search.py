"""Which search runs, within what limits, and the fits on the subsets that it finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.errors import BetahatError
from betahat.solvers.standardised import ColumnProblem, GramProblem
from betahat.solvers.subset.exact import exact
from betahat.solvers.subset.refit import refit
from betahat.solvers.subset.rooted import RootedSearch
from betahat.solvers.subset.scaled import Scaled
from betahat.solvers.subset.stepwise import backward, forward, swapped
from betahat.solvers.subset.sweeps import TIE
from betahat.solvers.subset.terms import Terms, arrange

Search: TypeAlias = Literal["auto", "exact", "forward", "backward", "swap"]

# A pure-noise response is the slow case: typically 0.04 s at 40 terms, and tenfold per five more.
AUTO_EXACT_TERMS = 40
MOST_EXACT_TERMS = 60
MOST_EXACT_COLUMNS = 1000  # the search holds two Gram matrices per term
# An exact search that outlasts its slices ends unproven, after some seconds or some minutes.
SLICES = {"auto": 60, "exact": 2500}
# A swap costs the square of the columns on offer, so only the most promising terms take part.
SWAP_POOL = 300
_AGREEING = 1e-6


@dataclass(frozen=True, eq=False)
class Subsets:
    sizes: Ints  # (n_sizes,), in terms, the kept ones included
    chosen: Mask  # (n_sizes, n_terms)
    coefs: Array  # (n_sizes, n_columns); 0 for a column that is out, or dependent
    rss: Array  # (n_sizes,)
    rank: Ints  # (n_sizes,)
    proven: bool  # that no subset of the same size fits better


def best_subsets(
    problem: GramProblem | ColumnProblem,
    terms: Sequence[Ints],
    parents: Sequence[Sequence[int]],
    keep: Sequence[int],
    search: Search,
    largest: int,
) -> Subsets:
    """Minimise the residual sum of squares over subsets of each size up to `largest` terms.

    terms[t] lists a term's columns, and parents[t] the terms that must be in whenever it is.
    Those in `keep` are always in, with their parents, so the sizes start at their number, even
    if that is above `largest`. A tie goes to the earlier terms. "swap" is forward search improved
    by swaps, and "auto" is that or, up to AUTO_EXACT_TERMS terms that are not kept, "exact".
    """
    layout, scaled = arrange(terms, parents, keep), Scaled(problem)
    smallest = int(layout.kept.sum())
    largest = max(smallest, min(largest, len(layout)))
    chosen, proven = _search(scaled, layout, search, largest)
    if isinstance(problem, GramProblem) and problem.root is not None:
        rooted = RootedSearch(problem.root, terms, parents, layout.kept)
        # Sweeps can be trusted to choose if they resolve every direction of the full model.
        swept = _fitted(scaled, layout, np.ones((1, len(layout)), bool), proven)
        _, rss, rank = rooted.fit(range(len(layout)))
        trusted = (
            swept.rank[0] == rank
            and abs(swept.rss[0] - rss) < _AGREEING * rss + TIE * problem.total
        )
        return _from_root(rooted, chosen, proven and trusted, None if trusted else search)
    return _fitted(scaled, layout, chosen, proven)


def _from_root(rooted: RootedSearch, rough: Mask, proven: bool, search: Search | None) -> Subsets:
    """Refit the `rough` choices, after a new `search` if the terms are few enough."""
    again = search is not None and rough.shape[1] <= AUTO_EXACT_TERMS
    if again and search in ("forward", "backward"):
        rooted.stepwise(forward=search == "forward")
    else:
        for terms in rough:
            rooted.rss(frozenset(np.flatnonzero(terms).tolist()))
        proven = rooted.exhaust() if again else proven
    best = [list(rooted.best[size]) for size in rough.sum(axis=1)]
    chosen = np.array([np.isin(np.arange(rough.shape[1]), terms) for terms in best])
    coefs, rss, rank = map(np.array, zip(*map(rooted.fit, best)))
    return Subsets(rough.sum(axis=1), chosen, coefs, rss, rank, proven)


def _search(problem: Scaled, terms: Terms, search: Search, largest: int) -> tuple[Mask, bool]:
    possible = len(terms) <= MOST_EXACT_TERMS and len(terms.columns) <= MOST_EXACT_COLUMNS
    if search == "exact" and not possible:
        raise BetahatError(
            f"an exact search takes at most {MOST_EXACT_TERMS} terms with {MOST_EXACT_COLUMNS:,} "
            f"columns, and this has {len(terms):,} with {len(terms.columns):,}; "
            "use search='auto' or the lasso"
        )
    if search == "exact" or (
        search == "auto" and possible and (~terms.kept).sum() <= AUTO_EXACT_TERMS
    ):
        found, rss, proven = exact(problem.bordered(terms.columns), terms, largest, SLICES[search])
        if proven:
            return found, True
        rival = _forward_with_swaps(problem, terms, largest)
        better = _fitted(problem, terms, rival, False).rss < (rss - TIE) * problem.total
        return np.where(better[:, None], rival, found), False
    if search == "forward":
        return forward(problem, terms, largest)[0], False
    if search == "backward":
        return backward(problem.bordered(terms.columns), terms, largest), False
    return _forward_with_swaps(problem, terms, largest), False


def _forward_with_swaps(problem: Scaled, terms: Terms, largest: int) -> Mask:
    chosen, promise = forward(problem, terms, largest)
    pool = chosen[-1].copy()
    pool[np.argsort(-promise, kind="stable")[: max(SWAP_POOL, 2 * largest)]] = True
    pool[terms.needs[1, pool[terms.needs[0]]]] = True
    few = terms.only(pool)
    chosen[:, pool] = swapped(problem.bordered(few.columns), few, chosen[:, pool])
    return chosen


def _fitted(problem: Scaled, terms: Terms, chosen: Mask, proven: bool) -> Subsets:
    used = chosen.sum(axis=0)[terms.owners] > 0
    columns = terms.columns[used]
    subsets = np.ascontiguousarray(chosen[:, terms.owners[used]])
    fitted, rss, rank = refit(problem.bordered(columns), subsets)
    coefs = np.zeros((len(chosen), len(problem.cross)))
    coefs[:, columns] = fitted * problem.scales[columns] * np.sqrt(problem.total)
    return Subsets(chosen.sum(axis=1), chosen, coefs, rss * problem.total, rank, proven)
