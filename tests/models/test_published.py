"""NIST's certified results, and the prostate tables of The Elements of Statistical Learning."""

import json

import numpy as np
import polars as pl
import pytest

import betahat as bh

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]
PREDICTORS = ["lcavol", "lweight", "age", "lbph", "svi", "lcp", "gleason", "pgg45"]

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning")


@pytest.mark.parametrize("name", NIST)
def test_nist_to_thirteen_digits(shared, name):
    certified = json.loads((shared / "nist" / "certified.json").read_text())[name]
    terms = "." if name == "Longley" else f"poly(x, {certified['degree']})"
    path = shared / "nist" / f"{name}.csv"
    model = bh.fit(f"y ~ {terms}{'' if certified['intercept'] else ' - 1'}", path)
    table, errors = model.coefficients(expand=True), np.array(certified["stderr"], float)
    np.testing.assert_allclose(table["estimate"], np.array(certified["coef"], float), rtol=1e-13)
    scale = pl.read_csv(path, infer_schema=False)["y"].cast(float).std()
    np.testing.assert_allclose(
        table["std_error"], errors, rtol=1e-10, atol=1e-10 * scale * (not errors.any())
    )
    assert model.statistics()["r_squared"] == pytest.approx(
        float(certified["r_squared"]), rel=1e-10
    )


@pytest.mark.parametrize(
    "name", ["Norris", "Pontius", "Longley", "Wampler1", "Wampler4", "Wampler5"]
)
def test_nist_from_raw_arrays(shared, name):
    """These sets' powers are exact in float64, so arrays lose nothing either."""
    certified = json.loads((shared / "nist" / "certified.json").read_text())[name]
    data = pl.read_csv(shared / "nist" / f"{name}.csv", infer_schema=False).cast(pl.Float64)
    x = data.drop("y").to_numpy()
    x = x if name == "Longley" else x ** np.arange(1, certified["degree"] + 1)
    model = bh.LeastSquares().fit(x, data["y"])
    np.testing.assert_allclose(
        [model.intercept_, *model.coef_], np.array(certified["coef"], float), rtol=1e-13
    )


@pytest.fixture(scope="module")
def prostate(shared):
    data = pl.read_csv(shared / "prostate.csv", infer_schema_length=None)
    columns = pl.col(PREDICTORS)
    data = data.with_columns((columns - columns.mean()) / columns.std())
    return [data.filter(train=flag).select(*PREDICTORS, "lpsa") for flag in (1, 0)]


def held_out_error(model, test):
    return np.mean((test["lpsa"].to_numpy() - model.predict(test)) ** 2)


def test_prostate_table_3_2(prostate):
    model = bh.fit("lpsa ~ .", prostate[0])
    table = model.coefficients().select("estimate", "std_error", "statistic").to_numpy().round(2).T
    assert table.tolist() == [
        [2.46, 0.68, 0.26, -0.14, 0.21, 0.31, -0.29, -0.02, 0.27],
        [0.09, 0.13, 0.10, 0.10, 0.10, 0.12, 0.15, 0.15, 0.15],
        [27.60, 5.37, 2.75, -1.40, 2.06, 2.47, -1.87, -0.15, 1.74],
    ]
    test = bh.anova(bh.fit("lpsa ~ . - age - lcp - gleason - pgg45", prostate[0]), model)
    assert (round(test["statistic"], 2), test["df"], round(test["p_value"], 2)) == (1.67, 4, 0.17)


@pytest.mark.parametrize(
    ("model", "leading", "error"),
    [
        (
            bh.LeastSquares(),
            [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267],
            0.521,
        ),
        (bh.BestSubset(2), [2.477, 0.740, 0.316, 0, 0, 0, 0, 0, 0], 0.492),
        (bh.Lasso(0.2092), [2.468, 0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0], 0.479),
        (bh.Ridge(23.999 / 67, standardize=False), [2.464, 0.421], 0.490),
        (bh.PCR(7, standardize=False), [2.497, 0.551], 0.449),
    ],
    ids=lambda value: type(value).__name__,
)
def test_prostate_table_3_3(prostate, model, leading, error):
    fitted = bh.fit("lpsa ~ .", prostate[0], model)
    assert fitted.coefficients()["estimate"].round(3).to_list()[: len(leading)] == leading
    assert round(held_out_error(fitted, prostate[1]), 3) == error
    if isinstance(model, bh.Ridge):
        assert fitted.statistics()["effective_df"] == pytest.approx(5, abs=1e-4)
