"""Formulas through the public interface. Expected columns are those of R's model.matrix."""

import datetime as dt
import random
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 60))
    f, g = np.tile(["a", "b", "c"], 20), np.repeat(["u", "v"], 30)
    return {"y": np.exp(x + noise), "x": x + 5, "z": z, "f": f, "g": g}


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("x * z", "intercept x z x:z"),
        ("x:z + z", "intercept z x:z"),
        (".", "intercept x z f[b] f[c] g[v]"),
        (". - z - 1", "x f[a] f[b] f[c] g[v]"),
        ("0 + x:f", "x:f[a] x:f[b] x:f[c]"),
        ("g / x", "intercept g[v] g[u]:x g[v]:x"),
        ("f * g", "intercept f[b] f[c] g[v] f[b]:g[v] f[c]:g[v]"),
        ("f / g", "intercept f[b] f[c] f[a]:g[v] f[b]:g[v] f[c]:g[v]"),
        ("(x + z + g)^2", "intercept x z g[v] x:z x:g[v] z:g[v]"),
        ("x * z - x:z", "intercept x z"),
        ('C(f, ref="b")', "intercept f[a] f[c]"),
        ("x^2 + log(x) + I(1/x) + offset(z)", "intercept x^2 log(x) I(1/x)"),
        ("1", "intercept"),
    ],
)
def test_columns_are_coded_as_in_r(data, terms, columns):
    design, model = bh.design(f"y ~ {terms}", data), bh.fit(f"y ~ {terms}", data)
    assert design.columns == model.coefficients()["term"].to_list() == columns.split()
    offset = data["z"] if "offset" in terms else 0
    expected = np.linalg.lstsq(design.to_numpy(), data["y"] - offset)[0]
    assert_allclose(model.coefficients()["estimate"], expected, rtol=1e-8)
    assert_allclose(model.predict(data), design.to_numpy() @ expected + offset, rtol=1e-8)


def test_arithmetic(data):
    x, z = data["x"], data["z"]
    design = bh.design(
        'y ~ 0 + x^2 + I(x*z > 3) + sqrt(abs(z)) + I(-x^2/2 + 1) + I(f == "b") + tanh(z):x', data
    )
    expected = [x**2, x * z > 3, np.sqrt(abs(z)), 1 - x**2 / 2, data["f"] == "b", np.tanh(z) * x]
    assert_allclose(design.to_numpy().T, np.array(expected), rtol=1e-14)


def test_poly_is_centred_and_expands(data):
    data["year"] = np.arange(1980, 2040)
    assert bh.fit("y ~ poly(year, 2)", data).coefficients()["term"].to_list()[1:] == [
        "(year-2010)",
        "(year-2010)^2",
    ]
    expanded = bh.fit("y ~ poly(x, z, degree=2)", data).coefficients(expand=True)
    plain = bh.fit("y ~ x + z + x^2 + x:z + z^2", data).coefficients()
    assert sorted(expanded["term"]) == sorted(plain["term"])
    assert_allclose(expanded.sort("term")[:, 1:], plain.sort("term")[:, 1:], rtol=1e-8)


@pytest.mark.parametrize(
    ("response", "inverse"),
    [
        ("log(y)", np.exp),
        ("log10(y + 1)", lambda v: 10**v - 1),
        ("sqrt(y)", lambda v: v.clip(0) ** 2),
        ("-log(y)", lambda v: np.exp(-v)),
    ],
)
def test_a_transformed_response_is_predicted_in_its_own_units(data, response, inverse):
    model = bh.fit(f"{response} ~ x", data)
    assert_allclose(model.predict(data), inverse(model.predict(data, scale="model")))
    assert_allclose(
        model.predict_interval(data),
        np.sort(inverse(np.array(model.predict_interval(data, scale="model"))), axis=0),
    )


def test_declared_levels_keep_their_order(data):
    declared = ["c", "never", "a", "b"]
    for frame in (
        pd.DataFrame(data).astype({"f": pd.CategoricalDtype(declared)}),
        pl.DataFrame(data).cast({"f": pl.Enum(declared)}),
    ):
        assert bh.design("y ~ f", frame).columns == ["intercept", "f[a]", "f[b]"]


def test_a_date_is_a_number_of_days(data):
    days = np.arange(60) * 3
    expected = bh.fit("y ~ day", data | {"day": days}).coef_
    dates = [dt.date(2020, 1, 1) + dt.timedelta(int(day)) for day in days]
    for column in (
        dates,
        np.array(dates, "datetime64[ns]"),
        pl.Series(dates),
        pd.to_datetime(dates).tz_localize("UTC"),
    ):
        model = bh.fit("y ~ day", data | {"day": column})
        assert_allclose(model.coef_, expected, rtol=1e-10)
        assert_allclose(model.predict({"day": "2020-01-04"}), model.predict({"day": dates})[1])


def test_dates_compare_with_text_and_single_values_fill_a_column(data):
    data["day"] = np.datetime64("2020-01-01") + np.arange(60)
    assert bh.design('y ~ 0 + I(day >= "2020-01-05")', data).to_numpy().sum() == 56
    model = bh.fit("y ~ x + f", data)
    assert_allclose(
        model.predict({"x": [1, 2], "f": "b"}), model.predict({"x": [1, 2], "f": ["b", "b"]})
    )


def test_counts_must_be_whole(data):
    with pytest.raises(bh.BetahatError, match=r"'x'.*whole numbers.*use weights"):
        bh.fit("y ~ z", data, counts="x")


def test_odd_names(data):
    table = {"mass (g)": data["y"], "a`b": data["x"], "class": data["f"], "x.1": data["z"]}
    model = bh.fit("`mass (g)` ~ `a``b` + class + x.1", table)
    assert model.coefficients()["term"].to_list() == [
        "intercept",
        "a`b",
        "class[b]",
        "class[c]",
        "x.1",
    ]
    assert_allclose(bh.fit(model.formula_, table).coef_, model.coef_)


class TestMissingAndUnseen:
    def test_many_dropped_rows_are_warned_of(self, data):
        data["x"][:7] = np.nan
        with pytest.warns(bh.BetahatWarning, match=r"7 of 60 rows.*'x'"):
            bh.fit("y ~ x + f", data)
        assert bh.fit("y ~ f", data).statistics()["rows"] == 60

    def test_fill_is_the_mean_with_an_indicator(self, data):
        gaps = np.arange(60) % 7 == 0
        table = data | {
            "x": np.where(gaps, np.nan, data["x"]),
            "f": np.where(np.roll(gaps, 1), None, data["f"]),
        }
        by_hand = data | {
            "x": np.where(gaps, data["x"][~gaps].mean(), data["x"]),
            "gap": gaps / 1,
            "f": np.where(np.roll(gaps, 1), "zz", data["f"]),
        }
        model = bh.fit("y ~ x + f", table, missing="fill")
        assert_allclose(model.predict(table), bh.fit("y ~ x + gap + f", by_hand).predict(by_hand))
        assert {"x[(missing)]", "f[(missing)]"} < set(model.coefficients()["term"])

    def test_no_complete_row(self):
        values = np.random.default_rng(0).normal(size=(81, 400))
        values[np.arange(400) % 80 + 1, np.arange(400)] = values[5, :50] = np.nan
        table = {"y": values[0]} | {f"x{j}": values[j] for j in range(1, 81)}
        with pytest.raises(bh.BetahatError, match=r"emptiest columns are 'x5'.*missing=\"fill\""):
            bh.fit("y ~ .", table)
        assert np.isfinite(bh.fit("y ~ .", table, missing="fill").predict(table)).all()

    def test_an_unseen_level_is_never_the_reference(self, data):
        model, new = bh.fit("y ~ x * f", data), {"x": [5] * 4, "f": ["a", "b", "c", "d"]}
        assert np.isnan(model.predict(new, unseen="nan")).tolist() == [False, False, False, True]
        *known, average = model.predict(new, unseen="average")
        assert average == pytest.approx(np.mean(known))

    def test_levels_that_look_like_slips(self, data):
        assert bh.design("y ~ f", data | {"f": ["male ", "male", "NA", "None"] * 15}).columns[
            1:
        ] == ["f[NA]", "f[None]"]
        notes = bh.fit("y ~ f", data | {"f": ["Male", "male", "female"] * 20}).notes_
        assert any("'Male' and 'male'" in note.message for note in notes)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ print(1)", "'print' is not a function"),
        ("y ~ __import__('os')", "not a function"),
        ("y ~ zz", "did you mean 'z'"),
        ("y ~ x +", "at its end"),
        ("y x", "such as 'y ~ x"),
        ("y ~ y", "both sides"),
        ("y ~ log(z)", r"log\(z\) has no finite value in row \d+"),
        ("y ~ log(f)", "'f' holds text"),
        ("y ~ 2*x", r"I\(2\*x\)"),
        ("y ~ x + (1 | g)", "no random effects"),
        ('y ~ C(f, ref="q")', "no level 'q'"),
        ("abs(z) ~ x", "no inverse"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested"),
        ("y ~ " + "*".join(f"I(x+{i})" for i in range(30)), "limit is 100,000"),
        (
            "y ~ poly(" + ",".join(f"I(x+{i})" for i in range(50)) + ", degree=10)",
            "75,394,027,565 columns",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(data, formula, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.fit(formula, data)


def random_terms(rng, depth=0):
    def one():
        return random_terms(rng, depth + 1)

    atoms = [
        "x",
        "z",
        "f",
        "g",
        "x",
        "z",
        "f",
        "day",
        "flag",
        "gap",
        ".",
        "0",
        "1",
        "2.5",
        "y",
        "nope",
        '"a"',
    ]
    shapes = [
        lambda: f"{one()} {rng.choice('++++**::-/>')} {one()}",
        lambda: f"({one()}){rng.choice(['', '^2', '^0', '^-1', '^x'])}",
        lambda: f"{rng.choice(['log', 'I', 'C', 'exp', 'offset', 'sqrt', 'abs'])}({one()})",
        lambda: (
            f"{rng.choice(['poly', 'poly', 'spline', 'fourier', 'wavelet', 'rbf'])}({one()}, "
            f"{rng.choice(['1', '2', '4', '0', 'auto'])})"
        ),
    ]
    return (
        rng.choice(atoms)
        if rng.random() < 0.25 * depth + 0.1
        else rng.choices(shapes, [6, 1, 2, 1])[0]()
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_formulas_fit_or_are_refused(data, seed):
    rng, fitted = random.Random(seed), 0
    data |= {
        "day": np.arange(60).astype("datetime64[D]"),
        "flag": data["z"] > 0,
        "gap": np.where(data["z"] > 1, np.nan, data["x"] ** 2),
    }
    for _ in range(150):
        formula = (
            f"{rng.choice(['y', 'y', 'y', 'log(y)', 'flag', random_terms(rng, 2)])} ~ "
            f"{random_terms(rng)}"
        )
        if rng.random() < 0.1:
            at = rng.randrange(len(formula))
            formula = (
                formula[:at] + rng.choice(["", "`", "(", ",", "=", "\0", "é"]) + formula[at + 1 :]
            )
        model = rng.choice(
            [
                None,
                None,
                None,
                bh.Ridge(),
                bh.Lasso(cv=3),
                bh.BestSubset(choose="bic"),
                bh.PCR(cv=2),
                bh.BayesianLinear(),
            ]
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bh.BetahatWarning)
            try:
                result = bh.fit(formula, data, model, missing=rng.choice(["drop", "fill"]))
                assert len(result.predict(data)) == 60, formula
                result.coefficients(expand=True), str(result.summary())
                fitted += 1
            except bh.BetahatError:
                pass
            except Exception as error:
                error.add_note(f"{formula!r} with {model!r}")
                raise
    assert fitted > 20
