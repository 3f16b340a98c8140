"""The proven best subset of each size."""

import numpy as np

from betahat import progress
from betahat.arrays import Array, Mask
from betahat.solvers.subset.sweeps import FIRST_BIT, branch_and_bound
from betahat.solvers.subset.terms import Terms

# Products between returns to Python, where Ctrl-C is heard: some tens of milliseconds.
SLICE = 50_000_000


def exact(matrix: Array, terms: Terms, largest: int, slices: int) -> tuple[Mask, Array, bool]:
    """The best subsets found within the slices, their residual sums of squares, and if proven.

    Effort is counted rather than timed, so the answer is the same on every machine.
    """
    bits = FIRST_BIT >> np.arange(len(terms))
    needs = np.zeros(len(terms), np.int64)
    np.bitwise_or.at(needs, terms.needs[0], bits[terms.needs[1]])
    smallest, kept, free = terms.kept.sum(), bits[terms.kept].sum(), bits[~terms.kept].sum()
    best_rss, best_terms = np.full(largest + 1, np.inf), np.full(largest + 1, kept)

    levels = len(terms) + 2
    matrices = np.empty((2 * levels, *matrix.shape))
    matrices[0] = matrix
    stack, floors = np.empty((levels, 8), np.int64), np.zeros(levels)
    stack[0] = 1, smallest, smallest + 1, kept, free, kept, 0, -1
    layout = matrices, terms.starts, terms.owners, needs, stack, floors
    top = int(largest > smallest)
    for done in range(1, slices + 1):
        if not (top := branch_and_bound(*layout, top, best_rss, best_terms, SLICE)):
            break
        progress.advance("Searching subsets", done, None)
    return best_terms[smallest:, None] & bits != 0, best_rss[smallest:], not top
