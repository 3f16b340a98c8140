import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.rows.dealing import deal

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


def panel(n_levels=10):
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(n_levels), rng.integers(25, 40, n_levels))
    x, z = rng.normal(size=(2, len(level)))
    y = x + x**2 + level / 3 + rng.normal(0, 2, len(level))
    columns = {"x": x + 50, "z": z, "y": y, "high": y > 2.5, "w": rng.uniform(1, 2, len(y))}
    return pl.DataFrame(columns | {"g": level, "fold": deal(level, 10, 0)})


def by_refitting(formula, data, model, **roles):
    """Each fold as a user would fit it, and predict with unseen="average"."""
    losses, weights = [], []
    for fold in data["fold"].unique():
        train, test = data.filter(data["fold"] != fold), data.filter(data["fold"] == fold)
        fitted = bh.fit(formula, train, model, **roles)
        if isinstance(model, bh.Logistic):
            chance = fitted.predict_proba(test, unseen="average")[:, 1]
            losses += [-np.log(np.where(test["high"], chance, 1 - chance))]
        else:
            losses += [(test["y"].to_numpy() - fitted.predict(test, unseen="average")) ** 2]
        weights += [test["w"] if roles else np.ones(len(test))]
    return np.average(np.concatenate(losses), weights=np.concatenate(weights))


@pytest.mark.parametrize("ref", [0, 7])
@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("y ~ x + {}", bh.LeastSquares()),
        ("y ~ x * {}", bh.LeastSquares()),
        ("y ~ x + z:{}", bh.LeastSquares()),
        ("y ~ x + {}", bh.Ridge(penalty=0.1)),
        ("y ~ x + z + {}", bh.BestSubset(size=2)),
        ("high ~ x + {}", bh.Logistic()),
    ],
)
def test_compare_gives_a_new_level_the_average_of_its_folds_levels(formula, model, ref):
    data = panel()
    found = bh.compare(formula.format(f"C(g, ref={ref})"), data, [model], groups="g", weights="w")
    error = found.table.filter(~pl.col("model").str.contains("baseline"))["error"][0]
    assert_allclose(error, by_refitting(formula.format("C(g)"), data, model, weights="w"), 1e-6)
    assert "new_levels" in [note.code for note in found.notes]


@pytest.mark.parametrize("ref", [0, 7])
@pytest.mark.parametrize(
    ("response", "model"), [("y", bh.LeastSquares()), ("high", bh.Logistic())], ids=repr
)
def test_so_do_auto_and_curve(response, model, ref):
    data, formula = panel(), f"{response} ~ poly(x, {{}}) + C(g, ref={ref})"
    fitted = bh.fit(formula.format("auto"), data, model, groups="g")
    size = int(fitted.formula_.split(", ")[1].split(")")[0])
    expected = by_refitting(f"{response} ~ poly(x, {size}) + C(g)", data, model)
    along = bh.curve(formula.format("d"), data, model, over={"d": [size]}, groups="g")
    found = fitted.statistics()["cv_error"], along.table["test_error"][0]
    assert_allclose(found, expected, 1e-6)
    assert "new_levels" in [note.code for note in fitted.notes_]


@pytest.mark.parametrize("ref", [0, 7])
@pytest.mark.parametrize("degree", [2, "auto"])
def test_so_does_a_subset_search(ref, degree):
    data, model = panel(), bh.BestSubset(size=[2], keep=["C(g)"])
    fitted = bh.fit(f"y ~ poly(x, {degree}) + C(g, ref={ref})", data, model, groups="g")
    expected = by_refitting("y ~ poly(x, 2) + C(g)", data, bh.LeastSquares())
    assert_allclose(fitted.statistics()["cv_error"], expected, 1e-8)


@pytest.mark.parametrize(("response", "kind"), [("y", bh.Ridge), ("high", bh.Logistic)])
def test_so_does_a_penalty_on_the_columns_as_written(response, kind):
    data, formula = panel(), f"{response} ~ x + C(g)"
    fitted = bh.fit(formula, data, kind(penalty=[1e-9], standardize=False), groups="g")
    expected = by_refitting(formula, data, kind(penalty=1e-9, standardize=False))
    assert_allclose(fitted.statistics()["cv_error"], expected, 1e-6)


def test_counts_are_repeated_rows_when_a_level_occurs_once():
    data = panel(3).with_columns(n=1 + pl.int_range(pl.len()) % 4)
    data[0, "g"] = -1
    repeated = data[np.repeat(np.arange(len(data)), data["n"])]
    counted = bh.compare("y ~ x + C(g)", data, [bh.LeastSquares()], counts="n")
    plain = bh.compare("y ~ x + C(g, ref=2)", repeated, [bh.LeastSquares()])
    assert_allclose(counted.table["error"], plain.table["error"], 1e-9)
    assert not counted.notes
