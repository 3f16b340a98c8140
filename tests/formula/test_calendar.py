import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh

TIMES = [dt.datetime(1967, 12, 31) + dt.timedelta(hours=101 * step) for step in range(5000)]


def test_the_parts_are_those_of_the_calendar():
    found = bh.design(
        "y ~ 0 + year(t) + quarter(t) + month(t) + weekday(t) + hour(t)",
        {"t": TIMES, "y": np.arange(5000.0)},
    )
    expected = [(t.year, (t.month + 2) // 3, t.month, t.isoweekday(), t.hour) for t in TIMES]
    assert_array_equal(found, expected)


@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_months_as_categories_from_a_file_with_a_gap(missing, tmp_path):
    dates = [t.date() for t in TIMES[:300]]
    data = pl.DataFrame(
        {"t": [*dates, None], "y": [*(t.month**2 for t in dates), 7.0]}, strict=False
    )
    data.write_csv(tmp_path / "data.csv")
    bh.fit("y ~ C(month(t))", tmp_path / "data.csv", missing=missing).save(tmp_path / "model")
    model = bh.load(tmp_path / "model")
    assert_allclose(model.predict({"t": ["2030-03-31", "2030-12-01"]}), [9, 144])
    assert_allclose(model.predict({"t": [np.nan]}), 7 if missing == "fill" else np.nan)


@pytest.mark.parametrize("term", ["month(x)", "C(year(g))", "hour(t + 1)"])
def test_only_a_column_of_dates_has_parts(term):
    data = {"t": TIMES[:3], "x": [1, 2, 3], "g": ["a", "b", "c"], "y": [2.0, 3, 5]}
    with pytest.raises(bh.BetahatError, match="needs a column of dates"):
        bh.fit(f"y ~ {term}", data)
