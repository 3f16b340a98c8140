"""Awkward scales, collinearity and aliasing, against exact arithmetic."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import betahat as bh
from betahat.rows import blocks

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def exact(x, y, weights=None, intercept=True):
    """Estimates and standard errors from the normal equations in 120 digits."""
    with mpmath.workdps(120):
        design = mpmath.matrix((np.column_stack([np.ones(len(y)), x]) if intercept else x).tolist())
        weighted = design.T * mpmath.diag(np.ones(len(y)) if weights is None else weights)
        inverse, response = (weighted * design) ** -1, mpmath.matrix(y.tolist())
        coefs = inverse * (weighted * response)
        rss = sum(
            w * r**2
            for w, r in zip(
                np.ones(len(y)) if weights is None else weights, response - design * coefs
            )
        )
        errors = [
            mpmath.sqrt(rss / (len(y) - design.cols) * inverse[j, j]) for j in range(design.cols)
        ]
        return np.array(coefs.tolist(), float)[:, 0], np.array(errors, float)


def aliased(formula, data):
    with pytest.warns(bh.BetahatWarning) as caught:
        model = bh.fit(formula, data)
    assert "aliased" in [note.code for note in model.notes_]
    return model, str(caught[0].message)


@pytest.mark.parametrize("digits_lost", [1, 3, 6, 9])
@pytest.mark.parametrize("layout", ["dense", "sparse", "blocks", "weights", "no intercept"])
def test_any_condition_number(rng, digits_lost, layout, monkeypatch):
    left, right = (
        np.linalg.qr(rng.normal(size=(40, 6)))[0],
        np.linalg.qr(rng.normal(size=(6, 6)))[0],
    )
    x = left * np.logspace(0, -digits_lost, 6) @ right * 10.0 ** rng.integers(-6, 6, 6)
    y, weights = rng.normal(size=40), rng.integers(1, 5, 40) / 1 if layout == "weights" else None
    model = bh.LeastSquares(intercept=layout != "no intercept")
    if layout == "blocks":
        monkeypatch.setattr(blocks, "BLOCK_CELLS", 30)
        model = bh.fit("y ~ .", {"y": y} | {f"x{j}": x[:, j] for j in range(6)})
    else:
        model.fit(sparse.csr_array(x) if layout == "sparse" else x, y, weights)
    coefs, errors = exact(x, y, weights, model.intercept)
    assert_allclose(
        model.coefficients()["estimate"],
        coefs,
        rtol=0,
        atol=1e-11 * 10 ** max(0, digits_lost - 8) * abs(coefs).max(),
    )
    assert_allclose(model.coefficients()["estimate"] / errors, coefs / errors, atol=1e-11)
    assert_allclose(
        model.coefficients()["std_error"], errors, rtol=max(1e-11, 10.0 ** (digits_lost - 15))
    )


def test_a_near_perfect_fit_keeps_its_standard_errors(rng):
    x = rng.normal(size=(50, 3))
    y = x @ [1, 2, 3] + 1e-11 * rng.normal(size=50)
    assert_allclose(
        bh.LeastSquares().fit(x, y).coefficients()["std_error"], exact(x, y)[1], rtol=1e-8
    )


@pytest.mark.parametrize("x", [1.5e9 + 2 * np.arange(100), np.linspace(2e14, 2.6e14, 10)])
def test_timestamps(rng, x):
    y = 3 + np.linspace(0, 5, len(x)) + rng.normal(size=len(x))
    model = bh.LeastSquares().fit(x[:, None], y)
    assert_allclose(
        model.coefficients()["estimate", "std_error"].to_numpy().T, exact(x, y), rtol=1e-12
    )


@pytest.mark.parametrize(
    ("terms", "x", "degree"),
    [
        ("x + x^2 + x^3", np.arange(2001, 2021), 3),
        ("x + I(x^2) + I(x**3)", np.arange(2001, 2021).astype(np.int16), 3),
        ("poly(x, 6)", 1_700_000_000 + 3600 * np.arange(200), 6),
    ],
)
def test_polynomials_far_from_the_origin(rng, terms, x, degree):
    y = rng.normal(size=len(x))
    model = bh.fit(f"y ~ {terms}", {"x": x, "y": y})
    assert_allclose(
        model.predict({"x": x}), np.polynomial.Polynomial.fit(x / 1, y, degree)(x / 1), atol=1e-10
    )
    assert model.statistics()["df_residual"] == len(x) - degree - 1


def test_raw_powers_of_the_year_in_an_array(rng):
    x, y = np.arange(2001.0, 2021)[:, None] ** [1, 2, 3], rng.normal(size=20)
    model = bh.LeastSquares().fit(x, y)
    assert_allclose([model.intercept_, *model.coef_], exact(x, y)[0], rtol=1e-12)


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int32, np.int64])
def test_integer_powers_never_overflow(rng, kind):
    x, y = rng.integers(60, 127, 50), rng.normal(size=50)
    formula = "y ~ x^11 + I(x*x) + x:z"
    expected = bh.fit(formula, {"x": x / 1, "z": x[::-1] / 1, "y": y})
    assert_allclose(
        bh.fit(formula, {"x": x.astype(kind), "z": x[::-1].astype(kind), "y": y}).coef_,
        expected.coef_,
        rtol=1e-12,
    )


def test_half_a_million_rows_of_float32(rng):
    x = (100 + rng.normal(size=(500_000, 3))).astype(np.float32)
    y = (x @ [1, 2, 3] + rng.normal(size=len(x))).astype(np.float32)
    centred = x - x.mean(axis=0, dtype=np.float64)
    expected = np.linalg.lstsq(centred, y - y.mean(dtype=np.float64))[0]
    assert_allclose(bh.LeastSquares().fit(x, y).coef_, expected, rtol=1e-11)


def test_an_area_and_its_square_beside_a_dummy(rng):
    area, pool = rng.lognormal(9, 1, 60).round(), rng.integers(0, 2, 60)
    x, y = np.column_stack([area, area**2, pool]), 5e4 * pool + area + 1e4 * rng.normal(size=60)
    model = bh.LeastSquares().fit(x, y)
    assert_allclose([model.intercept_, *model.coef_], exact(x, y)[0], rtol=1e-11)


class TestAliasing:
    @pytest.fixture(params=[0, 1e9])
    def data(self, rng, request):
        a, b, c = rng.normal(size=(3, 50)) + request.param
        return {
            "a": a,
            "b": b,
            "c": c,
            "y": rng.normal(size=50),
            "total": a + b,
            "next": a + 2,
            "five": np.full(50, 5.1),
        }

    @pytest.mark.parametrize(
        ("column", "spelt", "untested"),
        [
            ("total", "total = a + b", ["a", "b"]),
            ("next", "next = a + 2", ["a"]),
            ("five", "five = 5.1", []),
        ],
    )
    def test_the_later_column_is_left_out(self, data, column, spelt, untested):
        model, message = aliased(f"y ~ a + b + {column} + c", data)
        without, table = bh.fit("y ~ a + b + c", data), model.coefficients()
        assert f"{spelt}." in message
        assert_allclose(model.coef_, np.insert(without.coef_, 2, 0), rtol=1e-10)
        assert model.statistics() == pytest.approx(without.statistics())
        assert table.filter(table["estimate"].is_null())["term"].to_list() == [column]
        assert table.filter(table["p_value"].is_null())["term"].to_list() == [*untested, column]
        assert table["std_error"][-1] == pytest.approx(without.coefficients()["std_error"][-1])
        assert model.test_terms()["p_value"].null_count() == len(untested) + 1
        assert_allclose(model.predict_interval(data), without.predict_interval(data), rtol=1e-8)

    def test_a_row_outside_the_dependency_is_warned_of(self, data):
        model, _ = aliased("y ~ a + b + total", data)
        with pytest.warns(bh.BetahatWarning, match="row 3, 'total'"):
            model.predict(data | {"total": data["total"] + (np.arange(50) == 3)})

    def test_a_pair_of_levels_that_never_occurs(self, rng):
        pairs = np.array([("a", "u"), ("a", "v"), ("b", "u"), ("b", "v"), ("c", "v")] * 6)
        data = {"f": pairs[:, 0], "g": pairs[:, 1], "y": rng.normal(size=30)}
        model, message = aliased("y ~ f * g", data)
        assert "f[c]:g[v] = f[c]" in message
        assert model.statistics()["df_residual"] == 25
        assert_allclose(model.predict(data)[:5], data["y"].reshape(6, 5).mean(axis=0))
        test = bh.anova(bh.fit("y ~ f + g", data), model)
        assert model.test_terms().row(-1)[1:] == pytest.approx(
            (1, test["statistic"], test["p_value"])
        )

    def test_inside_a_centred_product(self, rng):
        x, w = rng.normal(size=(2, 40)) + 7
        data = {"x": x, "z": 2 * x, "w": w, "y": rng.normal(size=40)}
        model, message = aliased("y ~ x + z * w", data)
        assert "z = 2 × x" in message
        expected = exact(np.column_stack([x, w, 2 * x * w]), data["y"])[0]
        assert_allclose([model.intercept_, *model.coef_], np.insert(expected, 2, 0), rtol=1e-9)

    def test_a_factor_nested_in_another(self, rng):
        town = rng.integers(0, 150, 2000)
        data = {
            "town": town.astype(str),
            "county": (town // 2).astype(str),
            "y": rng.normal(size=2000),
        }
        model, _ = aliased("y ~ county + town", data)
        assert model.statistics()["df_residual"] == 2000 - 150
        assert_allclose(
            model.predict(data),
            (np.bincount(town, data["y"]) / np.bincount(town))[town],
            atol=1e-11,
        )

    @pytest.mark.parametrize("seed", range(25))
    def test_random_dependencies_are_found_in_order(self, seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(60, 12)) * 10.0 ** rng.integers(-3, 4, 12) + rng.choice(
            [0, 0, 1e4], 12
        )
        dependent = np.sort(rng.choice(np.arange(2, 12), 3, replace=False))
        for column in dependent:
            x[:, column] = (
                x[:, :column] @ (rng.normal(size=column) * (rng.random(column) < 0.5))
                + rng.normal()
            )
        with pytest.warns(bh.BetahatWarning):
            model = bh.LeastSquares().fit(x, y := rng.normal(size=60))
        assert np.flatnonzero(model.coef_ == 0).tolist() == dependent.tolist()
        assert_allclose(
            np.delete(model.coef_, dependent),
            exact(np.delete(x, dependent, 1), y)[0][1:],
            rtol=1e-8,
        )


def test_more_columns_than_rows(rng):
    x, y = rng.normal(size=(15, 40)) * 10.0 ** rng.integers(-5, 5, 40), rng.normal(size=15)
    with pytest.warns(bh.BetahatWarning, match="Ridge or Lasso"):
        model = bh.LeastSquares().fit(x, y)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    assert_allclose(model.coef_ * x.std(axis=0), np.linalg.pinv(z, 1e-10) @ y, atol=1e-12)
    assert model.coefficients()["std_error"].is_null().all()
    with pytest.raises(bh.BetahatError, match="no intervals"):
        model.predict_interval(x)


@pytest.mark.parametrize("y", [[1.5, 3.0], [4.0, 4.0, 4.0], [1.5, 3.0, 4.5]])
def test_exact_fits_say_so(y):
    model = bh.fit("y ~ x", data := {"x": np.arange(len(y)), "y": y})
    assert_allclose(model.predict(data), y, rtol=1e-15)
    assert [note.code for note in model.notes_] == ["exact_fit"]
    assert "nan" not in str(model.summary()).casefold()
    assert not np.isnan(list(model.statistics().values())).any()


def test_an_identifier_column_is_refused_quickly(rng):
    data = {
        "id": np.arange(100_000).astype(str),
        "x": rng.normal(size=100_000),
        "y": rng.normal(size=100_000),
    }
    with pytest.raises(bh.BetahatError, match=r"100,000 columns, 99,999 of them from 'id'"):
        bh.fit("y ~ .", data)


def test_values_too_large_to_square_are_named(rng):
    with pytest.raises(bh.BetahatError, match="'x1' is too large"):
        bh.LeastSquares().fit(rng.normal(size=(20, 2)) * [1, 1e200], rng.normal(size=20))
