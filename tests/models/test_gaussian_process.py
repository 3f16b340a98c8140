import os

import numpy as np
import polars as pl
import pytest
from sklearn.gaussian_process import kernels as sk

import betahat as bh
from tests.solvers.gp.helpers import wave

FIXED = {"kernel": "matern32(variance=1.5, length_scale=0.8)", "noise_variance": 0.1}


def table(n=60, seed=0):
    x, y = wave(n, 3, seed=seed)
    rng = np.random.default_rng(seed + 100)
    region, sex = rng.choice(["east", "north", "south"], n), rng.choice(["f", "m"], n)
    columns = {"a": 100 * x[:, 0] + 50, "b": x[:, 1], "junk": x[:, 2], "region": region, "sex": sex}
    return columns | {"y": y + (region == "north"), "w": rng.uniform(0.5, 2, n)}


def codes(model):
    return [note.code for note in model.notes_]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_linear_kernel_is_the_bayesian_linear_model(standardize, intercept):
    shared = {"noise_variance": 0.3, "standardize": standardize, "intercept": intercept}
    data = table() | {"a": table()["a"] / 100, "n": np.arange(60) % 3 + 1}
    ours, linear = (
        bh.fit("y ~ a * b + region + sex", data, model, weights="w", counts="n")
        for model in (
            bh.GaussianProcess("linear(variance=0.5)", **shared),
            bh.BayesianLinear(prior_precision=2, **shared),
        )
    )
    for of in ("mean", "observation"):
        bounds = [model.predict_interval(data, of=of) for model in (ours, linear)]
        np.testing.assert_allclose(*bounds, rtol=0, atol=1e-9)
    for key in ("rows", "log_evidence", "effective_df", "r_squared", "sigma"):
        assert ours.statistics()[key] == pytest.approx(linear.statistics()[key], rel=1e-9), key


def test_the_evidence_chooses_the_same_linear_model():
    x, y = wave(80, 4)
    ours, linear = bh.GaussianProcess("linear").fit(x, y), bh.BayesianLinear().fit(x, y)
    assert ours.noise_variance_ == pytest.approx(linear.noise_variance_, rel=1e-7)
    np.testing.assert_allclose(ours.predict_interval(x), linear.predict_interval(x), 0, 1e-7)


def test_leave_one_out_equals_refits():
    x, y = wave(20)
    x[-3:] = x[:3]
    weight = np.random.default_rng(0).uniform(0.5, 2, 20)
    model = bh.GaussianProcess(**FIXED).fit(x, y, weight)
    errors, deviations = np.empty((2, 20))
    for row, keep in enumerate(~np.eye(20, dtype=bool)):
        refit = bh.GaussianProcess(**FIXED).fit(x[keep], y[keep], weight[keep])
        low, high = refit.predict_interval(x[~keep], 0.682689492137, sample_weight=weight[~keep])
        errors[row], deviations[row] = y[row] - (low + high)[0] / 2, (high - low)[0] / 2
    found = model.diagnostics(x, y, weight)
    np.testing.assert_allclose(found["loo_residual"], errors, rtol=1e-9)
    np.testing.assert_allclose(found["studentized"], errors / deviations, rtol=1e-9)
    assert found["leverage"].sum() == pytest.approx(model.statistics()["effective_df"] + 1)
    assert model.statistics()["cv_error"] == pytest.approx(np.average(errors**2, weights=weight))

    new = model.diagnostics(x + 1, y, weight)
    np.testing.assert_allclose(new["residual"], y - model.predict(x + 1))
    assert new["loo_residual"].null_count() == new["leverage"].null_count() == 20


def test_intervals_cover_when_the_kernel_is_fitted_to_few_rows():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.uniform(size=(130, 3))
        f = np.linalg.cholesky(sk.Matern(0.5, nu=2.5)(x)) @ rng.normal(size=130)
        y = f + 0.3 * rng.normal(size=130)
        model = bh.GaussianProcess().fit(x[:30], y[:30])
        bounds = [model.predict_interval(x[30:], of=of) for of in ("mean", "observation")]
        covered.append([(low < v[30:]) & (v[30:] < high) for (low, high), v in zip(bounds, (f, y))])
    np.testing.assert_allclose(np.mean(covered, axis=(0, 2)), 0.95, atol=0.03)


def test_the_summary_ranks_inputs_in_the_users_units():
    model = bh.fit("y ~ junk + region + b + a", table(120), bh.GaussianProcess())
    header, *rows = model.summary().table
    assert header == ("input", "matters", "relevance", "length scale")
    assert (rows[0][:2], rows[-1][:2]) == (("a", "yes"), ("junk", "no"))
    assert float(rows[0][3].replace(",", "")) == pytest.approx(model.length_scales_["a"], 0.01)
    assert model.length_scales_["a"] > 50
    assert model.relevance_["region"] > 0.1 > 100 * model.relevance_["junk"]
    assert "holds the rows" in model.summary()
    assert not hasattr(model, "coef_")


def test_the_fitted_values_can_be_given_back():
    data = table()
    first = bh.fit("y ~ a + region", data, bh.GaussianProcess("rbf + linear"))
    again = bh.fit("y ~ a + region", data, bh.GaussianProcess(first.kernel_, first.noise_variance_))
    np.testing.assert_array_equal(again.predict(data), first.predict(data))


def test_a_basis_does_not_depend_on_its_inputs_unit():
    data = table()
    scaled = data | {"a": data["a"] * 1e3}
    first, second = (bh.fit("y ~ poly(a, 2)", d, bh.GaussianProcess()) for d in (data, scaled))
    np.testing.assert_allclose(second.predict(scaled), first.predict(data), rtol=0, atol=1e-7)


def test_draws_follow_the_offset_the_scale_and_missing_rows():
    data = table() | {"y": np.exp(table()["y"])}
    model = bh.fit("log(y) ~ b + offset(junk)", data, bh.GaussianProcess(**FIXED))
    new = {"b": [0.0, None, 1.0, 0.0], "junk": [0.0, 0.0, 5.0, 2.0]}
    draws = model.sample(new, 20_000)
    assert np.isnan(draws).any(0).tolist() == [False, True, False, False]
    np.testing.assert_allclose(draws[:, 3], draws[:, 0] * np.exp(2))
    bounds = model.predict_interval(new, 0.8, of="mean")
    np.testing.assert_allclose(np.quantile(draws, [0.1, 0.9], axis=0), bounds, rtol=0.01)
    np.testing.assert_array_equal(np.exp(model.sample(new, 20_000, scale="model")), draws)


def test_far_from_the_rows_the_prediction_is_the_constant():
    x, y = wave(30, 1)
    model = bh.GaussianProcess("matern52(variance=1, length_scale=1)", 0.1).fit(x, y)
    near, far = model.predict([[1e3], [1e40]])
    assert far == near
    with pytest.raises(bh.BetahatError, match="larger units"):
        model.predict([[1e200]])


def test_an_approximate_fit_says_so_and_is_saved_whole(tmp_path):
    x, y = wave(700)
    with pytest.warns(bh.BetahatWarning, match="approximate"):
        model = bh.GaussianProcess(**FIXED, method="approximate").fit(x, y)
    model.save(tmp_path / "model.betahat")
    loaded, exact = bh.load(tmp_path / "model.betahat"), bh.GaussianProcess(**FIXED).fit(x, y)
    assert (codes(loaded), codes(exact)) == (["approximate"], [])
    np.testing.assert_array_equal(loaded.predict_interval(x[:9]), model.predict_interval(x[:9]))
    ours, theirs = (fit.diagnostics(x[::7], y[::7])["loo_residual"] for fit in (loaded, exact))
    np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_notes_name_what_is_unusual():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200)
    uneven = {"x": x, "y": np.sin(5 * x) + x * rng.normal(size=200), "g": np.arange(200) % 9}
    model = bh.GaussianProcess()
    assert codes(bh.fit("y ~ x", uneven, model)) == ["uneven_variance"]
    assert "ignored" in codes(bh.fit("y ~ x", uneven, model, groups="g"))
    assert codes(model.fit(*wave(40, noise=0))) == ["exact_fit"]
    assert codes(model.fit(np.repeat([[0], [1], [2]], 2, 0), [1, 2] * 3)) == ["no_predictor"]
    assert model.relevance_ == {"x0": 0}
    assert "shared_length_scale" in codes(model.fit(*wave(20, 150)))
    assert "150 inputs" in model.summary()


def test_what_is_too_large_is_refused_at_once(monkeypatch):
    ids = {"id": np.arange(3000).astype(str), "y": np.arange(3000.0)}
    with pytest.raises(bh.BetahatError, match=r"3,000 of them from 'id'.*at most 2,000"):
        bh.fit("y ~ id", ids, bh.GaussianProcess())
    with pytest.raises(bh.BetahatError, match="at least one input"):
        bh.fit("y ~ 1", ids, bh.GaussianProcess())
    monkeypatch.setattr(os, "sysconf", lambda name: 1000, raising=False)
    with pytest.raises(bh.BetahatError, match=r"needs all 10,000 rows.*fit a sample"):
        bh.GaussianProcess().fit(*wave(10_000))


def test_a_period_of_dates_is_in_days():
    days = np.random.default_rng(0).choice(1500, 90, replace=False)
    y = np.sin(2 * np.pi * days / 365.25) + 0.1 * np.random.default_rng(1).normal(size=90)
    data = pl.DataFrame({"day": np.datetime64("2020-01-01") + days, "y": y})
    header, row = bh.fit("y ~ day", data, bh.GaussianProcess("periodic")).summary().table
    assert float(row[header.index("period")]) == pytest.approx(365.25, rel=0.01)
