import warnings

import numpy as np
import polars as pl
import pytest
import pywt
from numpy.testing import assert_allclose

import betahat as bh

TERMS = [
    "poly(x, 5)",
    "fourier(x, 4)",
    "fourier(x, 3, period={period})",
    "wavelet(x, 4)",
    "wavelet(x, 4, family='sym4')",
    "spline(x, 6)",
    "rbf(x, 8)",
]


def wave(n=101, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return {"x": x, "g": rng.choice(["a", "b"], n), "y": np.sin(x) + rng.normal(0, 0.2, n)}


def columns(term, x):
    return bh.design(f"y ~ {term}", {"x": x, "y": np.arange(len(x)) + 2.0}).drop("intercept")


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_a_spline_predicts_as_r_does_inside_and_beyond_the_range(penguins):
    # predict(lm(body_mass_g ~ ns(bill_length_mm, 5)), ...)
    expected = [
        3156.8484043,
        3329.99935624,
        3978.77504901,
        4703.64594551,
        4908.03949921,
        5120.63177562,
    ]
    model = bh.fit("body_mass_g ~ spline(bill_length_mm, 5)", penguins)
    found = model.predict({"bill_length_mm": [25, 33, 41.3, 50, 59.6, 70]})
    assert_allclose(found, expected, rtol=1e-10)


def test_fourier_terms_are_sines_and_cosines():
    x = wave()["x"]
    angles = 2 * np.pi * np.outer(x, [1, 1, 2, 2, 3, 3]) / 4
    expected = np.where([True, False] * 3, np.sin(angles), np.cos(angles))
    found = columns("fourier(x, 3, period=4)", x)
    assert found.columns[:2] == ["fourier(x, 4)[sin1]", "fourier(x, 4)[cos1]"]
    assert_allclose(found, expected, atol=1e-12)


def test_bumps_are_gaussian():
    x = np.linspace(0, 4, 41)
    expected = np.exp(-0.5 * ((x[:, None] - np.arange(5)) / 2) ** 2)
    assert_allclose(columns("rbf(x, 5, width=2)", x), expected)
    assert_allclose(columns("rbf(x, 5)", x), expected**4)


@pytest.mark.parametrize("model", [bh.LeastSquares(), bh.Ridge(penalty=0)])
def test_six_harmonics_of_monthly_data_fit_the_monthly_means(model):
    month = np.arange(120) % 12
    data = {"t": (2001 + np.arange(120) / 12), "y": wave(120)["y"]}
    fitted = bh.fit("y ~ fourier(t, 6, period=1)", data, model)
    assert len(fitted.coef_) == 11
    assert_allclose(fitted.predict(data), (np.bincount(month, data["y"]) / 10)[month], atol=1e-9)
    with pytest.raises(bh.BetahatError, match=r"only 12 points of the period.*at most 6"):
        bh.fit("y ~ fourier(t, 7, period=1)", data, model)


def test_haar_wavelets_fit_the_means_of_cells_at_101_uneven_points():
    data = wave()
    x, y = data["x"] ** 2, data["y"]
    cell = np.minimum((x - x.min()) / np.ptp(x) * 64, 63).astype(int)
    assert len(set(cell)) < 64
    model = bh.fit("y ~ wavelet(x, 6)", {"x": x, "y": y})
    assert_allclose(model.predict({"x": x}), [y[cell == c].mean() for c in cell], atol=1e-12)
    assert "aliased" not in [note.code for note in model.notes_]


@pytest.mark.parametrize("family", ["haar", "db2", "sym6"])
def test_wavelets_are_orthonormal_and_are_those_of_pywavelets(family):
    x = np.linspace(0, 1, 8192)
    found = columns(f"wavelet(x, 5, family='{family}')", x).to_numpy()[:, -31:]
    with_ones = np.insert(found, 0, 1, axis=1)
    assert_allclose(with_ones.T @ with_ones / len(x), np.eye(32), atol=5e-3)
    _, psi, grid = pywt.Wavelet(family).wavefun(12)
    start = 8 - (pywt.Wavelet(family).dec_len - 1) // 2
    expected = 4 * np.interp(16 * x - start, grid, psi, left=0, right=0)
    assert np.mean((found[:, 15 + 8] - expected) ** 2) < 1e-3


def test_sparse_blocks_give_the_dense_fit():
    data, term = wave(3000), "wavelet(x, 6, family='db3') * g"
    x = bh.design(f"y ~ {term}", data).to_numpy()
    model = bh.fit(f"y ~ {term}", data)
    assert model._fit.design.entries < x.shape[1] / 2
    assert_allclose(model.predict(data), x @ np.linalg.lstsq(x, data["y"])[0], atol=1e-9)


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize(
    "model", [bh.LeastSquares(), bh.Ridge(), bh.Lasso(), bh.BayesianLinear()], ids=repr
)
def test_unit_and_origin_change_nothing(term, model):
    data = wave(200) | {"x": np.sort(wave(200)["x"] * 1024).round()}
    data["y"] = data["y"] + np.sin(data["x"] / 1024)
    fits = []
    for unit, origin in [(1, 0), (1e6, 0), (1e-6, 0), (1, 1e9)]:
        moved = data | {"x": data["x"] * unit + origin}
        fitted = bh.fit(f"y ~ g * {term.format(period=6434 * unit)}", moved, model)
        assert "aliased" not in [note.code for note in fitted.notes_]
        fits.append(fitted.predict_interval(moved))
    assert_allclose(fits[1:], [fits[0]] * 3, atol=1e-7)


@pytest.mark.parametrize("term", ["spline(x, 7)", "rbf(x, 7)"])
def test_neither_end_is_special_to_a_penalty(term):
    data = wave()
    mirrored = data | {"x": -data["x"]}
    fits = [bh.fit(f"y ~ {term}", d, bh.Ridge(penalty=0.5)).predict(d) for d in (data, mirrored)]
    assert_allclose(*fits, atol=1e-10)


@pytest.mark.parametrize("term", TERMS)
def test_counts_are_repeated_rows_and_a_saved_model_predicts_the_same(term, tmp_path):
    data, formula = pl.DataFrame(wave()), f"y ~ {term.format(period=6)}"
    counts = np.random.default_rng(1).integers(1, 5, len(data))
    bh.fit(formula, data.with_columns(n=counts), counts="n").save(tmp_path / "model")
    repeated = bh.fit(formula, data[np.repeat(np.arange(len(data)), counts)])
    assert_allclose(bh.load(tmp_path / "model").predict(data), repeated.predict(data), atol=1e-9)


def test_beyond_the_range_a_spline_goes_straight_and_a_wavelet_holds_its_edge():
    data = wave()
    low, high = data["x"].min(), data["x"].max()
    spline = bh.fit("y ~ spline(x, 6)", data)
    with pytest.warns(bh.BetahatWarning, match=r"'x' lie beyond the training range.*straight"):
        line = spline.predict({"x": high + np.array([-1e-5, 0, 1, 50])})
    assert_allclose(np.diff(line) / [1e-5, 1, 49], line[2] - line[1], rtol=1e-7)
    for family in ("haar", "db4"):
        wavelet = bh.fit(f"y ~ wavelet(x, 4, family='{family}')", data)
        with warnings.catch_warnings(action="error"):
            edges = wavelet.predict({"x": [low, high]})
        with pytest.warns(bh.BetahatWarning, match="edge value"):
            assert_allclose(wavelet.predict({"x": [low - 5, high + 5]}), edges)


@pytest.mark.parametrize("term", ["spline(x, 6)", "rbf(x, 6)"])
def test_tied_quantiles_leave_no_column_aliased(term):
    data = wave()
    model = bh.fit(f"y ~ {term}", data | {"x": np.maximum(data["x"] - 7, 0)})
    assert model.statistics()["df_residual"] == 101 - 7


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("spline(x, 1001)", "from 1 to 1,000"),
        ("wavelet(x, 17)", "from 1 to 16"),
        ("fourier(x, 1e9)", "from 1 to 2,500"),
        ("rbf(x, 2.5)", "whole number"),
        ("poly(I(x * 1e-40), 5)", "too small to square"),
        ("spline(I(x > 5), 2)", "only 2 different values"),
        ("wavelet(I(0 * x), 2)", "0 in every row"),
        ("wavelet(x, 2, family='morl')", "family must be"),
        ("fourier(x, 2, period=-1)", "period must be a number above 0"),
        ("spline(g, 2)", "holds text"),
        ("spline(x)", r"should look like spline\(x, df\)"),
        ("spline(x, auto)", "only a fit can choose"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.design(f"y ~ {term}", wave())


def months(step=1, day=0):
    starts = np.arange("1969-01", "1987-01", step, "datetime64[M]").astype("datetime64[D]")
    return starts + day


@pytest.mark.parametrize("day", [0, 7, 14, 27])
@pytest.mark.parametrize("step", [1, 3, 6])
def test_months_of_uneven_length_cap_the_harmonics_as_even_ones_do(step, day):
    dates, most = months(step, day), 6 // step
    season = np.tile(np.eye(2 * most)[0], 18)
    data = {"t": dates, "y": season + wave(len(dates))["y"] / 20}
    for size in (most, "auto"):
        model = bh.fit(f"y ~ fourier(t, {size}, period=365.25)", data)
        assert len(model.coef_) == 2 * most - 1
        daily = model.predict({"t": dates[0] + np.arange(365)})
        assert np.ptp(daily) < 2 * np.ptp(season)
    with pytest.raises(bh.BetahatError, match=f"only {2 * most} points of the period"):
        bh.fit(f"y ~ fourier(t, {most + 1}, period=365.25)", data)


@pytest.mark.parametrize("n_days", [4, 5])
def test_two_harmonics_fit_the_means_of_working_days(n_days):
    days = np.flatnonzero(np.arange(140) % 7 < n_days)
    data = {"t": days, "y": wave(len(days))["y"]}
    model = bh.fit("y ~ fourier(t, 2, period=7)", data)
    assert len(model.coef_) == n_days - 1
    assert_allclose(model.predict(data)[:n_days], data["y"].reshape(-1, n_days).mean(axis=0))
    with pytest.raises(bh.BetahatError, match=f"only {n_days} points of the period"):
        bh.fit("y ~ fourier(t, 3, period=7)", data)


@pytest.mark.parametrize(("step", "period"), [(1, 12), (3, 4), (12, 365.25)])
def test_a_period_shorter_than_two_rows_is_refused(step, period):
    data = {"t": months(step), "y": wave(216 // step)["y"]}
    with pytest.raises(bh.BetahatError, match="dates count in days"):
        bh.fit(f"y ~ fourier(t, auto, period={period})", data)


def test_the_training_range_of_dates_is_given_as_dates():
    model = bh.fit("y ~ spline(t, 3)", {"t": months(), "y": wave(216)["y"]})
    with pytest.warns(bh.BetahatWarning, match=r"range, 1969-01-01 to 1986-12-01\. "):
        model.predict({"t": ["1990-01-01"]})
