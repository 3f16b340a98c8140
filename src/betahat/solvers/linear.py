"""A linear predictor, kept about a centre so that a far origin costs no digits."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.rows.matrix import Matrix

_exactly = np.frompyfunc(Fraction, 1, 1)


@dataclass(eq=False, slots=True)
class Linear:
    """[1, x − centre] @ params, with a column of params for each response or class."""

    centre: Array  # (p,); 0 for a column whose mean is near enough to 0
    params: Array  # (1 + p, k)
    low: Array | None = None  # what rounding took off params, where the solver knows it

    def predict(self, x: Matrix) -> Array:
        predictions = x.shifted(self.centre).times(self.params[1:])
        predictions += self.params[0]
        return predictions

    def plain(self) -> Any:
        """The intercept and the slopes for x itself; as Fractions, if the low parts are known."""
        if self.low is None:
            return uncentred(self.centre, self.params)
        return uncentred(_exactly(self.centre), _exactly(self.params) + _exactly(self.low))


def uncentred(centre: Any, params: Any) -> Any:
    """Multiples of [1, x − centre] as multiples of [1, x]."""
    plain = params.copy()
    if np.count_nonzero(centre):
        plain[0] -= centre @ params[1:]
    return plain
