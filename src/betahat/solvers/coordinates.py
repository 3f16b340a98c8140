"""Columns z that span the same space as the design's x, but are far from collinear."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from betahat.arrays import Array, Ints
from betahat.rows.blocks import Block
from betahat.rows.matrix import Matrix
from betahat.solvers.linear import uncentred


@dataclass(eq=False, slots=True)
class Coordinates:
    """z = x − centre, except that z[:, weak] = [1, x − centre] @ mix.

    A weak column is replaced by its residual on earlier ones, so the first j columns of z always
    span the first j of x. The other columns stay as they are, and so stay sparse.
    """

    centre: Array
    weak: Ints | None = None
    mix: Array | None = None  # (1 + p, len(weak))

    def apply(self, x: Matrix) -> Matrix:
        z = x.shifted(self.centre)
        if self.weak is None or self.mix is None:
            return z
        return z.replacing(self.weak, z.times(self.mix[1:]) + self.mix[0])

    def apply_to_block(self, block: Block) -> Block:
        return replace(block, x=self.apply(block.x))

    def centred(self, params: Array) -> Array:
        """Multiples of [1, z] as multiples of [1, x − centre]."""
        if self.weak is None or self.mix is None:
            return params
        others = params.copy()
        others[1 + self.weak] = 0
        return others + self.mix @ params[1 + self.weak]

    def plain(self, params: Array) -> Array:
        """Multiples of [1, z] as multiples of [1, x]."""
        return uncentred(self.centre, self.centred(params))

    def products(self, with_centred: Array) -> Array:
        """[1, z]'r, given [1, x − centre]'r."""
        if self.weak is None or self.mix is None:
            return with_centred
        with_z = with_centred.copy()
        with_z[1 + self.weak] = self.mix.T @ with_centred
        return with_z

    def replacing(self, columns: Ints, directions: Array, unneeded: Ints) -> Coordinates:
        """With these columns of z replaced by [1, z] @ directions, and `unneeded` ones restored."""
        weak, mix = columns, self.centred(directions)
        if self.weak is not None and self.mix is not None:
            staying = ~np.isin(self.weak, np.concatenate([columns, unneeded]))
            weak, mix = np.r_[self.weak[staying], weak], np.hstack([self.mix[:, staying], mix])
        return Coordinates(self.centre, weak, mix)


@dataclass(frozen=True, eq=False)
class Dependencies:
    """Columns that are combinations of earlier ones: [1, x − centre] @ nulls = 0 in every row."""

    aliased: Ints
    centre: Array
    nulls: Array  # (1 + p, len(aliased)); each has 1 for its own column
    slack: Array  # how far from 0 rounding could take each

    def broken_by(self, x: Matrix) -> Ints:
        """(row, dependency) pairs: where a prediction depends on which column was left out."""
        gaps = x.shifted(self.centre).times(self.nulls[1:]) + self.nulls[0]
        return np.argwhere(abs(gaps) > self.slack)
