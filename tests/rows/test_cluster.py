"""Dask, on a real cluster of two worker processes: the answer is always that from memory."""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import sparse

import betahat as bh
from betahat.rows import cluster as on_dask
from betahat.rows import dask_arrays
from betahat.rows.files import batches
from betahat.rows.tables import Wanted, open_table
from betahat.solvers.likelihood import maximum
from betahat.solvers.likelihood.penalised import scaled

N = 600
CUTS = (0, 0, 7, 250, 250, 251, 590, N, N)  # uneven, with empty parts first, between and last
CHUNKS = tuple(np.diff(CUTS).tolist())
TERMS = "a + log(b) + poly(time, 2) + region"


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client
        time.sleep(0.2)  # futures are released in the background
        gc.collect()  # closes the clients that files opened, before their scheduler goes


@pytest.fixture(autouse=True)
def client(cluster):
    # Not scheduler=cluster: the configuration is pickled when a killed worker is restarted.
    with cluster.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "a": rng.normal(size=N),
            "b": rng.lognormal(size=N) * 1e4,
            "time": 1.7e9 + 60.0 * np.arange(N),
            "region": rng.choice(["north", "south", "west"], N),
            "site": rng.choice(list("abcdefghijklmnop"), N),
            "w": rng.uniform(0.5, 2, N) * (rng.random(N) > 0.05),
        }
    )
    data.loc[300:339, "region"] = "east"  # in one partition only, and the reference level
    signal_ = data.a + 0.5 * np.log(data.b / 1e4) + (data.region == "west")
    data["y"] = 10 + signal_ + rng.normal(size=N)
    data["sold"] = np.where(signal_ + rng.logistic(size=N) > 0, "yes", "no")
    data["grade"] = np.array(["low", "mid", "top"])[
        np.digitize(signal_ + 2 * rng.logistic(size=N), [-1, 1])
    ]
    data.loc[[3, 250, 400], "a"] = np.nan  # which empties the partition of one row
    return data


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N, 4)) * [1, 1e4, 1, 1] + [0, 0, 1e6, 0]
    return X, X[:, 0] + 1e-4 * X[:, 1] + rng.normal(size=N)


def cut(data, cuts=CUTS):
    return dd.from_map(lambda ends: data.iloc[slice(*ends)], list(pairwise(cuts)), meta=data[:0])


def assert_same(found, wanted):
    first, second = found.coefficients(), wanted.coefficients()
    assert first["term"].to_list() == second["term"].to_list()
    for column in ("estimate", "std_error"):
        assert_allclose(first[column].to_numpy(), second[column].to_numpy(), rtol=1e-9)
    figures = [model.statistics() | {"optimality": 0} for model in (found, wanted)]
    assert figures[0] == pytest.approx(figures[1], rel=1e-9)
    assert [note.code for note in found.notes_] == [note.code for note in wanted.notes_]


MODELS = {
    "ols": ("y", lambda: bh.LeastSquares(), {}),
    "robust": ("y", lambda: bh.LeastSquares(errors="HC3"), {"weights": "w"}),
    "clustered": ("y", lambda: bh.LeastSquares(), {"groups": "site", "missing": "fill"}),
    "ridge": ("y", lambda: bh.Ridge(), {}),
    "lasso": ("y", lambda: bh.Lasso(), {"weights": "w"}),
    "subset": ("y", lambda: bh.BestSubset(), {"groups": "site"}),
    "pcr": ("y", lambda: bh.PCR(), {}),
    "bayes": ("y", lambda: bh.BayesianLinear(), {}),
    "logistic": ("sold", lambda: bh.Logistic(), {"groups": "site"}),
    "multinomial": ("grade", lambda: bh.Logistic(), {}),
    "penalised": ("sold", lambda: bh.Logistic(penalty=[0.04, 0.03], l1_ratio=1, cv=2), {}),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_frame_gives_the_fit_from_memory(frame, name, monkeypatch):
    # Logistic regression would otherwise gather so few rows, and make no pass on the cluster.
    monkeypatch.setattr(maximum, "_sample_size", lambda *_: 200)
    monkeypatch.setattr(scaled, "HELD_CELLS", 0)
    response, model, keywords = MODELS[name]
    formula = f"{response} ~ {TERMS}"
    wanted = bh.fit(formula, frame, model(), **keywords)
    cuts = CUTS if response == "y" else (0, 250, 250, N)  # fewer tasks, for the many passes
    assert_same(bh.fit(formula, cut(frame, cuts), model(), **keywords), wanted)


def unknown(X):
    chunked = da.from_array(np.vstack([X, X[:50]]), (130, 3))
    return chunked[da.arange(N + 50, chunks=130) < N]


LAYOUTS = {
    "one chunk": lambda X, y: (da.from_array(X, -1), y),
    "uneven and empty": lambda X, y: (da.from_array(X, (CHUNKS, -1)), da.from_array(y, 170)),
    "by column": lambda X, y: (da.from_array(X, (CHUNKS, (1, 3))), da.from_array(y, (CHUNKS,))),
    "a deep tree": lambda X, y: (da.from_array(X, (35, -1)), list(y)),
    "persisted": lambda X, y: (cut(pd.DataFrame(X)).persist(), da.from_array(y, 170).persist()),
    "unknown": lambda X, y: (unknown(X), cut(pd.DataFrame({"y": y})).y.values),
    "frame": lambda X, y: (cut(pd.DataFrame(X)), dd.from_pandas(pd.Series(y), 2)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_folds_and_fit_do_not_depend_on_the_chunks(arrays, layout):
    found, wanted = bh.Lasso().fit(*LAYOUTS[layout](*arrays)), bh.Lasso().fit(*arrays)
    assert_same(found, wanted)
    assert_allclose(found.path_.scores, wanted.path_.scores, rtol=1e-9)


def test_blocks_that_are_kept_never_share_memory(monkeypatch):
    X = np.random.default_rng(2).normal(size=(40, 300)).astype(np.float32)
    monkeypatch.setattr(dask_arrays, "rows_per_block", lambda *_: 3)
    with dask.config.set(scheduler="sync"):
        for model in (bh.Ridge(0.1), bh.LeastSquares()):  # rows gathered, then rows summed
            found = model.fit(da.from_array(X), X[:, -1] ** 2).coef_
            assert_allclose(found, model.fit(X, X[:, -1] ** 2).coef_, rtol=1e-9)
            X = X[:, :5]


def test_sparse_chunks_and_several_responses(arrays):
    X, y = np.where(arrays[0] > 0, arrays[0], 0), np.column_stack([arrays[1], arrays[1] ** 2])
    chunked = da.from_array(X, (250, -1)).map_blocks(sparse.csr_matrix)
    found = bh.LeastSquares().fit(chunked, da.from_array(y, (170, 1)))
    assert_allclose(found.coef_, bh.LeastSquares().fit(X, y).coef_, rtol=1e-9)


@pytest.mark.parametrize("place", [np.asarray, lambda values: da.from_array(values, 170)])
def test_weights_counts_and_groups_may_be_anywhere(arrays, frame, place):
    X, y = arrays
    roles = {
        "sample_weight": frame.w.to_numpy(),
        "counts": np.arange(N) % 3,
        "groups": frame.site.to_numpy(str),
    }
    placed = {name: place(values) for name, values in roles.items()}
    found = bh.LeastSquares().fit(da.from_array(X, (CHUNKS, -1)), y, **placed)
    assert_same(found, bh.LeastSquares().fit(X, y, **roles))


def test_classes_on_dask_keep_their_declared_order(arrays, frame):
    X, grade = arrays[0], frame.grade.astype(pd.CategoricalDtype(["top", "none", "mid", "low"]))
    chunked, labels = da.from_array(X, (250, -1)), cut(grade.to_frame()).grade
    found, wanted = bh.Logistic().fit(chunked, labels), bh.Logistic().fit(X, grade)
    assert found.classes_.tolist() == ["top", "mid", "low"]
    assert_same(found, wanted)
    assert found.score(chunked, labels) == pytest.approx(wanted.score(X, grade))
    assert found.predict(chunked).compute().tolist() == wanted.predict(X).tolist()


def test_logistic_on_a_persisted_array(monkeypatch):
    monkeypatch.setattr(maximum, "_sample_size", lambda *_: 300)
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1000, 32))
    y = X[:, 0] + rng.logistic(size=1000) > 0
    found = bh.Logistic().fit(da.from_array(X, (500, -1)).persist(), y)
    assert_same(found, bh.Logistic().fit(X, y))


def test_categories_learnt_by_each_partition_are_sorted(frame):
    found = bh.fit("y ~ region", cut(frame).astype({"region": "category"}))
    assert_same(found, bh.fit("y ~ region", frame))


def test_predictions_are_lazy_and_keep_missing_rows(frame):
    model = bh.fit(f"log(y) ~ {TERMS}", frame)
    lazy = [model.predict(cut(frame)), *model.predict_interval(cut(frame))]
    assert all(isinstance(values, da.Array) for values in lazy)
    assert_allclose(dask.compute(*lazy), [model.predict(frame), *model.predict_interval(frame)])
    assert_allclose(model.diagnostics(cut(frame)).to_numpy(), model.diagnostics(frame).to_numpy())
    assert model.predict(cut(frame, (0, 0))).compute().shape == (0,)


def test_lazy_classes_leave_room_for_a_missing_row(frame):
    data = frame.assign(sold=(frame.sold == "yes").astype(int), a=frame.a.fillna({3: 0}))
    model = bh.fit("sold ~ a", data)
    assert_allclose(model.predict(cut(data)).compute(), model.predict(data))
    assert_allclose(model.predict_proba(cut(data)).compute(), model.predict_proba(data))


def test_lazy_predictions_keep_persisted_data_alive(arrays):
    model = bh.Ridge().fit(*arrays)
    predictions = model.predict(da.from_array(arrays[0], (250, -1)).persist())
    gc.collect()
    assert_allclose(predictions.compute(), model.predict(arrays[0]))


def test_predicting_an_array_computes_nothing(arrays):
    def never(block):
        raise ZeroDivisionError

    unreadable = da.from_array(arrays[0], (250, -1)).map_blocks(never, meta=arrays[0][:0])
    predictions = bh.Ridge().fit(*arrays).predict(unreadable)
    assert predictions.chunks == ((250, 250, 100),)
    with pytest.raises(ZeroDivisionError):
        predictions.compute()


def test_without_a_cluster_dask_uses_its_threads(frame):
    with dask.config.set(scheduler=None):
        found = bh.fit(f"y ~ {TERMS}", cut(frame), groups="site")
    assert_same(found, bh.fit(f"y ~ {TERMS}", frame, groups="site"))


def test_a_large_function_is_sent_once(arrays, monkeypatch):
    monkeypatch.setattr(on_dask, "_SHARED_BYTES", 0)
    X, y = arrays
    assert_same(bh.Ridge().fit(da.from_array(X, (250, -1)), y), bh.Ridge().fit(X, y))


def with_cell(values, value):
    changed = np.array(values, float)
    changed[(412, 1)[: changed.ndim]] = value
    return da.from_array(changed, 170)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"X": with_cell(X, np.nan)}, "column 'x1' is NaN in row 412"),
        (lambda X, y: {"y": with_cell(y, np.inf)}, r"y is infinite \(inf\) in row 412"),
        (lambda X, y: {"counts": with_cell(np.ones(N), -1)}, "counts can't be negative.* row 412"),
        (lambda X, y: {"counts": with_cell(0 * y, 0.5)}, "whole numbers.* row 412"),
        (lambda X, y: {"groups": with_cell(y, np.nan)}, "groups is missing .* row 412"),
        (lambda X, y: {"sample_weight": 0}, "every weight or count is zero"),
        (lambda X, y: {"y": da.from_array(y[1:])}, r"600 rows, but y has shape \(599,\)"),
        (lambda X, y: {"X": da.from_array(y)}, "X must have rows and columns"),
        (lambda X, y: {"X": da.empty((0, 4)), "y": y[:0]}, "0 sample"),
        (lambda X, y: {"order": np.arange(N)}, "order can't be used on Dask"),
    ],
)
def test_bad_arrays_are_named(arrays, change, message):
    given = {"X": da.from_array(arrays[0], (250, -1)), "y": arrays[1]} | change(*arrays)
    with pytest.raises(bh.BetahatError, match=message):
        bh.LeastSquares().fit(**given)


def test_bad_frames_are_named(frame):
    with pytest.raises(bh.BetahatError, match="order can't be used on Dask"):
        bh.fit("y ~ a", cut(frame), order="time")
    with pytest.raises(bh.BetahatError, match="did you mean 'region'"):
        bh.fit("y ~ regoin", cut(frame))
    with pytest.raises(bh.BetahatError, match="needs named columns"):
        bh.fit("y ~ a", da.ones((5, 2)))


def test_a_model_that_needs_every_row_refuses_what_will_not_fit(monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: 10**4)  # a machine of 100 MB
    with pytest.raises(bh.BetahatError, match=r"needs all 1,000 rows × 10,000 columns in memory"):
        bh.Lasso().fit(da.ones((1000, 10_000), chunks=(10, -1)), np.arange(1000.0))


@pytest.fixture
def parquet(frame, tmp_path):
    for number, ends in enumerate(pairwise(CUTS)):
        frame.iloc[slice(*ends)].to_parquet(tmp_path / f"{number}.parquet", index=False)
    return str(tmp_path / "*.parquet")


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_the_command_line_sends_files_to_a_scheduler(client, frame, parquet):
    before, formula = tasks_done(client), f"y ~ {TERMS}"
    command = ["fit", parquet, formula, "--json", "--scheduler", client.scheduler.address]
    done = subprocess.run([sys.executable, "-m", "betahat", *command], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    estimates = [row["estimate"] for row in json.loads(done.stdout)["coefficients"]]
    assert_allclose(estimates, bh.fit(formula, frame).coefficients()["estimate"], rtol=1e-9)
    assert tasks_done(client) >= before + 10


def test_a_text_file_runs_on_a_scheduler(client, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1000)
    for number, ends in enumerate(pairwise((0, 200, 400, N))):
        frame.iloc[slice(*ends)].to_csv(tmp_path / f"{number}.csv", index=False)
    before, table = (
        tasks_done(client),
        bh.table(tmp_path / "*.csv", scheduler=client.scheduler.address),
    )
    found = bh.fit(f"y ~ {TERMS}", table, bh.Lasso())
    assert tasks_done(client) > before
    assert_same(found, bh.fit(f"y ~ {TERMS}", frame, bh.Lasso()))
    assert_allclose(found.predict(table), found.predict(frame))
    with pytest.raises(bh.BetahatError, match="order can't be used on Dask"):
        bh.fit("y ~ a", table, order="time")


def test_files_that_workers_cannot_see_are_explained(client, parquet, tmp_path):
    opened = open_table(bh.table(parquet, scheduler=client.scheduler.address), Wanted(("y", "a")))
    (tmp_path / "2.parquet").unlink()
    with pytest.raises(bh.BetahatError, match="every worker needs Parquet files at the same path"):
        bh.fit("y ~ a", opened)


def test_a_warning_on_a_worker_reaches_the_user(client, frame):
    with pytest.warns(bh.BetahatWarning):
        model = bh.fit("y ~ b + twice", frame.assign(twice=2 * frame.b))
    with pytest.warns(bh.BetahatWarning, match="departs from the dependency"):
        model.predict(cut(frame.assign(twice=1.0), (0, N))).compute()
        client.get_events("warn")  # a round trip, which the warning precedes


def test_killing_a_worker_in_mid_fit_changes_nothing(client, arrays, tmp_path):
    X, y = arrays
    fuse, test_process = tmp_path / "fuse", os.getpid()

    def fatal_once(block, block_id=None):
        if block_id[0] == 9 and os.getpid() != test_process and fuse.exists():
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    chunked = da.from_array(X, (30, -1)).map_blocks(fatal_once, meta=X[:0])
    wanted = bh.Lasso().fit(chunked, y)
    fuse.touch()
    found = bh.Lasso().fit(chunked, y)
    client.wait_for_workers(2, timeout=60)  # closing a cluster in mid-restart can hang
    assert not fuse.exists()
    assert np.array_equal(found.coef_, wanted.coef_)
    assert np.array_equal(found.path_.scores, wanted.path_.scores)
