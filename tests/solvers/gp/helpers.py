import numpy as np

from betahat.solvers.gp import fit_process


def fit(x, y, kernel="matern52", **settings):
    inputs = settings.pop("inputs", np.arange(x.shape[1]))
    defaults = {
        "noise_variance": None,
        "method": "auto",
        "weight": None,
        "count": None,
        "categorical": np.zeros(len(set(inputs)), dtype=bool),
        "intercept": True,
        "standardize": True,
        "seed": 0,
    }
    return fit_process(x, y, kernel=kernel, inputs=inputs, **defaults | settings)


def wave(n, d=2, noise=0.2, seed=0):
    """Only the first two inputs matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d))
    return x, np.sin(2 * x[:, 0]) + 0.5 * x[:, min(1, d - 1)] + noise * rng.normal(size=n)
