"""Save a model of each kind in the current format: `python -m tests.saved.make`.

Run it once for each new format. The files of a released format are never made again.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl

import betahat as bh
from betahat.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent
PENGUINS = pl.read_csv(FOLDER.parents[1] / "examples" / "penguins.csv", null_values="NA")[::4]
MEASURES = PENGUINS.select("bill_length_mm", "bill_depth_mm").drop_nulls()
USUAL = "body_mass_g ~ flipper_length_mm + species * sex"
BASES = (
    "log(body_mass_g) ~ poly(flipper_length_mm, 2) + spline(bill_length_mm, 3) + "
    "rbf(bill_depth_mm, 3) + fourier(year, 1, period=5) + wavelet(bill_length_mm, 2)"
)


def models():
    yield "ols", bh.fit(USUAL + " + I(2 * flipper_length_mm)", PENGUINS, missing="fill")
    yield "ols-clustered", bh.fit(USUAL, PENGUINS, groups="year", weights="bill_depth_mm")
    yield "ols-arrays", bh.LeastSquares().fit(MEASURES, np.log(MEASURES.to_numpy()))
    yield "ols-auto", bh.fit("body_mass_g ~ poly(flipper_length_mm, auto)", PENGUINS)
    yield "ridge-bases", bh.fit(BASES, PENGUINS, bh.Ridge([1, 0.1], cv=2))
    yield "lasso", bh.fit(USUAL, PENGUINS, bh.Lasso([100, 10], cv=2))
    yield "elastic-net", bh.fit(USUAL, PENGUINS, bh.ElasticNet(5, solver="subgradient"))
    yield "subset", bh.fit(USUAL, PENGUINS, bh.BestSubset(cv=2))
    yield "pcr", bh.fit(USUAL, PENGUINS, bh.PCR(3))
    yield "bayes", bh.fit(USUAL, PENGUINS, bh.BayesianLinear())
    for method in ("exact", "approximate"):
        model = bh.GaussianProcess(method=method)
        yield f"gp-{method}", bh.fit("body_mass_g ~ flipper_length_mm + sex", PENGUINS[::2], model)
    yield "logistic", bh.fit("sex ~ body_mass_g + species", PENGUINS)
    yield (
        "logistic-path",
        bh.fit("species ~ bill_length_mm", PENGUINS, bh.Logistic(penalty=[0.1, 0.01], l1_ratio=1)),
    )
    yield "online", bh.fit(USUAL, PENGUINS, bh.OnlineLinear())
    yield "online-logistic", bh.fit("species ~ bill_length_mm + sex", PENGUINS, bh.OnlineLogistic())


def answers(model):
    """What a later release must still say."""
    rows = PENGUINS.drop_nulls()[::12]
    found = {"predictions": getattr(model, "predict_proba", model.predict)(rows).tolist()}
    if hasattr(model, "coef_"):
        table = model.coefficients().fill_null(0)
        found["coefficients"] = table.select("estimate", "std_error").to_numpy().tolist()
    if not hasattr(model, "classes_"):
        found["intervals"] = np.array(model.predict_interval(rows)).tolist()
    return found


if __name__ == "__main__":
    (folder := FOLDER / f"format-{FORMAT_VERSION}").mkdir()
    expected = {}
    for name, model in models():
        model.save(folder / f"{name}.betahat", updatable=True)
        expected[name] = answers(model)
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")
