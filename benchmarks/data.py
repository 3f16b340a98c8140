"""Seeded data sets, and the folders of files in which every contestant receives them."""

from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np

# Logistic noise has this standard deviation, so numbers and classes can share their coefficients.
NOISE = np.pi / np.sqrt(3)
SIGNAL = np.sqrt(3) * NOISE
CORRELATION = 0.7
TEST_ROWS = 5_000
BLOCK_ROWS = 5_000  # transposing is quick while a block stays in the cache


def shape(n, p, shrink):
    return max(n // shrink, min(n, 200)), max(p // shrink, min(p, 20))


def columns(rng, n, p):
    """Gaussian columns of variance 1, with correlation 0.7^|i - j|."""
    X = np.empty((n, p))
    for start in range(0, n, BLOCK_ROWS):
        block = rng.standard_normal((p, min(BLOCK_ROWS, n - start)))
        for previous, column in pairwise(block):
            column *= np.sqrt(1 - CORRELATION**2)
            column += CORRELATION * previous
        X[start : start + BLOCK_ROWS] = block.T
    return X


def responses(rng, signal):
    """A number and a class, for which the signal has three times the variance of the noise."""
    return {
        "y": signal + rng.normal(0, NOISE, len(signal)),
        "label": (signal + rng.logistic(size=len(signal)) > 0).astype(float),
    }


def coefficients(rng, X, true_terms=None):
    p = X.shape[1]
    truth = rng.standard_normal(p)
    truth[rng.permutation(p)[true_terms or p :]] = 0
    return truth * SIGNAL / (X @ truth).std()


def held_out(rng, X, signal):
    y = signal + rng.normal(0, NOISE, len(X))
    return {"X_test": X, "y_test": y, "least_error": np.mean((y - signal) ** 2)}


def linear(n, p, shrink, true_terms=None):
    rng = np.random.default_rng(0)
    X = columns(rng, *shape(n, p, shrink))
    truth = coefficients(rng, X, true_terms)
    return {"X": X, "truth": truth} | responses(rng, X @ truth)


def standardised(n, p, shrink, true_terms=None):
    """Centred and scaled beforehand, so that a penalty means the same to every library."""
    data = linear(n, p, shrink, true_terms)
    data["X"] -= data["X"].mean(axis=0)
    data["X"] /= data["X"].std(axis=0)
    data["y"] -= data["y"].mean()
    return data


def curved(n, p, shrink):
    """A smooth function that varies more slowly in each later input."""
    rng = np.random.default_rng(0)
    n = shape(n, p, shrink)[0]
    X = columns(rng, n + TEST_ROWS, p)
    signal = np.sin(X * np.geomspace(2, 0.7, p)).sum(axis=1) + np.tanh(X[:, 0] * X[:, -1])
    signal = (signal - signal.mean()) * SIGNAL / signal.std()
    return {"X": X[:n]} | responses(rng, signal[:n]) | held_out(rng, X[n:], signal[n:])


def with_factors(n, shrink):
    """Ten numbers, and factors a and b of 500 and 20 levels."""
    import polars as pl

    rng = np.random.default_rng(0)
    X = columns(rng, *shape(n, 10, shrink))
    levels = {"a": max(500 // shrink, 5), "b": 20}
    codes = {name: rng.integers(count, size=len(X)) for name, count in levels.items()}
    signal = X @ coefficients(rng, X)
    signal += sum(rng.normal(0, 0.5, levels[name])[codes[name]] for name in levels)
    response = responses(rng, signal * SIGNAL / signal.std())
    table = frame(X, **response, **codes).with_columns(
        pl.col(*levels).cast(pl.String).cast(pl.Categorical)
    )
    return {"X": X, "table.parquet": table.write_parquet} | response | codes


def frame(X, **others):
    import polars as pl

    return pl.DataFrame(named(X) | others)


def named(X):
    return dict(zip(names(X.shape[1]), X.T))


def names(p):
    return [f"x{j}" for j in range(p)]


def terms(p):
    return " + ".join(names(p))


def save(values: dict, folder: Path) -> None:
    """Arrays go to .npy files, which R reads too; a function writes the file that its key names."""
    folder.mkdir(exist_ok=True)
    for name, value in values.items():
        if callable(value):
            value(folder / name)
        else:
            np.save(folder / f"{name}.npy", value)


def load(folder: Path, mmap_mode: str | None = None) -> SimpleNamespace:
    """Arrays, and the paths of other files. A sparse X is saved as its three arrays."""
    values = {
        file.stem: np.load(file, mmap_mode)[()] if file.suffix == ".npy" else file
        for file in folder.iterdir()
    }
    if "indptr" in values:
        from scipy.sparse import csc_matrix

        arrays = values["entries"], values["indices"], values["indptr"]
        values["X"] = csc_matrix(arrays, shape=(len(values["y"]), len(arrays[2]) - 1))
    return SimpleNamespace(**values)
