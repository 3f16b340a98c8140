"""The Bayesian linear model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.formula.coding import Coding
from betahat.inference.gaussian import fit_statistics
from betahat.inference.posterior import Posterior
from betahat.models import predicting
from betahat.models.inputs import AnyDesign
from betahat.models.result import Noise, Result
from betahat.models.settings import count, flag, is_auto, number
from betahat.models.spectral import decomposes_columns
from betahat.models.summing import Summing
from betahat.models.sums import Data, read_data
from betahat.models.tuning import candidates
from betahat.notes import Note
from betahat.report.text import figure
from betahat.rows.blocks import Block, Rows, require_memory
from betahat.solvers.evidence import Evidence, Hyperparameters, interval_df
from betahat.solvers.linear import Linear
from betahat.solvers.samples import Standardised
from betahat.solvers.spectrum import Spectrum, spectrum

_EDGE_NOTES = {
    1: Note(
        "no_predictor",
        "No predictor is best: the evidence favours a prior that holds every slope at 0.",
    ),
    -1: Note(
        "grid_edge",
        "The evidence favours a fit through every row, with no noise. Unless the response is "
        "exact, give noise_variance.",
    ),
}


@dataclass(eq=False, repr=False)
class BayesianLinear(Summing):
    """y = b₀ + x'b + noise, with b ~ N(0, I / prior_precision) and a flat prior on b₀.

    Args:
        prior_precision: A number, or a list or "auto" for the one with the highest evidence.
        noise_variance: Of a row of weight 1: the same choices.
        standardize: Whether b belongs to standardised columns.
        seed: For `sample`.
    """

    prior_precision: Any = "auto"
    noise_variance: Any = "auto"
    standardize: bool = True
    intercept: bool = True
    seed: int = 0

    title: ClassVar[str] = "Bayesian linear model"

    def sample(
        self, data: Any, n: int = 1, *, unseen: str = "error", scale: str = "original"
    ) -> Array:
        """(n, rows): draws of the regression function from its posterior, without the noise."""
        fitted, rows = self._fit, self._rows(data, unseen)
        require_memory(8 * count("n", n, 1) * (rows.n_rows + rows.n_columns), rows)
        rng = np.random.default_rng(count("seed", self.seed))
        params = fitted.linear.params + fitted.covariance.deviations(n, rng)  # type: ignore[attr-defined]
        draws = predicting.over_new_rows(
            fitted, rows, partial(_drawn, Linear(fitted.linear.centre, params)), n
        )
        return self._on_scale(draws.T, scale)

    def _coding(self) -> Coding:
        return "neutral" if flag("standardize", self.standardize) else "literal"

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        tall = decomposes_columns(rows, design, "the Bayesian linear model")
        result = self._from_data(read_data(rows, design.intercept, tall), design)
        if rows.n_groups or rows.n_times:
            message = (
                "This model takes the rows to be independent, so groups and order change nothing, "
                "and its intervals may be too narrow. LeastSquares allows for them."
            )
            result.notes += (Note("ignored", message),)
        return result

    def _needs_two_rows(self) -> bool:
        return is_auto(self.noise_variance)

    def _from_data(self, data: Data, design: AnyDesign) -> Result:
        count("seed", self.seed)
        standardize, response = flag("standardize", self.standardize), data.whole.response
        given = [
            candidates(name, getattr(self, name), partial(number, positive=True))
            for name in ("prior_precision", "noise_variance")
        ]
        if given[1] is None and response.rows <= design.intercept:
            raise BetahatError(
                "1 sample says nothing of the noise; give noise_variance, or more rows"
            )
        whole = data.whole.standardised(standardize, design.intercept)
        found = spectrum(whole.problem, standardize)
        pairs = product(*([None] if values is None else values.tolist() for values in given))
        tried = (Evidence(found, response, design.intercept, *pair).best() for pair in pairs)
        best = max(tried, key=attrgetter("log_evidence"))
        gains = found.ridge_gains(np.array([best.penalty]))
        gains[:, found.rank :] = 0
        path = whole.path(found.coefs(gains), found.rss(gains), gains @ found.values)
        total = response.weight * np.array([found.total])
        figures = fit_statistics(
            response,
            response.weight * path.rss,
            total,
            path.df[0] + design.intercept,
            design.intercept,
        )
        statistics = {key: figures[key] for key in ("rows", "r_squared", "noise_variance_ml")}
        statistics |= {
            "sigma": np.sqrt(best.noise_variance),
            "effective_df": path.df[0],
            "log_evidence": best.log_evidence,
        }
        posterior = _posterior(whole, found, best, standardize, design.intercept / response.weight)
        if given[1] is None:
            df = interval_df(response.rows - design.intercept, path.df[0], design.n_columns)
            posterior = replace(posterior, df=df)
        return Result(
            path.linear(0),
            statistics,
            notes=(_EDGE_NOTES[best.edge],) if best.edge and found.rank else (),
            attributes={
                "prior_precision_": best.prior_precision,
                "noise_variance_": best.noise_variance,
            },
            facts=_facts(best, given, standardize, path.df[0]),
            covariance=posterior,  # type: ignore[arg-type]
            noise=Noise(np.array([best.noise_variance]), data.weighted),
            sums=data.sums,
        )


def _posterior(
    whole: Standardised,
    found: Spectrum,
    best: Hyperparameters,
    standardize: bool,
    level_share: float,
) -> Posterior:
    directions, prior = found.directions(), 1 / best.prior_precision
    values = found.values[: directions.shape[1]] * (np.arange(directions.shape[1]) < found.rank)
    return Posterior(
        whole.centre,
        whole.mean,
        whole.scale if standardize else np.ones(len(whole.scale)),
        directions,
        variances=prior * best.penalty / (values + best.penalty),
        prior=prior if directions.shape[1] < len(directions) else 0.0,
        level_variance=best.noise_variance * level_share,
    )


def _facts(
    best: Hyperparameters, given: list[Array | None], standardize: bool, df: float
) -> tuple[str, ...]:
    prior, noise = (
        "set by the evidence" if values is None or len(values) > 1 else "as given"
        for values in given
    )
    return (
        f"The prior on each {'standardised ' * standardize}slope is Gaussian with standard "
        f"deviation {figure(best.prior_precision**-0.5, 3)} (precision "
        f"{figure(best.prior_precision, 3)}, {prior}).",
        f"The noise variance is {figure(best.noise_variance)} ({noise}). The data determine "
        f"{figure(df, 3)} of the slopes. Log evidence {best.log_evidence:,.1f}.",
    )


def _drawn(draws: Linear, result: Result, block: Block) -> Array:
    return predicting.scores(Result(draws, {}), block)
