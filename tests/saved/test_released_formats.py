"""A model saved by any release opens, whole."""

import json
import re
import zipfile

import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.models import MODELS, saving
from betahat.storage import FORMAT_VERSION
from tests.saved.make import FOLDER, PENGUINS, answers

FILES = sorted(FOLDER.glob("format-*/*.betahat"))

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_gives_the_answers_that_it_gave(path):
    model = bh.load(path)
    expected = json.loads((path.parent / "answers.json").read_text())[path.stem]
    found = answers(model)
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-8, atol=1e-12)
    assert "rows used" in model.summary()
    if path.stem in ("ols", "lasso", "bayes", "online", "online-logistic"):
        rows = model.statistics()["rows"]
        assert model.partial_fit(PENGUINS.drop_nulls()[:5]).statistics()["rows"] == rows + 5


def test_the_current_format_has_a_file_with_every_model_and_record():
    current = (FOLDER / f"format-{FORMAT_VERSION}").glob("*.betahat")
    text = "".join(zipfile.Path(path, "model.json").read_text() for path in current)
    assert set(re.findall(r'"record": "(\w+)"', text)) == set(saving._KINDS)
    assert set(re.findall(r'\["model", "(\w+)"\]', text)) == set(MODELS)
