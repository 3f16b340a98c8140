"""Principal components regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.models.inputs import AnyDesign
from betahat.models.path_model import PathModel, Plan
from betahat.models.result import Result
from betahat.models.settings import count
from betahat.models.spectral import decomposes_columns
from betahat.models.sums import Data
from betahat.models.tuning import candidates
from betahat.rows.blocks import Rows
from betahat.solvers.samples import LinearPath, Standardised
from betahat.solvers.spectrum import Spectrum, spectrum

_MOST_PATH_CELLS = 20_000_000  # past this, more components are tried only while they keep winning
_TIED = 1e-9


@dataclass(eq=False, repr=False)
class PCR(PathModel):
    """Least squares on the leading principal components, reported in the user's units.

    Args:
        n_components: A number, a list to choose among, or "auto".
        cv: "auto" (ten folds), a count, "loo", a label per row, (train, test) pairs or a splitter.
        choose: "cv", "cv_1se", "aic" or "bic".
        standardize: Whether the components are those of standardised columns.
    """

    n_components: Any = "auto"
    cv: Any = "auto"
    choose: str = "cv"
    standardize: bool = True
    intercept: bool = True
    seed: int = 0

    title: ClassVar[str] = "Principal components regression"
    _setting: ClassVar[str] = "n_components"

    def _is_tall(self, rows: Rows, design: AnyDesign) -> bool:
        return decomposes_columns(rows, design, self.title)

    def _plan(self, data: Data, whole: Standardised, design: AnyDesign) -> Plan:
        given = candidates("n_components", self.n_components, count)
        if given is not None and given[-1] > design.n_columns:
            raise BetahatError(
                f"n_components is {given[-1]}, but there are only {design.n_columns:,} columns"
            )
        found = spectrum(whole.problem, self._standardizes)

        def solve(sample: Standardised, sizes: Array) -> LinearPath:
            known = found if sample is whole else spectrum(sample.problem, self._standardizes)
            gains = _gains(known, sizes)
            return sample.path(
                known.coefs(gains),
                known.rss(gains),
                np.minimum(sizes, known.rank).astype(np.float64),
            )

        def grow(sizes: Array) -> Array | None:
            return np.arange(min(2 * sizes[-1], found.rank) + 1) if sizes[-1] < found.rank else None

        def describe(result: Result, size: int, noise: float) -> None:
            variances = found.values[: found.rank]
            shares = variances / variances.sum()
            result.attributes |= {
                "explained_variance_": variances,
                "explained_variance_ratio_": shares,
            }
            result.statistics["explained_variance"] = kept = float(shares[:size].sum())
            result.facts += (
                f"{min(size, found.rank):,} of {found.rank:,} components hold {kept:.1%} of the "
                "columns' variance.",
            )

        if given is not None:
            return Plan(given, solve, describe=describe)
        first: Any = np.arange(
            min(found.rank, max(50, _MOST_PATH_CELLS // max(1, design.n_columns))) + 1
        )
        return Plan(
            first,
            solve,
            grow,
            "No component is worth leaving out: this is least squares.",
            describe=describe,
        )


def _gains(found: Spectrum, sizes: Array) -> Array:
    """Equal eigenvalues, as a balanced factor has, put their components in no order.

    A size that falls among them gives each an equal share: the mean over all valid choices.
    """
    values = found.values[: found.rank]
    starts = np.flatnonzero(np.r_[True, values[1:] < (1 - _TIED) * values[:-1]])
    lengths = np.diff(starts, append=found.rank)
    gains = np.zeros((len(sizes), len(found.values)))
    shares = (sizes[:, None] - np.repeat(starts, lengths)) / np.repeat(lengths, lengths)
    gains[:, : found.rank] = shares.clip(0, 1) / values
    return gains
