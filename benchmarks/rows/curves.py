"""Gaussian processes, and the searches for a degree and for a model."""

from functools import partial

import numpy as np

from benchmarks.checks import TEST_ERROR, relative_error
from benchmarks.contest import ONE_FIRST, Check, Contestant, Race, ours
from benchmarks.data import NOISE, SIGNAL, TEST_ROWS, curved, held_out, linear, named, shape

DEGREES = range(1, 13)


def betahat_exact(data, timed):
    """With a zero mean, as the peers have, since only then is the evidence the same function."""
    from betahat import GaussianProcess

    with timed:
        model = GaussianProcess(intercept=False).fit(data.X, data.y)
    return {"evidence": model.statistics()["log_evidence"]}


def scikit_learn_exact(data, timed):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern, WhiteKernel

    half = data.y.var() / 2
    kernel = half * Matern(np.ones(data.X.shape[1]), nu=2.5) + WhiteKernel(half)
    with timed:
        model = GaussianProcessRegressor(kernel).fit(data.X, data.y)
    return {"evidence": model.log_marginal_likelihood_value_}


def tinygp(data, timed):
    import jax
    from scipy.optimize import minimize
    from tinygp import GaussianProcess, kernels

    jax.config.update("jax_enable_x64", True)

    def loss(logs, X, y):
        values = jax.numpy.exp(logs)
        kernel = values[0] * kernels.Matern52(distance=kernels.L2Distance())
        return -GaussianProcess(kernel, X / values[2:], diag=values[1]).log_probability(y)

    start = np.log([data.y.var() / 2] * 2 + [1] * data.X.shape[1])
    step = jax.jit(jax.value_and_grad(loss)).lower(start, data.X, data.y).compile()
    with timed:
        best = minimize(step, start, (data.X, data.y), "L-BFGS-B", jac=True)
    return {"evidence": -best.fun}


def gpy(data, timed):
    import GPy

    half = data.y.var() / 2
    with timed:
        kernel = GPy.kern.Matern52(data.X.shape[1], variance=half, ARD=True)
        model = GPy.models.GPRegression(data.X, data.y[:, None], kernel, noise_var=half)
        model.optimize()
    return {"evidence": model.log_likelihood()}


def betahat_large(data, timed):
    from betahat import GaussianProcess

    with timed:
        model = GaussianProcess().fit(data.X, data.y)
    return {"predicted": model.predict(data.X_test)}


def gpboost(data, timed):
    from gpboost import GPModel

    with timed:
        model = GPModel(
            gp_coords=data.X,
            cov_function="matern_ard",
            cov_fct_shape=2.5,
            gp_approx="vecchia",
            num_neighbors=20,
            num_parallel_threads=data.threads,
        )
        model.fit(data.y)
    return {"predicted": model.predict(gp_coords_pred=data.X_test)["mu"]}


def polynomial(shrink):
    """Of degree 5, on an interval."""
    rng, n = np.random.default_rng(0), shape(10**5, 1, shrink)[0]
    X = rng.uniform(-1, 1, (n + TEST_ROWS, 1))
    signal = np.polynomial.chebyshev.chebval(X[:, 0], np.ones(6))
    signal *= SIGNAL / signal.std()
    return {"X": X[:n], "y": rng.normal(signal[:n], NOISE)} | held_out(rng, X[n:], signal[n:])


def betahat_degree(data, timed):
    import betahat as bh

    with timed:
        model = bh.fit("y ~ poly(x0, auto)", named(data.X) | {"y": data.y})
    return {"predicted": model.predict(named(data.X_test))}


def scikit_learn_degree(data, timed):
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    steps = make_pipeline(PolynomialFeatures(include_bias=False), LinearRegression())
    grid = {"polynomialfeatures__degree": DEGREES}
    search = GridSearchCV(steps, grid, scoring="neg_mean_squared_error", cv=10, n_jobs=data.threads)
    with timed:
        search.fit(data.X, data.y)
    return {"predicted": search.predict(data.X_test)}


def betahat_compare(data, timed):
    import betahat as bh

    table, models = named(data.X) | {"y": data.y}, [bh.LeastSquares(), bh.Ridge(), bh.Lasso()]
    with timed:
        result = bh.compare("y ~ .", table, models)
    return {"errors": result.table["error"][:3]}  # the mean, as a baseline, comes last


def scikit_learn_compare(data, timed):
    from sklearn.linear_model import LassoCV, LinearRegression, RidgeCV
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    tuned = [RidgeCV(np.geomspace(1e-3, 1e5, 100)), LassoCV(cv=10)]
    models = [LinearRegression(), *(make_pipeline(StandardScaler(), model) for model in tuned)]
    options = {"scoring": "neg_mean_squared_error", "cv": 10, "n_jobs": data.threads}
    with timed:
        return {"errors": [-cross_val_score(m, data.X, data.y, **options).mean() for m in models]}


def held_out_error(data, answer):
    """With this many rows, all three come close to the leave-one-out error of least squares."""
    Q = np.linalg.qr(np.insert(data.X, 0, 1, axis=1))[0]
    residuals = (data.y - Q @ (data.y @ Q)) / (1 - (Q**2).sum(axis=1))
    return relative_error(answer.errors, np.full(3, np.mean(residuals**2)))


ROWS = [
    Race(
        "gp-exact",
        "Gaussian process, 2,000 × 5, a length scale each",
        partial(curved, 2_000, 5),
        Check("minus log evidence", lambda _, answer: -answer.evidence, slack=0.01, style=".2f"),
        ours(betahat_exact),
        [
            Contestant("scikit-learn", "sklearn", scikit_learn_exact, 6, patience=40),
            Contestant("tinygp", "tinygp", tinygp, 6),
            Contestant("GPy", "gpy", gpy, 6, threads=ONE_FIRST),
        ],
    ),
    Race(
        "gp-large",
        "Gaussian process, 1e5 × 3",
        partial(curved, 10**5, 3),
        TEST_ERROR,
        ours(betahat_large),
        [Contestant("GPBoost, 20 neighbours", "gpboost", gpboost, 10)],
    ),
    Race(
        "poly-auto",
        "`poly(x, auto)`, 1e5 rows",
        polynomial,
        TEST_ERROR,
        ours(betahat_degree),
        [Contestant("scikit-learn, degrees 1 to 12", "sklearn", scikit_learn_degree, 10)],
    ),
    Race(
        "compare",
        "`compare` least squares, ridge and lasso, 20,000 × 50",
        partial(linear, 20_000, 50),
        Check("distance from leave-one-out", held_out_error, most=0.01, style=".2%"),
        ours(betahat_compare),
        [Contestant("scikit-learn", "sklearn", scikit_learn_compare, 10, "F")],
    ),
]
