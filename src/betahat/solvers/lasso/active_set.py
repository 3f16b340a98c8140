"""The exact solver: an active-set method on a Gram matrix, with an updated Cholesky factor.

With the signs s of the active columns A fixed, the objective is a quadratic with Hessian
G_A + L2 = R'R. Each round takes Newton's step, stops where a coefficient reaches zero, drops it
and goes on; then columns that break |gradient| <= l1 enter. The objective falls in every round,
so no set recurs (Osborne, Presnell and Turlach 2000). Steps start from the true gradient, so they
also refine away whatever rounding has built up in R.

Inner loops run over slices from 0, which lets the compiler drop index checks and vectorise.
"""

from typing import NamedTuple

import numpy as np

from betahat.arrays import Array, Ints
from betahat.solvers.compiled import ZERO, compiled, vectorised

# A gradient is known to about this share of (its column's norm) × (the size of the fit).
NOISE = 4e-15
# A column with less than this share of its square outside the active span is nearly dependent.
DEPENDENT = 1e-9
# Such a column displaces another only for a gain well clear of noise, so ties go to the earlier.
DISPLACING = 64.0
# An unpenalised column this near the span of others is taken to lie in it: the square of its
# distance is lost in the rounding of a Gram matrix.
ALIASED = 3e-7
BLOCK = 32  # columns that enter in one pass over R


class ActiveSet(NamedTuple):
    """The solver's workspace, which carries a solution from one penalty to the next."""

    root: Array  # R, in the upper triangle
    order: Ints  # the column at each position of R
    rank: Ints  # one number: how many columns R holds
    signs: Array  # by column; 0 for those outside R
    coefs: Array  # by column
    ridge: Array  # by column: the l2 that R was built with


def empty_active_set(capacity: int) -> ActiveSet:
    # An odd row length keeps a column of R from falling into a single cache set.
    root = np.empty((capacity, capacity | 1))
    order, rank = np.empty(capacity, np.int64), np.zeros(1, np.int64)
    return ActiveSet(root, order, rank, *np.zeros((3, capacity)))


def solve_each(
    gram: Array, cross: Array, total: float, l1: Array, l2: Array, state: ActiveSet
) -> tuple[Array, Array]:
    """The coefficients and gradients c - Gb for each row of l1 and l2; `state` is moved along.

    Only the leading len(cross) rows and columns of `gram` are read.
    """
    coefs, gradients = np.empty(l1.shape), np.empty(l1.shape)
    size = len(cross)
    norms = np.sqrt(gram.diagonal()[:size].clip(min=0))
    scratch, entering = np.empty((BLOCK + 2, size)), np.empty(size, np.int64)
    _solve_each(gram, cross, total, norms, l1, l2, *state, scratch, entering, coefs, gradients)
    return coefs, gradients


@compiled
def _solve_each(
    gram: Array, cross: Array, total: float, norms: Array, l1s: Array, l2s: Array,
    root: Array, order: Ints, rank: Ints, signs: Array, b: Array, ridge: Array,
    scratch: Array, entering: Ints, coefs: Array, gradients: Array,
) -> None:  # fmt: skip
    size, k = len(cross), rank[0]
    block, pulls, work = scratch[:BLOCK], scratch[BLOCK : BLOCK + 1], scratch[BLOCK + 1]
    pull = pulls[0]  # R^-T (the objective's downhill slope on the active columns)
    for at in range(len(l1s)):
        l1, l2, gradient = l1s[at], l2s[at], gradients[at]
        stale = k == 0
        for j in range(size):
            stale |= signs[j] != 0 and ridge[j] != l2[j]
            ridge[j] = l2[j]
            gradient[j] = gradients[at - 1, j] if at else 0.0
            if b[j] != 0:
                signs[j] = 1.0 if b[j] > 0 else -1.0
        if stale:  # R is built afresh for a warm start, and whenever its ridge part changes
            k = found = ZERO
            for j in range(size):
                signs[j] = 0.0
                if b[j] != 0:
                    entering[found] = j
                    found += 1
            k = _enter(gram, norms, l1, l2, gradient, b, signs, root, order, k,
                       entering[:found], block, pull, np.inf)  # fmt: skip
            for j in entering[:found]:
                if signs[j] == 0:
                    b[j] = 0.0
            stale = found > k  # dependent columns were left out, which moved the gradient
        if stale or at == 0:
            _gradient(gram, cross, b, order[:k], gradient)

        exact, refinements = True, 0
        for _ in range(100 + 20 * size):
            noise, unsettled = total, False
            for j in order[:k]:
                noise += (norms[j] * b[j]) ** 2
            noise = NOISE * np.sqrt(noise)
            for i in range(k):
                j = order[i]
                pull[i] = gradient[j] - l1[j] * signs[j] - l2[j] * b[j] if exact else 0.0
                unsettled |= abs(pull[i]) > noise * norms[j]
            if unsettled and refinements < 4:
                refinements += 1
                _solve_transposed(root, k, pulls)
            else:
                for i in range(k):
                    pull[i] = 0.0
                found = _violators(gradient, l1, norms, signs, noise, 8 + k // 8, entering, work)
                before = k
                k = _enter(gram, norms, l1, l2, gradient, b, signs, root, order, k,
                           entering[:found], block, pull, noise)  # fmt: skip
                if k == before:
                    if exact:
                        break
                    _gradient(gram, cross, b, order[:k], gradient)
                    exact = True
                    continue
                refinements = 0
            k, moved = _descend(root, order, k, pull, work, b, signs, l1, norms, noise, total)
            if not moved:
                _gradient(gram, cross, b, order[:k], gradient)
                break
            # Once most columns are active, it is cheaper to look only at the others.
            exact = 3 * k < 2 * size
            if exact:
                _gradient(gram, cross, b, order[:k], gradient)
            else:
                for j in range(size):
                    if signs[j] == 0:
                        gradient[j] = cross[j] - _dot(gram[j, :size], b)
        else:
            _gradient(gram, cross, b, order[:k], gradient)
        for j in range(size):
            coefs[at, j] = b[j]
    rank[0] = k


@compiled
def _violators(
    gradient: Array, l1: Array, norms: Array, signs: Array, noise: float, most: int,
    entering: Ints, excess: Array,
) -> int:  # fmt: skip
    """List the inactive columns with the largest |gradient| - l1, in order and keeping ties."""
    found = 0
    for j in range(len(gradient)):
        over = abs(gradient[j]) - l1[j]
        if over > noise * norms[j] and signs[j] == 0 and norms[j] > 0:
            entering[found], excess[found] = j, over / norms[j]
            found += 1
    while found > most:
        mean, kept = 0.0, 0
        for i in range(found):
            mean += excess[i] / found
        for i in range(found):
            if excess[i] >= mean * (1 - 1e-9):
                entering[kept], excess[kept] = entering[i], excess[i]
                kept += 1
        if kept == found:
            break
        found = kept
    return found


@compiled
def _enter(
    gram: Array, norms: Array, l1: Array, l2: Array, gradient: Array, b: Array, signs: Array,
    root: Array, order: Ints, k: int, entering: Ints, block: Array, pull: Array, noise: float,
) -> int:  # fmt: skip
    """Append columns to R, and return how many it then holds.

    A dependent column enters only alone. Its tiny pivot sends the next step far along the
    direction that leaves the fit unchanged, until the column that it displaces reaches zero.
    """
    before = k
    for first in range(0, len(entering), BLOCK):
        columns, base = entering[first : first + BLOCK], k
        for a in range(len(columns)):
            for i in range(k):
                block[a, i] = gram[columns[a], order[i]]
        _solve_transposed(root, k, block[: len(columns)])
        for a in range(len(columns)):
            j, new = columns[a], block[a]
            for i in range(base, k):  # the block's first rows hold the columns accepted from it
                new[i] = (gram[j, order[i]] - _dot(block[i - base, :i], new)) / root[i, i]
            square = gram[j, j] + l2[j]
            pivot = square - _dot(new[:k], new)
            dependent = pivot <= DEPENDENT * square
            aliased = l1[j] == 0 and pivot <= ALIASED**2 * square
            needed = (ALIASED / NOISE if aliased else DISPLACING) * noise * norms[j]
            if dependent and (k > before or not abs(gradient[j]) - l1[j] > needed):
                continue
            for i in range(k):
                root[i, k] = block[k - base, i] = new[i]
            root[k, k] = np.sqrt(max(abs(pivot), 1e-15 * square))
            order[k] = j
            signs[j] = 1.0 if (b[j] if b[j] != 0 else gradient[j]) > 0 else -1.0
            pull[k] = (gradient[j] - l1[j] * signs[j] - _dot(new[:k], pull)) / root[k, k]
            k += 1
            if dependent:
                return k
    return k


@compiled
def _descend(
    root: Array, order: Ints, k: int, pull: Array, step: Array, b: Array, signs: Array,
    l1: Array, norms: Array, noise: float, total: float,
) -> tuple[int, bool]:  # fmt: skip
    """Move to the minimum for the present signs, dropping each column that reaches zero.

    Returns how many are left, and False if the step was refused: rounding can make G indefinite,
    and coefficients that dwarf y would then grow without bound.
    """
    while True:
        length = 1.0
        for i in range(k - 1, -1, -1):
            step[i] = (pull[i] - _dot(root[i, i + 1 : k], step[i + 1 :])) / root[i, i]
            j = order[i]
            if l1[j] > 0 and step[i] * signs[j] < 0:
                length = min(length, abs(b[j] / step[i]))
        square, new_square = 0.0, 0.0
        for i in range(k):
            j = order[i]
            square += (norms[j] * b[j]) ** 2
            new_square += (norms[j] * (b[j] + length * step[i])) ** 2
            pull[i] *= 1 - length
        if not new_square <= max(square, total / ALIASED**2):
            return k, False
        for i in range(k - 1, -1, -1):
            j = order[i]
            old = b[j]
            b[j] += length * step[i]
            zero = max(1e-13 * abs(old), 0.1 * noise / norms[j])
            if l1[j] > 0 and step[i] * signs[j] < 0 and b[j] * signs[j] <= zero:
                b[j] = signs[j] = 0.0
                _drop(root, order, k, i, pull, step)
                k -= 1
        if length == 1:
            return k, True


@vectorised
def _drop(root: Array, order: Ints, k: int, at: int, pull: Array, spare: Array) -> None:
    """Delete a column of R, and rotate its row into those below. Overwrites spare[at + 1:]."""
    for i in range(at + 1, k):
        spare[i] = root[at, i]
        order[i - 1] = order[i]
    for i in range(at):
        row = root[i, at:k]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    spare_pull = pull[at]
    for i in range(at + 1, k):
        source, target, rest = root[i, i:k], root[i - 1, i - 1 : k], spare[i:k]
        radius = np.sqrt(source[0] ** 2 + rest[0] ** 2)
        cos, sin = source[0] / radius, rest[0] / radius
        for j in range(len(source)):
            u, v = source[j], rest[j]
            target[j], rest[j] = cos * u + sin * v, cos * v - sin * u
        pull[i - 1], spare_pull = cos * pull[i] + sin * spare_pull, cos * spare_pull - sin * pull[i]


@vectorised
def _solve_transposed(root: Array, k: int, sides: Array) -> None:
    """Replace each row v of `sides` by R^-T v, reading R once, four rows at a time."""
    for first in range(0, k, 4):
        last = min(first + 4, k)
        for a in range(len(sides)):
            for i in range(first, last):
                value = sides[a, i]
                for earlier in range(first, i):
                    value -= root[earlier, i] * sides[a, earlier]
                sides[a, i] = value / root[i, i]
        if last == k:
            break
        r0, r1 = root[first, last:k], root[first + 1, last:k]
        r2, r3 = root[first + 2, last:k], root[first + 3, last:k]
        for a in range(len(sides)):
            v = sides[a, first:k]
            v0, v1, v2, v3, rest = v[0], v[1], v[2], v[3], v[4:]
            for j in range(len(rest)):
                rest[j] -= v0 * r0[j] + v1 * r1[j] + v2 * r2[j] + v3 * r3[j]


@vectorised
def _gradient(gram: Array, cross: Array, b: Array, active: Ints, gradient: Array) -> None:
    for j in range(len(cross)):
        gradient[j] = cross[j]
    whole = len(active) - len(active) % 4
    for i in range(0, whole, 4):
        j0, j1, j2, j3 = active[i], active[i + 1], active[i + 2], active[i + 3]
        b0, b1, b2, b3 = b[j0], b[j1], b[j2], b[j3]
        for j in range(len(cross)):
            gradient[j] -= b0 * gram[j0, j] + b1 * gram[j1, j] + b2 * gram[j2, j] + b3 * gram[j3, j]
    for j0 in active[whole:]:
        b0 = b[j0]
        for j in range(len(cross)):
            gradient[j] -= b0 * gram[j0, j]


@vectorised
def _dot(u: Array, v: Array) -> float:
    """The product of u with the start of v."""
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total
