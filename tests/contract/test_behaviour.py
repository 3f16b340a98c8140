"""Shapes, untouched inputs, saving, and bad input."""

import copy
import zipfile

import numpy as np
import pytest

import betahat as bh
from tests.contract.roster import FORMULA, answer, arrays_for, assert_same, columns_for, every_model

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@every_model
def test_inputs_and_the_given_model_are_untouched(member):
    data, (x, y), given = columns_for(member), arrays_for(member), member.make()
    before = copy.deepcopy(data)
    for array in (x, y, *data.values()):
        array.flags.writeable = False
    answer(member.make().fit(x, y), x)
    assert bh.fit(FORMULA, data, given) is not given
    np.testing.assert_equal(data, before)
    with pytest.raises(bh.BetahatError, match="not fitted"):
        given.predict(data)


@every_model
def test_the_three_tables(member):
    data = columns_for(member)
    data["c"][7] = np.nan
    model = bh.fit(FORMULA, data, member.make())
    assert (model.statistics()["rows"], model.statistics()["rows_dropped"]) == (149, 1)
    diagnostics = model.diagnostics(data)
    assert diagnostics.height == 150
    assert diagnostics["residual"].is_null().arg_true().to_list() == [7]
    assert "149 rows used; 1 dropped" in str(model.summary())
    assert len(str(model.summary()).splitlines()) <= 50
    if hasattr(model, "coef_"):
        table = model.coefficients()
        assert set(table.columns) - {"class"} == {
            "term",
            "estimate",
            "std_error",
            "statistic",
            "p_value",
            "lower",
            "upper",
        }
        estimates = np.column_stack([model.intercept_, np.atleast_2d(model.coef_)]).ravel()
        np.testing.assert_array_equal(table["estimate"], estimates)


@every_model
def test_coefficients_give_the_predictions(member):
    x, y = arrays_for(member)
    x += 50
    model = member.make().fit(x, y)
    if not hasattr(model, "coef_"):
        pytest.skip("the model has no coefficients")
    scores = getattr(model, "decision_function", model.predict)(x)
    np.testing.assert_allclose(
        (x @ model.coef_.T + model.intercept_).reshape(scores.shape), scores, atol=1e-10
    )


@every_model
def test_new_data_is_matched_by_name(member):
    data = columns_for(member)
    model = bh.fit(FORMULA, data, member.make())
    shuffled = {"extra": data["c"] + 1} | {name: data[name] for name in ("region", "c", "b", "a")}
    np.testing.assert_array_equal(answer(model, shuffled), answer(model, data))
    with pytest.raises(bh.BetahatError, match="no column 'b'"):
        model.predict({name: data[name] for name in ("a", "c", "region")})
    gap = data | {"a": np.where(np.arange(150) == 3, np.nan, data["a"])}
    assert np.flatnonzero(np.isnan(answer(model, gap)).any(axis=1)).tolist() == [3]
    strange = data | {"region": np.where(np.arange(150) == 5, "mars", data["region"])}
    with pytest.raises(bh.BetahatError, match=r"'region'.*'mars'.*row 5.*unseen="):
        model.predict(strange)


@every_model
@pytest.mark.parametrize("interface", ["formula", "arrays"])
def test_saves_and_loads_whole(member, interface, tmp_path):
    if interface == "formula":
        model = bh.fit(FORMULA, data := columns_for(member), member.make())
    else:
        data, y = arrays_for(member)
        model = member.make().fit(data, y)
    model.save(tmp_path / "model.betahat")
    loaded = bh.load(tmp_path / "model.betahat")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.statistics() == model.statistics()
    assert_same(answer(loaded, data), answer(model, data), member)


@every_model
def test_a_saved_model_holds_no_rows(member, tmp_path):
    if member.name == "GaussianProcess":
        pytest.skip("a Gaussian process predicts from its rows, and says so")
    bh.fit(FORMULA, columns_for(member, n=1009), member.make()).save(tmp_path / "model.betahat")
    with zipfile.ZipFile(tmp_path / "model.betahat") as archive:
        arrays = [
            np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")
        ]
        assert len(archive.read("model.json")) < 10_000
    assert not any(1009 in array.shape for array in arrays)


@every_model
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_cell_is_named(member, bad):
    x, y = arrays_for(member)
    model = member.make().fit(x, y)
    expected, damaged = answer(model, x), x.copy()
    damaged[17, 2] = bad
    for attempt in (lambda: model.fit(damaged, y), lambda: model.predict(damaged)):
        with pytest.raises(bh.BetahatError, match=r"'x2'.*row 17"):
            attempt()
    np.testing.assert_array_equal(answer(model, x), expected)


@every_model
def test_bad_arguments_are_refused(member):
    x, y = arrays_for(member)
    for message, arguments in [
        ("150 rows", (x, y[1:])),
        ("0 sample", (x[:0], y[:0])),
        ("negative.*row 0", (x, y, np.r_[-1, np.ones(149)])),
        ("zero", (x, y, np.zeros(150))),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            member.make().fit(*arguments)


@every_model
def test_every_setting_is_checked(member):
    x, y = arrays_for(member)
    for name in member.make().get_params():
        with pytest.raises(bh.BetahatError, match=name):
            member.make(**{name: "nonsense"}).fit(x, y)


@every_model
def test_degenerate_data_gives_the_exact_answer_or_a_cause(member):
    x, y = arrays_for(member)
    for rows, response in [(x[:1], y[:1]), (x, np.full_like(y, y[0])), (np.ones_like(x), y)]:
        try:
            model = member.make().fit(rows, response)
        except bh.BetahatError as error:
            assert any(cause in str(error) for cause in ("1 sample", "class", "constant"))
            continue
        str(model.summary())
        if member.classes:
            assert np.isfinite(model.predict_proba(rows)).all()
        else:
            tolerance = 0.3 if member.order_matters else 1e-6
            np.testing.assert_allclose(model.predict(rows), response.mean(), atol=tolerance)
