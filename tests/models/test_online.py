"""The online models: the textbook's steps, the default's error, and what batching can't change."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, SGDRegressor
from sklearn.preprocessing import StandardScaler

import betahat as bh

N = 4000


def stream(kind="plain", n=N, seed=0):
    """Correlated columns, and the signal that they give."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 5)) + rng.normal(size=(n, 1))
    slopes = np.tile([1.0, -1.0, 0.5, 0.0, -0.3], (n, 1))
    if kind == "sorted":
        x = x[x[:, 0].argsort()]
    elif kind == "drifting":
        slopes += 0.01 * rng.normal(size=(n, 5)).cumsum(axis=0)
    elif kind == "abrupt":
        slopes[n // 2 :] *= -1
    signal = (x * slopes).sum(axis=1)
    if kind == "unscaled":
        x = x * [1e-4, 1, 1e5, 3, 1e3] + [0, 1.7e9, 0, -40, 0]
    return x, signal


def numbers(signal):
    return signal + np.random.default_rng(1).normal(size=len(signal))


def classes(signal, k=2):
    scores = np.multiply.outer(signal, np.arange(k))
    return (scores + np.random.default_rng(1).gumbel(size=scores.shape)).argmax(axis=1)


def slow_steps(x, targets, weights, rate, penalty, mean):
    b, level = np.zeros((targets.shape[1], x.shape[1])), np.zeros(targets.shape[1])
    for t, (row, target, weight) in enumerate(zip(x, targets, weights), 1):
        step, residual = 1 / t if rate == "1/t" else rate, target - mean(b @ row + level)
        b += step * (weight * np.outer(residual, row) - penalty * b)
        level += step * weight * residual
    return b, level


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rate", "penalty"), [(0.02, 0), (0.05, 3), ("1/t", 0), ("1/t", 1)])
@pytest.mark.parametrize("k", [0, 2, 3])
def test_a_given_rate_takes_the_textbook_steps(container, rate, penalty, k):
    x, signal = stream(n=300)
    x, weights = x * (abs(x) > 1) / 3, np.linspace(0.5, 1.5, 300)
    y = classes(signal, k) if k else numbers(signal)
    targets = np.eye(k)[y] if k > 2 else y[:, None]
    mean = {0: np.asarray, 2: expit, 3: softmax}[k]
    model = (bh.OnlineLogistic if k else bh.OnlineLinear)(learning_rate=rate, penalty=penalty)
    model.fit(container(x), y, weights)
    slopes, level = slow_steps(x, targets, weights, rate, penalty, mean)
    np.testing.assert_allclose(np.atleast_2d(model.coef_), slopes, rtol=0, atol=1e-12)
    np.testing.assert_allclose(model.intercept_, level.squeeze(), rtol=0, atol=1e-12)


def test_a_rate_that_diverges_says_so_and_changes_nothing():
    x, signal = stream(n=200)
    model = bh.OnlineLinear(learning_rate=0.01).partial_fit(x, signal)
    before = model.coef_
    with pytest.raises(bh.BetahatError, match=r"diverged by row \d+.*learning_rate='auto'"):
        model.partial_fit(x + 1.7e9, signal)
    np.testing.assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [0, 2, 3])
def test_a_row_at_a_time_is_one_fit_and_is_predicted_first(container, k):
    x, signal = stream(n=150)
    x = container(np.hstack([x * (abs(x) > 1), np.zeros((150, 60))]))
    y = classes(signal, k) if k else numbers(signal)
    kind, listed = (bh.OnlineLogistic, {"classes": range(k)}) if k else (bh.OnlineLinear, {})
    model, losses = kind(penalty=0.01).partial_fit(x[:1], y[:1], **listed), []
    for i in range(1, 150):
        row = x[i : i + 1]
        losses += [
            -np.log(model.predict_proba(row)[0, y[i]]) if k else (model.predict(row)[0] - y[i]) ** 2
        ]
        model.partial_fit(row, y[i : i + 1])
    np.testing.assert_array_equal(model.coef_, kind(penalty=0.01).fit(x, y).coef_)
    np.testing.assert_allclose(model.history_["error"], losses, rtol=1e-9)
    assert model.statistics()["running_error"] == pytest.approx(np.mean(losses), rel=1e-12)


@pytest.mark.parametrize("kind", ["unscaled", "sorted", "drifting", "abrupt"])
def test_the_default_is_no_worse_than_river_behind_a_scaler(kind):
    from river import linear_model, preprocessing

    x, signal = stream(kind)
    rows = [dict(enumerate(row)) for row in x.tolist()]
    y, peer, errors = numbers(signal), linear_model.LinearRegression(), []
    label, classifier, losses = classes(signal) == 1, linear_model.LogisticRegression(), []
    scaler = preprocessing.StandardScaler()
    for row, value, truth in zip(rows, y.tolist(), label.tolist()):
        scaler.learn_one(row)
        z = scaler.transform_one(row)
        errors.append((value - peer.predict_one(z)) ** 2)
        losses.append(-np.log(classifier.predict_proba_one(z)[truth]))
        peer.learn_one(z, value)
        classifier.learn_one(z, truth)
    assert bh.OnlineLinear().fit(x, y).statistics()["running_error"] < np.mean(errors[1:])
    assert bh.OnlineLogistic().fit(x, label).statistics()["running_error"] < np.mean(losses[1:])


@pytest.mark.parametrize("kind", ["unscaled", "sorted", "drifting"])
def test_the_default_is_no_worse_than_sgd_regressor_behind_a_scaler(kind):
    x, signal = stream(kind, n=1000)
    y, z, peer, errors = numbers(signal), StandardScaler().fit_transform(x), SGDRegressor(), []
    peer.partial_fit(z[:1], y[:1])
    for i in range(1, len(y)):
        errors.append((y[i] - z[i] @ peer.coef_ - peer.intercept_[0]) ** 2)
        peer.partial_fit(z[i : i + 1], y[i : i + 1])
    assert bh.OnlineLinear().fit(x, y).statistics()["running_error"] < np.mean(errors)


@pytest.mark.parametrize("kind", ["timestamps", "sorted", "three points"])
def test_awkward_streams_approach_the_batch_fit(kind):
    n, rng = 30_000, np.random.default_rng(0)
    x = {
        "timestamps": 1.7e9 + 60.0 * np.arange(n),
        "sorted": np.sort(rng.normal(size=n)),
        "three points": np.tile([1.0, 2.0, 10.0], n // 3),
    }[kind][:, None]
    y = numbers(3 * (x[:, 0] - x.mean()) / x.std())
    gap = bh.OnlineLinear().fit(x, y).predict(x) - bh.LeastSquares().fit(x, y).predict(x)
    assert np.sqrt(np.mean(gap**2)) < 0.1  # of a signal of 3, in noise of 1


@pytest.mark.parametrize("k", [2, 4])
def test_probabilities_approach_the_batch_fit(k):
    x, signal = stream(n=30_000)
    y = classes(signal / 2, k)
    expected = LogisticRegression(C=1e9).fit(x, y).predict_proba(x)
    assert abs(bh.OnlineLogistic().fit(x, y).predict_proba(x) - expected).mean() < 0.01


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_penalty_approaches_ridge(container, standardize):
    rng = np.random.default_rng(0)
    x = (rng.random((60_000, 3)) < [0.1, 0.3, 0.5]) * np.array([5.0, 1.0, 2.0])
    y = numbers(x @ [0.6, -3, 1.5])
    settings = {"penalty": 0.5, "standardize": standardize}
    found = bh.OnlineLinear(**settings).fit(container(x), y).coef_
    np.testing.assert_allclose(found, bh.Ridge(**settings).fit(x, y).coef_, rtol=0.06)


@pytest.mark.parametrize("rate", ["auto", "1/t"])
def test_a_half_life_forgets(rate):
    x = np.random.default_rng(0).normal(size=(N + 300, 1))
    y = 5 * numbers(x[:, 0] * np.where(np.arange(N + 300) < N, 0.3, -0.3))
    assert bh.OnlineLinear(rate, half_life=100).fit(x, y).coef_[0] < -0.8
    assert bh.OnlineLinear("1/t").fit(x, y).coef_[0] > 1


def test_intervals_cover():
    x, signal = stream(n=2 * N)
    y = numbers(signal)
    lower, upper = bh.OnlineLinear().fit(x[:N], y[:N]).predict_interval(x[N:])
    assert np.mean((lower < y[N:]) & (y[N:] < upper)) == pytest.approx(0.95, abs=0.015)


def test_the_history_is_bounded_and_adds_up():
    x, signal = stream(n=20_001)
    model = bh.OnlineLinear().fit(x, numbers(signal))
    rows, error, running = model.history_.values()
    assert len(rows) <= 256
    assert rows[-1] == 20_001
    assert running[-1] == model.statistics()["running_error"]
    assert np.average(error, weights=np.diff(rows, prepend=1)) == pytest.approx(running[-1])


@pytest.mark.filterwarnings("ignore:.*only one level")
@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_later_levels_after_a_save(rate, tmp_path):
    x, signal = stream(n=3000)
    level = np.random.default_rng(0).integers(0, 1 + np.arange(3000) // 50)
    data = pl.DataFrame(
        {"x": x[:, 0], "f": level, "g": x[:, 1] > 0, "y": numbers(signal + level % 3)}
    )
    formula = "y ~ x + C(f) * g"
    grown = bh.fit(formula, data[:20], bh.OnlineLinear(rate))
    for start, stop in [(20, 90), (90, 200), (200, 3000)]:
        grown.save(tmp_path / "model")
        grown = bh.load(tmp_path / "model").partial_fit(data[start:stop])
    grown = pickle.loads(pickle.dumps(grown))
    whole = bh.fit(formula, data, bh.OnlineLinear(rate))
    np.testing.assert_allclose(grown.predict(data), whole.predict(data), rtol=0, atol=1e-10)
    assert grown.statistics() == pytest.approx(whole.statistics())


def test_bases_and_offsets():
    x = np.random.default_rng(0).uniform(0, 6, 20_000)
    data = {"x": x, "known": 10 * x, "y": numbers(3 * np.sin(x) + 10 * x)}
    for basis in ("spline(x, 6)", "fourier(x, 2, period=6.283)", "wavelet(x, 5)"):
        model = bh.fit(f"y ~ {basis} + offset(known)", data, bh.OnlineLinear())
        assert np.std(model.predict(data) - 3 * np.sin(x) - 10 * x) < 0.25


def test_classes_are_added_as_they_come():
    x, signal = stream()
    y = np.array(["no", "yes"])[classes(signal)]
    y[:3] = "yes"
    model = bh.OnlineLogistic().partial_fit(x[:3], y[:3])
    with pytest.raises(bh.BetahatError, match="only one class"):
        model.predict(x)
    model.partial_fit(x[3:], y[3:])
    assert model.classes_.tolist() == ["no", "yes"]
    np.testing.assert_allclose(model.coef_, bh.OnlineLogistic().fit(x, y).coef_, atol=1e-10)
    before = model.predict_proba(x)
    model.partial_fit(x[:1], y[:1], classes=["maybe"])
    assert model.classes_.tolist() == ["no", "yes", "maybe"]
    np.testing.assert_allclose(model.predict_proba(x)[:, :2], before, atol=0.03)
    y = np.where(x[:, 3] > 1.5, "maybe", y)
    assert (model.partial_fit(x, y).predict(x)[x[:, 3] > 2.5] == "maybe").mean() > 0.95


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("bad", "message"), [(np.nan, "'x2' is NaN in row 3"), (1e200, "large")])
def test_a_bad_batch_changes_nothing(container, bad, message):
    x, y = stream(n=50)
    x = np.hstack([x, np.zeros((50, 300))])
    model, twin = (bh.OnlineLinear().fit(container(x), y) for _ in range(2))
    damaged = x[:5].copy()
    damaged[3, 2] = bad
    with pytest.raises(bh.BetahatError, match=message):
        model.partial_fit(container(damaged), y[:5])
    with pytest.raises(bh.BetahatError, match="y is NaN"):
        model.partial_fit(container(x[:1]), np.array([np.nan]))
    np.testing.assert_array_equal(model.partial_fit(x, y).coef_, twin.partial_fit(x, y).coef_)


def test_a_saved_model_does_not_remember_its_first_row(tmp_path):
    x, y = stream(n=50)
    bh.OnlineLinear().fit(x, y).save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert not any(value.tobytes() in content for value in (*x[0], y[0]))


def wave(n=2000):
    x, rng = np.linspace(0, 10, n), np.random.default_rng(0)
    label = rng.random(n) < expit(2 * np.sin(x))
    return pl.DataFrame({"x": x, "y": np.sin(x) + 0.1 * rng.normal(size=n), "label": label})


def gap_from_batch(formula, data):
    found, expected = (bh.fit(formula, data, m) for m in (bh.OnlineLinear(), bh.LeastSquares()))
    return np.sqrt(np.mean((found.predict(data) - expected.predict(data)) ** 2))


@pytest.mark.parametrize(
    "basis", ["rbf(x, 10)", "spline(x, 6)", "wavelet(x, 3, family='db4')", "poly(x, 5)"]
)
def test_a_basis_on_sorted_rows_gives_the_batch_fit(basis):
    data, formula = wave(), f"label ~ {basis}"
    assert gap_from_batch(f"y ~ {basis}", data) < 0.03
    found, expected = (bh.fit(formula, data, m) for m in (bh.OnlineLogistic(), bh.Logistic()))
    assert abs(found.predict_proba(data) - expected.predict_proba(data)).mean() < 0.04


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("p", [10, 40])
@pytest.mark.parametrize("shuffled", [False, True])
def test_columns_that_switch_on_do_not_explode(container, p, shuffled):
    data = wave().sample(fraction=1, shuffle=shuffled, seed=0)
    x, y = data["x"].to_numpy(), data["y"].to_numpy()
    x = container(np.exp(-0.5 * np.subtract.outer(x * p / 10, np.linspace(0, p, p)) ** 2))
    model, forgets = bh.OnlineLinear().fit(x, y), p > 32 and not shuffled
    assert model.statistics()["running_error"] < 0.05  # the noise is 0.01
    assert np.mean((model.predict(x) - y) ** 2) < (np.ptp(y) ** 2 if forgets else 0.012)
    assert [note.code for note in model.notes_] == ["sorted"] * forgets


def test_sorted_rows_do_not_make_it_forget_the_earlier_ones():
    x, level = np.linspace(0, 100, N), np.arange(N) // 1000
    assert gap_from_batch("y ~ x + x^2", {"x": x, "y": numbers(3 * x - 0.03 * x**2)}) < 0.05
    means = np.array([5.0, 0, -3, 2])
    assert gap_from_batch("y ~ C(f)", {"f": level, "y": numbers(means[level])}) < 0.05


def test_a_wrong_model_on_sorted_rows_is_not_the_last_tangent():
    x = np.linspace(0, 1, N)
    # The tangent is 0.44 from the best line, which misses the last rows by 1/6.
    assert gap_from_batch("y ~ x", {"x": x, "y": x**2}) < 0.25


@pytest.mark.parametrize("k", [2, 3])
def test_sorted_classes_approach_the_batch_fit(k):
    x = np.linspace(-3, 3, N)[:, None]
    y = classes(x[:, 0], k)
    expected = LogisticRegression(C=1e9).fit(x, y).predict_proba(x)
    assert abs(bh.OnlineLogistic().fit(x, y).predict_proba(x) - expected).mean() < 0.01


def test_drift_is_followed_beside_a_timestamp():
    x, signal = stream("abrupt")
    model = bh.OnlineLinear().fit(np.column_stack([x, 1.7e9 + np.arange(N)]), numbers(signal))
    np.testing.assert_allclose(model.coef_[:5], [-1, 1, -0.5, 0, 0.3], atol=0.25)


@pytest.mark.parametrize("settings", [{}, {"penalty": 0.1}, {"learning_rate": 1e-3}])
@pytest.mark.parametrize(
    ("terms", "first"), [("a * b + a^2", 1), ("poly(a, 2)", 1), ("fourier(a, 1, period=9)", 100)]
)
def test_centres_do_not_depend_on_the_first_batch(settings, terms, first):
    x, signal = stream(n=500)
    data = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": numbers(signal)})
    whole = bh.fit(f"y ~ {terms}", data, bh.OnlineLinear(**settings))
    grown = bh.fit(f"y ~ {terms}", data[:first], bh.OnlineLinear(**settings))
    np.testing.assert_array_equal(grown.partial_fit(data[first:]).coef_, whole.coef_)


@pytest.mark.parametrize("kind", [bh.OnlineLinear, bh.LeastSquares, bh.Lasso, bh.BestSubset])
def test_a_later_gap_gains_an_indicator_and_a_note(kind):
    x, signal = stream(n=600)
    gaps = (np.arange(600) >= 200) & (np.arange(600) % 4 == 0)
    filler = x[:200, 0].mean()
    x[200:, 0] += filler - x[200:, 0][~gaps[200:]].mean()  # so that both fill with one value
    data = pl.DataFrame({"a": np.where(gaps, np.nan, x[:, 0]), "b": x[:, 1]})
    data = data.with_columns(y=numbers(signal + 5 * gaps))
    grown = bh.fit("y ~ a + b", data[:200], kind(), missing="fill")
    assert "filled" not in {note.code for note in grown.notes_}
    grown.partial_fit(data[200:400]).partial_fit(data[400:])
    whole = bh.fit("y ~ a + b", data, kind(), missing="fill")
    np.testing.assert_allclose(grown.predict(data), whole.predict(data), rtol=0, atol=1e-8)
    assert ["'a'" in note.message for note in grown.notes_ if note.code == "filled"] == [True]
