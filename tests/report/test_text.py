import numpy as np
import pytest

import betahat as bh
from betahat.report.text import figure, grid, interval


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234.56, "1,235"), (0.99996, "1.000"), (-0.0, "0"), (2.5e-7, "2.500e-07"), (np.nan, "")],
)
def test_figures(value, text):
    assert figure(value) == text


def test_an_intervals_ends_can_be_told_apart():
    assert interval(1.00451, 1.00817) == "1.0045 to 1.0082"
    assert interval(-3, 14.26) == "-3.00 to 14.3"


def test_wide_characters_keep_columns_aligned():
    assert grid([["体重", "1"], ["mass", "22"]]) == "体重   1\nmass  22"


def test_a_class_summary_shows_small_odds_ratios_and_names_the_reference(penguins):
    assert "1.0063" in bh.fit("sex ~ body_mass_g + bill_depth_mm + species", penguins).summary()
    summary = bh.fit("island ~ body_mass_g", penguins).summary()
    assert "against 'Biscoe'" in summary.caption
    assert "exactly 0" not in summary.caption


@pytest.fixture(scope="module")
def wide():
    """Of 40 numbers only the last three matter, and x37's large units make its slope tiny."""
    rng = np.random.default_rng(0)
    data = {f"x{at}": rng.normal(size=400) for at in range(40)}
    data["y"] = data["x37"] + data["x38"] - data["x39"] + rng.normal(size=400)
    data["x37"] = 1e6 * data["x37"]
    return data


def terms_of(summary):
    return [row[summary.label_columns - 1] for row in summary.table[1:]]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (bh.LeastSquares(), "largest in |t|"),
        (bh.BayesianLinear(), "largest in relation to their uncertainty"),
        (bh.Ridge(), "largest per standard deviation"),
        (bh.Lasso(), "most often chosen by the folds, then largest per standard deviation"),
    ],
)
def test_a_cut_table_keeps_what_matters_in_its_order(wide, model, words):
    summary = bh.fit("y ~ .", wide, model).summary(rows=3)
    assert terms_of(summary) == ["x37", "x38", "x39"]
    assert f"these are the 3 {words}. summary(rows=None), or --all, shows all." in summary.caption


def test_a_cut_table_of_classes_reaches_the_last_class(wide):
    data = wide | {"y": np.digitize(wide["y"], [-1, 1]).astype(str)}
    rows = bh.fit("y ~ .", data).summary(rows=6).table[1:]
    assert [row[:2] for row in rows] == [(c, f"x{at}") for c in "12" for at in (37, 38, 39)]


def test_rows_is_a_count_or_none_for_all(wide):
    model = bh.fit("y ~ .", wide)
    assert terms_of(model.summary(rows=None)) == model.coefficients()["term"].to_list()
    assert not model.summary(rows=None).picked
    with pytest.raises(bh.BetahatError, match="rows must be a whole number from 1"):
        model.summary(rows=0)


def test_a_large_factor_gives_way_to_the_other_terms():
    rng = np.random.default_rng(0)
    level, x = rng.integers(0, 200, 2000), rng.random(2000)
    data = {"f": level.astype(str), "x": x, "y": level + x + rng.normal(size=2000)}
    summary = bh.fit("y ~ f + x", data).summary()
    assert summary.table[-1][0] == "x"
    assert "Of 201 estimates, these are the 24 largest in |t|, taking 2 at a" in summary.caption


@pytest.mark.parametrize(("function", "more"), [("log", "10.5%"), ("log10", "25.9%")])
def test_a_log_response_is_put_as_a_factor(function, more):
    # The logs are 1 SD either side of their line, on 2 degrees of freedom.
    y = 1.5 ** (np.array([1, -1, -1, 1]) / 2**0.5)
    summary = bh.fit(f"{function}(y) ~ x", {"x": [0, 1, 2, 3], "y": y}).summary()
    assert "In y that is a factor of 1.50: 50% above or 33% below." in " ".join(summary.findings)
    assert f"so 0.1 means {more} more" in summary.caption


def test_a_weighted_sigma_is_for_a_row_of_weight_one(wide):
    data = wide | {"w": np.linspace(1, 9, 400)}
    assert "row of weight 1 is off" in bh.fit("y ~ x39", data, weights="w").summary()
    assert "weight" not in bh.fit("y ~ x39", data).summary()


def test_a_caption_describes_only_what_is_in_the_table(wide):
    data = wide | {"g": np.arange(400) % 8}

    def caption(formula):
        return bh.fit(formula, data, groups="g").summary().caption

    assert "(8 groups). Tests and intervals therefore have 7 degrees" in caption("y ~ x39")
    assert "Standard errors" not in (chosen := caption("y ~ spline(x39, auto)"))
    assert "plot of effects" in chosen
    assert "per unit" not in chosen + caption("y ~ 1")
    assert "Any other estimate" in caption("y ~ spline(x39, 4) + x38")
    assert "product" not in caption("y ~ x39 + x39^2")


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("level", [0.1, 3.0])
@pytest.mark.parametrize(
    "model", [bh.LeastSquares(), bh.LeastSquares(errors="HC3"), bh.Ridge(), bh.BayesianLinear()]
)
def test_a_constant_response_has_no_share_explained(model, level):
    fitted = bh.fit("y ~ x", {"x": np.arange(41.0), "y": np.full(41, level)}, model)
    assert not {"r_squared", "f_statistic"} & set(fitted.statistics())


def test_a_process_says_that_its_error_is_not_for_forecasts():
    rng, t = np.random.default_rng(0), np.arange(40.0)
    data = {"t": t, "g": t % 5, "y": np.sin(t / 4) + rng.normal(size=40) / 5}
    timed = bh.fit("y ~ t", data, bh.GaussianProcess(), order="t")
    assert "a new row among those fitted" in timed.summary().findings[-1]
    assert "already allows for 't'" in timed.notes_[-1].message
    grouped = bh.fit("y ~ t", data, bh.GaussianProcess(), groups="g")
    assert "Put 'g' among the inputs" in grouped.notes_[-1].message
