"""`partial_fit` on the moments gives one fit on all the rows."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

MODELS = [
    bh.LeastSquares(),
    bh.Ridge(cv=10),
    bh.Lasso(),
    bh.ElasticNet(cv=4, seed=3),
    bh.BestSubset(),
    bh.PCR(),
    bh.BayesianLinear(),
    bh.Lasso(choose="bic", intercept=False),
    bh.Ridge(penalty=0.1, standardize=False),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def fresh(model):
    return type(model)(**model.get_params())


def arrays(n=120, p=5):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p))
    return x, x[:, 0] - 0.5 * x[:, 1] + rng.normal(size=n)


def table(n=240):
    """f gains its second level at row 20 and its third at row 90; g its second and last at 50."""
    rng = np.random.default_rng(1)
    row = np.arange(n)
    f = np.array(["m", "z", "a"])[rng.integers(0, 1 + (row >= 20) + (row >= 90))]
    g = np.array(["v", "u"])[rng.integers(0, 1 + (row >= 50))]
    x, z = rng.normal(size=n) + row / 100, rng.normal(size=n)
    y = x * (1 + (f == "a")) + x * z + (g == "u") * (f == "z") + rng.normal(size=n)
    z[[7, 130]] = np.nan
    w, c = rng.uniform(0.5, 2, n) * (row % 37 != 5), rng.integers(1, 4, n)
    return pl.DataFrame({"y": y, "x": x + 50, "z": z, "f": f, "g": g, "w": w, "c": c})


def assert_one_fit(grown, whole, data, digits=9):
    close = {"rtol": 10.0**-digits, "atol": 10.0**-digits}
    np.testing.assert_allclose(grown.predict(data), whole.predict(data), **close)
    found, expected = grown.statistics(), whole.statistics()
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[key] for key in expected], [*expected.values()], **close)


@every_model
@pytest.mark.parametrize("cuts", [[60], [1, 2, 3, 7, 30, 31]], ids=["halves", "tiny"])
def test_batches_of_arrays(model, cuts):
    (x, y), grown = arrays(), fresh(model)
    x[:, 2] += 1e6 * model.intercept
    for rows in np.split(np.arange(len(y)), cuts):
        grown.partial_fit(x[rows], y[rows])
        assert np.isfinite(grown.predict(x)).all()
        str(grown.summary())
    whole = fresh(model).fit(x, y)
    assert_one_fit(grown, whole, x)
    np.testing.assert_allclose(grown.predict_interval(x), whole.predict_interval(x), rtol=1e-8)


@every_model
def test_after_a_tiny_fit_and_a_save(model, tmp_path):
    x, y = arrays()
    weights = np.linspace(0, 2, len(y))
    fresh(model).fit(x[:5], y[:5], weights[:5]).save(tmp_path / "model", updatable=True)
    grown = bh.load(tmp_path / "model").partial_fit(sparse.csr_array(x[5:]), y[5:], weights[5:])
    assert_one_fit(grown, fresh(model).fit(x, y, weights), x)


@every_model
@pytest.mark.parametrize(
    "formula", ["y ~ x * f + z", "y ~ f * g + x * z * g", "y ~ f + f:g + x:g + z + offset(x)"]
)
def test_later_levels_and_interactions(model, formula, tmp_path):
    data, roles = table(), {"weights": "w", "counts": "c"}
    grown = bh.fit(formula, data[:15], model, **roles)
    for start, stop in [(15, 40), (40, 70), (70, 160), (160, 240)]:
        grown.save(tmp_path / "model", updatable=True)
        grown = bh.load(tmp_path / "model").partial_fit(data[start:stop])
    # Declared in the order of arrival, since a literal penalty depends on the reference level.
    declared = data.cast({"f": pl.Enum(["m", "z", "a"]), "g": pl.Enum(["v", "u"])})
    whole = bh.fit(formula, declared, model, **roles)
    assert_one_fit(grown, whole, data)
    assert grown.coefficients()["term"].to_list() == whole.coefficients()["term"].to_list()


@pytest.mark.parametrize("model", [bh.LeastSquares(), bh.Lasso()], ids=repr)
def test_powers_far_from_the_origin(model):
    data = table().with_columns(pl.col("x") + 1e5)
    formula = "y ~ poly(x, 3) * g + z + z^2"
    grown = bh.fit(formula, data[:100], model).partial_fit(data[100:])
    assert_one_fit(grown, bh.fit(formula, data, model), data, digits=8)


def test_centres_stay_where_the_old_sums_cannot_follow():
    data, formula = table(), "y ~ poly(x, 2):z"
    first = bh.fit(formula, data[:100], bh.Ridge(penalty=0))
    names = first.coefficients()["term"].to_list()
    centre = data[:100].drop_nans()["x"].mean()
    same = f"y ~ I((x - {centre!r}) * z) + I((x - {centre!r})^2 * z)"
    assert first.partial_fit(data[100:]).coefficients()["term"].to_list() == names
    np.testing.assert_allclose(first.predict(data), bh.fit(same, data).predict(data), rtol=1e-9)


def test_files_and_batches_with_nothing_usable(tmp_path):
    data = table()
    data[100:].write_csv(tmp_path / "later.csv")
    grown = bh.fit("y ~ x + z + f", data[:100]).partial_fit(data[:0]).partial_fit(data[7])
    grown.partial_fit(tmp_path / "later.csv")
    assert_one_fit(grown, bh.fit("y ~ x + z + f", pl.concat([data, data[7]])), data)


def test_a_later_gap_in_a_filled_factor_is_a_level():
    data = table().drop_nans().with_columns(f=pl.when(pl.int_range(238) % 200 < 190).then("f"))
    grown = bh.fit("y ~ x + f", data[:100], missing="fill").partial_fit(data[100:])
    assert_one_fit(grown, bh.fit("y ~ x + f", data, missing="fill"), data)


def test_notes_on_the_data_follow_the_batches():
    data = table()
    grown = bh.fit("y ~ x + g", data[:100])
    with pytest.warns(bh.BetahatWarning, match="40 of 140 rows .* 'x'"):
        grown.partial_fit(data[100:140].with_columns(x=None))
    grown.partial_fit(data[140:].with_columns(pl.col("g").str.to_uppercase()))
    assert {note.code for note in grown.notes_} == {"many_dropped", "similar_levels"}
    assert "many_dropped" not in {note.code for note in grown.partial_fit(data).notes_}


def test_ridge_turns_to_ten_folds():
    x, y = arrays()
    grown = bh.Ridge().fit(x[:50], y[:50]).partial_fit(x[50:], y[50:])
    assert_one_fit(grown, bh.Ridge(cv=10).fit(x, y), x)
    assert "10-fold" in grown.summary()


def test_least_squares_while_wide_and_with_several_responses():
    x, y = arrays()
    y = np.column_stack([y, y**2])
    grown = bh.LeastSquares().partial_fit(x[:2], y[:2]).partial_fit(x[2:4], y[2:4])
    np.testing.assert_allclose(grown.coef_, bh.LeastSquares().fit(x[:4], y[:4]).coef_, atol=1e-10)
    grown.partial_fit(x[4:], y[4:])
    np.testing.assert_allclose(grown.covariance_, bh.LeastSquares().fit(x, y).covariance_)


@every_model
def test_a_bad_batch_changes_nothing(model):
    data = table()
    grown = bh.fit("y ~ log(x) * f", data[:80], model)
    before = str(grown.summary())
    for bad, message in [
        (data[80:].with_columns(x=pl.Series([50.0] * 159 + [-1.0])), "row 159"),
        (data[80:].with_columns(y=1e200 * pl.col("y")), "too large"),
        (data[80:].drop("f"), "no column 'f'"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            grown.partial_fit(bad)
        assert str(grown.summary()) == before
    untouched = bh.fit("y ~ log(x) * f", data[:80], model)
    assert_one_fit(grown.partial_fit(data[80:]), untouched.partial_fit(data[80:]), data, 14)


def test_what_needs_the_old_rows_is_refused(tmp_path):
    (x, y), labels = arrays(), np.arange(120) % 6
    wide = arrays(20, 150)
    bh.Lasso().fit(x, y).save(tmp_path / "plain")
    for model, batch, message in [
        (bh.LeastSquares(errors="HC3"), (x, y), "errors='HC3' needs the old rows"),
        (bh.LeastSquares().fit(x, y, groups=labels), (x, y), "groups"),
        (bh.Ridge().fit(x, y, order=labels), (x, y), "order"),
        (bh.Lasso(cv=labels).fit(x, y), (x, y), "cv other than a count"),
        (bh.Lasso(penalty=0.1).fit(*wide), wide, "too many columns"),
        (bh.Lasso(penalty=0.1).fit(x, y).set_params(penalty="auto"), (x, y), "10 folds"),
        (bh.load(tmp_path / "plain"), (x, y), "updatable=True"),
        (bh.fit("y ~ x", table(), bh.BayesianLinear(), groups="f"), (table(),), "groups"),
        (bh.fit("y ~ x", table()), (x, y), "only a table"),
        (bh.Lasso(), (table(),), "bh.fit"),
        (bh.Lasso(), (sparse.eye_array(3, 50_000), y[:3]), "OnlineLinear"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            model.partial_fit(*batch)


def claimed_digits(model):
    note = next(note for note in model.notes_ if "correct digits" in note.message)
    return int(note.message.split("about ")[1].split()[0]), note.code


@pytest.mark.parametrize(("gap", "code"), [(1e-3, "single_pass"), (1e-5, "approximate")])
def test_says_what_collinearity_cost(gap, code):
    x, y = arrays()
    x[:, 4] = x[:, 3] + gap * x[:, 4]
    grown, whole = bh.LeastSquares().partial_fit(x, y), bh.LeastSquares().fit(x, y)
    digits, found = claimed_digits(grown)
    assert found == code
    np.testing.assert_allclose(grown.coef_[3:], whole.coef_[3:], rtol=10.0**-digits)


def test_says_when_the_residuals_have_cancelled():
    x, noise = arrays()
    y = x.sum(axis=1) + 1e-5 * noise
    grown, whole = bh.LeastSquares().partial_fit(x, y), bh.LeastSquares().fit(x, y)
    digits, _ = claimed_digits(grown)
    assert grown.statistics()["sigma"] == pytest.approx(whole.statistics()["sigma"], 10.0**-digits)
    with pytest.warns(bh.BetahatWarning, match="too small to measure"):
        lost = bh.LeastSquares().partial_fit(x, x.sum(axis=1) + 1e-9 * noise)
    assert "sigma" not in lost.statistics()
    assert lost.coefficients()["std_error"].is_null().all()
    assert "too small" in lost.summary()
    np.testing.assert_allclose(lost.coef_, 1, rtol=1e-8)
