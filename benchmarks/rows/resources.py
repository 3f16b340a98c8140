"""Memory, the growth of time with rows, and compiling."""

import os
import time
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.checks import relative_error
from benchmarks.contest import Ceiling, Check, ours
from benchmarks.data import (
    coefficients,
    columns,
    curved,
    frame,
    linear,
    responses,
    terms,
)
from benchmarks.rows.least_squares import COMMAND, NUMBERS, output

FILE_COLUMNS = 20
BATCH_ROWS = 100_000
# Gross faults only: the speed rows check these fits closely.
TRUTH = Check(
    "distance from the true slopes",
    lambda data, answer: relative_error(answer.coef.ravel(), data.truth),
    most=0.2,
    style=".1%",
)


def from_arrays(name, data, timed):
    import betahat as bh

    model, y = getattr(bh, name)(), data.label if name == "Logistic" else data.y
    with timed:
        model.fit(data.X, y)
    return {"coef": getattr(model, "coef_", []), "shape": data.X.shape}


def from_file(name, data, timed):
    import betahat as bh

    formula = f"{'label' if name == 'Logistic' else 'y'} ~ {terms(FILE_COLUMNS)}"
    with timed:
        model = bh.fit(formula, data.table, getattr(bh, name)())
    return {"coef": model.coef_}


def file_of(suffix, megabytes, shrink):
    """One file of about this size, written in batches."""
    import polars as pl
    from polars.io.plugins import register_io_source

    rng = np.random.default_rng(0)
    truth = coefficients(rng, columns(rng, BATCH_ROWS, FILE_COLUMNS))
    n = int(megabytes * 1e6 / shrink / (FILE_COLUMNS + 1) / {"csv": 19.8, "parquet": 8}[suffix])

    def batch(rows):
        X = columns(rng, rows, FILE_COLUMNS)
        return frame(X, **responses(rng, X @ truth))

    def batches(*_):
        return (batch(min(BATCH_ROWS, n - start)) for start in range(0, n, BATCH_ROWS))

    table = register_io_source(batches, schema=batch(1).schema)
    sink = pl.LazyFrame.sink_csv if suffix == "csv" else pl.LazyFrame.sink_parquet
    return {f"table.{suffix}": partial(sink, table), "truth": truth}


def first_call_table(shrink):
    data = linear(500, 10, 1)
    classes = np.array(list("abc"))[np.digitize(data["y"], [-2, 2])]
    table = frame(data["X"], y=data["y"], label=data["label"], kind=classes)
    return {"table.csv": table.write_csv}


def first_call(response, options, data, timed):
    """The command's time with an empty Numba cache, less its time with the cache filled."""
    command = [COMMAND, "fit", data.table, f"{response} ~ {NUMBERS}", "--model", *options.split()]
    with TemporaryDirectory() as cache, timed:
        os.environ["NUMBA_CACHE_DIR"] = cache
        cold = _seconds(command)
        compiled = any(files for _, _, files in os.walk(cache))
        return {"compiling": max(cold - _seconds(command), 0) if compiled else 0}


def _seconds(command):
    start = time.perf_counter()
    output(*command)
    return time.perf_counter() - start


def models(fit, *names):
    return [ours(partial(fit, name), f"`{name}`") for name in names]


def file_growth(suffix, title):
    return Ceiling(
        f"memory-{suffix}",
        f"Peak memory, {title} of 1 GB over that for 100 MB",
        [partial(file_of, suffix, 100), partial(file_of, suffix, 1_000)],
        TRUTH,
        models(from_file, "LeastSquares"),
        lambda small, large: large.answer.peak_bytes / small.answer.peak_bytes,
        1.5,
        "×",
    )


FIRST_CALLS = {
    "y": ["ols", "ridge", "lasso", "subset", "pcr", "bayes", "gp", "online"],
    "label": ["logistic", "logistic --set penalty=auto --set l1_ratio=1"],
    "kind": ["logistic"],
}
ON_CLASSES = {"y": "", "label": ", two classes", "kind": ", three classes"}

ROWS = [
    Ceiling(
        "memory-tall",
        "Memory added to 1e6 × 50, over the size of X",
        [partial(linear, 10**6, 50)],
        TRUTH,
        models(from_arrays, "LeastSquares", "Ridge", "Lasso", "Logistic"),
        lambda run: run.answer.added_bytes / (8 * run.answer.shape.prod()),
        0.25,
        "×",
    ),
    file_growth("csv", "a CSV file"),
    file_growth("parquet", "a Parquet file"),
    Ceiling(
        "memory-4gb",
        "Peak memory, a Parquet file of 4 GB",
        [partial(file_of, "parquet", 4_000)],
        TRUTH,
        models(from_file, "LeastSquares", "Lasso", "Logistic"),
        lambda run: run.answer.peak_bytes / 1e6,
        600,
        " MB",
        optional=True,
    ),
    Ceiling(
        "memory-gp",
        "Memory added to 2,000 × 5, in n × n arrays",
        [partial(curved, 2_000, 5)],
        None,
        models(from_arrays, "GaussianProcess"),
        lambda run: run.answer.added_bytes / (8 * run.answer.shape[0] ** 2),
        4,
        "",
    ),
    Ceiling(
        "growth",
        "Time for 2e6 × 20 over that for 2e5 × 20",
        [partial(linear, 2 * 10**5, 20), partial(linear, 2 * 10**6, 20)],
        TRUTH,
        models(from_arrays, "LeastSquares", "Lasso", "Logistic"),
        lambda small, large: large.seconds / small.seconds,
        12,  # ten, and a margin for noise and for the smaller table staying in the cache
        "×",
        repeat=True,
    ),
    Ceiling(
        "first-call",
        "Compiling, on the first `betahat fit` of 500 × 10",
        [first_call_table],
        None,
        [
            ours(partial(first_call, response, options), f"`{options}`{ON_CLASSES[response]}")
            for response, all_options in FIRST_CALLS.items()
            for options in all_options
        ],
        lambda run: run.answer.compiling,
        8,
        " s",
        warm_up=False,
    ),
]
