"""Ridge, best subset and principal components."""

from functools import partial

import numpy as np

from benchmarks.checks import once, relative_error
from benchmarks.contest import Check, Contestant, Race, ours
from benchmarks.data import standardised

PENALTIES = np.geomspace(1e3, 1e-4, 100)


def betahat_ridge(data, timed):
    from betahat import Ridge

    with timed:
        model = Ridge(penalty=PENALTIES.tolist()).fit(data.X, data.y)
    return {"coef": model.coef_, "penalty": model.penalty_}


def scikit_learn_ridge(data, timed):
    from sklearn.linear_model import RidgeCV

    with timed:
        model = RidgeCV(alphas=len(data.y) * PENALTIES).fit(data.X, data.y)
    return {"coef": model.coef_, "penalty": model.alpha_ / len(data.y)}


def ridge_path(data):
    """Each penalty's coefficients and leave-one-out error, for centred data.

    With X = Z V' and Z'Z = diag(d), the hat matrix is 1/n + Z diag(1 / (d + nλ)) Z'.
    """
    X, y, (n, p) = data.X, data.y, data.X.shape
    d, vectors = np.linalg.eigh(X.T @ X if p < n else X @ X.T)
    Z = X @ vectors if p < n else vectors * np.sqrt(d.clip(0))
    inverse = 1 / (d[:, None] + n * PENALTIES)
    residuals = y[:, None] - Z @ (inverse * (y @ Z)[:, None])
    errors = np.mean((residuals / (1 - 1 / n - Z**2 @ inverse)) ** 2, axis=0)
    if p < n:
        return (vectors @ (inverse * (y @ Z)[:, None])).T, errors
    return (vectors @ (inverse * (y @ vectors)[:, None])).T @ X, errors


def ridge_error(data, answer):
    """Is the chosen penalty the best one, and are these its coefficients?"""
    coefs, errors = once(data, ridge_path)
    chosen = np.abs(PENALTIES - answer.penalty).argmin()
    return np.max([relative_error(answer.coef, coefs[chosen]), errors[chosen] / errors.min() - 1])


def betahat_subset(data, timed):
    from betahat import BestSubset

    with timed:
        model = BestSubset(choose="bic").fit(data.X, data.y)
    return {"included": model.path_.coefs != 0}


def subsets_rss(data, answer):
    """The RSS summed over sizes, as a share of the total. Only the best subsets minimise it."""
    subsets = [included for included in answer.included.astype(bool) if included.any()]
    if sorted(map(sum, subsets)) != list(range(1, data.X.shape[1] + 1)):
        return np.inf
    rss = sum(np.linalg.lstsq(data.X[:, included], data.y)[1][0] for included in subsets)
    return rss / (data.y @ data.y)


def betahat_pcr(data, timed):
    from betahat import PCR

    with timed:
        model = PCR().fit(data.X, data.y)
    return {"coef": model.coef_, "components": model.n_components_}


def scikit_learn_pcr(data, timed):
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    steps = make_pipeline(StandardScaler(), PCA(), LinearRegression())
    grid = {"pca__n_components": range(1, data.X.shape[1] + 1)}
    search = GridSearchCV(steps, grid, scoring="neg_mean_squared_error", cv=10, n_jobs=data.threads)
    with timed:
        _, pca, last = search.fit(data.X, data.y).best_estimator_
    return {"coef": last.coef_ @ pca.components_, "components": pca.n_components_}


def pcr_error(data, answer):
    leading = np.linalg.eigh(data.X.T @ data.X)[1][:, -answer.components :]
    return relative_error(answer.coef, leading @ np.linalg.lstsq(data.X @ leading, data.y)[0])


def ridge(name, title, n, p, target):
    return Race(
        name,
        f"Ridge, leave-one-out over 100 penalties, {title}",
        partial(standardised, n, p),
        Check("error in slopes and choice", ridge_error, most=1e-8),
        ours(betahat_ridge),
        [Contestant("scikit-learn", "sklearn", scikit_learn_ridge, target, "CF")],
    )


ROWS = [
    ridge("ridge-tall", "1e5 × 200", 10**5, 200, 20),
    ridge("ridge-wide", "2,000 × 20,000", 2_000, 20_000, 2),
    Race(
        "subset",
        "Best subset of every size, 1,000 × 40, 10 true terms",
        partial(standardised, 1_000, 40, true_terms=10),
        Check("summed RSS", subsets_rss, slack=1e-11, style=".10f"),
        ours(betahat_subset),
        [Contestant("leaps", "R", "leaps", 20, patience=40)],
    ),
    Race(
        "pcr",
        "PCR, 10-fold, 20,000 × 50",
        partial(standardised, 20_000, 50),
        Check("error in slopes", pcr_error, most=1e-9),
        ours(betahat_pcr),
        [Contestant("scikit-learn grid search", "sklearn", scikit_learn_pcr, 100, "CF")],
    ),
]
