"""A path's solutions, as the scores that they give."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from betahat.arrays import Array, Ints, Sparse
from betahat.rows.blocks import Rows, compacted
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.likelihood.families import family_for
from betahat.solvers.likelihood.passes import loss_sums, totals_of
from betahat.solvers.linear import Linear


@dataclass(frozen=True, eq=False)
class ScorePath:
    """Linear scores, a row for each penalty."""

    centre: Array
    levels: Array  # (penalties, k), at the centre
    coefs: Array | Sparse  # (penalties, k p) in the user's units; CSR under an L1 part
    losses: Array  # the mean
    violations: Array  # the largest, of the conditions for an optimum in standardised params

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
        """Σ mass × loss on these rows for each penalty, and Σ mass."""
        used, params = self.in_use()
        rows = rows.select(used).map(compacted).map(Coordinates(self.centre[used]).apply_to_block)
        family = family_for(rows.n_classes)
        return loss_sums(rows, family, params, 0)[0], totals_of(rows).mass


def joined(parts: list[ScorePath], kept: Ints) -> ScorePath:
    if isinstance(parts[0].coefs, np.ndarray):
        coefs = np.concatenate([part.coefs for part in parts])
    else:
        from scipy.sparse import vstack

        coefs = vstack([part.coefs for part in parts], "csr")
    others = {
        name: np.concatenate([getattr(part, name) for part in parts])[kept]
        for name in ("levels", "losses", "violations")
    }
    return replace(parts[0], coefs=coefs[kept], **others)
