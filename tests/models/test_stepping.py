"""The textbook solvers: the optimum of the fast ones, and the steps of the textbook."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax

import betahat as bh

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning")
N = 300
SMOOTH = ["gradient", "cg"]


@pytest.fixture(scope="module")
def plain():
    """Correlated columns of order 1, a numeric response, and two and three classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 5)) @ (np.eye(5) + 0.3) + [1, 0, -1, 0, 2]
    score = (X - X.mean(axis=0)) @ [1, -0.5, 0, 0.3, 0]
    noisy = score + rng.logistic(size=N)
    return X, 3 + score + rng.normal(size=N), 1 * (noisy > 0), np.digitize(noisy, [-1, 1])


@pytest.fixture(scope="module")
def unscaled(plain):
    X, y, *classes = plain
    return X * [1e4, 86_400, 1, 1e-3, 1] + [0, 1.7e9, 0, 0, 0], 1e3 * y, *classes


def estimates(model):
    return np.column_stack([model.intercept_, np.atleast_2d(model.coef_)]).squeeze()


def stopping_short(model, *data, **keywords):
    with pytest.warns(bh.BetahatWarning, match="stopped short"):
        return model.fit(*data, **keywords)


def assert_same_optimum(make, solver, X, y, **keywords):
    found, wanted = make(solver=solver).fit(X, y, **keywords), make().fit(X, y, **keywords)
    for column in ("estimate", "std_error"):
        columns = (model.coefficients()[column].to_numpy() for model in (found, wanted))
        assert_allclose(*columns, rtol=1e-6)
    objective, optimality = found.history_["objective"], found.history_["optimality"]
    assert optimality[-1] == found.statistics()["optimality"] <= 1e-10 < optimality[0]
    assert (np.diff(objective) <= 1e-12 * objective[0]).all()
    return found


@pytest.mark.parametrize("solver", SMOOTH)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (bh.LeastSquares, {"errors": "HC3"}),
        (bh.LeastSquares, {"intercept": False}),
        (bh.Ridge, {"penalty": 0.1}),
        (bh.Ridge, {}),
    ],
)
def test_squares_reach_the_optimum_unscaled(unscaled, solver, standardize, model, settings):
    def make(**more):
        return model(standardize=standardize, **settings, **more)

    assert_same_optimum(make, solver, *unscaled[:2], sample_weight=1 + np.arange(N) % 3)


@pytest.mark.parametrize("solver", ["newton", *SMOOTH])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [{}, {"penalty": 0.01, "standardize": False}, {"penalty": [0.1, 0.01], "cv": 3}],
    ids=str,
)
def test_logistic_reaches_the_optimum_unscaled(unscaled, solver, classes, settings):
    def make(**more):
        return bh.Logistic(**settings, **more)

    assert_same_optimum(make, solver, unscaled[0], unscaled[classes], counts=1 + np.arange(N) % 2)


def test_another_reference_class_stays_at_zero(plain):
    found = assert_same_optimum(lambda **more: bh.Logistic(reference=1, **more), "cg", *plain[::3])
    assert not found.coef_[1].any()


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("ratio", [1, 0.5])
@pytest.mark.parametrize("penalty", [100.0, 5.0])
def test_subgradient_descent_reaches_the_least_objective(unscaled, penalty, ratio, standardize):
    X, y = unscaled[:2]
    factors, unit = np.array([1, 0, 2, 1, 1]), X.std(axis=0) if standardize else 1

    def objective(**more):
        model = bh.ElasticNet(penalty, factors, l1_ratio=ratio, standardize=standardize, **more)
        b = model.fit(X, y).coef_ * unit
        ridge = (1 - ratio) * b**2 / 2 / (y.std() if standardize else 1)
        return np.mean((y - model.predict(X)) ** 2) / 2 + penalty * factors @ (
            ratio * abs(b) + ridge
        )

    assert objective(solver="subgradient") == pytest.approx(objective(), rel=1e-6)


def test_a_penalty_is_tuned_as_usual_and_then_solved(plain):
    found, wanted = bh.Lasso(solver="subgradient").fit(*plain[:2]), bh.Lasso().fit(*plain[:2])
    assert found.penalty_ == wanted.penalty_
    assert_allclose(found.coef_, wanted.coef_, atol=0.003)
    assert "Subgradient descent took" in str(found.summary())


@pytest.mark.parametrize("as_sparse", [False, True])
def test_wide_data(as_sparse):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(30, 150)) * (rng.random((30, 150)) < 0.5), rng.normal(size=30)
    X = sparse.csr_array(X) if as_sparse else X
    assert_same_optimum(lambda **more: bh.Ridge(0.5, **more), "cg", X, y)
    assert_same_optimum(lambda **more: bh.Logistic(penalty=0.5, **more), "cg", X, y > 0)
    with pytest.warns(bh.BetahatWarning, match="more columns"):
        assert_same_optimum(bh.LeastSquares, "gradient", X, y)


def textbook_steps(X, slope_of_loss, slope_of_penalty, rate, start, n_steps=7):
    design, params = np.column_stack([np.ones(len(X)), X]), np.array(start, float)
    for _ in range(n_steps):
        pull = slope_of_penalty(params) * (np.arange(design.shape[1]) > 0)
        params = params - rate * (slope_of_loss(design @ params.T).T @ design / len(X) + pull)
    return params


@pytest.mark.parametrize("start", [None, [1, 0.5, -0.5, 0, 0, 0.2]])
@pytest.mark.parametrize(
    ("model", "settings", "slope_of_penalty"),
    [
        (bh.LeastSquares, {"solver": "gradient"}, lambda b: 0),
        (bh.Ridge, {"solver": "gradient", "penalty": 0.3}, lambda b: 0.3 * b),
        (bh.Lasso, {"solver": "subgradient", "penalty": 0.3}, lambda b: 0.3 * np.sign(b)),
        (bh.Logistic, {"solver": "gradient"}, lambda b: 0),
        (bh.Logistic, {"solver": "gradient", "penalty": 0.3}, lambda b: 0.3 * b),
    ],
)
def test_a_fixed_rate_takes_the_textbook_steps(plain, model, settings, slope_of_penalty, start):
    X, y, link = (*plain[::2], expit) if model is bh.Logistic else (*plain[:2], lambda s: s)
    given = model(learning_rate=0.05, max_steps=7, standardize=False, start=start, **settings)
    found = stopping_short(given, X, y)
    wanted = textbook_steps(X, lambda s: link(s) - y, slope_of_penalty, 0.05, start or [0] * 6)
    assert_allclose(estimates(found), wanted, rtol=1e-12)
    assert len(found.history_["objective"]) == 8


def test_textbook_steps_for_three_classes(plain):
    X, y = plain[::3]
    settings = {"learning_rate": 0.1, "max_steps": 7, "standardize": False}
    found = stopping_short(bh.Logistic(solver="gradient", **settings), X, y)

    def slope_of_loss(scores):
        return (softmax(scores, axis=1) - np.eye(3)[y]) * [0, 1, 1]

    wanted = textbook_steps(X, slope_of_loss, lambda b: 0, 0.1, np.zeros((3, 6)))
    assert_allclose(estimates(found), wanted, rtol=1e-12)


def test_a_formula_steps_on_its_columns_as_written(plain):
    a, b, y = plain[0][:, 0], plain[0][:, 4], plain[1]
    start = [1, 0.1, 0.2, 0.3]
    settings = {"solver": "gradient", "learning_rate": 0.01, "start": start}
    with pytest.warns(bh.BetahatWarning, match="stopped short"):
        data = {"a": a, "b": b, "y": y}
        model = bh.LeastSquares(standardize=False, max_steps=7, **settings)
        found = bh.fit("y ~ a * b", data, model)
        unmoved = bh.fit("y ~ a * b", data, bh.LeastSquares(max_steps=0, **settings))
    wanted = textbook_steps(np.c_[a, b, a * b], lambda s: s - y, lambda b: 0, 0.01, start)
    assert_allclose(estimates(found), wanted, rtol=1e-12)
    assert_allclose(estimates(unmoved), start, rtol=1e-12)


def test_newton_is_irls(plain):
    X, y = plain[::2]
    design, params = np.c_[np.ones(N), X], np.zeros(6)
    for _ in range(2):
        p = expit(design @ params)
        params = params + np.linalg.solve(design.T * p * (1 - p) @ design, design.T @ (y - p))
    found = stopping_short(bh.Logistic(solver="newton", max_steps=2), X, y)
    assert_allclose(estimates(found), params, rtol=1e-11)


def test_conjugate_gradient_needs_a_step_per_column(unscaled):
    assert len(bh.LeastSquares(solver="cg").fit(*unscaled[:2]).history_["objective"]) <= 1 + 5


@pytest.mark.parametrize("solver", ["newton", *SMOOTH])
def test_a_far_start_is_no_obstacle(plain, solver):
    found = bh.Logistic(solver=solver, start=50).fit(*plain[::2])
    assert_allclose(found.coef_, bh.Logistic().fit(*plain[::2]).coef_, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "response"),
    [
        (bh.LeastSquares(solver="gradient"), 1),
        (bh.Lasso(0.1, solver="subgradient"), 1),
        (bh.Logistic(solver="gradient", max_steps=50), 2),
    ],
)
def test_a_rate_that_diverges_is_an_error(unscaled, model, response):
    model.set_params(learning_rate=0.01, standardize=False)
    with pytest.raises(bh.BetahatError, match=r"diverges at learning_rate=0\.01.*standardize=True"):
        model.fit(unscaled[0], unscaled[response])


def test_a_fit_that_stops_short_reports_its_own_figures_and_no_tests(plain):
    X, y, classes, _ = plain
    found = stopping_short(bh.LeastSquares(solver="gradient", max_steps=1), X, y)
    assert [note.code for note in found.notes_] == ["not_converged"]
    assert found.statistics()["r_squared"] == pytest.approx(found.score(X, y))
    assert found.coefficients()["std_error"].is_null().all()
    found = stopping_short(bh.Logistic(solver="cg", max_steps=1), X, classes)
    own = found.predict_proba(X)[np.arange(N), classes]
    assert found.statistics()["log_likelihood"] == pytest.approx(np.log(own).sum())
    assert "stopped short" in str(found.summary())


def test_a_small_gradient_far_from_the_optimum_is_not_convergence():
    rng = np.random.default_rng(2)
    x, noise = rng.normal(size=(2, 50))
    X = np.c_[x, x + 1e-11 * noise]
    stopping_short(bh.LeastSquares(solver="gradient"), X, x + noise)


def test_aliased_and_constant_columns_stay_at_zero(plain):
    X = np.c_[plain[0], plain[0][:, 0] + 2, np.full(N, 7.0)]
    with pytest.warns(bh.BetahatWarning, match="left out"):
        assert_same_optimum(bh.LeastSquares, "gradient", X, plain[1])
        assert_same_optimum(bh.Logistic, "newton", X, plain[2])
    assert bh.LeastSquares(solver="cg").fit(plain[0], np.full(N, 4.0)).intercept_ == 4


@pytest.mark.parametrize("solver", ["newton", *SMOOTH])
def test_separated_classes_have_no_optimum_to_reach(solver):
    X, y = np.arange(8.0)[:, None], np.arange(8) > 3
    with pytest.warns(bh.BetahatWarning) as caught:
        found = bh.Logistic(solver=solver).fit(X, y)
    assert [note.code for note in found.notes_] == ["separation"]
    assert "history_ has them" in str(caught[0].message)
    assert "Firth" in str(found.summary())
    with pytest.warns(bh.BetahatWarning):
        default = bh.Logistic().fit(X, y)
    assert found.coefficients().equals(default.coefficients())
    assert found.statistics() == default.statistics()
    assert found.history_["objective"][-1] < found.statistics()["log_loss"] / 10
    assert found.predict(X).tolist() == y.tolist()


def test_history_and_settings_are_saved(plain, tmp_path):
    model = bh.Ridge(0.1, solver="cg", start=np.ones(6)).fit(*plain[:2])
    model.save(tmp_path / "model")
    loaded = bh.load(tmp_path / "model")
    assert loaded.solver == "cg"
    assert np.array_equal(loaded.history_["objective"], model.history_["objective"])
    assert not hasattr(bh.Ridge(0.1).fit(*plain[:2]), "history_")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bh.LeastSquares(solver="newton"), "solver must be 'auto', 'gradient' or 'cg'"),
        (bh.Lasso(solver="gradient"), "solver must be 'auto' or 'subgradient'"),
        (bh.Ridge(learning_rate=0.1), "apply only to a named solver"),
        (bh.Ridge(solver="cg", learning_rate=0.1), "finds its own step lengths"),
        (bh.Ridge(solver="gradient", learning_rate=0), "learning_rate must be a number above 0"),
        (bh.Ridge(solver="cg", max_steps=1.5), "max_steps must be a whole number"),
        (bh.Ridge(solver="cg", tolerance=-1), "tolerance must be a number"),
        (bh.Ridge(solver="cg", start=[1, 2]), "start must be one finite number, or 6"),
        (bh.Ridge(solver="cg", start="zero"), "start must be one finite number"),
        (bh.Ridge(solver="cg", start=1e300), "start is so large"),
        (bh.Logistic(solver="cg", penalty=1, l1_ratio=1), "can't fit l1_ratio above 0"),
        (bh.Logistic(solver="cg", firth=True), "can't fit firth=True"),
    ],
)
def test_bad_settings_are_named(plain, model, message):
    with pytest.raises(bh.BetahatError, match=message):
        model.fit(*plain[::2])


def test_several_responses_are_refused_and_one_column_is_not(plain):
    X, y = plain[:2]
    with pytest.raises(bh.BetahatError, match="takes one response, but y has 2"):
        bh.LeastSquares(solver="cg").fit(X, np.c_[y, y])
    assert_same_optimum(bh.LeastSquares, "cg", X, y[:, None])
