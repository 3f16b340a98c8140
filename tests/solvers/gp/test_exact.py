import copy
import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from betahat.rows.threads import core_count
from betahat.solvers.gp import exact
from tests.solvers.gp.helpers import fit, wave

FIXED = "matern32(variance=1.5, length_scale=[0.8, 2])"
SCALES = "variance=2, length_scale=[0.7, 1.9]"


@pytest.mark.parametrize(
    ("d", "text", "twin"),
    [
        (2, f"rbf({SCALES})", 2 * sk.RBF([0.7, 1.9])),
        (2, f"matern12({SCALES})", 2 * sk.Matern([0.7, 1.9], nu=0.5)),
        (2, f"matern32({SCALES})", 2 * sk.Matern([0.7, 1.9], nu=1.5)),
        (2, f"matern52({SCALES})", 2 * sk.Matern([0.7, 1.9], nu=2.5)),
        (
            2,
            "rational_quadratic(variance=2, length_scale=0.9, alpha=0.6)",
            2 * sk.RationalQuadratic(0.9, 0.6),
        ),
        (
            1,
            "(rbf(variance=2, length_scale=3) + linear(variance=0.5))"
            " * periodic(period=1.3, length_scale=0.8)",
            (2 * sk.RBF(3) + 0.5 * sk.DotProduct(1e-30)) * sk.ExpSineSquared(0.8, 1.3),
        ),
    ],
)
def test_fixed_kernels_equal_scikit_learn(d, text, twin):
    (x, y), new = wave(300, d), wave(600, d, seed=1)[0]
    ours = fit(x, y, text, noise_variance=0.05, intercept=False, standardize=False)
    theirs = GaussianProcessRegressor(twin, alpha=0.05, optimizer=None).fit(x, y)
    mean, sd = theirs.predict(new, return_std=True)
    np.testing.assert_allclose(ours.predict(new), mean, rtol=0, atol=1e-10)
    np.testing.assert_allclose(np.sqrt(ours.variance(new)), sd, rtol=1e-9)
    assert ours.log_evidence == pytest.approx(theirs.log_marginal_likelihood_value_, rel=1e-11)


def repeated_rows():
    rng = np.random.default_rng(0)
    x = wave(15)[0][rng.integers(15, size=30)]
    y = 5 + np.sin(x[:, 0]) + 0.3 * rng.normal(size=30)
    return x, y, rng.uniform(0.5, 3, 30), rng.integers(1, 4, 30)


def slow_posterior(x, y, noise, new):
    """Ordinary kriging by its bordered system: the mean, the covariance and the weights."""
    kernel, n = 1.5 * sk.Matern([0.8, 2], nu=1.5), len(y)
    bordered = np.block([[kernel(x) + np.diag(noise), np.ones((n, 1))], [np.ones(n), 0]])
    right = np.vstack([kernel(x, new), np.ones(len(new))])
    weights = np.linalg.solve(bordered, right)
    return y @ weights[:n], kernel(new) - right.T @ weights, weights[:n]


def test_collapsed_rows_equal_the_rows_written_out():
    x, y, weight, count = repeated_rows()
    ours = fit(x, y, FIXED, noise_variance=0.1, weight=weight, count=count)
    x, y, weight = (np.repeat(values, count, axis=0) for values in (x, y, weight))
    new, n = wave(7, seed=2)[0], len(y)
    mean, covariance, _ = slow_posterior(x, y, 0.1 / weight, new)
    np.testing.assert_allclose(ours.predict(new), mean, rtol=1e-11)
    np.testing.assert_allclose(ours.variance(new), covariance.diagonal(), rtol=1e-10)
    assert ours.effective_df == pytest.approx(np.trace(slow_posterior(x, y, 0.1 / weight, x)[2]))

    left_out = [
        slow_posterior(x[keep], y[keep], 0.1 / weight[keep], x[~keep])[0][0]
        for keep in ~np.eye(n, dtype=bool)
    ]
    assert ours.loo_error == pytest.approx(np.average((y - left_out) ** 2, weights=weight), 1e-10)

    precision = np.linalg.inv(1.5 * sk.Matern([0.8, 2], nu=1.5)(x) + np.diag(0.1 / weight))
    r = y - precision.sum(0) @ y / precision.sum()
    deviance = (n - 1) * np.log(2 * np.pi) - np.linalg.slogdet(precision)[1]
    deviance += np.log(precision.sum()) + r @ precision @ r
    assert ours.log_evidence == pytest.approx(-deviance / 2, rel=1e-11)


def test_draws_have_the_posterior_mean_and_covariance():
    x, y = wave(12)
    new = wave(5, seed=3)[0][[0, 1, 2, 3, 4, 0]] * 2
    draws = fit(x, y, FIXED, noise_variance=0.1).sample(new, 100_000, np.random.default_rng(0))
    mean, covariance, _ = slow_posterior(x, y, np.full(12, 0.1), new)
    np.testing.assert_allclose(draws.mean(0), mean, atol=0.02)  # four standard errors
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.035)
    np.testing.assert_allclose(draws[:, 0], draws[:, -1], atol=1e-10)


@pytest.mark.parametrize("method", ["exact", "approximate"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
def test_linear_kernel_is_bayesian_linear_regression(intercept, standardize, method):
    x, y = wave(600, 3)
    x, weight = x * [1, 5, 0.2] + [3, -8, 0], np.random.default_rng(1).uniform(0.5, 2, 600)
    settings = {"intercept": intercept, "standardize": standardize, "method": method}
    ours = fit(x, y, "linear(variance=0.3)", noise_variance=0.2, weight=weight, **settings)
    z = x - intercept * standardize * np.average(x, 0, weight)
    z /= np.sqrt(np.average(z**2, 0, weight)) if standardize else 1
    z = np.column_stack([z, np.ones((600, int(intercept)))])
    precision = z.T * weight @ z / 0.2 + np.diag([1 / 0.3] * 3 + [0] * intercept)
    coefs = np.linalg.solve(precision, z.T @ (weight * y) / 0.2)
    deviance = np.log(2 * np.pi * 0.2 / weight).sum() + 3 * np.log(0.3)
    deviance += np.linalg.slogdet(precision)[1] - intercept * np.log(2 * np.pi)
    deviance += weight @ (y - z @ coefs) ** 2 / 0.2 + coefs[:3] @ coefs[:3] / 0.3
    np.testing.assert_allclose(ours.predict(x), z @ coefs, atol=1e-9)
    np.testing.assert_allclose(ours.variance(x), (z @ np.linalg.inv(precision) * z).sum(1), 1e-7)
    assert ours.log_evidence == pytest.approx(-deviance / 2, rel=1e-10)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "matern12 + matern32 * linear",
        "(matern52 + rational_quadratic) * periodic + rbf",
    ],
)
def test_gradient_matches_differences(text, intercept):
    rng = np.random.default_rng(0)
    x, y = wave(260)
    x = np.column_stack([x, np.eye(3)[rng.integers(3, size=260)]])[np.r_[:230, :30]]
    layout = {"inputs": np.array([0, 1, 2, 2, 2]), "categorical": np.array([False, False, True])}
    small = fit(x[:4], y[:4], text, **layout)
    rows = fit(x, y, small.kernel, noise_variance=1, weight=rng.uniform(1, 2, 260), **layout)
    values = rng.uniform(0.7, 2, len(rows.covariance.values))

    def evidence(step):
        kernel = rows.covariance.with_values(values * np.exp(step))
        return exact.log_evidence(kernel, rows.data, intercept)

    slopes = [(evidence(h) - evidence(-h)) / 2e-6 for h in 1e-6 * np.eye(len(values))]
    found = exact.evidence_and_gradient(rows.covariance.with_values(values), rows.data, intercept)
    np.testing.assert_allclose(found[1], slopes, rtol=1e-6, atol=1e-6)


def test_fields_are_plain_and_hold_no_factor():
    def check(value):
        if dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                check(getattr(value, field.name))
        elif isinstance(value, np.ndarray):
            assert value.dtype.kind in "fib"
        else:
            assert type(value) in (str, float, int, bool)

    x, y = wave(400)
    process = fit(x, y, FIXED, noise_variance=0.1)
    mean = process.predict(x)
    check(process)
    assert len(pickle.dumps(process)) < 400**2
    np.testing.assert_array_equal(copy.deepcopy(process).predict(x), mean)


def test_memory_stays_under_four_square_arrays():
    x, y = wave(1000)
    tracemalloc.start()
    fit(x, y, "rbf(length_scale=1) + linear(variance=1)").variance(np.tile(x, (5, 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Each thread holds its own blocks, which count for more here than at a real size.
    assert peak < 8 * 1000**2 * (2.5 + 0.75 * core_count())
