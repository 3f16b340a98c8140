"""Logistic regression by maximum likelihood. The penalised paths are in lasso.py."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.checks import GRADIENT
from benchmarks.contest import ALL_FIRST, ONE_FIRST, Contestant, Race, ours
from benchmarks.data import coefficients, columns, linear, shape, with_factors
from benchmarks.rows.least_squares import NUMBERS, fit_glum

CALLS = 50


def multinomial(shrink):
    """The class with the highest signal plus Gumbel noise, of half the logistic variance."""
    rng = np.random.default_rng(0)
    X = columns(rng, *shape(10**5, 50, shrink))
    signals = X @ np.column_stack([coefficients(rng, X) for _ in range(10)]) / np.sqrt(2)
    return {"X": X, "label": (signals + rng.gumbel(size=signals.shape)).argmax(axis=1)}


def rare_events(shrink):
    """One row in 500 is an event, and the rows are sorted by class."""
    data = linear(10**6, 20, shrink)
    latent = data["X"] @ data["truth"] + np.random.default_rng(1).logistic(size=len(data["X"]))
    label = (latent > np.quantile(latent, 1 - 1 / 500)).astype(float)
    order = np.argsort(label, kind="stable")
    return {"X": data["X"][order], "label": label[order]}


def chances(data, coef, intercept):
    """Each row's class probabilities. One row of coefficients is the second class's."""
    from scipy.special import softmax

    odds = data.X @ np.atleast_2d(coef).T + intercept
    return {"chances": softmax(np.insert(odds, 0, 0, axis=1) if odds.shape[1] == 1 else odds, 1)}


def betahat(data, timed, calls=1):
    from betahat import Logistic

    with timed:
        for _ in range(calls):
            model = Logistic().fit(data.X, data.label)
            _ = model.covariance_
    return chances(data, model.coef_, model.intercept_)


def scikit_learn(data, timed, calls=1, library="sklearn"):
    LogisticRegression = import_module(f"{library}.linear_model").LogisticRegression

    with timed:
        for _ in range(calls):
            model = LogisticRegression(C=np.inf, max_iter=1000)
            model.fit(data.X, data.label)
    return chances(data, model.coef_, model.intercept_)


def statsmodels(data, timed, calls=1):
    from statsmodels.discrete.discrete_model import Logit, MNLogit

    X, model = np.insert(data.X, 0, 1, axis=1), MNLogit if data.label.max() > 1 else Logit
    with timed:
        for _ in range(calls):
            fit = model(data.label, X, check_rank=False).fit(disp=False)
            _ = fit.bse
    params = fit.params if model is Logit else np.insert(fit.params, 0, 0, axis=1)
    return chances(data, params[1:].T, params[0])


def betahat_formula(data, timed):
    import polars as pl

    import betahat as bh

    table = pl.read_parquet(data.table)
    with timed:
        model = bh.fit(f"label ~ {NUMBERS} + a + b", table)
        _ = model.covariance_
    return {"chances": model.predict_proba(table)}


def glum(data, timed):
    model, table = fit_glum(data, timed, "label", "binomial")
    chance = model.predict(table)
    return {"chances": np.column_stack([1 - chance, chance])}


def peers(sklearnex_target=None, target=None, calls=1, statsmodels_threads=ALL_FIRST):
    plain = partial(scikit_learn, calls=calls)
    intel = partial(plain, library="sklearnex")
    newton = partial(statsmodels, calls=calls)
    return [
        Contestant("sklearnex", "sklearnex", intel, sklearnex_target),
        Contestant("scikit-learn", "sklearn", plain, target, "CF", ONE_FIRST),
        Contestant("statsmodels", "sklearn", newton, target, "FC", statsmodels_threads),
    ]


ROWS = [
    Race(
        "logistic-tall",
        "Logistic, 5e5 × 100",
        partial(linear, 5 * 10**5, 100),
        GRADIENT,
        ours(betahat),
        peers(3, 3),
    ),
    Race(
        "logistic-classes",
        "Multinomial, 1e5 × 50, 10 classes",
        multinomial,
        GRADIENT,
        ours(betahat),
        peers(1, 4, statsmodels_threads=ONE_FIRST),
    ),
    Race(
        "logistic-rare",
        "Logistic, 1e6 × 20, 2,000 events, sorted by class",
        rare_events,
        GRADIENT,
        ours(betahat),
        peers()[:2],
    ),
    Race(
        "logistic-formula",
        "Logistic formula, 5e5 rows: 10 numbers, factors of 500 and 20 levels",
        partial(with_factors, 5 * 10**5),
        GRADIENT,
        ours(betahat_formula),
        [Contestant("glum", "glum", glum)],
    ),
    Race(
        "logistic-small",
        "Logistic, 200 × 5, per call",
        partial(linear, 200, 5),
        GRADIENT,
        ours(partial(betahat, calls=CALLS)),
        peers(calls=CALLS)[1:],
        calls=CALLS,
    ),
]
