"""Regression that is right by default, says how sure it is, and is fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from betahat.version import __version__ as __version__

# Each name loads on first use, so that the command line starts without NumPy.
_HOMES = {
    "BetahatError": "errors",
    "BetahatWarning": "errors",
    "Note": "notes",
    "anova": "studies.anova",
    "compare": "studies.comparing",
    "curve": "studies.curves",
    "design": "studies.fitting",
    "fit": "studies.fitting",
    "load": "models.saving",
    "table": "rows.files.options",
    "LeastSquares": "models.least_squares",
    "Ridge": "models.ridge",
    "Lasso": "models.lasso",
    "ElasticNet": "models.lasso",
    "BestSubset": "models.subset",
    "PCR": "models.pcr",
    "BayesianLinear": "models.bayes",
    "OnlineLinear": "models.online",
    "OnlineLogistic": "models.online",
    "Logistic": "models.logistic",
    "GaussianProcess": "models.gaussian_process",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from betahat.errors import BetahatError as BetahatError
    from betahat.errors import BetahatWarning as BetahatWarning
    from betahat.models.bayes import BayesianLinear as BayesianLinear
    from betahat.models.gaussian_process import GaussianProcess as GaussianProcess
    from betahat.models.lasso import ElasticNet as ElasticNet
    from betahat.models.lasso import Lasso as Lasso
    from betahat.models.least_squares import LeastSquares as LeastSquares
    from betahat.models.logistic import Logistic as Logistic
    from betahat.models.online import OnlineLinear as OnlineLinear
    from betahat.models.online import OnlineLogistic as OnlineLogistic
    from betahat.models.pcr import PCR as PCR
    from betahat.models.ridge import Ridge as Ridge
    from betahat.models.saving import load as load
    from betahat.models.subset import BestSubset as BestSubset
    from betahat.notes import Note as Note
    from betahat.rows.files.options import table as table
    from betahat.studies.anova import anova as anova
    from betahat.studies.comparing import compare as compare
    from betahat.studies.curves import curve as curve
    from betahat.studies.fitting import design as design
    from betahat.studies.fitting import fit as fit
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'betahat' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"betahat.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
