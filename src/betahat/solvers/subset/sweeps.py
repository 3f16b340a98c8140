"""The searches' inner loops, all built on the sweep operator (Goodnight 1979).

A matrix here is the lower triangle of [Z, y]'W[Z, y], scaled to a unit diagonal. Sweeping the
columns S leaves -(Z_S'WZ_S)⁻¹ in their block, each other column's coefficients on S beside it,
and the residual cross-products elsewhere, so the last entry is the residual sum of squares.
Sweeping a column again takes it out. Term t owns columns starts[t] to starts[t + 1].
"""

import numpy as np

from betahat.arrays import Array, Ints, Mask
from betahat.solvers.compiled import ZERO, compiled

# A column with less than this share of its variance left is a combination of those already in.
DEPENDENT = 1e-11
# Residual sums of squares closer than this share of the total differ only by rounding.
TIE = 1e-12
# A swept column's diagonal is minus its variance inflation, so at most -1; the others' are >= 0.
SWEPT = -0.5
# Taking out a column with this variance inflation cancels four digits: time to sweep afresh.
INFLATED = 1e4


@compiled
def sweep(source: Array, target: Array, k: int, columns: Ints, n: int, work: Array) -> None:
    """Sweep column k in or out, within the first n `columns`, which ascend."""
    inverse = 1 / source[k, k]
    for a in range(n):
        work[a] = source[max(columns[a], k), min(columns[a], k)]
    for a in range(n):
        row, factor = columns[a], work[a] * inverse
        for b in range(np.uint64(a + 1)):  # unsigned indices need no test for being negative
            target[row, columns[b]] = source[row, columns[b]] - factor * work[b]
    for a in range(n):
        target[max(columns[a], k), min(columns[a], k)] = work[a] * abs(inverse)
    target[k, k] = -inverse


@compiled
def rss_after(matrix: Array, moving: Ints, n_out: int, n: int, block: Array) -> float:
    """The residual sum of squares if moving[:n_out] left and moving[n_out:n] came in."""
    moving[n] = len(matrix) - 1
    for a in range(n + 1):
        for b in range(a + 1):
            block[a, b] = matrix[max(moving[a], moving[b]), min(moving[a], moving[b])]
    for k in range(n):
        if block[k, k] < SWEPT if k < n_out else block[k, k] > DEPENDENT:
            for a in range(k + 1, n + 1):
                factor = block[a, k] / block[k, k]
                for b in range(k + 1, a + 1):
                    block[a, b] -= factor * block[b, k]
    return max(block[n, n], 0.0)


@compiled
def append_term(columns: Ints, n: int, starts: Ints, term: int) -> int:
    for column in range(starts[term], starts[term + 1]):
        columns[n] = column
        n += 1
    return n


@compiled
def best_move(
    matrix: Array, starts: Ints, leavers: Ints, joiners: Ints, needs: Mask, spare: Ints
) -> tuple[int, int, float]:
    """The best pair of a term to leave and one to join, where -1 is none, and the result.

    A term can't join as one that it needs leaves. `spare` lists columns that are in but not
    swept, being dependent: they may stand in for those that leave. The first of a tie wins.
    """
    y, widest = len(matrix) - 1, 0
    for term in range(len(starts) - 1):
        widest = max(widest, starts[term + 1] - starts[term])
    room = 2 * widest + len(spare) + 1
    moving, block = np.empty(room, np.uint32), np.empty((room, room))
    best = (-1, -1, np.inf)
    for leaver in leavers:
        n_out = ZERO
        if leaver >= 0:
            n_out = append_term(moving, n_out, starts, leaver)
        n_base = n_out
        for column in spare:
            if not starts[leaver] <= column < starts[leaver + 1]:
                moving[n_base] = column
                n_base += 1
        for joiner in joiners:
            if joiner < 0:
                rss = rss_after(matrix, moving, n_out, n_base, block)
            elif leaver >= 0 and needs[joiner, leaver]:
                continue
            else:
                n = append_term(moving, n_base, starts, joiner)
                rss = rss_after(matrix, moving, n_out, n, block)
            if rss < best[2] - TIE:
                best = (leaver, joiner, rss)
        if best[2] <= matrix[y, y] + TIE and joiners[0] < 0:
            break  # nothing can leave more cheaply than for free
    return best


# In the exact search a set of terms is an integer. Term 0 has the highest bit, so that of two
# sets of one size the greater has the earlier terms.
FIRST_BIT = 1 << 61


@compiled
def _list_columns(terms: int, starts: Ints, columns: Ints) -> int:
    """Write the columns of these terms, then the response's; return how many."""
    n = ZERO
    for term in range(len(starts) - 1):
        if terms & FIRST_BIT >> term:
            n = append_term(columns, n, starts, term)
    columns[n] = starts[-1]
    return n + 1


@compiled
def _sweep_all(source: Array, target: Array, columns: Ints, n: int, work: Array) -> None:
    """Sweep every independent column, the largest residual first, which reveals the rank."""
    for a in range(n):
        for b in range(a + 1):
            target[columns[a], columns[b]] = source[columns[a], columns[b]]
    while True:
        k, largest = ZERO - 1, DEPENDENT
        for a in range(n - 1):
            if target[columns[a], columns[a]] > largest * 1.001:  # rounding breaks no ties
                k, largest = columns[a], target[columns[a], columns[a]]
        if k < 0:
            return
        sweep(target, target, k, columns, n, work)


@compiled
def _entangled(swept: Array, columns: Ints, n: int, owners: Ints) -> int:
    """The terms that share a linear dependency with another term."""
    terms = 0
    for a in range(n - 1):
        i = columns[a]
        if swept[i, i] > SWEPT:
            for b in range(n - 1):
                j = columns[b]
                loading = swept[max(i, j), min(i, j)]
                if owners[i] != owners[j] and swept[j, j] < SWEPT and abs(loading) > 1e-9:
                    terms |= FIRST_BIT >> owners[i] | FIRST_BIT >> owners[j]
    return terms


@compiled
def _beats(rss: float, terms: int, best_rss: float, best_terms: int) -> bool:
    return rss < best_rss - TIE or (rss <= best_rss + TIE and terms > best_terms)


@compiled
def branch_and_bound(
    matrices: Array,
    starts: Ints,
    owners: Ints,
    needs: Ints,
    stack: Ints,
    floors: Array,
    top: int,
    best_rss: Array,
    best_terms: Ints,
    effort: int,
) -> int:
    """Search from the `top` nodes on the stack for about `effort` products; return the new top.

    A node is some `fixed` terms, which are in, and some `free` ones. It has two matrices: `below`
    with the fixed terms swept, and `above` with the free ones too (Furnival and Wilson 1974).
    A subset that omits d free terms is no better than all of them, plus the d-th smallest cost
    of omitting one. While that leaves hope for some size, the costliest term is fixed in one
    child and dropped in the other. Each child updates one matrix and shares the other.
    """
    n_terms, y, largest = len(needs), starts[-1], len(best_rss) - 1
    columns, moving = np.empty(y + 1, np.uint32), np.empty(y + 1, np.uint32)
    work, block, bounds = np.empty(y + 1), np.empty((y + 1, y + 1)), np.empty(n_terms + 1)
    while top and effort > 0:
        top -= 1
        depth, size, hopeful = stack[top, 0], stack[top, 1], stack[top, 2]
        fixed, free, moved = stack[top, 3], stack[top, 4], stack[top, 5]
        below, above = stack[top, 6], stack[top, 7]  # above is -1 when it must be made afresh
        if floors[top] > best_rss[hopeful] + TIE:
            continue

        joined = moved & ~fixed == 0
        n = _list_columns(free | moved, starts, columns)
        effort -= 200 + 20 * n
        for a in range(n - 1):
            k = ZERO + columns[a]
            if not moved & FIRST_BIT >> owners[k]:
                continue
            effort -= n * n // 2
            if joined and matrices[below, k, k] > DEPENDENT:
                sweep(matrices[below], matrices[2 * depth], k, columns, n, work)
                below = 2 * depth
            elif not joined and above >= 0 and matrices[above, k, k] < SWEPT:
                stale = matrices[above, k, k] < -INFLATED
                sweep(matrices[above], matrices[2 * depth + 1], k, columns, n, work)
                above = -1 if stale else 2 * depth + 1

        if hopeful == size + 1:  # one more term: try each
            matrix = matrices[below]
            for term in range(n_terms):
                if free & FIRST_BIT >> term and not needs[term] & free:
                    width = append_term(moving, ZERO, starts, term)
                    rss, terms = rss_after(matrix, moving, ZERO, width, block), FIRST_BIT >> term
                    effort -= width**3 // 6
                    if _beats(rss, fixed | terms, best_rss[hopeful], best_terms[hopeful]):
                        best_rss[hopeful], best_terms[hopeful] = rss, fixed | terms
            hopeful += 1
        if hopeful > largest:
            continue

        n = _list_columns(free, starts, columns)
        if above < 0:
            above = 2 * depth + 1
            _sweep_all(matrices[below], matrices[above], columns, n, work)
            effort -= n**3 // 2
        matrix = matrices[above]
        entangled, full = _entangled(matrix, columns, n, owners), max(matrix[y, y], 0.0)
        n_free, pick, worst = 0, 0, -1.0
        bounds[0] = full
        for term in range(n_terms):
            if not free & FIRST_BIT >> term:
                continue
            k = starts[term]
            if starts[term + 1] == k + 1 and matrix[k, k] < SWEPT:
                rss = full - matrix[y, k] ** 2 / matrix[k, k]
            else:
                width = append_term(moving, ZERO, starts, term)
                rss = rss_after(matrix, moving, width, width, block)
                effort -= width**3 // 6
            if rss > worst + TIE:
                pick, worst = term, rss
            if entangled & FIRST_BIT >> term:
                rss = full  # another term may stand in for it
            n_free += 1
            place = n_free
            while place > 1 and bounds[place - 1] > rss:
                bounds[place] = bounds[place - 1]
                place -= 1
            bounds[place] = rss

        earliest, reach = fixed, size
        for term in range(n_terms):
            if free & FIRST_BIT >> term and hopeful <= largest:
                earliest, reach = earliest | FIRST_BIT >> term, reach + 1
                bound = bounds[size + n_free - reach]
                if reach == hopeful:
                    if _beats(bound, earliest, best_rss[reach], best_terms[reach]):
                        break
                    hopeful += 1
        if reach != hopeful:
            continue

        while needs[pick] & free:  # a term joins after those that it needs
            parent = 0
            while not needs[pick] & free & FIRST_BIT >> parent:
                parent += 1
            pick, worst = parent, full
        bit = dropped = FIRST_BIT >> pick
        for term in range(n_terms):
            if needs[term] & bit:
                dropped |= free & FIRST_BIT >> term
        for joins in range(2):  # the last pushed is the first searched
            moved = bit if joins else dropped
            stack[top, 0], stack[top, 1], stack[top, 2] = depth + 1, size + joins, hopeful
            stack[top, 3], stack[top, 4], stack[top, 5] = fixed | bit * joins, free & ~moved, moved
            stack[top, 6], stack[top, 7] = below, -1 if entangled & moved else above
            floors[top] = full if joins or entangled & bit else worst
            top += 1
    return top
