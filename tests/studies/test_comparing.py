from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, PredefinedSplit

import betahat as bh

N = 90
FOLD = np.arange(N) % 3


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-2, 2, (2, N))
    y = np.exp(0.4 * x**2 + rng.normal(0, 0.2, N))
    label = np.where(x + rng.logistic(size=N) > 0, "yes", "no")
    return pl.DataFrame({"x": x, "z": z, "y": y, "label": label, "w": rng.uniform(0.5, 2, N)})


def slow_errors(formula, data, model=None, **roles):
    """Each fold's mean loss and weight, from a fit that has never seen its rows."""
    for fold in range(3):
        test = data.filter(fold == FOLD)
        fitted = bh.fit(formula, data.filter(fold != FOLD), model, **roles)
        if hasattr(fitted, "classes_"):
            chance = fitted.predict_proba(test)[:, 1]
            losses = -np.log(np.where(test["label"] == "yes", chance, 1 - chance))
        else:
            losses = (fitted.predict(test) - test["y"].to_numpy()) ** 2
        weights = test["w"].to_numpy() if roles else np.ones(len(test))
        yield np.average(losses, weights=weights), weights.sum()


def slow_error(*arguments, **roles):
    losses, weights = zip(*slow_errors(*arguments, **roles))
    return np.average(losses, weights=weights)


def errors(result):
    return dict(result.table.select("model", "error").rows())


def test_errors_and_paired_differences_equal_slow_refits_with_tuning_in_each_fold(data):
    formula, models = "y ~ I(x^2) + z", [bh.LeastSquares(), bh.Ridge(), bh.Lasso(), bh.BestSubset()]
    slow = {type(m).__name__: np.array([*slow_errors(formula, data, m)])[:, 0] for m in models}
    slow["mean (baseline)"] = np.array([*slow_errors("y ~ 1", data)])[:, 0]
    table = bh.compare(formula, data, models, cv=FOLD).table
    assert table.columns == ["model", "error", "error_se", "difference", "difference_se"]
    assert table["error"].is_sorted()
    for name, *figures in table.rows():
        pair = slow[name], slow[name] - slow[table["model"][0]]
        expected = [f for each in pair for f in (each.mean(), each.std(ddof=1) / np.sqrt(3))]
        assert_allclose(figures, expected, atol=1e-10)


def test_sizes_are_chosen_in_each_fold_and_errors_are_in_the_responses_units(data):
    formulas = ["y ~ poly(x, auto)", "log(y) ~ poly(x, auto)", "sqrt(y) ~ x"]
    found = errors(bh.compare(formulas, data, cv=FOLD, weights="w"))
    for formula in formulas:
        assert_allclose(found[formula], slow_error(formula, data, weights="w"), rtol=1e-8)


def test_classes_are_scored_by_log_loss(data):
    result = bh.compare("label ~ x + z", data, cv=FOLD)
    found = errors(result)
    assert len(found) == 4 and result.loss == "log loss"
    assert_allclose(found["Logistic"], slow_error("label ~ x + z", data), rtol=1e-7)
    assert_allclose(found["class shares (baseline)"], slow_error("label ~ 1", data), rtol=1e-7)


def test_formulas_that_drop_different_rows_share_rows_and_folds(data):
    row = pl.int_range(N)
    holed = data.with_columns(x=pl.when(row % 17 > 0).then("x"), z=pl.when(row % 19 > 1).then("z"))
    formulas = ["y ~ I(x^2)", "y ~ z"]
    with pytest.warns(bh.BetahatWarning, match="dropped"):
        result = bh.compare(formulas, holed)
    assert result.table.equals(bh.compare(formulas, holed.drop_nulls()).table)
    assert "75 of the 90 rows" in result.heading


def test_an_unseeded_splitter_is_asked_once(data):
    found = bh.compare("y ~ x", data, [bh.LeastSquares()] * 2, cv=KFold(3, shuffle=True))
    assert errors(found)["LeastSquares"] == errors(found)["LeastSquares #2"]


def test_a_models_own_folds_may_be_given_by_row(data):
    own = np.arange(N) // 3 % 4
    forms = [own, PredefinedSplit(own), PredefinedSplit(own).split()]
    # Without centres, which would be those of all rows here, and of a fold's in the slow fits.
    formula, ridge = "y ~ poly(x, auto) - 1", partial(bh.Ridge, penalty=[1, 0.1, 0.01])
    found = [errors(bh.compare(formula, data, ridge(cv=cv), cv=FOLD)) for cv in forms]
    slow = []
    for train, test in ((fold != FOLD, fold == FOLD) for fold in range(3)):
        fitted = bh.fit(formula, data.filter(train), ridge(cv=own[train]))
        slow += [*fitted.predict(data.filter(test)) - data["y"].to_numpy()[test]]
    for each in found:
        del each["mean (baseline)"]
        assert_allclose(*each.values(), np.mean(np.square(slow)), rtol=1e-8)


@pytest.mark.parametrize("response", ["y", "label", "kind"])
def test_a_level_or_class_that_a_fold_lacks_stops_nothing(data, response):
    rare = pl.Series(["a", *["b", "c"] * (N // 2)][:N])
    data = data.with_columns(g=rare.reverse(), kind=rare)
    models = (
        [bh.LeastSquares(), bh.Lasso()]
        if response == "y"
        else [bh.Logistic(), bh.Logistic(penalty=0.1)]
    )
    assert bh.compare(f"{response} ~ x + g", data, models, cv=3).table["error"].is_finite().all()


def test_groups_stay_whole_and_order_predicts_forward():
    group = np.repeat(np.arange(20), 5)
    data = {"g": group, "y": np.random.default_rng(0).normal(size=20)[group]}
    assert (
        errors(bh.compare("y ~ C(g)", data, bh.Ridge(penalty=1e-6)))["Ridge(penalty=1e-06)"] < 1e-6
    )
    assert bh.compare("y ~ C(g)", data, bh.Ridge(), groups="g").verdict.startswith("Use the mean")
    line = {"t": np.arange(4.0), "y": np.arange(4.0)}
    forward = bh.compare("y ~ 1", line, order="t", cv=3)
    assert_allclose(errors(forward)["mean (baseline)"], np.mean([1, 1.5**2, 2**2]))


def test_no_model_beats_the_mean_on_pure_noise_with_5000_columns():
    rng = np.random.default_rng(0)
    data = dict(zip(["y", *(f"x{j}" for j in range(5000))], rng.normal(size=(5001, 50))))
    result = bh.compare("y ~ .", data, cv=5)
    assert set(errors(result)) == {"Ridge", "Lasso", "mean (baseline)"}
    assert result.verdict == "Use the mean: no model predicts better than that by more than chance."
    assert result.table["error"][0] > 0.9 * data["y"].var()


def test_the_printed_table_ends_in_the_verdict(data):
    result = bh.compare(["y ~ x", "log(y) ~ I(x^2)"], data)
    assert result.verdict.startswith("Use log(y) ~ I(x^2): its error is the lowest")
    assert " ".join(str(result).split()).endswith(result.verdict)
    once = bh.compare("y ~ I(x^2)", data, bh.Ridge(), cv=[(range(60), range(60, N))])
    assert "one split" in once.verdict and once.table["error_se"].is_null().all()


@pytest.mark.parametrize(
    ("formula", "models", "message"),
    [
        (["y ~ x", "z ~ x"], None, "different things, 'y' and 'z'"),
        ([], None, "empty list"),
        ("y ~ x", ["lasso"], "must be a betahat model"),
        ("y ~ x", [bh.Ridge(), bh.Logistic()], "some for classes"),
        ("y ~ x", [bh.Ridge(penalty=-1)], r"Ridge\(penalty=-1\): penalty must be"),
    ],
)
def test_refusals(data, formula, models, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.compare(formula, data, models)
