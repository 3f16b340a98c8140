import numpy as np
import polars as pl
import pytest
from numpy.polynomial import chebyshev
from numpy.testing import assert_allclose

import betahat as bh
from betahat.rows.dealing import deal


def noisy_polynomial(degree, seed, n=150):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, n)
    truth = chebyshev.chebval(x, np.ones(degree + 1))
    return {"x": x, "g": rng.choice(["a", "b"], n), "y": truth + rng.normal(0, 0.3, n), "f": truth}


def size_of(model):
    return int(model.formula_.split(", ")[1].split(")")[0])


def error(model, data):
    return np.mean((model.predict(data) - data["f"]) ** 2)


def test_the_degree_is_recovered_in_most_seeds_and_predicts_as_well_in_the_rest():
    degrees, excess = [], []
    for seed in range(30):
        degree = 1 + seed % 6
        data = noisy_polynomial(degree, seed)
        model = bh.fit("y ~ poly(x, auto)", data)
        degrees.append(size_of(model) - degree)
        excess.append(error(model, data) - error(bh.fit(f"y ~ poly(x, {degree})", data), data))
    assert min(degrees) == 0 and degrees.count(0) >= 18
    assert np.mean(excess) < 0.02 * 0.3**2


def test_shared_passes_equal_slow_refits_even_where_powers_are_ill_conditioned():
    data = noisy_polynomial(13, 0, n=400)
    data["w"] = np.random.default_rng(1).uniform(0.5, 2, 400)
    fold, root, errors = deal(np.arange(400), 10, 0), np.sqrt(data["w"]), []
    for degree in range(1, 16):
        x = chebyshev.chebvander(data["x"], degree) * root[:, None]
        x, y = np.hstack([x, x * (data["g"] == "a")[:, None]]), data["y"] * root
        fits = [np.linalg.lstsq(x[fold != k], y[fold != k])[0] for k in range(10)]
        errors.append(np.sum((y - np.vecdot(x, np.array(fits)[fold])) ** 2) / data["w"].sum())
    seconds = data | {"x": 1.7e9 + 3e7 * data["x"]}
    model = bh.fit("y ~ poly(x, auto) * g", seconds, weights="w")
    assert size_of(model) == 1 + np.argmin(errors) >= 13
    assert_allclose(model.statistics()["cv_error"], min(errors), rtol=1e-8)


@pytest.mark.parametrize("term", ["poly(x, {})", "wavelet(x, {})", "spline(x, {})"])
@pytest.mark.parametrize("kind", [bh.Ridge, bh.Lasso])
def test_size_and_penalty_are_tuned_together(term, kind):
    data, model = noisy_polynomial(3, 2, n=120), kind(cv=5)
    chosen = bh.fit(f"y ~ {term.format('auto')}", data, model)
    sizes = range(1, 7 if "wavelet" in term else 13)
    each = [bh.fit(f"y ~ {term.format(size)}", data, model) for size in sizes]
    best = min(each, key=lambda fit: fit.statistics()["cv_error"])
    assert (chosen.formula_, chosen.penalty_) == (best.formula_, best.penalty_)


@pytest.mark.parametrize("settings", [{}, {"penalty": [1e-3, 1e-5], "cv": 3}])
def test_classes(settings):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 600)
    chance = 1 / (1 + np.exp(2 - 2 * x**2))
    data = {"x": x, "y": np.where(rng.uniform(size=600) < chance, "yes", "no")}
    model = bh.fit("y ~ poly(x, auto)", data, bh.Logistic(**settings))
    assert size_of(model) >= 2
    assert abs(model.predict_proba(data)[:, 1] - chance).mean() < 0.03


def test_each_basis_gets_its_own_size():
    data, other = noisy_polynomial(4, 0, n=1000), noisy_polynomial(2, 1, n=1000)
    data = data | {"z": other["x"], "y": data["y"] + other["f"]}
    model = bh.fit("y ~ poly(x, degree=auto) + poly(z, auto)", data, bh.Ridge(choose="cv_1se"))
    assert model.formula_ == "y ~ poly(x, degree=4) + poly(z, 2)"


def test_a_lasso_on_wavelets_beats_polynomials_and_fourier_terms_on_jumps():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=7000)
    truth = (x[:, None] > [0.13, 0.4, 0.44, 0.77]) @ np.array([4.0, -5, 3, -4])
    data = {"x": x[:2000], "y": rng.normal(truth[:2000])}
    new = {"x": x[2000:].clip(data["x"].min(), data["x"].max()), "f": truth[2000:]}
    wavelets = error(bh.fit("y ~ wavelet(x, auto)", data, bh.Lasso()), new)
    for smooth in ("poly", "fourier"):
        assert wavelets < error(bh.fit(f"y ~ {smooth}(x, auto)", data), new)


def test_wavelets_also_win_on_a_few_hundred_uneven_rows():
    def blocks(x):
        places = [0.1, 0.13, 0.15, 0.23, 0.25, 0.4, 0.44, 0.65, 0.76, 0.78, 0.81]
        return (x[:, None] > places) @ [4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2]

    errors = []
    for rng in map(np.random.default_rng, range(3)):
        x = rng.random(500)
        data, new = {"x": x, "y": rng.normal(blocks(x), 0.3)}, np.linspace(x.min(), x.max(), 5000)
        fits = (
            bh.fit("y ~ wavelet(x, auto)", data, bh.Lasso()),
            bh.fit("y ~ fourier(x, auto)", data),
        )
        errors.append([error(model, {"x": new, "f": blocks(new)}) for model in fits])
    assert np.less(*np.mean(errors, axis=0))


def test_a_folds_wavelets_are_those_that_a_refit_would_have():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"x": np.r_[0, 1, rng.random(98)], "y": rng.normal(size=100)})
    train, test = np.arange(70), np.arange(70, 100)
    for formula in ("y ~ wavelet(x, 5)", "y ~ wavelet(x, 12)"):
        refit = bh.fit(formula, data[train], bh.Ridge(0.1))
        tuned = bh.fit(formula, data, bh.Ridge([0.1], cv=[(train, test)]))
        assert tuned.statistics()["cv_error"] == pytest.approx(
            (refit.diagnostics(data[test])["residual"] ** 2).mean()
        )


def test_the_degree_grows_while_it_wins():
    rng = np.random.default_rng(0)
    x = rng.random(500)
    model = bh.fit("y ~ poly(x, auto)", {"x": x, "y": rng.normal(np.sin(40 * x), 0.1)})
    assert model.statistics()["sigma"] < 0.15


def test_studies_on_awkward_folds():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=60), "y": rng.normal(size=60), "year": np.arange(60) % 6}
    assert bh.compare("y ~ x", data, [bh.Lasso()], order="year").table.height == 2
    curve = bh.curve("y ~ poly(x, degree)", data, over={"degree": [1, 2]}, order="year")
    assert "no_variance" in [note.code for note in curve.notes]
    with pytest.raises(bh.BetahatError, match="class True has too few rows"):
        bh.compare("y ~ x", data | {"y": np.arange(60) == 3}, [bh.Logistic()])


def test_fourier_terms_find_the_yearly_cycle_in_co2(shared):
    data = pl.read_csv(shared / "co2.csv").with_columns(
        t=pl.col("year") + (pl.col("month") - 1) / 12
    )
    rest = bh.fit("co2 ~ poly(t, 3)", data).diagnostics(data)["residual"]
    waves = bh.fit("rest ~ fourier(t, auto)", data.with_columns(rest=rest)).coef_.reshape(-1, 2)
    assert 1 + np.hypot(*waves.T).argmax() == 39  # the number of years
    yearly = bh.fit("co2 ~ poly(t, 3) + fourier(t, auto, period=1)", data)
    by_month = bh.fit("co2 ~ poly(t, 3) + C(month)", data)
    assert yearly.statistics()["sigma"] < by_month.statistics()["sigma"] < 0.6


def test_a_chosen_size_is_explained_and_leaves_no_tests(tmp_path):
    data = noisy_polynomial(3, 0)
    bh.fit("y ~ poly(x, auto)", data).save(tmp_path / "model")
    model = bh.load(tmp_path / "model")
    given = bh.fit(model.formula_, data)
    assert f"poly(x, auto): chose degree = {size_of(model)} among 15 values" in model.summary()
    assert model.coefficients()["p_value"].is_null().all()
    assert not {"f_statistic", "f_p_value"} & set(model.statistics())
    assert_allclose(model.predict_interval(data), given.predict_interval(data))
    for test in (model.test_terms, lambda: bh.anova(bh.fit("y ~ x", data), model)):
        with pytest.raises(bh.BetahatError, match="no test is honest"):
            test()
    updated = bh.fit("y ~ poly(x, auto)", data).partial_fit(data)
    assert updated.coefficients()["p_value"].is_null().all()


@pytest.mark.parametrize("basis", ["poly", "fourier", "wavelet", "spline", "rbf"])
@pytest.mark.parametrize("n", [4, 60])
def test_few_rows_or_few_values_limit_the_size(basis, n):
    rng = np.random.default_rng(0)
    x = np.resize([0.0, 1.0, 2.5, 4.1], n)
    data = {"x": x, "y": np.cos(x) + rng.normal(0, 0.01, n)}
    model = bh.fit(f"y ~ {basis}(x, auto)", data)
    assert model.statistics()["df_residual"] >= max(1, n - 4)
    assert n == 4 or basis == "fourier" or model.statistics()["sigma"] < 0.02


def test_a_setting_can_name_an_automatic_basis_or_need_a_least_size():
    data, formula = noisy_polynomial(4, 1), "y ~ poly(x, auto) + g"
    free = bh.fit(formula, data, bh.Lasso(penalty=10, penalty_factors={"poly(x, auto)": 0}))
    plain = bh.fit("y ~ poly(x, auto)", data)
    assert_allclose(free.predict(data), plain.predict(data), atol=1e-8)
    assert size_of(bh.fit(formula, data, bh.PCR(n_components=5))) == 4


@pytest.mark.parametrize("model", [bh.LeastSquares(), bh.Ridge()], ids=repr)
@pytest.mark.parametrize(
    "term",
    [
        "poly(x, auto)",
        "spline(x, auto)",
        "rbf(x, auto)",
        "fourier(x, auto)",
        "fourier(x, auto, period=20)",
        "wavelet(x, auto, family='db4')",
    ],
)
@pytest.mark.parametrize("layout", ["two stretches", "repeated", "bunched"])
def test_no_size_is_wild_between_the_rows(layout, term, model):
    rng = np.random.default_rng(0)
    x = {
        "two stretches": rng.uniform(0, 3, 400) + 10 * (np.arange(400) % 2),
        "repeated": np.arange(400) % 14.0,
        "bunched": np.arange(400) % 14 + rng.normal(0, 0.01, 400),
    }[layout]
    y = np.sin(x**2) + rng.normal(0, 0.1, 400)
    fitted = bh.fit(f"y ~ {term}", {"x": x, "y": y}, model)
    assert np.ptp(fitted.predict({"x": np.linspace(x.min(), x.max(), 500)})) < 4 * np.ptp(y)
