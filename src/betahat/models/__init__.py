"""The estimators. Each loads on first use, so that none pays for another's imports."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from betahat.errors import BetahatError, suggestion

if TYPE_CHECKING:
    from betahat.models.base import Estimator

# Class name: its module here, and its name at the command line.
MODELS = {
    "LeastSquares": ("least_squares", "ols"),
    "Ridge": ("ridge", "ridge"),
    "Lasso": ("lasso", "lasso"),
    "ElasticNet": ("lasso", "elastic-net"),
    "BestSubset": ("subset", "subset"),
    "PCR": ("pcr", "pcr"),
    "BayesianLinear": ("bayes", "bayes"),
    "GaussianProcess": ("gaussian_process", "gp"),
    "Logistic": ("logistic", "logistic"),
    "OnlineLinear": ("online", "online"),
    "OnlineLogistic": ("online", "online"),
}


def model_class(name: str) -> type[Estimator]:
    return getattr(import_module(f"betahat.models.{MODELS[name][0]}"), name)


def class_names(name: str | None) -> list[str]:
    """The classes that a name at the command line stands for: for numbers first, then classes."""
    if name is None:
        return ["LeastSquares", "Logistic"]
    if found := [
        kind for kind, (_, short) in MODELS.items() if name.casefold() in (short, kind.casefold())
    ]:
        return found
    known = (short for _, short in MODELS.values())
    raise BetahatError(f"there is no model named {name!r}; {suggestion(name, known)}")
