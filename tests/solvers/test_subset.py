from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import sparse

from betahat.errors import BetahatError
from betahat.solvers.standardised import ColumnProblem, GramProblem
from betahat.solvers.subset import best_subsets, search

KINDS = ["plain", "noise", "copies", "factors", "hierarchy", "wide", "exact fit", "collinear"]


class Case:
    """Standardised rows, with the slow and obvious searches on them."""

    def __init__(self, blocks, y, parents=None, keep=()):
        ends = np.cumsum([block.shape[1] for block in blocks])
        self.terms = [np.arange(end - block.shape[1], end) for end, block in zip(ends, blocks)]
        self.parents, self.keep = parents or [[] for _ in blocks], list(keep)
        x = np.hstack(blocks).astype(float)
        self.z = (x - x.mean(axis=0)) / np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
        self.y = y - y.mean()
        self.tie = 1e-11 * (self.y @ self.y)

    def search(self, how, largest=None):
        n = len(self.y)
        problem = GramProblem(self.z.T @ self.z / n, self.z.T @ self.y / n, self.y @ self.y / n)
        largest = len(self.terms) if largest is None else largest
        return best_subsets(problem, self.terms, self.parents, self.keep, how, largest)

    def columns(self, subset):
        return [column for term in sorted(subset) for column in self.terms[term]]

    def rss(self, subset):
        z = self.z[:, self.columns(subset)]
        return np.sum((self.y - z @ np.linalg.lstsq(z, self.y, rcond=1e-10)[0]) ** 2)

    def allowed(self, subset):
        return set(self.keep).union(*(self.parents[term] for term in subset)) <= set(subset)

    def best(self, subsets):
        """The first of those that fit best."""
        scored = [(self.rss(subset), subset) for subset in subsets if self.allowed(subset)]
        least = min(rss for rss, _ in scored)
        return next(set(subset) for rss, subset in scored if rss <= least + self.tie)

    def check_fits(self, found):
        for size, subset, coefs, rss, rank in zip(
            found.sizes, subsets_of(found), found.coefs, found.rss * len(self.y), found.rank
        ):
            columns = self.columns(subset)
            assert len(subset) == size and self.allowed(subset)
            assert rss == pytest.approx(self.rss(subset), abs=10 * self.tie)
            assert rss == pytest.approx(np.sum((self.y - self.z @ coefs) ** 2), abs=10 * self.tie)
            assert rank == (np.linalg.matrix_rank(self.z[:, columns], 1e-8) if columns else 0)
            assert not np.delete(coefs, columns).any() and np.count_nonzero(coefs) <= rank


def subsets_of(found):
    return [set(np.flatnonzero(row).tolist()) for row in found.chosen]


def make(kind, seed, n_terms=9):
    rng = np.random.default_rng(seed)
    n = 7 if kind == "wide" else 60
    x = rng.normal(size=(n, n_terms)) + rng.normal(size=(n, 1)) * (
        300 if kind == "collinear" else 1
    )
    blocks, parents = np.hsplit(x, n_terms), [[] for _ in range(n_terms)]
    if kind == "copies":
        a, b, c, d, e, f = rng.permutation(n_terms)[:6]
        blocks[a], blocks[c], blocks[f] = -3 * blocks[b], blocks[d] + blocks[e], np.ones((n, 1))
    if kind in ("factors", "hierarchy"):
        levels = rng.integers(4, size=n)
        blocks[1], blocks[3] = np.eye(4)[levels], np.eye(3)[rng.integers(3, size=n)]
        blocks[4] = np.hstack([levels[:, None] < 2, blocks[4]])  # shares a column's worth with 1
    if kind == "hierarchy":
        for term, (a, b) in {5: (0, 1), 6: (0, 7), 8: (1, 7), 2: (5, 6)}.items():
            blocks[term], parents[term] = blocks[a] * blocks[b], [a, b]
    x = np.hstack(blocks)
    signal = x @ (rng.normal(size=x.shape[1]) * (rng.random(x.shape[1]) < 0.4))
    y = signal * (kind != "noise") + rng.normal(size=n) * (kind != "exact fit")
    return Case(blocks, y, parents, rng.integers(n_terms, size=seed % 3))


every_case = pytest.mark.parametrize(("kind", "seed"), [(k, s) for k in KINDS for s in range(6)])


def check_against_brute_force(case, largest=None):
    found = case.search("exact", largest)
    every = range(len(case.terms))
    assert found.proven
    assert subsets_of(found) == [case.best(combinations(every, size)) for size in found.sizes]
    case.check_fits(found)
    return found


@every_case
def test_exact_search_equals_brute_force(kind, seed):
    check_against_brute_force(make(kind, seed), largest=4 if seed == 3 else None)


@pytest.mark.parametrize("kind", ["copies", "hierarchy"])
def test_exact_search_equals_brute_force_on_fifteen_terms(kind):
    check_against_brute_force(make(kind, 0, 15))


@every_case
def test_forward_adds_the_best_term_each_time(kind, seed):
    case = make(kind, seed)
    found = case.search("forward")
    subsets = subsets_of(found)
    for before, after in pairwise(subsets):
        assert after == case.best(before | {term} for term in range(9) if term not in before)
    case.check_fits(found)


@every_case
def test_backward_drops_the_least_useful_term_each_time(kind, seed):
    case = make(kind, seed)
    found = case.search("backward")
    subsets = subsets_of(found)
    for after, before in pairwise(subsets):
        assert after == case.best(before - {term} for term in sorted(before, reverse=True))
    case.check_fits(found)


@every_case
def test_swaps_match_forward_or_better_and_leave_no_swap_that_helps(kind, seed):
    case = make(kind, seed)
    found = case.search("swap")
    assert not found.proven
    assert np.all(found.rss <= case.search("forward").rss + case.tie)
    for subset in subsets_of(found):
        swaps = [subset - {a} | {b} for a in subset for b in range(9) if b not in subset]
        assert case.rss(subset) <= case.rss(case.best([subset, *swaps])) + case.tie
    case.check_fits(found)


@pytest.mark.parametrize("how", ["exact", "forward", "backward", "swap"])
def test_ties_go_to_earlier_terms(how):
    noise = np.random.default_rng(0).normal(size=(30, 10))
    x = np.linalg.qr(noise - noise.mean(axis=0))[0]
    for y in (x.sum(axis=1), np.zeros(30)):
        found = Case(np.hsplit(x, 10), y).search(how)
        assert subsets_of(found) == [set(range(size)) for size in range(11)]


def test_an_exact_fit_does_not_make_every_superset_a_rival():
    x = np.random.default_rng(0).normal(size=(200, 50))
    found = Case(np.hsplit(x, 50), x[:, 20] - x[:, 45]).search("exact")
    assert found.proven
    assert subsets_of(found)[6] == {0, 1, 2, 3, 20, 45}


def test_sizes_run_from_the_kept_terms_and_their_parents():
    case = make("hierarchy", 0)
    assert case.search("exact", 3).sizes.tolist() == [0, 1, 2, 3]
    case.keep = [5]
    for how in ["exact", "forward", "backward", "swap"]:
        assert case.search(how, 99).sizes.tolist() == list(range(3, 10))
        assert subsets_of(case.search(how, 1)) == [{0, 1, 5}]


def test_a_search_that_runs_out_of_effort_is_unproven_and_no_worse_than_swaps(monkeypatch):
    monkeypatch.setitem(search.SLICES, "auto", 1)
    rng = np.random.default_rng(0)
    case = Case(np.hsplit(rng.normal(size=(25, 40)), 40), rng.normal(size=25))
    found = case.search("auto", 12)
    assert not found.proven
    assert np.all(found.rss <= case.search("swap", 12).rss + case.tie)
    case.check_fits(found)


def test_too_many_terms_are_refused_by_exact_and_swapped_by_auto():
    case = make("plain", 0, search.MOST_EXACT_TERMS + 1)
    with pytest.raises(BetahatError, match="61 with 61; use search='auto'"):
        case.search("exact")
    assert subsets_of(case.search("auto", 10)) == subsets_of(case.search("swap", 10))
    assert make("plain", 0).search("auto").proven


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("how", ["forward", "swap"])
def test_wide_columns_give_the_answer_of_their_gram_matrix(how, container):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 700)) * (rng.random((60, 700)) < 0.5)
    x[:, 9] = 0
    y = x[:, [1, 300, 698]] @ [3, -2, 2] + rng.normal(size=60)
    case = Case(np.hsplit(x[:50], range(3, 700)), y[:50], keep=[4])
    case.parents[298] = [650]
    held_in = np.arange(60) < 50
    scale = np.where(x[:50].any(axis=0), x[:50].std(axis=0), np.inf)
    problem = ColumnProblem(
        container(x), x[:50].mean(axis=0), scale, held_in / 50, y - y[:50].mean()
    )
    found = best_subsets(problem, case.terms, case.parents, case.keep, how, 12)
    assert subsets_of(found) == subsets_of(case.search(how, 12))
    subsets = subsets_of(found)
    for before, after in pairwise(subsets):
        added = case.best(before | {term} for term in range(698) if term not in before)
        assert after == added if how == "forward" else case.rss(after) <= case.rss(added) + case.tie
    case.check_fits(found)
