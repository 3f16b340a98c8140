"""What a plot draws is read back from its artists, and held to independent answers."""

import io
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib import dates
from matplotlib.collections import PathCollection, PolyCollection, QuadMesh
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse, stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

import betahat as bh
from betahat.models import probes
from betahat.models.viewing import ModelView
from betahat.report.plots.kinds import applicable
from tests.contract.roster import FORMULA, arrays_for, columns_for, every_model


@pytest.fixture(scope="module")
def frame(penguins):
    return pl.read_csv(penguins, null_values="NA").drop_nulls()


def axes_of(*arguments, model, **keywords):
    return model.plot(*arguments, **keywords).axes[0]


def dots(ax):
    found = [c.get_offsets() for c in ax.collections if isinstance(c, PathCollection)]
    return np.asarray(found[0])


def band_at(band, x):
    """The lower and upper edge of a filled band."""
    corners = band.get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def texts(figure):
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible()]


@every_model
def test_every_kind_that_applies_draws_on_given_axes(member):
    data, (x, y) = columns_for(member, 60), arrays_for(member, 60)
    for model, rows in [
        (bh.fit(FORMULA, data, member.make()), [data]),
        (member.make().fit(x, y), [x, y]),
    ]:
        for kind in applicable(ModelView(model, *rows))[:: len(rows)]:
            ax = (figure := Figure()).subplots()
            before = len(ax.get_children())
            assert model.plot(kind, *rows, ax=ax) is figure
            assert len(ax.get_children()) > before + 1, kind


def test_the_curve_and_its_bands_are_statsmodels(frame):
    model = bh.fit("body_mass_g ~ flipper_length_mm + flipper_length_mm^2", frame)
    ax = axes_of(data=frame, model=model)
    x, y = ax.lines[0].get_data()
    grid = pl.DataFrame({"flipper_length_mm": x}).to_pandas()
    formula = "body_mass_g ~ flipper_length_mm + I(flipper_length_mm**2)"
    other = smf.ols(formula, frame.to_pandas()).fit().get_prediction(grid)
    np.testing.assert_allclose(y, other.predicted_mean, rtol=1e-9)
    outer, inner = (c for c in ax.collections if isinstance(c, PolyCollection))
    np.testing.assert_allclose(band_at(outer, x[9]), other.conf_int(obs=True)[9], rtol=1e-8)
    np.testing.assert_allclose(band_at(inner, x[9]), other.conf_int()[9], rtol=1e-8)
    np.testing.assert_array_equal(dots(ax), frame["flipper_length_mm", "body_mass_g"].to_numpy())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("flipper_length_mm", "body_mass_g")


def test_an_effect_holds_the_others_at_typical_values_and_adjusts_the_rows(frame):
    formula = "body_mass_g ~ flipper_length_mm + bill_depth_mm + species"
    other = smf.ols(formula, frame.to_pandas()).fit()
    ax = axes_of("effects", frame, inputs="flipper_length_mm", model=bh.fit(formula, frame))
    held = frame.with_columns(pl.col("bill_depth_mm").median(), species=pl.lit("Adelie"))
    expected = other.predict(held.to_pandas()) + other.resid
    np.testing.assert_allclose(dots(ax)[:, 1], expected, rtol=1e-9)
    assert "bill_depth_mm = 17.3" in " ".join(texts(ax.figure))


def test_a_levels_line_runs_only_where_it_has_rows(frame):
    ax = axes_of(data=frame, model=bh.fit("body_mass_g ~ flipper_length_mm * species", frame))
    for line, label in zip(ax.lines, ax.get_legend().get_texts(), strict=True):
        own = frame.filter(species=label.get_text())["flipper_length_mm"]
        assert line.get_xdata()[[0, -1]].tolist() == [own.min(), own.max()]


def test_dates_are_dates_and_a_logged_response_is_in_its_own_units():
    days = np.arange("2020-01-01", "2024-01-01", 7, dtype="datetime64[D]")
    data = {"day": days, "sales": 100 * 1.02 ** np.arange(len(days))}
    ax = axes_of(data=data, model=bh.fit("log(sales) ~ day", data))
    assert dates.num2date(ax.lines[0].get_xdata()[0]).date().isoformat() == "2020-01-01"
    np.testing.assert_allclose(ax.lines[0].get_ydata()[[0, -1]], data["sales"][[0, -1]])
    assert ax.get_ylabel() == "sales"
    assert {"2022", "1,000"} <= set(texts(ax.figure))


def test_a_surface_has_the_first_input_across():
    a, b = np.random.default_rng(0).random((2, 200))
    data = {"a": a, "b": b, "y": 10 * a + b / 1000}
    ax = axes_of(data=data, model=bh.fit("y ~ a + b", data))
    contours = ax.collections[1]
    level, path = contours.levels[4], contours.get_paths()[4]
    np.testing.assert_allclose(path.vertices @ [10, 1 / 1000], level)


def test_a_boundary_is_where_the_classes_are_equally_likely(frame):
    model = bh.fit("sex ~ body_mass_g + bill_depth_mm", frame)
    mass, depth = axes_of(data=frame, model=model).collections[1].get_paths()[0].vertices.T
    chances = model.predict_proba({"body_mass_g": mass, "bill_depth_mm": depth})
    np.testing.assert_allclose(chances, 0.5, atol=1e-3)


def test_diagnostics_are_statsmodels(frame, penguins):
    formula = "body_mass_g ~ flipper_length_mm + sex"
    other = smf.ols(formula, frame.to_pandas()).fit()
    model, measures = bh.fit(formula, penguins), other.get_influence()
    studentized, n = measures.resid_studentized_external, len(frame)
    expected = {
        "predicted": (other.fittedvalues, frame["body_mass_g"]),
        "residuals": (other.fittedvalues, other.resid),
        "qq": (stats.norm.ppf((np.arange(n) + 0.5) / n), np.sort(studentized)),
        "influence": (measures.hat_matrix_diag, studentized),
    }
    for kind, pair in expected.items():
        ax = axes_of(kind, penguins, model=model)
        np.testing.assert_allclose(dots(ax), np.transpose(pair), atol=1e-8, err_msg=kind)
    line = int(ax.get_legend().get_texts()[0].get_text().split()[2])
    worst = frame["body_mass_g"][int(measures.cooks_distance[0].argmax())]
    assert f",{worst}," in penguins.read_text().splitlines()[line - 1]


def test_roc_and_calibration_are_scikit_learns(frame):
    frame = frame.with_columns(times=pl.col("year") - 2006)
    model, male = bh.fit("sex ~ body_mass_g", frame, counts="times"), frame["sex"] == "male"
    area = roc_auc_score(male, model.predict_proba(frame)[:, 1], sample_weight=frame["times"])
    ax = axes_of("roc", frame, model=model)
    assert np.trapezoid(*ax.lines[1].get_data()[::-1]) == pytest.approx(area, abs=1e-4)
    assert f"male: AUC {area:.3f}" in texts(ax.figure)

    model = bh.fit("sex ~ body_mass_g + bill_depth_mm", frame)
    chances = model.predict_proba(frame)[:, 1]
    seen, said = calibration_curve(male, chances, n_bins=10, strategy="quantile")
    ax = axes_of("calibration", frame, model=model)
    np.testing.assert_allclose(ax.lines[1].get_data(), [said, seen])


def test_coefficients_paths_and_scores_need_no_rows(frame):
    formula = "body_mass_g ~ flipper_length_mm + bill_depth_mm + sex"
    model = bh.fit(formula, frame)
    ax, table = axes_of(model=model), model.coefficients()[1:]
    assert [label.get_text() for label in ax.get_yticklabels()] == table["term"].to_list()
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_array_equal(bars, table["lower", "upper"].to_numpy())
    scales = [frame["flipper_length_mm"].std(0), frame["bill_depth_mm"].std(0), 1]
    ax = axes_of("coefficients", frame, standardize=True, model=model)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), model.coef_ * scales)

    lasso = bh.fit(formula, frame, bh.Lasso())
    path = lasso.path_
    np.testing.assert_array_equal(
        axes_of(model=lasso).lines[0].get_data(), [path.values, path.scores]
    )
    ax = axes_of("path", model=lasso)
    for line, label in zip(ax.lines, ax.get_legend().get_texts()):
        column = list(lasso.feature_names_in_).index(label.get_text())
        np.testing.assert_array_equal(line.get_ydata(), path.coefs[:, column])


def test_draws_scatter_about_the_fit_as_its_interval_says(frame):
    model = bh.fit("body_mass_g ~ flipper_length_mm", frame, bh.BayesianLinear())
    lines = axes_of("draws", frame, model=model).lines
    lower, upper = model.predict_interval({"flipper_length_mm": lines[0].get_xdata()}, of="mean")
    draws = np.array([line.get_ydata() for line in lines])
    assert ((lower < draws) & (draws < upper)).mean() > 0.8
    assert (draws.std(axis=0) > (upper - lower) / 8).all()


def test_sparse_and_dense_arrays_give_the_same_picture_of_the_chosen_response():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(5, 1, (80, 2)), rng.random(80) < 0.2])
    y = x @ [[1, 0], [0, 3], [2, 1]] + rng.normal(size=(80, 2))
    both, second = bh.LeastSquares().fit(x, y), bh.LeastSquares().fit(x, y[:, 1])
    for kind in ("fit", "influence"):
        ax = axes_of(kind, sparse.csr_array(x), y, response=1, model=both)
        np.testing.assert_allclose(dots(ax), dots(axes_of(kind, x, y[:, 1], model=second)))
    ax = axes_of("coefficients", response=1, model=both)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), second.coef_)


def test_many_rows_are_shaded_cells_that_lose_no_row(monkeypatch):
    x, noise = np.random.default_rng(0).normal(size=(2, 200_000))
    data = {"x": x, "y": x + noise}
    data["y"][123_456] = 50
    model = bh.fit("y ~ x", data)
    (mesh,) = (c for c in axes_of(data=data, model=model).collections if isinstance(c, QuadMesh))
    assert (mesh.get_array().sum(), mesh.get_array()[-1].sum()) == (200_000, 1)
    quantiles = dots(axes_of("qq", data, model=model))
    assert len(quantiles) < 2000
    assert quantiles[-1, 1] > 45

    monkeypatch.setattr(probes, "MOST_ROWS", 1000)
    assert "1,000 rows spread over all 200,000" in " ".join(texts(model.plot("qq", data))).replace(
        "\n", " "
    )


def test_a_curve_has_a_gap_where_the_formula_has_no_value():
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 10, 100)
    data = {"start": start, "end": start + rng.uniform(1, 2, 100), "y": rng.normal(size=100)}
    ax = axes_of("fit", data, inputs="end", model=bh.fit("y ~ log(end - start)", data))
    assert np.sort(start)[49] < ax.lines[0].get_xdata().min() < np.sort(start)[49] + 0.1


def test_users_text_stays_text():
    rng = np.random.default_rng(0)
    data = {r"$\x$": rng.normal(size=40), "_g": ["_a", r"$\b$"] * 20, r"$\y$": rng.normal(size=40)}
    model = bh.fit(r"`$\y$` ~ `$\x$` * `_g`", data)
    # As mathematics, none of these would parse.
    assert {r"$\x$", r"$\y$", r"$\b$", "_a", "_g"} <= set(texts(model.plot("fit", data)))
    assert {r"$\b$", "_a"} <= set(texts(model.plot("effects", data, inputs=["_g", r"$\x$"])))
    assert r"$\x$" in texts(model.plot("coefficients"))


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["pie"], {}, "no plot 'pie'; those that apply are 'fit', 'effects', .* 'coefficients'$"),
        (["roc", "data"], {}, "this fit has no plot 'roc'; those that apply"),
        (["residuals"], {}, r"plot\('residuals', data\)"),
        (["data"], {}, r"plot\(data=...\)"),
        (["fit", "data"], {"inputs": "flipper"}, "no input 'flipper'"),
        (["qq", "data"], {"inputs": "sex"}, "inputs is for 'fit'"),
        (["qq", "data"], {"ax": "left"}, "ax must be"),
        (["qq", "data", [1]], {}, "finds the response"),
        (["qq", "empty"], {}, "none of these rows"),
    ],
)
def test_bad_requests_say_what_to_do(frame, arguments, keywords, message):
    model = bh.fit("body_mass_g ~ flipper_length_mm + sex", frame)
    tables = {"data": frame, "empty": frame.clear()}
    with pytest.raises(bh.BetahatError, match=message):
        model.plot(*(tables.get(str(one), one) for one in arguments), **keywords)


def test_matplotlib_is_left_as_it_was_found(frame, tmp_path):
    model = bh.fit("body_mass_g ~ flipper_length_mm", frame)
    with matplotlib.rc_context({"font.size": 13}):
        before = matplotlib.rcParams.copy()
        image, _ = model.plot(data=frame)._repr_png_()
        model.report(tmp_path / "page.html")
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert matplotlib.image.imread(io.BytesIO(image)).std() > 0


def test_pyplot_is_used_only_to_show_a_figure(tmp_path):
    program = """
import sys, betahat as bh
model = bh.fit("y ~ x", data := {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]})
assert "matplotlib" not in sys.modules
figure = model.plot(data=data)
model.report("page.html")
assert "matplotlib.pyplot" not in sys.modules
sys.modules["matplotlib"].use("agg")
figure.show()
assert sys.modules["matplotlib.pyplot"].gcf() is figure
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_compare_and_curve_draw_their_tables(frame):
    formulas = ["body_mass_g ~ flipper_length_mm", "body_mass_g ~ species * sex"]
    found = bh.compare(formulas, frame, [bh.LeastSquares()])
    ax = found.plot().axes[0]
    np.testing.assert_array_equal(dots(ax)[:, 0], found.table["error"])
    widths = np.ptp(np.array(ax.collections[0].get_segments())[1, :, 0])
    assert widths == pytest.approx(4 * found.table["difference_se"][1])

    found = bh.curve("body_mass_g ~ poly(bill_depth_mm, k)", frame, over={"k": [3, 1, 2]})
    table = found.table.sort("value")
    drawn = [line.get_ydata() for line in found.plot().axes[0].lines]
    names = ["test_error", "train_error", "bias2_plus_noise", "variance"]
    np.testing.assert_array_equal(drawn, table[names].to_numpy().T)


def test_a_fits_history_is_drawn():
    x, noise = np.random.default_rng(0).normal(size=(2, 300, 3))
    y = x.sum(axis=1) + noise[:, 0]
    stepped, online = bh.LeastSquares(solver="gradient").fit(x, y), bh.OnlineLinear().fit(x, y)
    (line,) = axes_of("convergence", model=stepped).lines
    np.testing.assert_array_equal(line.get_ydata(), stepped.history_["optimality"])
    last = axes_of(model=online).lines[0].get_xydata()[-1]
    assert last.tolist() == [300, online.statistics()["running_error"]]


def test_residuals_against_a_date_or_a_category():
    days = np.arange("2020-01-01", "2020-04-10", dtype="datetime64[D]")
    data = {"day": days, "g": ["a", "b"] * 50, "y": np.sin(np.arange(100) / 9)}
    model = bh.fit("y ~ day + g", data)
    expected = np.column_stack([dates.date2num(days), data["y"] - model.predict(data)])
    ax = axes_of("residuals", data, inputs="day", model=model)
    np.testing.assert_allclose(dots(ax), expected, atol=1e-12)
    ax = axes_of("residuals", data, inputs="g", model=model)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0, 0], [1, 0]], atol=1e-12)
    with pytest.raises(bh.BetahatError, match="one input at a time"):
        model.plot("residuals", data, inputs=["day", "g"])
