import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import lars_path

from betahat.solvers.lasso import effective_df, largest_penalty, lasso_path, screening, working_set
from betahat.solvers.lasso.gap import duality_gaps
from betahat.solvers.standardised import ColumnProblem, GramProblem

FORMS = ["gram", "dense", "fortran", "sparse", "iterative", "sparse iterative"]
EXACT_FORMS = FORMS[:4]


class Case:
    """A problem in every form, with its weighted, standardised columns z written out."""

    def __init__(self, x, y, weight=None, standardise=True):
        weight = np.ones(len(y)) if weight is None else weight
        self.x, self.weight = x, weight / weight.sum()
        self.mean, self.centred_y = self.weight @ x, y - self.weight @ y
        spread = np.sqrt(self.weight @ (x - self.mean) ** 2)
        self.scale = np.where(np.ptp(x[weight > 0], axis=0), spread if standardise else 1, np.inf)
        self.z = np.sqrt(self.weight)[:, None] * (x - self.mean) / self.scale
        self.y = np.sqrt(self.weight) * self.centred_y
        self.ones = np.ones(x.shape[1])

    def problem(self, form):
        if form == "gram":
            return GramProblem(self.z.T @ self.z, self.z.T @ self.y, self.y @ self.y)
        x = np.array(self.x, order="F" if form == "fortran" else "C")
        x.flags.writeable = False
        x = sparse.csc_array(x) if "sparse" in form else x
        return ColumnProblem(x, self.mean, self.scale, self.weight, self.centred_y)

    def grid(self, ratio, count=20):
        return np.abs(self.z.T @ self.y).max() * np.geomspace(1, ratio, count)

    def gap(self, b, l1, l2):
        """Primal minus dual, with the ridge part as extra rows and free columns projected out."""
        z = np.vstack([self.z, np.diag(np.sqrt(l2))]) if l2.any() else self.z
        y = np.pad(self.y, (0, len(z) - len(self.y)))
        residual, free = y - z @ b, l1 == 0
        dual = residual - z[:, free] @ np.linalg.lstsq(z[:, free], residual)[0]
        dual /= (np.abs(z.T @ dual)[~free] / l1[~free]).max(initial=1)
        return (residual @ residual + 2 * l1 @ np.abs(b) - dual @ (2 * y - dual)) / (y @ y)


@pytest.fixture
def form(request, monkeypatch):
    if "iterative" in request.param:
        monkeypatch.setattr(screening, "most_factored", lambda _: 0)
    return request.param


every_form = pytest.mark.parametrize("form", FORMS, indirect=True)
exact_forms = pytest.mark.parametrize("form", EXACT_FORMS)


def correlated(rng, n, p, correlation=0.7):
    return np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(
        size=(n, 1)
    )


def dummies(rng, n, *sizes):
    return np.hstack([np.eye(size)[rng.permutation(n) % size] for size in sizes])


def make_case(kind, seed=0):
    rng = np.random.default_rng(seed)
    x = {
        "tall": lambda: correlated(rng, 100, 30),
        "saturating": lambda: correlated(rng, 30, 400),
        "nearly equal": lambda: correlated(rng, 60, 40, 0.9999),
        "duplicated": lambda: np.tile(correlated(rng, 50, 15), 3) * np.repeat([1, -2, 1], 15),
        "dummies": lambda: np.hstack([dummies(rng, 72, 2, 4, 7, 9), np.ones((72, 1))]),
        "tied": lambda: rng.integers(2, size=(12, 150)).astype(float),
        "small": lambda: correlated(rng, 40, 60) / 100,
        "fold": lambda: correlated(rng, 60, 300) * (rng.random((60, 300)) < 0.05),
    }[kind]()
    y = x[:, :8] @ rng.normal(size=8) + x.std() * rng.normal(size=len(x))
    weight = rng.random(60) * (np.arange(60) % 5 > 0) if kind == "fold" else None
    return Case(x, np.sign(y - np.median(y)) if kind == "tied" else y, weight, kind != "small")


KINDS = ["tall", "saturating", "nearly equal", "duplicated", "dummies", "tied", "small", "fold"]


def solve_and_check(case, form, penalties, factors=None, l1_weight=1.0, l2_weight=0.0, start=None):
    factors = case.ones if factors is None else factors
    path = lasso_path(case.problem(form), penalties, factors, l1_weight, l2_weight, start)
    coefs = path.coefs.toarray()
    # Huge coefficients that cancel, as on nearly equal columns, carry more rounding.
    cancelling = (np.abs(coefs) @ np.linalg.norm(case.z, axis=0)).max() > 30 * np.linalg.norm(
        case.y
    )
    assert path.gaps.max() <= (1e-10 if "iterative" in form or cancelling else 1e-12)
    assert path.coefs.data.all()
    for b, penalty in zip(coefs, penalties, strict=True):
        assert case.gap(b, penalty * l1_weight * factors, penalty * l2_weight * factors) <= 1e-10
    rss = ((case.y - coefs @ case.z.T) ** 2).sum(axis=1)
    np.testing.assert_allclose(path.rss, rss, rtol=0, atol=1e-12 * (case.y @ case.y))
    return path


@every_form
@pytest.mark.parametrize("kind", KINDS)
def test_lasso_is_optimal(kind, form):
    case = make_case(kind)
    path = solve_and_check(case, form, case.grid(1e-2 if "iterative" in form else 1e-5))
    assert path.df[0] == 0
    if form in EXACT_FORMS:
        ranks = [np.linalg.matrix_rank(case.z[:, b != 0], 1e-9) for b in path.coefs.toarray()[1:]]
        assert path.df[1:].tolist() == ranks


@every_form
@pytest.mark.parametrize("kind", KINDS)
def test_elastic_net_with_uneven_and_zero_factors_is_optimal(kind, form):
    case = make_case(kind, seed=1)
    factors = np.random.default_rng(0).uniform(0.5, 2, len(case.ones))
    factors[:6] = 0  # two whole sets of dummies, so collinear
    solve_and_check(case, form, case.grid(1e-2, 8), factors, 0.5, 0.3)


@every_form
def test_matches_least_angle_regression_at_its_knots(form):
    case = make_case("tall")
    knots, _, expected = lars_path(case.z, case.y, method="lasso")
    path = lasso_path(case.problem(form), knots * len(case.y), case.ones)
    np.testing.assert_allclose(path.coefs.toarray(), expected.T, rtol=0, atol=1e-8)


@every_form
def test_the_earlier_duplicate_wins_but_a_ridge_part_shares(form):
    case = make_case("duplicated")
    lasso = solve_and_check(case, form, case.grid(1e-3)).coefs.toarray()
    assert not lasso[:, 15:].any()
    net = solve_and_check(case, form, case.grid(1e-3), l2_weight=1.0).coefs.toarray()
    np.testing.assert_allclose(net[:, :15], -net[:, 15:30], rtol=0, atol=1e-8)


def test_forms_agree_where_the_solution_is_not_unique():
    case = make_case("dummies")
    gram, *others = (solve_and_check(case, form, case.grid(1e-4)) for form in EXACT_FORMS)
    for other in others:
        np.testing.assert_allclose(other.coefs.toarray(), gram.coefs.toarray(), atol=1e-10)


@every_form
@pytest.mark.parametrize("kind", ["tall", "saturating", "dummies", "duplicated"])
def test_no_penalty_is_least_squares(kind, form):
    case = make_case(kind)
    fitted = case.z @ np.linalg.lstsq(case.z, case.y, 1e-10)[0]
    for penalties in ([0.0], [0.1, 0.01, 0.0]):
        path = solve_and_check(case, form, np.array(penalties))
        atol = 1e-5 if "iterative" in form else 1e-10
        np.testing.assert_allclose(case.z @ path.coefs.toarray()[-1], fitted, rtol=0, atol=atol)


@every_form
def test_no_l1_part_is_ridge(form):
    case = make_case("saturating")
    path = lasso_path(case.problem(form), np.array([1.0, 0.1]), case.ones, 0.0, 1.0)
    expected = np.linalg.solve(case.z.T @ case.z + 0.1 * np.eye(400), case.z.T @ case.y)
    atol = 1e-5 if "iterative" in form else 1e-12
    np.testing.assert_allclose(path.coefs.toarray()[1], expected, rtol=0, atol=atol)


@exact_forms
def test_a_lone_small_penalty_recovers_a_noiseless_signal(form):
    rng = np.random.default_rng(0)
    x, truth = rng.normal(size=(256, 512)), np.pad(rng.choice([-1.0, 1.0], 40), (0, 472))
    path = solve_and_check(Case(x, x @ truth, standardise=False), form, np.array([4e-5]))
    np.testing.assert_allclose(path.coefs.toarray()[0], truth, atol=1e-3)


@exact_forms
def test_badly_scaled_columns_match_an_exact_solve_on_their_signs(form):
    rng = np.random.default_rng(0)
    x, sizes = correlated(rng, 80, 25), rng.permutation(np.geomspace(1e-6, 1e6, 25))
    case = Case(x * sizes, x.sum(axis=1) + rng.normal(size=80), standardise=False)
    penalties, unit = case.grid(1e-15, 30), case.z / sizes
    path = lasso_path(case.problem(form), penalties, case.ones)
    assert path.gaps.max() <= 1e-12
    assert path.df[-1] == 25
    for b, penalty in zip(path.coefs.toarray() * sizes, penalties):
        on, l1 = b != 0, penalty / sizes
        pull = unit[:, on].T @ case.y - (l1 * np.sign(b))[on]
        expected = np.linalg.solve(unit[:, on].T @ unit[:, on], pull)
        np.testing.assert_allclose(b[on], expected, rtol=0, atol=1e-11)
        assert (np.abs(unit.T @ (case.y - unit @ b)) <= l1 + 1e-12).all()


@every_form
@pytest.mark.parametrize("kind", ["saturating", "dummies"])
def test_any_start_reaches_the_optimum(kind, form):
    case = make_case(kind)
    start = np.random.default_rng(0).normal(size=len(case.ones))
    solve_and_check(case, form, case.grid(0.05)[-1:], start=start)


@exact_forms
def test_largest_penalty_is_where_the_first_penalised_column_enters(form):
    case = make_case("dummies")
    factors = np.r_[np.zeros(6), np.linspace(1, 2, 17)]
    largest = largest_penalty(case.problem(form), factors, 0.5)
    path = solve_and_check(case, form, largest * np.array([1, 1 - 1e-8]), factors, 0.5, 0.5)
    assert np.count_nonzero(path.coefs.toarray()[:, 6:], axis=1).tolist() == [0, 1]


@every_form
def test_a_start_that_spans_the_unpenalised_columns_gives_way_to_them(form):
    case = make_case("saturating")
    factors, start = np.r_[case.ones[3:], 0, 0, 0], np.r_[case.ones[3:], 0, 0, 0]
    solve_and_check(case, form, case.grid(0.05)[-1:], factors, start=start)


@exact_forms
def test_unpenalised_columns_equal_to_ten_digits_count_as_one(form):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 10)), rng.normal(size=50)
    case, single = Case(np.c_[x, x[:, 0].round(10)], y), Case(x, y)
    path = lasso_path(case.problem(form), single.grid(0.01), np.r_[0, np.ones(9), 0])
    expected = solve_and_check(single, form, single.grid(0.01), np.r_[0, np.ones(9)])
    assert path.gaps.max() <= 1e-12
    np.testing.assert_allclose(path.coefs.toarray()[:, :10], expected.coefs.toarray(), atol=1e-12)


@every_form
def test_nothing_to_explain_gives_zeros(form):
    case = Case(make_case("tall").x, np.zeros(100))
    assert largest_penalty(case.problem(form), case.ones, 1.0) == 0
    path = lasso_path(case.problem(form), np.array([1.0, 0.0]), case.ones)
    assert path.coefs.nnz == 0
    assert not path.gaps.any()


@pytest.mark.parametrize("l2", [0.0, 0.1])
def test_the_gap_bounds_the_excess_of_a_wrong_answer(l2):
    case = make_case("tall")
    best = lasso_path(case.problem("gram"), np.ones(1), case.ones, 0.1, l2).coefs.toarray()
    coefs = best * np.array([[1], [1 + 1e-4], [0.5], [0]])
    residuals = case.y - coefs @ case.z.T
    rss, total = (residuals**2).sum(axis=1), case.y @ case.y
    objective = rss / 2 + (0.1 * np.abs(coefs) + l2 * coefs**2 / 2).sum(axis=1)
    ones = case.ones
    gaps = duality_gaps(coefs, residuals @ case.z, rss, 0.1 * ones, l2 * ones, ones, total)
    assert (gaps >= (objective - objective[0]) / (total / 2)).all()


@every_form
def test_effective_df_is_the_trace_of_the_hat_matrix(form):
    case = make_case("fold")
    problem, penalties, factors = case.problem(form), case.grid(1e-2, 5), np.r_[0, case.ones[1:]]
    path = lasso_path(problem, penalties, factors, 0.2, 2.0)
    expected = []
    for b, penalty in zip(path.coefs.toarray(), penalties):
        gram = case.z[:, b != 0].T @ case.z[:, b != 0]
        ridge = np.diag(2 * penalty * factors[b != 0])
        expected.append(np.trace(np.linalg.solve(gram + ridge, gram)))
    df = effective_df(problem, path, penalties, factors, 2.0)
    np.testing.assert_allclose(df, expected, rtol=1e-6)


def test_effective_df_is_estimated_for_large_sparse_active_sets():
    rng = np.random.default_rng(0)
    x, y = sparse.random_array((2100, 2100), density=0.003, random_state=rng), rng.normal(size=2100)
    ones, weight = np.ones(2100), np.full(2100, 1 / 2100)
    problem = ColumnProblem((x + sparse.eye_array(2100)).tocsc(), 0 * ones, ones, weight, y)
    penalties = np.array([1e-3])
    path = lasso_path(problem, penalties, ones, 0.0, 1.0)
    gram = (problem.x.T @ problem.x).toarray() / 2100
    expected = 2100 - 1e-3 * np.trace(np.linalg.inv(gram + 1e-3 * np.eye(2100)))
    assert effective_df(problem, path, penalties, ones, 1.0)[0] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("step_cost", [1, 10_000], ids=["iterating pays", "iterating is slow"])
def test_a_sparse_elastic_net_equals_the_dense_one(step_cost, monkeypatch):
    monkeypatch.setattr(working_set, "STEP_COST", step_cost)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 900)) * (rng.random((400, 900)) < 0.03)
    case = Case(x, x[:, :50].sum(axis=1) + rng.normal(size=400))
    penalties = case.grid(1e-2, 6)
    expected = lasso_path(case.problem("dense"), penalties, case.ones, 0.01, 1.0)
    path = lasso_path(case.problem("sparse"), penalties, case.ones, 0.01, 1.0)
    assert np.diff(path.coefs.indptr).max() > screening.MOST_REFACTORED
    assert path.gaps.max() <= 1e-10
    np.testing.assert_allclose(path.coefs.toarray(), expected.coefs.toarray(), rtol=0, atol=1e-8)


def test_a_very_wide_sparse_path_stays_sparse():
    rng = np.random.default_rng(0)
    x = sparse.random_array((500, 200_000), density=0.01, format="csc", random_state=rng)
    y = x[:, :200] @ rng.normal(size=200) + 0.1 * rng.normal(size=500)
    mean, y = x.mean(axis=0), y - y.mean()
    spread = np.sqrt(x.power(2).mean(axis=0) - mean**2)
    scale = np.where(spread > 0, spread, np.inf)
    problem, ones = ColumnProblem(x, mean, scale, np.full(500, 1 / 500), y), np.ones(200_000)
    penalties = largest_penalty(problem, ones, 1.0) * np.geomspace(1, 0.01, 30)
    lasso_path(problem, penalties[:2], ones)  # compiling has its own needs
    tracemalloc.start()
    path = lasso_path(problem, penalties, ones)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # x takes 13 MB, and would take 800 MB if dense
    b = path.coefs[[-1]].toarray()[0]
    residual = y - x @ (b / scale) + mean @ (b / scale)
    gradient = residual @ x / scale / 500
    assert np.abs(gradient).max() <= penalties[-1] * (1 + 1e-10)
    np.testing.assert_allclose(gradient[b != 0], penalties[-1] * np.sign(b[b != 0]), rtol=1e-10)
