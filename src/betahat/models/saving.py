"""`save` and `load`: a model's settings, design and result."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

from betahat import storage
from betahat.errors import BetahatError
from betahat.models import MODELS, model_class
from betahat.models.base import Estimator
from betahat.models.coefficients import Fitted
from betahat.models.penalties import by_name

# Every record that a file may hold. Their class and field names are the format.
_RECORDS = {
    "formula.bases.fourier": ["Fourier"],
    "formula.bases.poly": ["Poly"],
    "formula.bases.rbf": ["Rbf"],
    "formula.bases.spline": ["Spline"],
    "formula.bases.wavelet": ["Wavelet"],
    "formula.cleaning": ["Cleaning", "Roles"],
    "formula.coding": ["Term"],
    "formula.design": ["Design"],
    "formula.factors": ["Curve", "Dummies", "Levels", "Number"],
    "inference.covariance": ["Covariance"],
    "inference.posterior": ["Posterior"],
    "models.gaussian_process": ["Surface"],
    "models.inputs": ["ArrayDesign"],
    "models.result": ["Noise", "Result"],
    "models.sums": ["Sums"],
    "models.tuning": ["Path"],
    "notes": ["Note"],
    "solvers.coordinates": ["Coordinates", "Dependencies"],
    "solvers.gp.observations": ["Columns", "Observations"],
    "solvers.gp.posterior": ["Trend", "TrendBasis"],
    "solvers.gp.process": ["Process"],
    "solvers.linear": ["Linear"],
    "solvers.moments": ["Moments"],
    "solvers.online.state": ["State"],
}
_KINDS = {name: f"betahat.{module}:{name}" for module, names in _RECORDS.items() for name in names}


def save(model: Estimator, path: storage.FilePath, updatable: bool) -> None:
    fitted = model._fit
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__name__ in MODELS)
    settings = {key: _plain(key, value) for key, value in model.get_params().items()}
    result = fitted.result if updatable else replace(fitted.result, sums=None)
    content = {"model": name, "settings": settings, "design": fitted.design, "result": result}
    storage.write(path, content, _KINDS)


def load(path: storage.FilePath) -> Any:
    """A model that `save` wrote. Loading runs no code from the file."""
    content = storage.read(path, _KINDS)
    try:
        model = model_class(content["model"])(**content["settings"])
        model._fitted = Fitted(content["design"], content["result"])
    except (KeyError, TypeError) as error:
        raise BetahatError(
            f"{str(path)!r} doesn't hold a model that betahat knows: {error}"
        ) from None
    return model


def _plain(key: str, value: Any) -> Any:
    """A splitter is code, and fold labels are a table of rows; neither belongs in the file."""
    if key == "cv" and not isinstance(value, str | Integral):
        return "auto"
    if key == "penalty_factors":
        value = by_name(value)
    return value.to_numpy() if hasattr(value, "to_numpy") else value
