"""Columns that X'X can barely tell apart, with the effect in their difference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import betahat as bh

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning")
UNRESTRAINED = [bh.Ridge(0), bh.Lasso(0), bh.ElasticNet(0), bh.BestSubset(3), bh.PCR(3)]


def jobs(longest):
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 200), rng.uniform(0, longest, 200)
    other, noise = rng.normal(size=(2, 200))
    return {
        "start": start,
        "other": other,
        "end": start + duration,
        "y": 60 * duration / longest + noise,
    }


@pytest.mark.parametrize("longest", [6000, 60, 0.6])
@pytest.mark.parametrize("model", UNRESTRAINED, ids=repr)
def test_no_restraint_is_still_least_squares(model, longest):
    fitted, expected = (bh.fit("y ~ .", jobs(longest), each) for each in (model, None))
    assert_allclose(fitted.coef_, expected.coef_, rtol=1e-6, atol=1e-6)  # the noise is 1
    assert fitted.statistics()["deviance"] == pytest.approx(
        expected.statistics()["deviance"], rel=1e-6
    )


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "BestSubset", "PCR", "BayesianLinear"])
def test_the_defaults_find_the_effect(name):
    model = bh.fit("y ~ .", data := jobs(60), getattr(bh, name)())
    assert model.score(data) > 0.995
    assert model.statistics()["sigma"] == pytest.approx(1, abs=0.1)
    assert model.statistics().get("cv_error", 1) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("search", ["auto", "backward"])
def test_the_best_pair(search):
    assert bh.fit("y ~ .", jobs(60), bh.BestSubset(2, search)).terms_ == ["start", "end"]


def test_a_lasso_meets_its_conditions_in_exact_arithmetic():
    from fractions import Fraction

    data = jobs(60)
    x = np.column_stack([data["start"], data["other"], data["end"]])
    model = bh.Lasso(2e-6).fit(x, data["y"])
    exact = np.frompyfunc(Fraction, 1, 1)
    centred = exact(x) - exact(x).mean(axis=0)
    gradient = centred.T @ (exact(data["y"]) - centred @ exact(model.coef_)) / 200
    assert_allclose(gradient.astype(float) / x.std(axis=0), 2e-6 * np.sign(model.coef_), rtol=0.02)
    assert model.statistics()["optimality"] < 1e-10


@pytest.mark.parametrize("model", [bh.Ridge(0), bh.Lasso(0), bh.BestSubset(2), bh.PCR(3)], ids=repr)
def test_cell_means_beside_a_timestamp(model):
    row = np.arange(60)
    data = {"t": 1.7e9 + 60.0 * row, "g": ["a", "b"] * 30, "y": 0.1 * row + row % 2 + np.sin(row)}
    assert_allclose(
        bh.fit("y ~ 0 + g + t", data, model).predict(data),
        bh.fit("y ~ g + t", data).predict(data),
        atol=1e-7,
    )
