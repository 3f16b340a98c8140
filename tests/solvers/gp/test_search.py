import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from betahat.errors import BetahatError
from betahat.solvers.gp import MOST_EXACT_ROWS
from tests.solvers.gp.helpers import fit, wave


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_evidence_is_no_lower_than_scikit_learns_best_of_five():
    x, y = load_diabetes(return_X_y=True)
    x, y = x[:80, :6] / x[:80, :6].std(0), (y[:80] - y.mean()) / y.std()
    twin = sk.ConstantKernel() * sk.Matern(np.ones(6), nu=2.5) + sk.WhiteKernel()
    theirs = GaussianProcessRegressor(twin, n_restarts_optimizer=4, random_state=0).fit(x, y)
    ours = fit(x, y, intercept=False)
    assert ours.converged
    assert ours.log_evidence >= theirs.log_marginal_likelihood_value_ - 1e-9


@pytest.mark.parametrize("kernel", ["matern52", "linear + rbf", "rational_quadratic"])
@pytest.mark.parametrize(("times", "plus"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_units_and_origin_do_not_matter(kernel, times, plus):
    def rounded(values):  # to what survives the shift
        return values + 1e9 - 1e9

    x, y, new = map(rounded, [*wave(60, 3), wave(20, 3, seed=1)[0]])
    scale, shift = np.array([times, 1, times]), np.array([plus, 0, plus])
    plain, moved = fit(x, y, kernel), fit(x * scale + shift, y * times + plus, kernel)
    mean, variance = moved.predict(new * scale + shift), moved.variance(new * scale + shift)
    np.testing.assert_allclose((mean - plus) / times, plain.predict(new), rtol=0, atol=3e-7)
    np.testing.assert_allclose(variance / times**2, plain.variance(new), rtol=1e-6)


def test_constant_columns_row_order_and_the_weights_scale_do_not_matter():
    (x, y), new = wave(60), wave(9, seed=1)[0]
    weight = np.random.default_rng(0).uniform(0.5, 2, 60)
    plain = fit(x, y, "matern52 + linear", weight=weight)
    padded = np.insert(x, 1, 0.1, axis=1)[::-1]
    other = fit(padded, y[::-1], "matern52 + linear", weight=20 * weight[::-1])
    np.testing.assert_allclose(other.predict(np.insert(new, 1, 7, 1)), plain.predict(new), 0, 1e-7)
    assert other.noise_variance == pytest.approx(20 * plain.noise_variance)
    assert other.covariance.length_scales()[1] == np.inf
    assert other.relevance[1] < 1e-25


def test_the_fitted_kernel_gives_the_same_fit():
    x, y = wave(50)
    x = np.column_stack([x * 100, np.ones(50)])
    first = fit(x, y, "(rbf(variance=2) + linear) * matern32")
    again = fit(x, y, first.kernel)
    assert first.kernel.startswith("(rbf(variance=2.0, ")
    assert again.kernel == first.kernel
    np.testing.assert_allclose(again.predict(x), first.predict(x), rtol=0, atol=1e-7)


def test_relevance_finds_the_inputs_that_matter_categories_included():
    rng = np.random.default_rng(0)
    x, level = rng.uniform(0, 100, (150, 2)), rng.integers(3, size=150)
    y = 1000 * (np.sin(x[:, 0] / 10) + (level == 1) + 0.1 * rng.normal(size=150))
    layout = {"inputs": np.array([0, 1, 2, 2, 2]), "categorical": np.array([False, False, True])}
    process = fit(np.column_stack([x, np.eye(3)[level]]), y, **layout)
    np.testing.assert_allclose(process.relevance, [0.68, 0, 0.32], atol=0.12)
    assert process.relevance[1] < 1e-3
    assert 10 < process.covariance.length_scales()[0] < process.covariance.length_scales()[1] / 100
    assert np.sqrt(process.noise_variance) == pytest.approx(100, rel=0.15)


def test_inputs_share_a_length_scale_when_rows_are_too_few():
    (x, y), (new, actual) = wave(40, 100), wave(400, 100, seed=1)
    units = np.geomspace(1e-3, 1e3, 100)
    process = fit(x * units, y)
    assert (process.tied, process.chosen) == (True, 3)
    in_deviations = process.covariance.length_scales() / (x * units).std(0)
    np.testing.assert_allclose(in_deviations, in_deviations[0])
    variance = process.variance(new * units) + process.widening * process.noise_variance
    # A length scale each would interpolate the rows, and cover about one new row in twenty.
    assert ((process.predict(new * units) - actual) ** 2 < 1.96**2 * variance).mean() > 0.9


def test_noise_is_not_taken_for_an_exact_but_very_rough_function():
    rng = np.random.default_rng(0)
    fits = [fit(rng.normal(size=(50, 2)), rng.normal(size=50)) for _ in range(4)]
    assert any(process.noise_assumed for process in fits)
    assert min(process.noise_variance for process in fits) > 0.1


def test_many_repeats_of_few_inputs():
    x = np.repeat(np.arange(100.0), 500)[:, None]
    truth = 3000 * np.sin(x[:, 0] / 8)
    process = fit(x, truth + 500 * np.random.default_rng(0).normal(size=50_000))
    assert not process.approximate
    assert np.sqrt(process.noise_variance) == pytest.approx(500, rel=0.01)
    z = (process.predict(x[::500]) - truth[::500]) / np.sqrt(process.variance(x[::500]))
    assert 0.6 < z.std() < 1.3


def test_detail_too_fine_for_the_first_sample_is_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(900, 1))
    process = fit(x, np.sin(500 * x[:, 0]) + 0.5 * rng.normal(size=900))
    assert process.noise_variance == pytest.approx(0.25, rel=0.2)


def test_co2_period_is_found_and_the_seasons_are_forecast(shared):
    year, month, co2 = np.loadtxt(shared / "co2.csv", delimiter=",", skiprows=1)[-22 * 12 :].T
    t, past = (year + (month - 1) / 12)[:, None], year < 1990
    process = fit(t[past], co2[past], "rbf + rbf * periodic")
    assert float(process.kernel.split("period=")[1].rstrip(")")) == pytest.approx(1, abs=0.002)
    error, actual = (process.predict(t) - co2)[~past].reshape(-1, 12), co2[~past].reshape(-1, 12)
    assert error.std(1).mean() < 0.25 * actual.std(1).mean()


def test_degenerate_data_get_their_exact_answers():
    x, y = wave(40, noise=0)
    constant = fit(x, np.full(40, 0.1))
    np.testing.assert_array_equal(constant.predict(x + 1), 0.1)
    assert constant.variance(x + 1).max() < 1e-30

    noiseless = fit(x, y)
    assert noiseless.converged
    np.testing.assert_allclose(noiseless.predict(x), y, atol=1e-3)

    one_place = fit(np.ones((40, 1)), y)
    assert one_place.predict(np.array([[3.0]])) == pytest.approx(y.mean())
    assert one_place.noise_variance == pytest.approx(y.var(ddof=1))

    pair = fit(x[:2], y[:2])
    assert pair.predict(x[:2]).mean() == pytest.approx(y[:2].mean())
    assert pair.predict(x[:0]).shape == pair.variance(x[:0]).shape == (0,)

    lone = fit(x[:1], y[:1], "rbf(variance=1, length_scale=1)", noise_variance=0.5)
    assert (lone.predict(x[:1]), lone.variance(x[:1])) == pytest.approx((y[0], 0.5))


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (1, {}, "1 sample"),
        (MOST_EXACT_ROWS + 1, {"method": "exact"}, "6.4 GB"),
        (5000, {"kernel": "rbf * periodic"}, "a whole period away"),
    ],
)
def test_refusals_name_the_cause(rows, settings, message):
    with pytest.raises(BetahatError, match=message):
        fit(*wave(rows), **settings)
