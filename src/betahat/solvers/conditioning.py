"""Factor X'WX as accurately as a QR decomposition would, and find the aliased columns.

Cholesky's method loses digits in proportion to a column's *amplification*: the squared length of
the combination of standardised columns that makes its unit residual on the earlier ones. Where
that is large, the column is replaced by that residual and the moments are taken again. This is
Cholesky QR (Fukaya and others 2020), applied only to the columns that need it.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from betahat.arrays import EPSILON, Array, Ints, Mask
from betahat.rows.blocks import Rows
from betahat.rows.threads import single_threaded_blas
from betahat.solvers.coordinates import Coordinates, Dependencies
from betahat.solvers.moments import NEGLIGIBLE, Moments, far_means, moments_of

MOST_COLUMNS = 10_000  # a Gram matrix of 800 MB, of which several are held
TRUSTED = 1e4  # an amplification that leaves 11 or 12 digits
_USABLE = 1e10  # beyond this a residual is too rough for later columns to be regressed on
_LAST_DIGITS = 1e13  # with no further pass to come, beyond this a column can't be told from others
_MOST_PASSES = 12
_PANEL = 64
_THREADED_COLUMNS = 2000
_LAPACK_COLUMNS = 250  # from here a triangular inverse repays importing SciPy


@dataclass(eq=False, slots=True)
class Conditioned:
    """The moments of [z, y] for well-conditioned coordinates z, and their factor."""

    coordinates: Coordinates
    mean: Array  # 0 without an intercept
    gram: Array  # about that mean
    root: Array  # (p, p), upper triangular: gram⁻¹ = root root', with zeros for aliased columns
    intercept_variance: float  # 1 / Σw, or 0 without an intercept
    dependencies: Dependencies | None = None
    amplification: float = 1.0  # above TRUSTED only if the rows could not be read again

    @property
    def rank(self) -> int:
        """The intercept included."""
        n_aliased = len(self.dependencies.aliased) if self.dependencies else 0
        return len(self.root) - n_aliased + bool(self.intercept_variance)

    def inverse(self) -> Array:
        """([1, z]'W[1, z])⁻¹, with zeros for whatever is not fitted."""
        p = len(self.root)
        with_level = np.concatenate((-self.mean[None, :p].dot(self.root), self.root))
        inverse = with_level.dot(with_level.T)
        inverse[0, 0] += self.intercept_variance
        return inverse


def condition(rows: Rows | None, moments: Moments, p: int, intercept: bool) -> Conditioned:
    """`moments` are of p columns and the responses. Without `rows`, they must suffice."""
    mean, spread = moments.mean[:p], moments.scatter.diagonal()[:p]
    centre = far_means(mean, spread / moments.weight) if intercept else np.zeros(p)
    found = _unfactored(Coordinates(centre), moments, centre, intercept)
    squares = spread + moments.weight * mean * mean
    found.root, found.amplification = _plain_root(found.gram[:p, :p], squares)
    if found.amplification < TRUSTED:
        return found
    return _in_passes(rows, found, np.sqrt(squares), moments.weight, intercept)


def _unfactored(
    coordinates: Coordinates, moments: Moments, centre: Array, intercept: bool
) -> Conditioned:
    origin = np.zeros(len(moments.shift))
    if not intercept:
        return Conditioned(coordinates, origin, moments.about(origin), origin, 0.0)
    origin[: len(centre)] = centre
    mean = moments.mean_from(origin)
    return Conditioned(coordinates, mean, moments.scatter, origin, 1 / moments.weight)


def _plain_root(gram: Array, squares: Array) -> tuple[Array, float]:
    """And the largest amplification: infinite if a column varies by little more than rounding."""
    diagonal = gram.diagonal()
    if not len(gram) or np.count_nonzero(diagonal <= 1e-20 * squares):
        return gram, np.inf
    scale = diagonal**-0.5
    try:
        root = _inverse_root(gram * scale * scale[:, None])
    except np.linalg.LinAlgError:
        return gram, np.inf
    return root * scale[:, None], max(np.vecdot(root.T, root.T).tolist())


def _inverse_root(gram: Array) -> Array:
    if len(gram) < _LAPACK_COLUMNS:
        return np.linalg.inv(np.linalg.cholesky(gram).T)
    from scipy.linalg.lapack import dtrtri

    # NumPy's and SciPy's threads fight for the cores, which costs more than a small factor does.
    with single_threaded_blas() if len(gram) < _THREADED_COLUMNS else nullcontext():
        return dtrtri(np.linalg.cholesky(gram).T, overwrite_c=True)[0]


def _in_passes(
    rows: Rows | None, found: Conditioned, norms: Array, weight: float, intercept: bool
) -> Conditioned:
    """`norms` are x's, uncentred: a column's rounding is in proportion to them."""
    p, lengths = len(norms), np.sqrt(found.gram.diagonal()[: len(norms)].clip(min=0))
    aliased, nulls, sizes = np.zeros(p, bool), dict[int, Array](), norms.copy()
    for passes_left in range(_MOST_PASSES if rows else 0, -1, -1):
        sweep = _Sweep(found.gram[:p, :p], sizes, aliased, _USABLE if passes_left else _LAST_DIGITS)
        gone = np.flatnonzero(~aliased & (sweep.aliased if passes_left else ~sweep.used))
        nulls |= zip(gone.tolist(), found.coordinates.centred(_with_level(found, sweep, gone)).T)
        aliased[gone] = True
        weak = np.flatnonzero(~aliased & (sweep.amplification >= TRUSTED))
        if rows is None or not passes_left or not len(weak):
            break
        coordinates = found.coordinates.replacing(weak, _with_level(found, sweep, weak), gone)
        sizes[weak] = sizes @ abs(sweep.directions[:, weak])
        moments = moments_of(rows.map(coordinates.apply_to_block))
        found = _unfactored(coordinates, moments, np.zeros(p), intercept)
    found.root, found.amplification = sweep.root, sweep.amplification[~aliased].max(initial=1)
    if nulls:
        vectors = np.array([nulls[column] for column in sorted(nulls)]).T
        found.dependencies = _tidied(
            found, np.flatnonzero(aliased), vectors, lengths, norms, weight
        )
    return found


def _with_level(found: Conditioned, sweep: _Sweep, columns: Ints) -> Array:
    directions = sweep.directions[:, columns]
    return np.vstack([-found.mean[: len(directions)] @ directions, directions])


def _tidied(
    found: Conditioned, aliased: Ints, nulls: Array, lengths: Array, norms: Array, weight: float
) -> Dependencies:
    """Clear the multiples that are only rounding, so that a note names just the real culprits."""
    noise = np.maximum(1e-8 * lengths[aliased], NEGLIGIBLE * (norms @ abs(nulls[1:])))
    nulls[abs(nulls) * np.r_[np.sqrt(weight), lengths][:, None] <= noise] = 0
    nulls[1 + aliased, np.arange(len(aliased))] = 1
    return Dependencies(aliased, found.coordinates.centre, nulls, 1e3 * noise / np.sqrt(weight))


class _Sweep:
    """Gram–Schmidt on the columns in order, passing over those that are aliased or too weak."""

    def __init__(self, gram: Array, sizes: Array, excluded: Mask, most: float) -> None:
        p, lengths = len(gram), np.sqrt(gram.diagonal().clip(min=0))
        self.aliased = excluded | (lengths <= NEGLIGIBLE * sizes)
        self.used, self.amplification = np.zeros(p, bool), np.full(p, np.inf)
        self.directions, self.root = np.eye(p), np.zeros((p, p))  # of residuals, and of unit ones
        lengths = np.where(self.aliased, 1.0, lengths)
        live = ~self.aliased / lengths
        self._gram, self._sizes, self._most = gram * live * live[:, None], sizes * live, most
        for start in range(0, p, _PANEL):
            self._panel(start, min(start + _PANEL, p))
        self.directions *= lengths / lengths[:, None]
        self.root /= lengths[:, None]

    def _panel(self, start: int, stop: int) -> None:
        panel, earlier = self.directions[:stop, start:stop], self.root[:start, :start]
        for _ in range(2):  # the second round removes what the first one's rounding left
            panel[:start] -= earlier @ (earlier.T @ (self._gram[:start, :stop] @ panel))
        products = panel.T @ self._gram[:stop, :stop] @ panel
        for at in np.flatnonzero(~self.aliased[start:stop]).tolist():
            if self._accepts(start + at, panel[:, at], max(products[at, at], 0.0)):
                multiples = products[at, at + 1 :] / products[at, at]
                panel[:, at + 1 :] -= np.multiply.outer(panel[:, at], multiples)
                products[at + 1 :, at + 1 :] -= np.multiply.outer(products[at + 1 :, at], multiples)

    def _accepts(self, column: int, direction: Array, residual_squares: float) -> bool:
        length = direction @ direction
        rounding = NEGLIGIBLE * (abs(direction) @ self._sizes[: len(direction)])
        self.aliased[column] = residual_squares + 16 * EPSILON * length <= rounding**2
        self.amplification[column] = length / max(residual_squares, EPSILON**2)
        if self.aliased[column] or self.amplification[column] >= self._most:
            return False
        self.used[column] = True
        self.root[: len(direction), column] = direction / np.sqrt(residual_squares)
        return True
