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


def test_a_large_factor_gives_way_to_the_other_terms():
    rng = np.random.default_rng(0)
    data = {
        "f": rng.integers(0, 200, 2000).astype(str),
        "x": rng.random(2000),
        "y": rng.random(2000),
    }
    summary = bh.fit("y ~ f + x", data).summary()
    assert summary.table[-1][0] == "x"
    assert "181 more rows" in summary.caption
