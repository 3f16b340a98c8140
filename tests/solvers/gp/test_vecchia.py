import numpy as np
import pytest

from betahat.solvers.gp import APPROXIMATE_PAST, search, vecchia
from tests.solvers.gp.helpers import fit, wave


@pytest.fixture
def scaled_down(monkeypatch):
    """So that a few hundred rows pass through every stage, and several generations."""
    monkeypatch.setattr(search, "EXPLORE_ROWS", 100)
    monkeypatch.setattr(search, "EXACT_STAGE_ROWS", 300)
    monkeypatch.setattr(vecchia, "FIRST_GENERATION", 200)
    monkeypatch.setattr(vecchia, "MOST_KNOTS", 150)


def smooth(rng, n):
    x = rng.normal(size=(n, 5))
    return x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + np.cos(x[:, 3]) + x[:, 4] / 3


def rough(rng, n):
    """Random Fourier features with Cauchy frequencies: nearly a Matérn 1/2 process."""
    x = rng.uniform(size=(n, 2))
    frequencies = 8 * rng.normal(size=(2, 500)) / rng.normal(size=500)
    return x, np.cos(x @ frequencies + rng.uniform(0, 2 * np.pi, 500)).sum(1) / np.sqrt(250)


@pytest.mark.parametrize(("function", "kernel"), [(smooth, "matern52"), (rough, "matern12")])
def test_approximation_predicts_as_well_as_the_exact_process(scaled_down, function, kernel):
    rng, n = np.random.default_rng(0), 800
    x, truth = function(rng, n + 1000)
    y = truth + 0.2 * rng.normal(size=len(x))
    near, full = (fit(x[:n], y[:n], kernel, method=method) for method in ("approximate", "exact"))
    error, exact_error = (process.predict(x[n:]) - y[n:] for process in (near, full))
    assert near.approximate and near.converged and not full.approximate
    assert (error**2).mean() < 1.03 * (exact_error**2).mean()
    covered = error**2 < 1.96**2 * (near.variance(x[n:]) + near.noise_variance)
    assert covered.mean() == pytest.approx(0.95, abs=0.02)
    assert near.loo_error == pytest.approx(full.loo_error, rel=0.03)
    assert near.effective_df == pytest.approx(full.effective_df, rel=0.1)
    assert near.log_evidence == pytest.approx(full.log_evidence, abs=0.02 * n)


def test_auto_switches_and_a_prediction_does_not_depend_on_its_company():
    x, y = wave(APPROXIMATE_PAST + 1)
    process = fit(x, y, "matern32(variance=1, length_scale=0.5)", noise_variance=0.04)
    new = wave(30, seed=1)[0]
    mean, variance = process.predict(new), process.variance(new)
    assert process.approximate
    np.testing.assert_allclose(process.predict(new[7:8]), mean[7:8], rtol=1e-9)
    draws = process.sample(new, 5000, np.random.default_rng(0))
    np.testing.assert_allclose((draws.mean(0) - mean) / np.sqrt(variance), 0, atol=0.06)
    np.testing.assert_allclose(draws.var(0), variance, rtol=0.08)


def test_noiseless_rows_are_interpolated(scaled_down):
    (x, y), (new, truth) = wave(520, noise=0), wave(200, noise=0, seed=1)
    process = fit(x, y, "rbf", method="approximate")
    assert np.median(np.abs(process.predict(new) - truth)) < 1e-5
