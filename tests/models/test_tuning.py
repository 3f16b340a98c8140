"""Paths and cross-validated errors against slow refits, and how folds are made."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import betahat as bh
from betahat.rows.folds import make_folds
from betahat.rows.matrix import Matrix
from betahat.rows.numeric import array_rows

pytestmark = pytest.mark.filterwarnings("ignore:The subset is not proven")
PENALTIES = [1, 0.3, 0.1, 0.01]
TUNED = {
    "Ridge": PENALTIES,
    "Lasso": PENALTIES,
    "ElasticNet": PENALTIES,
    "BestSubset": [0, 1, 3],
    "PCR": [0, 2, 5],
}


def problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) * rng.uniform(0.5, 5, p) + 30 * rng.normal(size=p)
    x[:, -1] = np.arange(n) == 4  # constant in one fold's training rows
    return x, x[:, 0] - x[:, 1] + 2 * rng.normal(size=n), rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("name", TUNED)
@pytest.mark.parametrize(
    "shape", [(50, 7), (30, 120), (9000, 70)], ids=["tall", "wide", "in blocks"]
)
def test_a_path_equals_refits_fold_by_fold(name, shape):
    (x, y, w), kind = problem(*shape), getattr(bh, name)
    labels = np.random.default_rng(1).integers(0, 4, len(y))
    model = kind(TUNED[name], cv=labels).fit(x, y, w)
    path, shares = model.path_, np.bincount(labels, w) / w.sum()
    for at, value in enumerate(path.values):
        refit = kind(value).fit(x, y, w)
        assert_allclose(
            [path.intercepts[at], *path.coefs[at]], [refit.intercept_, *refit.coef_], atol=1e-8
        )
        errors = []
        for test in labels == np.arange(4)[:, None]:
            predicted = kind(value).fit(x[~test], y[~test], w[~test]).predict(x[test])
            errors.append(np.average((y[test] - predicted) ** 2, weights=w[test]))
        assert path.scores[at] == pytest.approx(shares @ errors, rel=1e-9)
        assert path.score_errors[at] == pytest.approx(
            np.sqrt(shares @ (errors - shares @ errors) ** 2 / 3), rel=1e-7
        )
    assert model.statistics()["cv_error"] == path.scores.min()
    assert_allclose(model.coef_, path.coefs[path.scores.argmin()])


@pytest.mark.parametrize("shape", [(25, 6), (20, 120)], ids=["tall", "wide"])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridges_leave_one_out_holds_scales_and_the_total_penalty(shape, intercept):
    x, y, w = problem(*shape)
    counts = np.arange(len(y)) % 3 + 1
    mass = w * counts
    scale = np.sqrt(
        np.average((x - intercept * np.average(x, axis=0, weights=mass)) ** 2, axis=0, weights=mass)
    )
    model = bh.Ridge(PENALTIES, intercept=intercept).fit(x, y, w, counts=counts)
    for penalty, score, error in zip(PENALTIES, model.path_.scores, model.path_.score_errors):
        losses = []
        for row in range(len(y)):
            rest = mass - w * (np.arange(len(y)) == row)
            refit = bh.Ridge(
                penalty * mass.sum() / rest.sum(), standardize=False, intercept=intercept
            ).fit(x / scale, y, rest)
            losses += [w[row] * (y[row] - refit.predict(x[[row]] / scale)[0]) ** 2] * counts[row]
        assert score == pytest.approx(sum(losses) / mass.sum(), rel=1e-8)
        assert error == pytest.approx(
            np.std(losses, ddof=1) * np.sqrt(len(losses)) / mass.sum(), rel=1e-7
        )


def test_every_spelling_of_the_same_folds():
    x, y, _ = problem(40, 5)
    splitter = KFold(4)
    spellings = [splitter, list(splitter.split(x)), splitter.split(x), np.repeat(list("abcd"), 10)]
    scores = [bh.Lasso(PENALTIES, cv=cv).fit(x, y).path_.scores for cv in spellings]
    assert_allclose(scores, [scores[0]] * 4)
    loo = [bh.Lasso(PENALTIES, cv=cv).fit(x, y).path_.scores for cv in ("loo", np.arange(40), 1000)]
    assert_allclose(loo, [loo[0]] * 3)
    grouped = [
        bh.PCR(cv=cv).fit(x, y, groups=np.arange(40) // 10).path_.scores
        for cv in ("auto", GroupKFold(4))
    ]
    assert_allclose(*grouped)


def test_overlapping_splits():
    x, y, _ = problem(40, 5)
    splitter = ShuffleSplit(5, test_size=10, train_size=20, random_state=0)
    errors = [
        np.mean((y[b] - bh.Ridge(0.1).fit(x[a], y[a]).predict(x[b])) ** 2)
        for a, b in splitter.split(x)
    ]
    assert bh.Ridge([0.1], cv=splitter).fit(x, y).statistics()["cv_error"] == pytest.approx(
        np.mean(errors)
    )


def test_too_many_folds_to_hold_are_read_again(monkeypatch):
    x, y, _ = problem(40, 5)
    expected = bh.Lasso().fit(x, y).path_.scores
    monkeypatch.setattr("betahat.solvers.splits.MOST_CELLS", 3)
    assert_allclose(bh.Lasso().fit(x, y).path_.scores, expected)


def fold_members(n, cv, seed=0, **roles):
    folds = make_folds(array_rows(Matrix(np.zeros((n, 1))), np.zeros(n), ["x"], **roles), cv, seed)
    return [
        [np.array(rows.gather().index) for rows in folds.split(fold)] for fold in range(len(folds))
    ]


def test_rows_are_dealt_in_permutations():
    tests = [test for _, test in fold_members(53, 5)]
    assert sorted(np.concatenate(tests)) == list(range(53))
    assert all((test[:10] // 5 == np.arange(10)).all() for test in tests)
    assert len(set(tests[0] % 5)) > 1
    assert not np.array_equal(tests[0], fold_members(53, 5, seed=1)[0][1])


def test_groups_stay_whole_and_time_runs_forward():
    labels = np.random.default_rng(0).integers(0, 17, 200)
    for train, test in fold_members(200, 5, groups=labels):
        assert len(train) + len(test) == 200
        assert not set(labels[train]) & set(labels[test])
    members = fold_members(200, 4, order=labels)
    assert len(members) == 4
    for train, test in members:
        assert len(train) == np.sum(labels < labels[test].min())


def test_counts_are_dealt_as_repeated_rows_in_wide_data_and_in_updates():
    (x, y, _), counts = problem(20, 120), np.arange(20) % 4 + 1
    for columns in (x, x[:, :5]):
        expected = (
            bh.Lasso(PENALTIES).fit(columns.repeat(counts, axis=0), y.repeat(counts)).path_.scores
        )
        assert_allclose(bh.Lasso(PENALTIES).fit(columns, y, counts=counts).path_.scores, expected)
    model = bh.Lasso(PENALTIES).fit(columns[:2], y[:2], counts=counts[:2])
    assert_allclose(model.partial_fit(columns[2:], y[2:], counts=counts[2:]).path_.scores, expected)


def test_compare_deals_counts_as_repeated_rows():
    table = {"x": [0, 0, 1, 1], "y": ["no", "yes"] * 2, "n": [50, 30, 20, 70]}
    rows, models = {name: np.repeat(table[name], table["n"]) for name in "xy"}, [bh.Logistic()]
    counted, repeated = (
        bh.compare("y ~ x", table, models, counts="n"),
        bh.compare("y ~ x", rows, models),
    )
    assert_allclose(counted.table.drop("model"), repeated.table.drop("model"), atol=1e-9)


def test_counts_cut_time_as_repeated_rows_would():
    (x, y, _), counts, time = problem(60, 4), np.arange(60) // 10 + 1, np.arange(60)
    rows = time.repeat(counts)
    counted = bh.Lasso(PENALTIES).fit(x, y, counts=counts, order=time)
    assert_allclose(
        counted.path_.scores, bh.Lasso(PENALTIES).fit(x[rows], y[rows], order=rows).path_.scores
    )


def test_one_split_has_no_standard_error():
    x, y, _ = problem(40, 5)
    model = bh.Lasso(cv=[(np.arange(30), np.arange(30, 40))]).fit(x, y)
    assert "cv_error_se" not in model.statistics()
    assert "±" not in model.summary()
    with pytest.raises(bh.BetahatError, match="can't split"):
        bh.Lasso(cv=GroupKFold(3)).fit(x, y)


def test_the_rules_for_choosing():
    x, y, _ = problem(80, 20)
    path = bh.Lasso().fit(x, y).path_
    best = path.scores.argmin()
    assert (
        bh.Lasso(choose="cv_1se").fit(x, y).penalty_
        == path.values[path.scores <= path.scores[best] + path.score_errors[best]].max()
    )
    for choose in ("aic", "bic"):
        model = bh.Lasso(choose=choose).fit(x, y)
        refits = [bh.Lasso(value).fit(x, y).statistics()[choose] for value in model.path_.values]
        assert_allclose(model.path_.scores, refits)
        assert model.penalty_ == model.path_.values[np.argmin(refits)]
        assert "cv_error" not in model.statistics()
    assert bh.Lasso(choose="aic").fit(*problem(30, 200)[:2]).statistics()["effective_df"] <= 15


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet"])
def test_the_grid_reaches_a_weak_effect_beside_a_huge_one(name):
    x = np.random.default_rng(0).normal(size=(300, 4))
    y = x @ [1e5, 1, 0, 0] + np.random.default_rng(1).normal(size=300) / 10
    assert getattr(bh, name)().fit(x, y).statistics()["cv_error"] < 0.012


@pytest.mark.parametrize("name", TUNED)
def test_a_choice_at_an_end_of_the_grid_is_noted(name):
    x = np.random.default_rng(0).normal(size=(64, 3))
    basis = np.linalg.qr(
        np.column_stack([np.ones(64), x, np.random.default_rng(1).normal(size=64)])
    )[0]
    assert [note.code for note in getattr(bh, name)().fit(x, basis[:, -1]).notes_] == [
        "no_predictor"
    ]
    exact = getattr(bh, name)().fit(x, x @ [1, 2, 3])
    assert_allclose(exact.coef_, [1, 2, 3], rtol=1e-6)


def test_a_level_that_a_fold_lacks():
    rng = np.random.default_rng(0)
    data = {"f": ["a"] + ["b", "c", "d"] * 20, "x": rng.normal(size=61), "y": rng.normal(size=61)}
    for name in TUNED:
        assert np.isfinite(bh.fit("y ~ f * x", data, getattr(bh, name)(cv=5)).path_.scores).all()


def test_the_summary_reports_the_choice(penguins):
    model = bh.fit("body_mass_g ~ .", penguins, bh.Lasso())
    text = " ".join(str(model.summary()).split())
    for expected in (
        f"penalty = {model.penalty_:.4g}",
        "one standard error",
        "Held-out",
        "folds using it",
        "Laplace",
    ):
        assert expected in text
    lower, upper = model.predict_interval(penguins)
    assert upper[0] - lower[0] == pytest.approx(
        2 * 1.959963985 * np.sqrt(model.statistics()["cv_error"])
    )
    with pytest.raises(bh.BetahatError, match="no interval for the mean"):
        model.predict_interval(penguins, of="mean")


def test_a_sample_of_a_folds_rows_holds_only_that_folds():
    classes = np.random.default_rng(0).integers(0, 2, 200_000)
    rows = array_rows(Matrix(np.zeros((len(classes), 1))), classes, ["x"])
    rows.n_classes = 2
    train, _ = make_folds(rows, 3, 0).split(0)
    sample = train.spread(500).index
    assert len(sample) > 400
    assert np.isin(sample, train.gather().index).all()
