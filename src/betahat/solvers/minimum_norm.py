"""Least squares with more columns than rows: the best fit with the least standardised slopes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from betahat.arrays import EPSILON, Array, as_dense
from betahat.rows.blocks import Rows
from betahat.solvers.linear import Linear
from betahat.solvers.moments import Moments, block_moments
from betahat.solvers.samples import Held, Summed
from betahat.solvers.spectrum import spectrum

MOST_WORK = 1e11  # rows² × columns: about a minute
MOST_CELLS = 2e8


def minimum_norm(rows: Rows, intercept: bool) -> tuple[Linear, Moments, Array, int]:
    """The predictor, the responses' moments, each one's RSS, and the rank with the intercept."""
    block = rows.gather()
    responses = block_moments(block.without_columns())
    y = block.target.reshape(len(block), -1)
    held = Held.of(replace(block, y=y[:, 0], offset=None), rows, intercept)
    data, root = held.standardised(True, intercept), np.sqrt(held.mass)[:, None]
    z = as_dense(held.x) - data.mean
    z /= data.scale
    z *= root
    y = root * ((y - responses.shift) - responses.offset if intercept else y)
    # Columns far from the origin were rounded before they were centred, which blurs the rank.
    blur = EPSILON * max(*z.shape, np.max(abs(data.centre) / data.scale))
    coefs, _, rank, _ = np.linalg.lstsq(z, y, rcond=min(blur, 1e-6))
    slopes = coefs / data.scale[:, None]
    levels = responses.mean * intercept - data.mean @ slopes
    rss = np.sum((y - z @ coefs) ** 2, axis=0)
    return Linear(data.centre, np.vstack([levels, slopes])), responses, rss, int(rank) + intercept


def minimum_norm_of(
    moments: Moments, p: int, intercept: bool
) -> tuple[Linear, Moments, Array, int]:
    """The same, from the moments of p columns and the responses, for rows that are gone."""
    responses, fits, rss = np.arange(p, len(moments.mean)), [], []
    for response in responses:
        data = Summed(moments.select(np.r_[:p, response])).standardised(True, intercept)
        found = spectrum(data.problem, True)
        gains = found.ridge_gains(np.zeros(1))
        fits.append(data.path(found.coefs(gains), found.rss(gains), np.zeros(1)).linear(0))
        rss.append(moments.weight * found.rss(gains)[0])
    linear = Linear(fits[0].centre, np.hstack([fit.params for fit in fits]))
    return linear, moments.select(responses), np.array(rss), found.rank + intercept
