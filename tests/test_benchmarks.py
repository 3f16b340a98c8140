"""The harness must not call a wrong answer right, or a missed target met."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import lasso_path

from benchmarks import checks, table
from benchmarks.__main__ import PAGE, chosen
from benchmarks.contest import Check, Contestant, Outcome, Race, ours
from benchmarks.data import standardised, with_factors
from benchmarks.runner import watch
from benchmarks.worker import Timer

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks run on Linux")


@pytest.fixture
def data():
    return SimpleNamespace(**standardised(100, 8, shrink=1))


def test_slopes_are_checked_against_least_squares_with_factors():
    data = SimpleNamespace(**with_factors(40_000, shrink=100))
    indicators = [np.eye(codes.max() + 1)[codes, 1:] for codes in (data.a, data.b)]
    fit = sm.OLS(data.y, np.column_stack([data.X, *indicators, np.ones(len(data.y))])).fit()
    right = SimpleNamespace(coef=fit.params[:10], errors=fit.bse[:10])
    assert checks.slope_error(data, right) < 1e-12
    right.errors = right.errors * 1.001
    assert checks.slope_error(data, right) == pytest.approx(0.001)


def test_lasso_gap_is_zero_at_the_optimum_and_bounds_the_excess_elsewhere(data):
    penalties = np.array([0.5, 0.05])
    best = lasso_path(data.X, data.y, alphas=penalties, tol=1e-15, max_iter=10**5)[1].T

    def objective(coefs):
        return np.var(data.y - coefs @ data.X.T, axis=1) / 2 + penalties * abs(coefs).sum(axis=1)

    excess = (objective(best * 1.01) - objective(best)).max() / (data.y.var() / 2)
    assert checks.lasso_gap(data.X, data.y + 7, penalties, best) < 1e-12
    assert checks.lasso_gap(data.X, data.y, penalties, best * 1.01) >= excess > 1e-6
    assert checks.lasso_gap(data.X, data.y, penalties, best[:1]) == np.inf


def test_logistic_gap_is_zero_at_the_optimum_and_bounds_the_excess_elsewhere(data):
    X, y, penalty = data.X, data.label, 0.03

    def objective(point):  # the intercept, then the positive and the negative parts of the slopes
        odds = point[0] + X @ (point[1:9] - point[9:])
        errors = (expit(odds) - y) / len(y)
        value = np.mean(np.logaddexp(0, odds) - y * odds) + penalty * point[1:].sum()
        return value, np.r_[errors.sum(), errors @ X + penalty, penalty - errors @ X]

    def gap(point):
        coefs = (point[1:9] - point[9:])[None]
        return checks.logistic_gap(X, y, np.array([penalty]), coefs, point[:1])

    bounds = [(None, None)] + [(0, None)] * 16
    best = minimize(objective, np.zeros(17), jac=True, bounds=bounds, tol=1e-16).x
    assert gap(best) < 1e-7
    for wrong in (best * 1.05, best + np.eye(17)[0] / 10):
        assert gap(wrong) >= objective(wrong)[0] - objective(best)[0] > 1e-5


def cells(own, peer, check=None):
    check = check or Check("gap", max, most=1e-10)
    row = Race("name", "Work", dict, check, ours(max), [Contestant("peer", "R", "f", target=2)])
    return table.race_lines(row, [own, peer])[0][3:7]


@pytest.mark.parametrize(
    ("measured", "peer", "expected"),
    [
        (0, Outcome("done", 1.0), ["1.00 s", "2.00×", "2×", "met"]),
        (0, Outcome("done", 0.05), ["50.0 ms", "0.10×", "2×", "**missed**"]),
        (0, Outcome("stopped", 60), ["> 60.0 s", "> 120×", "2×", "met"]),
        (0, Outcome("stopped", 0.9), ["> 0.90 s", "> 1.80×", "2×", "not shown"]),
        (0, Outcome("missing"), ["missing", "", "2×", "not shown"]),
        (1e-9, Outcome("done", 9), ["9.00 s", "18.0×", "2×", "**wrong answer**"]),
        (np.nan, Outcome("done", 9), ["9.00 s", "18.0×", "2×", "**wrong answer**"]),
    ],
)
def test_a_line_gives_the_ratio_and_the_result(measured, peer, expected):
    assert cells(Outcome("done", 0.5, measured=measured), peer) == expected


def test_a_failed_run_meets_nothing():
    assert cells(Outcome("failed"), Outcome("done", 9))[-1] == "**failed**"


def test_an_answer_judged_by_a_peer_needs_that_peer_to_finish():
    own, check = Outcome("done", 0.5, measured=5.0), Check("error", max, slack=0.1)
    assert cells(own, Outcome("done", 9, measured=4.95), check)[-1] == "met"
    assert cells(own, Outcome("done", 9, measured=4.8), check)[-1] == "**wrong answer**"
    assert cells(own, Outcome("stopped", 9), check)[-1] == "unchecked"


def test_results_replace_only_what_lies_between_the_markers():
    page = PAGE.read_text()
    before, after = page.split(table.START)[0], page.split(table.END)[1]
    written = table.replace_results(table.replace_results(page, "old"), "new")
    assert written == f"{before}{table.START}\n\nnew\n\n{table.END}{after}"


def test_an_optional_row_runs_only_when_named():
    assert "memory-4gb" not in [row.name for row in chosen(["memory*"])]
    assert [row.name for row in chosen(["memory-4gb"])] == ["memory-4gb"]


@on_linux
def test_memory_counts_what_the_call_held_and_nothing_before_it():
    np.ones(20_000_000).sum()
    with (timer := Timer()):
        np.ones(8_000_000).sum()
    assert timer.memory["added_bytes"] == pytest.approx(64e6, rel=0.1)


@on_linux
def test_a_call_past_its_limit_is_stopped_and_earlier_times_are_kept():
    script = "import time; print('start', 0.25, 'start', sep='\\n', flush=True); time.sleep(60)"
    process = subprocess.Popen(
        [sys.executable, "-c", script], bufsize=0, stdout=subprocess.PIPE, process_group=0
    )
    assert watch(process, limit=0.3) == ([0.25], True)
    assert process.returncode < 0
