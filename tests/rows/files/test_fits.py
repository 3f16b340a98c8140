"""Files as users meet them: through `fit` and `predict`."""

import gzip
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import betahat as bh
from betahat.formula.building import wanted_for
from betahat.rows.files import read_verbatim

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


@pytest.mark.parametrize(
    ("content", "inputs", "warning"),
    [
        ("co,hp\nShell,100\nBP,90\nTotal,120\n", [100, 90, 120], None),
        ("co,hp\nShell,100\nBP,90\nTotal,190\n\n", [100, 90, 190], None),
        ("hp,z\n10,1\n20,2\n30,3\n40,4\n100,10\n", [10, 20, 30, 40, 100], None),
        ("hp\n" + "10\n" * 11 + "110\n", [10] * 11 + [110], None),
        ('hp\n100\n\n120\n""\n140\n', [100, None, 120, None, 140], None),
        ('hp\n\n100\n""\n', [None, 100, None], None),
        ("a,hp,b\nx,1,x\n,,\n , , \nx,2,x\n,,\n", [1, None, None, 2, None], None),
        ("hp\n100\n\n", [100], "line 3 of .* as blank"),
        ("co,hp\nBP,1\n\n\nEni,2\n", [1, 2], "line 3 of .* and 1 more as blank"),
        ("co,hp\nBP,1\nEni,2\nTotal,\n", [1, 2], "line 4 of .*'Total'"),
        ("hp,co\n1,BP\n,\nSource: us,\n,\n", [1], "line 4 of .* a footer"),
    ],
)
def test_predictions_line_up_with_the_file(write, content, inputs, warning):
    model, path = bh.fit("y ~ hp", {"y": [1, 1, 5, 5], "hp": [-1, 1, 1, 3]}), write(content)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        predicted = model.predict(path)
    np.testing.assert_allclose(predicted, np.array(inputs, float) + 2)
    assert [bool(re.search(warning, str(w.message))) for w in caught] == [True] * bool(warning)
    verbatim = pl.concat(read_verbatim(bh.table(path), wanted_for(model._fit.design, ["hp"])))
    assert verbatim["hp"].cast(pl.Int64, strict=False).to_list() == inputs


def fit_labels(write, labels):
    """The fitted mean of each label is its position."""
    rows = [f"{at + gap},{label}\n" for at, label in enumerate(labels) for gap in (-0.5, 0.5)]
    return bh.fit("y ~ C(x)", write("y,x\n" + "".join(rows) + "9,\n" * (len(labels) > 3)))


@pytest.mark.parametrize(
    "labels", [["01", "02", "03"], ["1.1", "1.10", "1.2"], ["01", "1", "001"], ["0.50", "2", "10"]]
)
def test_labels_that_look_like_numbers_are_found_again(write, labels):
    model, expected = fit_labels(write, labels), pytest.approx([0, 1, 2, np.nan], nan_ok=True)
    assert model.predict(write("x\n" + "\n".join([*labels, "zz"])), unseen="nan") == expected
    assert model.predict({"x": [*labels, "zz"]}, unseen="nan") == expected
    assert model.predict(write(f"x\n{labels[1]}\n")) == pytest.approx([1])


def test_a_frames_number_matches_the_one_label_that_spells_it(write):
    model = fit_labels(write, ["01", "02", "002"])
    assert model.predict({"x": [1, 2]}, unseen="nan") == pytest.approx([0, np.nan], nan_ok=True)
    assert np.isnan(model.predict({"x": ["1"]}, unseen="nan")).all()
    model.partial_fit({"x": [1], "y": [3.0]})
    assert model.predict({"x": ["01"]}) == pytest.approx([1])
    terms = fit_labels(write, ["10", "9", "100"]).coefficients()["term"]
    assert terms.to_list() == ["intercept", "x[10]", "x[100]"]


@pytest.mark.parametrize("reference", ["2", "02", '"02"'])
def test_a_reference_finds_its_padded_label(write, reference):
    model = bh.fit(f"y ~ C(x, ref={reference})", write("y,x\n1,01\n2,01\n4,02\n6,02\n"))
    assert model.intercept_ == pytest.approx(5)


@pytest.mark.filterwarnings("ignore:.*dropped")
def test_long_ids_stay_apart_beside_a_missing_one(write):
    ids = [2**53 + step for step in range(4)]
    assert fit_labels(write, ids).predict({"x": ids}) == pytest.approx([0, 1, 2, 3])


def test_groups_that_differ_only_in_spelling_are_separate_clusters(write):
    rng, groups = np.random.default_rng(0), ["1.1", "1.10", "1.2", "1.20", "2"] * 6
    frame = pd.DataFrame({"y": rng.normal(size=30), "x": rng.normal(size=30), "g": groups})
    clusters = {"groups": pd.factorize(frame["g"])[0]}
    expected = smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds=clusters).bse
    found = bh.fit("y ~ x", write(frame.to_csv(index=False)), groups="g").coefficients()
    np.testing.assert_allclose(found["std_error"], expected, rtol=1e-10)


def test_notes_name_a_file_without_its_folders(tmp_path):
    rows = [f"a,{x},{x % 3}" for x in range(30)]
    (tmp_path / "sales.csv").write_text("\n".join(["id,x,y", *rows, "b,900,900", "Total,1335,930"]))
    messages = [note.message for note in bh.fit("y ~ x", tmp_path / "sales.csv").notes_]
    assert sum("of sales.csv" in message for message in messages) == 2
    assert not any(str(tmp_path) in message for message in messages)
