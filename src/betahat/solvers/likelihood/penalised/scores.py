"""A path's solutions, as the scores that they give."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array, Ints, Mask, Sparse
from betahat.rows.blocks import Block, Rows, compacted
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.likelihood.families import family_for
from betahat.solvers.likelihood.passes import Totals, loss_sums, totals_of
from betahat.solvers.linear import Linear


@dataclass(frozen=True, eq=False)
class ScorePath:
    """Linear scores, a row for each penalty."""

    centre: Array
    levels: Array  # (penalties, k), at the centre
    coefs: Array | Sparse  # (penalties, k p) in the user's units; CSR under an L1 part
    losses: Array  # the mean
    violations: Array  # the largest, of the conditions for an optimum in standardised params
    totals: Totals  # of the rows that were fitted

    def params(self, at: int) -> Array:
        row = self.coefs[at] if isinstance(self.coefs, np.ndarray) else self.coefs[[at]].toarray()
        return np.column_stack([self.levels[at], row.reshape(self.levels.shape[1], -1)])

    def linear(self, at: int) -> Linear:
        return Linear(self.centre, self.params(at).T.copy())

    def in_use(self) -> tuple[Ints, Array]:
        """The columns that any row needs, and the (penalties, k, 1 + columns) params."""
        (count, k), p = self.levels.shape, len(self.centre)
        used, coefs = np.arange(p), self.coefs
        if not isinstance(coefs, np.ndarray):
            used = np.unique(coefs.indices % max(p, 1))
            coefs = coefs[:, np.add.outer(np.arange(k) * p, used).ravel()].toarray()
        return used, np.concatenate([self.levels[..., None], coefs.reshape(count, k, len(used))], 2)

    def summed_losses(self, rows: Rows) -> tuple[Array, float]:
        """Σ mass × loss on these rows for each penalty, and Σ mass.

        A class that the fit never saw says nothing of the penalty, so it costs them all the same.
        """
        used, params = self.in_use()
        rows = rows.select(used).map(compacted).map(Coordinates(self.centre[used]).apply_to_block)
        tested, seen = totals_of(rows), self.totals.by_class > 0
        if not seen.all():
            rows = rows.map(partial(_only_classes, seen))
        unseen = tested.by_class[~seen] @ -np.log(self.totals.shares[~seen])
        return loss_sums(rows, family_for(rows.n_classes), params, 0)[0] + unseen, tested.mass


def joined(parts: list[ScorePath], kept: Ints) -> ScorePath:
    if isinstance(parts[0].coefs, np.ndarray):
        coefs = np.concatenate([part.coefs for part in parts])
    else:
        from scipy.sparse import vstack

        coefs = vstack([part.coefs for part in parts], "csr")
    others: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])[kept]
        for name in ("levels", "losses", "violations")
    }
    return replace(parts[0], coefs=coefs[kept], **others)


def _only_classes(wanted: Mask, block: Block) -> Block:
    return replace(
        block, weight=block.weighted(wanted[block.classes].astype(np.float64)), count=None
    )
