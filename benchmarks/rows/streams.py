"""Online learning, and Dask."""

from functools import cache, partial

import numpy as np

from benchmarks.checks import GRADIENT, SLOPES, excess_error
from benchmarks.contest import CORES, Check, Contestant, Race, ours
from benchmarks.data import TEST_ROWS, columns, held_out, linear
from benchmarks.rows.logistic import chances

CALLS = 2_000
CHUNKS = 4


def stream(n, shrink):
    data, rng = linear(n, 50, shrink), np.random.default_rng(1)
    X = columns(rng, TEST_ROWS, len(data["truth"]))
    return data | held_out(rng, X, X @ data["truth"])


def learn(model, data, timed, by_row):
    batches = list(zip(data.X[:, None], data.y[:, None])) if by_row else [(data.X, data.y)]
    with timed:
        for X, y in batches:
            model.partial_fit(X, y)
    return {"predicted": model.predict(data.X_test)}


def betahat(data, timed, by_row=False):
    from betahat import OnlineLinear

    return learn(OnlineLinear(), data, timed, by_row)


def sgd_regressor(data, timed, by_row=False):
    from sklearn.linear_model import SGDRegressor

    return learn(SGDRegressor(shuffle=False), data, timed, by_row)


def river(data, timed):
    from river.linear_model import LinearRegression
    from river.optim import SGD

    model = LinearRegression(SGD(0.002))  # its default rate is too high for fifty columns
    rows = [(dict(enumerate(x)), y) for x, y in zip(data.X.tolist(), data.y.tolist())]
    with timed:
        for x, y in rows:
            model.learn_one(x, y)
    return {"predicted": [model.predict_one(dict(enumerate(x))) for x in data.X_test.tolist()]}


@cache
def _cluster():
    from distributed import Client

    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def on_workers(data, response):
    """X and the response, already in the memory of two local workers."""
    if not hasattr(data, "spread"):
        import dask.array as da
        from distributed import wait

        def spread(values):
            parts = np.array_split(values, CHUNKS)
            futures = _cluster().scatter(parts, direct=True)
            chunks = [da.from_delayed(f, part.shape, float) for f, part in zip(futures, parts)]
            return da.concatenate(chunks).persist()

        data.spread = spread(data.X), spread(response)
        wait(data.spread)
    return data.spread


def fit_on_workers(model, data, timed, classes):
    X, y = on_workers(data, data.label if classes else data.y)
    with timed:
        model.fit(X, y)
    return chances(data, model.coef_, model.intercept_) if classes else {"coef": model.coef_}


def betahat_dask(data, timed, classes):
    import betahat as bh

    return fit_on_workers(bh.Logistic() if classes else bh.LeastSquares(), data, timed, classes)


def dask_ml(data, timed, classes):
    from dask_ml.linear_model import LinearRegression, LogisticRegression

    model = (LogisticRegression if classes else LinearRegression)(solver="newton")
    return fit_on_workers(model, data, timed, classes)


def dask(name, title, check, target, classes):
    peer = partial(dask_ml, classes=classes)
    return Race(
        name,
        f"Dask, two local workers, 1e6 × 50, {title}",
        partial(linear, 10**6, 50),
        check,
        ours(partial(betahat_dask, classes=classes)),
        [Contestant("dask-ml, Newton", "dask-ml", peer, target, threads=(CORES,))],
    )


ROWS = [
    Race(
        "online-batch",
        "Online, 1e6 × 50 in one call",
        partial(stream, 10**6),
        Check("excess test error", excess_error, slack=0, style=".2%"),
        ours(betahat),
        [Contestant("SGDRegressor", "sklearn", sgd_regressor, 1, threads=(1,))],
    ),
    Race(
        "online-row",
        "Online, a row of 50 a call",
        lambda shrink: stream(CALLS, shrink=1),
        Check("excess test error", excess_error, slack=0.05, style=".1%"),
        ours(partial(betahat, by_row=True)),
        [
            Contestant(
                "SGDRegressor", "sklearn", partial(sgd_regressor, by_row=True), 10, threads=(1,)
            ),
            Contestant("river", "sklearn", river, threads=(1,)),
        ],
        calls=CALLS,
    ),
    dask("dask-ols", "least squares", SLOPES, 5, classes=False),
    dask("dask-logistic", "logistic", GRADIENT, 2, classes=True),
]
