"""Files as users meet them: through `fit` and `predict`."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import betahat as bh

PENGUINS = Path(__file__).parents[3] / "examples" / "penguins.csv"
FORMULA = "body_mass_g ~ bill_length_mm + species"
VARIANTS = {
    "as it is": lambda text: text,
    "european": lambda text: text.replace(",", ";").replace(".", ",").encode("cp1252"),
    "unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "report": lambda text: f"Penguins\n\n{text}\nSource: Palmer Station\n",
    "spaced": lambda text: text.replace(",", ", ").replace("species", "Species"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_of_the_example_give_one_fit(write, variant):
    expected = smf.ols(FORMULA, pd.read_csv(PENGUINS)).fit().params
    found = bh.fit(FORMULA, write(VARIANTS[variant](PENGUINS.read_text()))).coefficients()
    np.testing.assert_allclose(sorted(found["estimate"]), sorted(expected), rtol=1e-10)


def test_a_spreadsheets_day_numbers_are_not_taken_for_dates(write):
    model = bh.fit("y ~ day", write("y,day\n1,2024-01-01\n2.5,2024-01-02\n3,2024-01-03\n"))
    assert model.predict(write("day\n2024-01-02\n")) == pytest.approx([6.5 / 3])
    assert np.isnan(model.predict(write("day\nNA\n"))).all()
    with pytest.raises(bh.BetahatError, match="held dates in training"):
        model.predict(write("day\n45293\n"))


@pytest.mark.parametrize("slip", ["Male", "male.", "ｍａｌｅ"])
def test_a_level_typed_another_way_is_pointed_out(write, slip):
    model = bh.fit("y ~ sex", write(f"y,sex\n1,male\n2,male\n3,female\n5,female\n2,{slip}\n"))
    assert "similar_levels" in [note.code for note in model.notes_]
