"""The approximation: a few hundred knots carry the smooth part, and near neighbours the rough.

Rows come in a random order, in generations that each double their number. A generation is cut
into compact cells, and a cell is conditioned on the nearest rows of earlier generations: so the
early cells see long distances, the late ones short, and all the work is small matrix products.
Vecchia (1988); distances in length scales follow Katzfuss, Guinness and Lawrence (2022), and
the knots Gyger, Furrer and Sigrist (2025), Vecchia-inducing-points full-scale approximations.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from math import ceil

import numpy as np
from scipy.spatial import KDTree

from betahat import progress
from betahat.arrays import Array, Ints
from betahat.rows.threads import thread_map
from betahat.solvers.gp import exact
from betahat.solvers.gp.kernels import JITTER, Kernel
from betahat.solvers.gp.observations import Observations
from betahat.solvers.gp.posterior import Patch, TrendBasis, pivoted_root, triangle_of

FIRST_GENERATION = 512
CELL_ROWS = 128
NEIGHBOURS = 128  # of a cell
MOST_KNOTS = 400
KNOT_CANDIDATES = 1_500
BATCH = 24  # cells to a task: enough rows to be worth a QR factorisation
MOST_AXES = 8  # a k-d tree slows to a full scan in more dimensions
SEARCH_CELLS = 8  # per generation, when fitting hyperparameters
SEARCH_ROWS = 5_000  # roughly what those cells hold

Block = tuple[Ints, Ints]  # a cell's neighbours, and its own rows
Conditional = tuple[Observations, Observations]  # neighbours and cell together; neighbours alone


@dataclass(frozen=True, eq=False)
class Metric:
    """Distance in length scales, over the columns that matter most."""

    axes: Ints
    scale: Array

    @classmethod
    def of(cls, kernel: Kernel, x: Array) -> "Metric":
        scale = kernel.length_scales()[kernel.columns.inputs]
        if np.isinf(scale).all():
            scale = kernel.columns.linear_scale
        axes = np.argsort(-x.std(0) / scale, kind="stable")[:MOST_AXES]
        return cls(axes, scale[axes])

    def __call__(self, x: Array) -> Array:
        return x[:, self.axes] / self.scale


class Atlas:
    """Cells that cover all the rows. A new point belongs to the cell of its nearest row."""

    def __init__(self, kernel: Kernel, x: Array) -> None:
        self._metric = Metric.of(kernel, x)
        self._tree = KDTree(self._metric(x))
        self.cells = _cells(self._tree.data, np.arange(len(x)))
        self._cell_of_row = np.empty(len(x), dtype=int)
        for index, cell in enumerate(self.cells):
            self._cell_of_row[cell] = index

    def rows(self, index: int) -> Ints:
        """A cell's own rows, then its neighbours."""
        cell = self.cells[index]
        return np.append(cell, _neighbours(self._tree, self._tree.data[cell], cell))

    def assign(self, x: Array) -> list[tuple[int, Ints]]:
        """Each cell that holds any of the points, with their positions."""
        return self.split(self._tree.query(self._metric(x))[1])

    def split(self, rows: Ints) -> list[tuple[int, Ints]]:
        """The same for some of the rows themselves."""
        cell = self._cell_of_row[rows]
        order = np.argsort(cell, kind="stable")
        indices, starts = np.unique(cell[order], return_index=True)
        return list(zip(indices.tolist(), np.split(order, starts[1:])))


def choose_basis(kernel: Kernel, data: Observations, order: Ints, intercept: bool) -> TrendBasis:
    """Each knot is the candidate that the knots before it explain least."""
    x = data.x[order[:KNOT_CANDIDATES]]
    factor, pivots = pivoted_root(kernel.matrix(x, x), JITTER * kernel.diagonal(x).max())
    size = min(MOST_KNOTS, factor.shape[1])
    return TrendBasis(
        x[pivots[:size]], np.asarray(np.linalg.inv(factor[:size, :size].T)), intercept
    )


def whitened_rows(
    kernel: Kernel, data: Observations, order: Ints, basis: TrendBasis
) -> Iterator[tuple[Array, float]]:
    """Every row whitened given its neighbours, in batches reduced to triangles."""

    def reduce(batch: list[Block]) -> tuple[Array, float]:
        rows, log_factors = zip(
            *(
                Patch.of(kernel, data.take(np.append(known, cell)), basis).whitened(len(known))
                for known, cell in batch
            )
        )
        return triangle_of(rows), sum(log_factors)

    blocks = list(_blocks(kernel, data, order, len(data)))
    batches = [blocks[start : start + BATCH] for start in range(0, len(blocks), BATCH)]
    return progress.track(thread_map(reduce, batches), "Conditioning on the rows", len(batches))


def spread_blocks(kernel: Kernel, data: Observations, order: Ints) -> list[Conditional]:
    """A few cells of every generation: each one's score has mean zero, so any choice is sound."""
    blocks = _blocks(kernel, data, order, SEARCH_CELLS)
    return [(data.take(np.append(known, cell)), data.take(known)) for known, cell in blocks]


def log_evidence(blocks: list[Conditional], intercept: bool, kernel: Kernel) -> float:
    """Σ log p(cell | neighbours), each a ratio of two exact evidences."""

    def term(signed: tuple[int, Observations]) -> float:
        return signed[0] * exact.log_evidence(kernel, signed[1], intercept)

    return sum(thread_map(term, _signed(blocks)))


def evidence_and_gradient(
    blocks: list[Conditional], intercept: bool, kernel: Kernel
) -> tuple[float, Array]:
    def term(signed: tuple[int, Observations]) -> Array:
        return signed[0] * np.append(*exact.evidence_and_gradient(kernel, signed[1], intercept))

    total = np.sum(list(thread_map(term, _signed(blocks))), axis=0)
    return float(total[0]), total[1:]


def _signed(blocks: list[Conditional]) -> list[tuple[int, Observations]]:
    terms = chain.from_iterable(zip((1, -1), block) for block in blocks)
    return [(sign, data) for sign, data in terms if len(data)]


def _blocks(kernel: Kernel, data: Observations, order: Ints, most_cells: int) -> Iterator[Block]:
    points = Metric.of(kernel, data.x)(data.x)
    yield order[:0], order[:FIRST_GENERATION]
    seen = FIRST_GENERATION
    while seen < len(order):
        tree, cells = KDTree(points[order[:seen]]), _cells(points, order[seen : 2 * seen])
        for cell in evenly(cells, most_cells):
            yield order[_neighbours(tree, points[cell], order[:0])], cell
        seen *= 2


def evenly(items: list, most: int) -> list:
    """At most so many of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def _cells(points: Array, rows: Ints) -> list[Ints]:
    """Halve along the widest axis until the pieces are small."""
    if len(rows) <= CELL_ROWS:
        return [rows]
    here = points[rows]
    rows = rows[np.argsort(here[:, here.var(0).argmax()], kind="stable")]
    pieces = ceil(len(rows) / CELL_ROWS)
    cut = len(rows) * (pieces // 2) // pieces
    return _cells(points, rows[:cut]) + _cells(points, rows[cut:])


def _neighbours(tree: KDTree, points: Array, excluded: Ints) -> Ints:
    """Every point's nearest row, then every point's second nearest, until there are enough."""
    for depth in (8, 32, CELL_ROWS + NEIGHBOURS):
        ranked = tree.query(points, min(depth, tree.n))[1].T.ravel()
        rows = ranked[np.sort(np.unique(ranked, return_index=True)[1])]
        rows = rows[~np.isin(rows, excluded)]
        if len(rows) >= NEIGHBOURS // 2:
            break
    return rows[:NEIGHBOURS]
