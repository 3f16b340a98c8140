"""scikit-learn's estimator protocol, without importing scikit-learn until it asks for something."""

from __future__ import annotations

import sys
import warnings
from dataclasses import fields
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from betahat.errors import BetahatError, suggestion


class ScikitProtocol:
    """For dataclasses whose fields are their settings."""

    _response: ClassVar[str] = "number"  # or "numbers", if y may have columns, or "classes"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    def set_params(self, **settings: Any) -> Self:
        known = self.get_params()
        for name in settings:
            if name not in known:
                owner = type(self).__name__
                raise BetahatError(f"{owner} has no setting {name!r}; {suggestion(name, known)}")
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        usual = type(self)().get_params()
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = (f"{name}={_brief(v)}" for name, v in shown.items() if v != repr(usual[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        classes = self._response == "classes"
        return utils.Tags(
            estimator_type="classifier" if classes else "regressor",
            target_tags=utils.TargetTags(required=True, multi_output=self._response == "numbers"),
            classifier_tags=utils.ClassifierTags() if classes else None,
            regressor_tags=None if classes else utils.RegressorTags(),
            input_tags=utils.InputTags(sparse=True),
        )


def not_fitted(owner: str) -> BetahatError:
    """Also an AttributeError, and scikit-learn's own error where that library is in use."""
    loaded = sys.modules.get("sklearn.exceptions")
    kind = _not_fitted_error(loaded.NotFittedError if loaded else AttributeError)
    return kind(f"this {owner} is not fitted yet; call fit, or use the model that bh.fit returns")


def flattened(y: Any) -> Any:
    """A single column as a plain vector."""
    if (y.shape if hasattr(y, "shape") else np.asarray(y).shape)[1:] != (1,):
        return y
    if loaded := sys.modules.get("sklearn.exceptions"):
        message = "A column-vector y was passed when a 1d array was expected; it was flattened."
        warnings.warn(message, loaded.DataConversionWarning, stacklevel=4)
    return (y if hasattr(y, "rechunk") else np.asarray(y))[:, 0]  # a Dask array stays one


@cache
def _not_fitted_error(base: type) -> type[BetahatError]:
    return type("NotFittedError", (BetahatError, base), {})


def _brief(text: str) -> str:
    return text if len(text) <= 60 else " ".join(text[:80].split())[:56] + " ..."
