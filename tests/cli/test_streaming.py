"""`betahat stream`, on real pipes and with real signals."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import betahat as bh

FORMULA = "y ~ x + f"
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")


@pytest.fixture(scope="module")
def data():
    rng, row = np.random.default_rng(0), np.arange(3600)
    x, f = rng.normal(size=3600), np.array(["m", "z", "a"])[rng.integers(0, 2 + (row > 1500))]
    x[:1200] = x[:1200].round()  # decimals follow what looked like integers
    y = 2 * x + (f == "a") + rng.normal(size=3600)
    return pl.DataFrame({"y": y, "x": x, "f": f, "sick": np.where(y > 0, "yes", "no")})


def command(*arguments):
    return [sys.executable, "-m", "betahat", "stream", *map(str, arguments)]


def run(text, *arguments):
    return subprocess.run(command(*arguments), input=text, capture_output=True, text=True)


def start(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command(*arguments), bufsize=0, **pipes)


def wait_for(process, words):
    assert any(words.encode() in line for line in process.stderr)


def test_the_default_is_the_online_fit(data):
    done = run(data.write_csv(), "sick ~ x + f", "--json")
    found, expected = json.loads(done.stdout), bh.fit("sick ~ x + f", data, bh.OnlineLogistic())
    assert found["statistics"]["running_error"] == pytest.approx(
        expected.statistics()["running_error"], rel=1e-12
    )
    estimates = {row["term"]: row["estimate"] for row in found["coefficients"]}
    assert estimates == pytest.approx(dict(expected.coefficients()["term", "estimate"].rows()))
    assert "3,600 rows; running log loss" in done.stderr


def test_a_bad_row_keeps_all_before_it_and_resuming_ends_in_one_fit(data, tmp_path):
    header, *lines = data.write_csv().splitlines(keepends=True)
    path, options = tmp_path / "model", ["--model", "ridge", "--set", "cv=5"]
    for first, last, bad, message in [
        (0, 1100, "1,oops,m,no\n", "'oops' at line 1102"),
        (1100, 2200, "1,2\n", "line 1102 of standard input has 2 fields"),
        (2200, 3400, "1,inf,m,no\n", "data row 1,201"),
    ]:
        text = "".join([header, *lines[first:last], bad, *lines[last:]])
        done = run(text, FORMULA, *options, "--save", path, *["--resume", path] * bool(first))
        assert done.returncode == 2
        assert message in done.stderr
        assert f"up to data row {last - first:,}" in done.stderr
        assert bh.load(path).statistics()["rows"] == last
    done = run("".join([header, *lines[3400:]]), FORMULA, "--resume", path, "--save", path)
    assert "running mean squared error" in done.stderr
    expected = bh.fit(FORMULA, data, bh.Ridge(cv=5)).predict(data)
    np.testing.assert_allclose(bh.load(path).predict(data), expected, rtol=0, atol=1e-9)


def test_refusals(data, tmp_path):
    bh.fit(FORMULA, data).save(tmp_path / "model", updatable=True)
    for arguments, message in [
        (["y ~ x", "--resume", tmp_path / "model"], "keeps its formula, y ~ x + f"),
        ([FORMULA, "--resume", tmp_path / "model", "--model", "pcr"], "keeps its kind"),
        (["sick ~ x", "--model", "logistic"], "--model online"),
    ]:
        done = run(data.head(50).write_csv(), *arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_on_an_idle_pipe_saves_the_whole_lines(data, stop, tmp_path):
    with start(FORMULA, "--model", "ols", "--save", tmp_path / "model", "--every", 600) as process:
        process.stdin.write(data[:1000].write_csv().encode())
        wait_for(process, "1,000 rows")
        process.stdin.write(data[1000:1100].write_csv(include_header=False).encode() + b"1,2,m,n")
        time.sleep(0.3)
        process.send_signal(stop)
        assert process.wait(30) == 128 + stop
        assert b"1,100 rows used" in process.stdout.read()
    np.testing.assert_allclose(
        bh.load(tmp_path / "model").coef_, bh.fit(FORMULA, data[:1100]).coef_
    )


@posix
def test_a_kill_at_any_moment_leaves_a_checkpoint_of_the_rows_it_claims(data, tmp_path):
    header, *lines = data.write_csv().encode().splitlines(keepends=True)

    def feed(process):
        with suppress(BrokenPipeError):
            process.stdin.write(header)
            for at in range(10**9):
                process.stdin.write(b"".join(lines[at % 36 * 100 :][:100]))
                time.sleep(0.001)

    for attempt, delay in enumerate(np.random.default_rng(0).uniform(0, 0.3, 3)):
        path = tmp_path / f"model{attempt}"
        with start(FORMULA, "--model", "ols", "--save", path, "--every", 0) as process:
            (feeder := threading.Thread(target=feed, args=[process])).start()
            wait_for(process, "saved")
            time.sleep(delay)
            process.kill()
            feeder.join()
        rows = (model := bh.load(path)).statistics()["rows"]
        expected = bh.fit(FORMULA, data[np.arange(rows) % 3600])
        np.testing.assert_allclose(model.predict(data[:99]), expected.predict(data[:99]))
