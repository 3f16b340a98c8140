"""Ridge, lasso, elastic net, subsets and components against closed forms and scikit-learn."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from sklearn import linear_model
from sklearn.decomposition import PCA

import betahat as bh

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning")
SHAPES = pytest.mark.parametrize("shape", [(60, 8), (30, 150)], ids=["tall", "wide"])


def problem(shape, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape).cumsum(axis=1) * rng.uniform(0.2, 3, shape[1]) + 20 * rng.normal(
        size=shape[1]
    )
    return x, x[:, :3] @ [1, -1, 0.5] + rng.normal(size=shape[0]), rng.uniform(0.5, 2, shape[0])


def standardised(x, w):
    centred = x - np.average(x, axis=0, weights=w)
    scale = np.sqrt(np.average(centred**2, axis=0, weights=w))
    return centred / scale, scale


@SHAPES
@pytest.mark.parametrize("intercept", [True, False])
def test_unstandardised_fits_are_scikit_learns(shape, intercept):
    x, y, w = problem(shape)
    x, tight = (
        x - x.mean(axis=0) * 0.97,
        {"tol": 1e-13, "max_iter": 10**6, "fit_intercept": intercept},
    )
    settings = {"standardize": False, "intercept": intercept}
    for ours, theirs in [
        (bh.Ridge(7 / w.sum(), **settings), linear_model.Ridge(7, fit_intercept=intercept)),
        (bh.Lasso(0.3, **settings), linear_model.Lasso(0.3, **tight)),
        (
            bh.ElasticNet(0.3, l1_ratio=0.4, **settings),
            linear_model.ElasticNet(0.3, l1_ratio=0.4, **tight),
        ),
    ]:
        ours.fit(x, y, w), theirs.fit(x, y, w)
        assert_allclose(
            [ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], atol=1e-8
        )


@SHAPES
def test_standardised_elastic_net_is_glmnets_objective(shape):
    x, y, w = problem(shape)
    (z, scale), spread = standardised(x, w), standardised(y, w)[1]
    l1, l2 = 0.2 * 0.5, 0.2 * 0.5 / spread
    theirs = linear_model.ElasticNet(
        l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-13, max_iter=10**6
    ).fit(z, y, w)
    assert_allclose(bh.ElasticNet(0.2).fit(x, y, w).coef_ * scale, theirs.coef_, atol=1e-8)


@SHAPES
def test_unstandardised_ridge_on_wildly_unequal_scales(shape):
    import mpmath

    x, y, _ = problem((shape[0], min(shape[1], 101)))
    x = (x - 0.9 * x.mean(axis=0)) * np.r_[1e9, 1e-3, np.ones(x.shape[1] - 2)]
    with mpmath.workdps(50):
        design = mpmath.matrix(x.tolist())
        dual = mpmath.lu_solve(
            design * design.T + 1e-4 * mpmath.eye(len(x)), mpmath.matrix(y.tolist())
        )
        expected = np.array((design.T * dual).tolist(), float)[:, 0]
    model = bh.Ridge(1e-4 / len(x), standardize=False, intercept=False).fit(x, y)
    assert_allclose(model.coef_ * x.std(axis=0), expected * x.std(axis=0), atol=1e-8)


@pytest.mark.parametrize("shape", [(300, 120), (120, 300)], ids=["tall", "wide"])
def test_ridge_by_lanczos_is_ridge_by_decomposition(shape, monkeypatch):
    x, y, w = problem(shape)
    expected = bh.Ridge([10, 0.1, 1e-3], cv=3).fit(x, y, w)
    monkeypatch.setattr("betahat.models.ridge.MOST_ORDER", 50)
    model = bh.Ridge([10, 0.1, 1e-3], cv=3).fit(x, y, w)
    assert_allclose(model.path_.coefs, expected.path_.coefs, atol=1e-8)
    assert_allclose(model.path_.scores, expected.path_.scores, rtol=1e-8)
    assert model.statistics()["optimality"] < 1e-10
    assert model.statistics()["effective_df"] == pytest.approx(
        expected.statistics()["effective_df"], rel=0.2
    )
    assert (
        bh.Ridge().fit(x, y, w).statistics()["cv_error"] < 1.1 * expected.statistics()["cv_error"]
    )


@pytest.mark.parametrize(
    "model", [bh.Ridge(0), bh.Lasso(0), bh.ElasticNet(0), bh.BestSubset(8), bh.PCR(8)], ids=repr
)
def test_no_restraint_is_least_squares(model):
    x, y, w = problem((60, 8))
    assert_allclose(model.fit(x, y, w).coef_, bh.LeastSquares().fit(x, y, w).coef_, rtol=1e-9)
    assert model.coefficients()["p_value"].is_null().all()


@pytest.mark.parametrize(
    ("model", "prior"),
    [(bh.Ridge(0.1), stats.norm), (bh.Lasso(0.1), stats.laplace)],
    ids=["ridge", "lasso"],
)
def test_the_fit_is_the_posterior_mode_under_the_summarys_prior(model, prior):
    x, y, _ = problem((60, 3))
    z, scale = standardised(x, None)
    sigma = model.fit(x, y).statistics()["sigma"]
    spread = sigma**2 / (60 * 0.1) if prior is stats.laplace else sigma / np.sqrt(60 * 0.1)

    def negative_log_posterior(b):
        return (
            -stats.norm.logpdf(y - y.mean(), z @ b, sigma).sum() - prior.logpdf(b, 0, spread).sum()
        )

    mode = optimize.minimize(negative_log_posterior, np.ones(3), method="Nelder-Mead", tol=1e-9).x
    assert_allclose(model.coef_ * scale, mode, atol=1e-6)
    assert f"{spread:.3g}" in model.summary()


@SHAPES
def test_principal_components(shape):
    x, y, _ = problem(shape)
    z, scale = standardised(x, None)
    pca = PCA(4, svd_solver="full").fit(z)
    model = bh.PCR(4).fit(x, y)
    assert_allclose(
        model.coef_ * scale, np.linalg.lstsq(pca.transform(z), y)[0] @ pca.components_, atol=1e-9
    )
    assert_allclose(model.explained_variance_ratio_[:4], pca.explained_variance_ratio_)


def test_tied_components_have_no_order():
    levels = np.tile(list("abcd"), 10)
    y = np.random.default_rng(0).normal(size=40)
    renamed = np.char.translate(levels, str.maketrans("abcd", "zaqb"))
    fits = [
        bh.fit("y ~ f", {"f": f, "y": y}, bh.PCR(2)).predict({"f": f}) for f in (levels, renamed)
    ]
    assert_allclose(*fits)


class TestLasso:
    def test_small_data_and_exact_zeros(self):
        x, y, _ = problem((60, 8))
        x, y = (x - x.mean(axis=0)) / 400, y / 400
        model = bh.Lasso(2e-5, standardize=False).fit(x, y)
        gradient, active = x.T @ (y - model.predict(x)) / 60 / 2e-5, model.coef_ != 0
        assert 0 < active.sum() < 8
        assert_allclose(gradient[active], np.sign(model.coef_[active]), atol=1e-9)
        assert abs(gradient[~active]).max() <= 1
        assert model.statistics()["optimality"] <= 1e-10

    def test_a_product_survives_a_moved_origin(self):
        x, z, noise = np.random.default_rng(0).normal(size=(3, 200))
        near, far = ({"x": x + shift, "z": z, "y": x * z + 0.3 * noise} for shift in (0, 100))
        model = bh.fit("y ~ x * z", far, bh.Lasso())
        assert_allclose(
            model.predict(far), bh.fit("y ~ x * z", near, bh.Lasso()).predict(near), atol=1e-9
        )
        assert model.score(far) > 0.85
        table = model.coefficients(expand=True)
        assert table["term"].to_list() == ["intercept", "x", "z", "x:z"]
        assert_allclose(
            bh.design("y ~ x * z", far).to_numpy() @ table["estimate"].to_numpy(),
            model.predict(far),
        )

    def test_a_factor_of_zero_leaves_a_term_unpenalised(self, penguins):
        formula = "body_mass_g ~ species + year + bill_length_mm"
        model = bh.fit(formula, penguins, bh.Lasso(1e6, penalty_factors={"species": 0}))
        complete = ~np.isnan(model.predict(penguins))
        assert_allclose(
            model.predict(penguins)[complete],
            bh.fit("body_mass_g ~ species", penguins).predict(penguins)[complete],
        )
        named = bh.Lasso(1e6, penalty_factors=pd.Series({"year": 1, "species": 0}))
        assert_allclose(bh.fit(formula, penguins, named).coef_, model.coef_)
        with pytest.raises(bh.BetahatError, match="did you mean 'species'"):
            bh.fit(formula, penguins, bh.Lasso(penalty_factors={"specis": 0}))

    def test_sparse_wide_input_is_the_dense_fit(self):
        x = sparse.csr_array((np.random.default_rng(0).random((60, 400)) - 0.95).clip(min=0) * 20)
        y = x[:, :20].sum(axis=1) + 0.1 * np.random.default_rng(0).normal(size=60)
        for model in (bh.ElasticNet(cv=3), bh.Ridge(), bh.PCR(cv=3), bh.BayesianLinear()):
            assert_allclose(
                model.fit(x, y).predict(x), model.fit(x.toarray(), y).predict(x), atol=1e-8
            )


class TestSubsets:
    @pytest.fixture
    def data(self):
        rng = np.random.default_rng(0)
        data = dict(zip("abcde", rng.normal(size=(5, 80)) + 3)) | {
            "f": rng.choice(list("uvwx"), 80)
        }
        return data | {
            "y": (data["a"] - 3) * (data["b"] - 3)
            + (data["c"] - 3) ** 2
            + (data["f"] == "v")
            + rng.normal(size=80)
        }

    def test_equals_brute_force_over_whole_terms(self, data):
        terms, needs = (
            ["a", "b", "c", "d", "f", "c^2", "a:b", "d:f"],
            {"a:b": "ab", "d:f": "df", "c^2": "c"},
        )
        for size in range(1, 9):
            allowed = [
                s
                for s in combinations(terms, size)
                if all(set(needs.get(t, "")) <= set(s) for t in s)
            ]
            best = min(
                (bh.fit(f"y ~ {' + '.join(s)}", data) for s in allowed),
                key=lambda m: m.statistics()["deviance"],
            )
            model = bh.fit(f"y ~ {' + '.join(terms)}", data, bh.BestSubset(size))
            assert_allclose(model.predict(data), best.predict(data), rtol=1e-9, atol=1e-9)
            assert model.statistics()["bic"] == pytest.approx(best.statistics()["bic"])
            assert len(model.terms_) == size

    def test_kept_terms_bring_their_main_effects(self, data):
        model = bh.fit("y ~ . + d:e", data, bh.BestSubset(keep=["e:d"]))
        assert {"d", "e", "d:e"} <= set(model.terms_)
        assert model.path_.values[0] == 3
        with pytest.raises(bh.BetahatError, match="between 3"):
            bh.fit("y ~ . + d:e", data, bh.BestSubset(2, keep="d:e"))

    def test_a_large_search_says_that_it_is_not_proven(self):
        x = np.random.default_rng(0).normal(size=(100, 300))
        y = 3 * x[:, [5, 50, 250]].sum(axis=1) + np.random.default_rng(1).normal(size=100)
        with pytest.warns(bh.BetahatWarning, match="not proven"):
            model = bh.BestSubset([1, 2, 3, 6], cv=4).fit(x, y)
        assert np.flatnonzero(model.coef_).tolist() == [5, 50, 250]


class TestBayes:
    @SHAPES
    @pytest.mark.parametrize("intercept", [True, False])
    def test_the_closed_form(self, shape, intercept):
        x, y, w = problem(shape)
        x -= 0.9 * x.mean(axis=0)
        model = bh.BayesianLinear(2.0, 0.5, standardize=False, intercept=intercept).fit(x, y, w)
        design = np.column_stack([np.ones(len(x)), x])[:, not intercept :]
        precision = design.T * w @ design / 0.5 + np.diag(np.r_[[0] * intercept, [2.0] * shape[1]])
        covariance = np.linalg.inv(precision)
        mean, table = covariance @ design.T @ (w * y) / 0.5, model.coefficients()
        assert_allclose(table["estimate"], mean, atol=1e-8)
        assert_allclose(table["std_error"], np.sqrt(covariance.diagonal()), rtol=1e-7)
        assert_allclose(model.covariance_, covariance, atol=1e-8 * covariance.max())
        assert table["p_value"].is_null().all()
        new = design[:5] + np.r_[[0] * intercept, np.ones(shape[1])]
        spread = stats.norm.ppf(0.975) * np.sqrt(np.vecdot(new @ covariance, new) + 0.5 / 4)
        assert_allclose(
            model.predict_interval(x[:5] + 1, sample_weight=4),
            [new @ mean - spread, new @ mean + spread],
            rtol=1e-7,
        )
        ridge = bh.Ridge(2.0 * 0.5 / w.sum(), standardize=False, intercept=intercept).fit(x, y, w)
        assert_allclose(model.coef_, ridge.coef_, atol=1e-9)

        kernel = x @ x.T / 2.0 + np.diag(0.5 / w)
        evidence = stats.multivariate_normal(cov=kernel).logpdf(y)
        if intercept:  # the integral over a flat level
            ones = np.linalg.solve(kernel, np.ones(len(y)))
            evidence += (np.log(2 * np.pi / ones.sum()) + (ones @ y) ** 2 / ones.sum()) / 2
        assert model.statistics()["log_evidence"] == pytest.approx(evidence, rel=1e-8)

    @SHAPES
    @pytest.mark.parametrize("given", [{}, {"prior_precision": 3.0}, {"noise_variance": 2.0}])
    def test_free_settings_maximise_the_evidence(self, shape, given):
        x, y, _ = problem(shape)
        best = bh.BayesianLinear(**given).fit(x, y)
        found = {"prior_precision": best.prior_precision_, "noise_variance": best.noise_variance_}
        assert found | given == found
        for name in found.keys() - given:
            for factor in (0.999, 1.001):
                nearby = bh.BayesianLinear(**found | {name: found[name] * factor}).fit(x, y)
                assert (
                    nearby.statistics()["log_evidence"] <= best.statistics()["log_evidence"] + 1e-10
                )

    def test_lists_are_chosen_among_by_the_evidence(self):
        x, y, _ = problem((60, 8))
        evidence = {
            a: bh.BayesianLinear(a).fit(x, y).statistics()["log_evidence"] for a in (0.01, 0.3, 10)
        }
        assert bh.BayesianLinear(list(evidence)).fit(x, y).prior_precision_ == max(
            evidence, key=evidence.get
        )

    @pytest.mark.parametrize(("n", "p"), [(10, 3), (30, 30), (30, 120)])
    def test_intervals_cover_with_few_rows(self, n, p):
        rng, covered = np.random.default_rng(0), []
        for _ in range(200):
            x = rng.normal(size=(n + 100, p))
            y = x @ rng.normal(size=p) + rng.normal(size=len(x))
            lower, upper = bh.BayesianLinear().fit(x[:n], y[:n]).predict_interval(x[n:])
            covered.append((lower < y[n:]) & (y[n:] < upper))
        assert 0.925 < np.mean(covered) < 0.975

    def test_the_band_is_narrowest_at_the_data(self):
        x = np.linspace(80, 100, 41)
        model = bh.fit(
            "y ~ x",
            {"x": x, "y": x + np.random.default_rng(0).normal(size=41)},
            bh.BayesianLinear(),
        )
        lower, upper = model.predict_interval({"x": np.arange(120)}, of="mean")
        assert (upper - lower).argmin() == 90
        assert (upper - lower)[90] == pytest.approx(
            2
            * stats.t.ppf(0.975, 40 - model.statistics()["effective_df"])
            * np.sqrt(model.noise_variance_ / 41)
        )

    @SHAPES
    def test_draws_have_the_posteriors_spread(self, shape):
        x, y, _ = problem(shape)
        model, new = bh.BayesianLinear(1.0, 1.0).fit(x, y), problem(shape, 1)[0][:3]
        draws = model.sample(new, 10_000)
        lower, upper = model.predict_interval(new, 0.8, of="mean")
        assert_allclose(((lower < draws) & (draws < upper)).mean(axis=0), 0.8, atol=0.015)


@pytest.mark.parametrize(
    "name", ["Ridge", "Lasso", "ElasticNet", "BestSubset", "PCR", "BayesianLinear", "bic", "fixed"]
)
def test_prediction_intervals_cover(name):
    model = {"bic": bh.Lasso(choose="bic"), "fixed": bh.Ridge(0.1)}.get(name) or getattr(bh, name)()
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        x, weight = rng.normal(size=(400, 10)), rng.uniform(0.2, 5, 400)
        y = x @ (rng.normal(size=10) * (rng.random(10) < 0.5)) + rng.normal(size=400) / np.sqrt(
            weight
        )
        lower, upper = model.fit(x[:150], y[:150], weight[:150]).predict_interval(
            x[150:], sample_weight=weight[150:]
        )
        covered.append((lower < y[150:]) & (y[150:] < upper))
    assert 0.935 < np.mean(covered) < 0.965
