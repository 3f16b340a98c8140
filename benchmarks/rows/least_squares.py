"""Least squares from arrays, from a formula, and as a whole process."""

import json
import subprocess
import sys
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from benchmarks.checks import SLOPES
from benchmarks.contest import CORES, Contestant, Race, ours
from benchmarks.data import frame, linear, names, terms, with_factors

CALLS = 200
NUMBERS = terms(10)
COMMAND = Path(sys.executable).with_name("betahat")
SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
fit = smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit()
print(fit.summary())
print(fit.params.tolist()[1:])
"""


def slopes(model, p):
    """betahat's estimates and standard errors for the first p numbers."""
    rows = model.coefficients().rows_by_key("term", named=True, unique=True)
    rows = [rows[name] for name in names(p)]
    return {"coef": [r["estimate"] for r in rows], "errors": [r["std_error"] for r in rows]}


def betahat(data, timed, calls=1):
    from betahat import LeastSquares

    with timed:
        for _ in range(calls):
            model = LeastSquares().fit(data.X, data.y)
            _ = model.covariance_
    return {"coef": model.coef_, "errors": model.coefficients()["std_error"][1:]}


def scikit_learn(data, timed, calls=1, library="sklearn"):
    LinearRegression = import_module(f"{library}.linear_model").LinearRegression

    with timed:
        for _ in range(calls):
            model = LinearRegression(n_jobs=data.threads).fit(data.X, data.y)
    return {"coef": model.coef_}


def statsmodels(data, timed, calls=1):
    import numpy as np
    from statsmodels.regression.linear_model import OLS

    X = np.insert(data.X, 0, 1, axis=1)
    with timed:
        for _ in range(calls):
            fit = OLS(data.y, X).fit()
            errors = fit.bse
    return {"coef": fit.params[1:], "errors": errors[1:]}


def betahat_formula(data, timed):
    import polars as pl

    import betahat as bh

    table = pl.read_parquet(data.table)
    with timed:
        model = bh.fit(f"y ~ {NUMBERS} + a + b", table)
        _ = model.covariance_
    return slopes(model, 10)


def fit_glum(data, timed, response, family):
    import pandas as pd
    from glum import GeneralizedLinearRegressor

    table, formula = pd.read_parquet(data.table), f"{response} ~ {NUMBERS} + a + b"
    with timed:
        model = GeneralizedLinearRegressor(family=family, formula=formula, drop_first=True)
        return model.fit(table), table


def glum(data, timed):
    model, _ = fit_glum(data, timed, "y", "normal")
    return {"coef": [model.coef_[model.feature_names_.index(name)] for name in names(10)]}


def pyfixest(data, timed):
    import pandas as pd
    from pyfixest import feols

    table = pd.read_parquet(data.table)
    with timed:
        fit = feols(f"y ~ {NUMBERS} | a + b", table, "iid", copy_data=False, store_data=False)
    return {"coef": fit.coef(), "errors": fit.se()}


def csv_file(n, shrink):
    data = linear(n, 10, shrink)
    return data | {"table.csv": frame(data["X"], y=data["y"]).write_csv}


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def betahat_command(data, timed):
    with timed:
        output(COMMAND, "fit", data.table, f"y ~ {NUMBERS}")
    return _at_full_precision(data.table)


@cache
def _at_full_precision(path):
    _, *rows = json.loads(output(COMMAND, "fit", path, f"y ~ {NUMBERS}", "--json"))["coefficients"]
    return {"coef": [r["estimate"] for r in rows], "errors": [r["std_error"] for r in rows]}


def pandas_script(data, timed):
    with timed:
        printed = output(sys.executable, "-c", SCRIPT, data.table, f"y ~ {NUMBERS}")
    return {"coef": json.loads(printed.splitlines()[-1])}


def start_up(command, data, timed):
    with timed:
        output(*command)
    return {}


def array_peers(target):
    return [
        Contestant("sklearnex", "sklearnex", partial(scikit_learn, library="sklearnex"), 1, "CF"),
        Contestant("scikit-learn", "sklearn", scikit_learn, target, "FC"),
        Contestant("statsmodels", "sklearn", statsmodels, target, "FC"),
    ]


def process(label, call, target):
    return Contestant(label, "sklearn", call, target, threads=(CORES,))


ROWS = [
    Race(
        "ols-tall",
        "Least squares, 1e6 × 100",
        partial(linear, 10**6, 100),
        SLOPES,
        ours(betahat),
        array_peers(20),
    ),
    Race(
        "ols-narrow",
        "Least squares, 5e6 × 10",
        partial(linear, 5 * 10**6, 10),
        SLOPES,
        ours(betahat),
        array_peers(10),
    ),
    Race(
        "ols-small",
        "Least squares, 200 × 5, per call",
        partial(linear, 200, 5),
        SLOPES,
        ours(partial(betahat, calls=CALLS)),
        [
            Contestant("statsmodels", "sklearn", partial(statsmodels, calls=CALLS), 1, "CF"),
            Contestant("scikit-learn", "sklearn", partial(scikit_learn, calls=CALLS), 2, "CF"),
        ],
        calls=CALLS,
    ),
    Race(
        "ols-formula",
        "Formula, 1e6 rows: 10 numbers, factors of 500 and 20 levels",
        partial(with_factors, 10**6),
        SLOPES,
        ours(betahat_formula),
        [Contestant("glum", "glum", glum, 2), Contestant("pyfixest", "pyfixest", pyfixest, 2)],
    ),
    Race(
        "process-csv",
        "Whole process: 200 MB CSV to a summary",
        partial(csv_file, 930_000),
        SLOPES,
        ours(betahat_command),
        [process("pandas and statsmodels", pandas_script, 5)],
    ),
    Race(
        "process-small",
        "Whole process: `betahat fit` on 300 rows",
        partial(csv_file, 300),
        SLOPES,
        ours(betahat_command),
        [process("pandas and statsmodels", pandas_script, 3)],
    ),
    Race(
        "process-help",
        "Whole process: `betahat --help`",
        lambda shrink: {},
        None,
        ours(partial(start_up, [COMMAND, "--help"])),
        [
            process(
                "importing statsmodels",
                partial(start_up, [sys.executable, "-c", "import statsmodels.api"]),
                10,
            )
        ],
    ),
]
