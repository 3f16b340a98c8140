"""How good an answer is, by plain arithmetic that shares no code with any contestant."""

import numpy as np

from benchmarks.contest import Check


def relative_error(values, reference):
    if np.shape(values) != np.shape(reference):
        return np.inf
    return np.abs(values - reference).max() / np.abs(reference).max()


def once(data, solve):
    """solve(data), remembered for the other contestants' answers."""
    if not hasattr(data, "reference"):
        data.reference = solve(data)
    return data.reference


def design(data):
    """The numbers, then an indicator for each level but the first of the factors a and b."""
    from scipy import sparse

    if not hasattr(data, "a"):
        return data.X
    indicators = [
        sparse.eye(codes.max() + 1, format="csr")[codes, 1:] for codes in (data.a, data.b)
    ]
    return sparse.hstack([sparse.csr_matrix(data.X), *indicators], format="csr")


def least_squares(data):
    """The numbers' slopes and standard errors. Normal equations suit data this well conditioned."""
    X, y = design(data), data.y - data.y.mean()
    (n, p), numbers = X.shape, data.X.shape[1]
    means = X.T @ np.ones(n) / n
    inverse = np.linalg.inv(np.asarray(X.T @ X - n * np.outer(means, means)))
    coef = inverse @ (X.T @ y)
    variance = np.var(y - X @ coef) * n / (n - p - 1)
    return coef[:numbers], np.sqrt(variance * inverse.diagonal())[:numbers]


def slope_error(data, answer):
    coef, errors = once(data, least_squares)
    given = getattr(answer, "errors", errors)  # some peers have no standard errors
    return np.max([relative_error(answer.coef, coef), relative_error(given, errors)])


def lasso_gap(X, y, penalties, coefs):
    """The largest duality gap along a path, over the null objective, with a free intercept.

    The dual point is s r, for residuals r and the largest s <= 1 with s |X'r| / n <= penalty.
    """
    if coefs.shape != (len(penalties), X.shape[1]):
        return np.inf
    y = y - y.mean()
    residuals = y[:, None] - X @ coefs.T
    residuals -= residuals.mean(axis=0)
    primal = (residuals**2).mean(axis=0) / 2 + penalties * np.abs(coefs).sum(axis=1)
    point = _feasible(X, residuals, penalties)
    dual = (y @ point) / len(y) - (point**2).mean(axis=0) / 2
    return np.abs(primal - dual).max() / (y.var() / 2)


def logistic_gap(X, y, penalties, coefs, intercepts):
    """As `lasso_gap`. The dual objective is the mean entropy of y - s r.

    Residuals must sum to zero to be feasible, so theirs is the best intercept for each fit.
    """
    from scipy.special import entr, expit

    if coefs.shape != (len(penalties), X.shape[1]):
        return np.inf
    y, odds = y[:, None], X @ coefs.T + intercepts
    primal = (np.logaddexp(0, odds) - y * odds).mean(axis=0) + penalties * np.abs(coefs).sum(axis=1)
    for _ in range(50):
        chance = expit(odds)
        excess = (y - chance).mean(axis=0)
        if np.abs(excess).max() < 1e-13:
            break
        odds += (excess / (chance * (1 - chance)).mean(axis=0)).clip(-1, 1)
    point = y - _feasible(X, y - chance, penalties)
    dual = (entr(point) + entr(1 - point)).mean(axis=0)
    return np.abs(primal - dual).max() / (entr(y.mean()) + entr(1 - y.mean()))


def _feasible(X, residuals, penalties):
    largest = np.abs(X.T @ residuals).max(axis=0) / len(residuals)
    return residuals * (penalties / np.maximum(largest, penalties))


def likelihood_gradient(data, answer):
    """The mean log-likelihood's largest slope, for a row of class probabilities per row."""
    X, classes = design(data), np.arange(answer.chances.shape[1])
    residuals = (data.label[:, None] == classes) - answer.chances
    return np.abs(np.vstack([X.T @ residuals, residuals.sum(axis=0)])).max() / len(residuals)


def excess_error(data, answer):
    """How far the test error lies above that of the true function, as a share of it."""
    return np.mean((data.y_test - answer.predicted) ** 2) / data.least_error - 1


SLOPES = Check("error in slopes", slope_error, most=1e-10)
GRADIENT = Check("gradient", likelihood_gradient, most=1e-7)
TEST_ERROR = Check("excess test error", excess_error, most=0.01, slack=0.01, style=".2%")
