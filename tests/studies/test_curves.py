import numpy as np
import pytest
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, validation_curve

import betahat as bh


def sine(seed, n=200):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, n)
    return {"x": x, "f": np.sin(2 * np.pi * x), "y": np.sin(2 * np.pi * x) + rng.normal(0, 0.3, n)}


def test_bias_and_variance_match_those_measured_on_independent_training_sets():
    degrees, grid = [1, 3, 6], (np.arange(500) + 0.5) / 500
    over = {"degree": degrees}
    tables = [
        bh.curve("y ~ poly(x, degree)", sine(s), over=over, truth="f").table for s in range(40)
    ]
    found = {
        name: np.mean([t[name] for t in tables], axis=0) for name in ("variance", "bias2", "noise")
    }
    sets = [sine(seed, n=180) for seed in range(1000, 1600)]  # as large as a fold's training rows
    fits = np.array([[Polynomial.fit(s["x"], s["y"], d)(grid) for d in degrees] for s in sets])
    assert_allclose(found["variance"], fits.var(axis=0).mean(axis=1), rtol=0.15)
    # The mean of 40 estimates has a standard error near 0.004 at degree 1, and 0.0004 elsewhere.
    bias2 = np.mean((fits.mean(axis=0) - np.sin(2 * np.pi * grid)) ** 2, axis=1)
    assert_allclose(found["bias2"], bias2, rtol=0.05, atol=0.0012)
    assert_allclose(found["noise"], 0.3**2, rtol=0.05)


def test_a_setting_gives_scikit_learns_validation_curve():
    data, penalties = sine(0), np.array([1, 0.1, 0.01])
    x, folds = data["x"][:, None], KFold(5)
    options = {"param_name": "alpha", "cv": folds, "scoring": "neg_mean_squared_error"}
    _, test = validation_curve(Ridge(), x, data["y"], param_range=160 * penalties, **options)
    result = bh.curve(
        "y ~ .", data, bh.Ridge(standardize=False), over={"penalty": penalties}, truth="f", cv=folds
    )
    assert_allclose(result.table["test_error"], -test.mean(axis=1), rtol=1e-10)
    whole = [Ridge(200 * p).fit(x, data["y"]).predict(x) for p in penalties]
    assert_allclose(result.table["train_error"], np.mean((data["y"] - whole) ** 2, axis=1))
    assert_allclose(result.table["noise"], np.mean((data["y"] - data["f"]) ** 2))
    assert result.verdict.startswith("The test error is lowest at penalty = 0.01, the smallest")


def test_the_variance_of_a_mean_is_the_textbook_one():
    data = sine(0, n=30)
    table = bh.curve("y ~ 1", data, over={"intercept": [True]}, cv="loo").table
    assert_allclose(table["variance"], data["y"].var(ddof=1) / 30)
    assert table.columns[-2:] == ["variance", "bias2_plus_noise"]


def test_folds_that_are_no_jackknife_give_no_variance():
    table = bh.curve("y ~ poly(x, k)", sine(0), over={"k": [1, 2]}, order="x").table
    assert table["variance"].is_null().all() and table["test_error"].is_finite().all()


def test_a_placeholder_may_be_an_option_or_stand_in_arithmetic():
    data = sine(0)
    assert bh.curve("y ~ fourier(x, 1, period=p)", data, over={"p": [0.5, 1, 2]}).best == 1
    assert bh.curve("y ~ sin(k * x)", data, over={"k": [-6.28, 3, 9]}).best == 0
    families = bh.curve("y ~ wavelet(x, 2, family=name)", data, over={"name": ["haar", "db6"]})
    assert families.verdict == "The test error is lowest at name = db6."


def test_classes_have_log_loss_and_no_variance():
    data = sine(0)
    result = bh.curve("I(y > 0) ~ spline(x, df)", data, over={"df": [1, 4]})
    assert result.table.columns == ["value", "train_error", "test_error", "test_error_se"]
    deviance = bh.fit("I(y > 0) ~ x", data).statistics()["deviance"]
    assert_allclose(result.table["train_error"][0], deviance / 400)


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("y ~ x", {"over": {"degree": [1]}}, "neither in the formula"),
        ("y ~ poly(x, k)", {"over": {"k": 3}}, "one name and its values"),
        ("y ~ poly(x, k)", {"over": {"k": range(10**12)}}, "1 to 1,000 values"),
        ("y ~ poly(x, k)", {"over": {"k": [1, 0]}}, "k = 0: .*whole number"),
        ("y ~ poly(x, k)", {"over": {"k": [1]}, "truth": "g"}, "no column 'g'"),
        ("I(y > 0) ~ poly(x, k)", {"over": {"k": [1]}, "truth": "f"}, "numeric response"),
        ("I(y * k) ~ x", {"over": {"k": [1, 2]}}, "changes what is predicted"),
    ],
)
def test_refusals(formula, keywords, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.curve(formula, sine(0), **keywords)
