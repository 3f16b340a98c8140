"""What every model of classes offers.

A predictor gives one score for two classes, the log odds of the last; or a score for each class.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.inference import classes as chances
from betahat.inference.distributions import critical_value
from betahat.inference.influence import influence
from betahat.models import predicting
from betahat.models.base import Estimator
from betahat.models.checks import checked_rows
from betahat.models.coefficients import NoSuchResult, as_frame
from betahat.models.inputs import AnyDesign
from betahat.models.result import Result
from betahat.models.settings import one_of
from betahat.rows.blocks import Block, Rows
from betahat.rows.outputs import per_row

if TYPE_CHECKING:
    import polars as pl


class Classifier(Estimator):
    _response: ClassVar[str] = "classes"

    @property
    def classes_(self) -> Any:
        labels = class_labels(self._fit.design)
        return np.array(labels, None if len(set(map(type, labels))) == 1 else object)

    def decision_function(self, data: Any, unseen: str = "error") -> Array:
        """The log odds of the last of two classes, or a score for each of more."""
        scores = self._over(data, unseen, predicting.scores, self._n_scores)
        return scores[:, 0] if self._n_scores == 1 else scores

    def predict_proba(self, data: Any, unseen: str = "error") -> Array:
        """A column for each of `classes_`; NaN where an input is missing and not filled."""
        return self._over(data, unseen, block_probabilities, len(self.classes_))

    def predict(self, data: Any, unseen: str = "error") -> Any:
        """The likeliest class; NaN where an input is missing and not filled."""
        positions = self._over(data, unseen, _likeliest, 1)[:, 0]
        if isinstance(positions, np.ndarray):
            return _labels(self.classes_, positions)
        # Every chunk of a Dask array has one type, so a formula's must leave room for NaN.
        classes = _with_nan(self.classes_) if self.formula_ else self.classes_
        return positions.map_blocks(partial(_labels, classes), meta=classes[:0])

    def predict_interval(
        self, data: Any, level: float = 0.95, of: str = "mean", *, unseen: str = "error"
    ) -> tuple[Array, Array]:
        """(lower, upper) for the probability of the last of two classes, or of each of more."""
        if one_of("of", of, ("mean", "observation")) == "observation":
            raise NoSuchResult("a class has no interval; of='mean' gives one for its probability")
        if "penalty_" in self._fit.result.attributes:
            raise NoSuchResult(
                "this fit has no intervals: none would be honest after a penalty. Logistic without "
                "a penalty gives them"
            )
        k, bounds = self._n_scores, partial(_bounds, critical_value(level, self._fit.covariance.df))
        both = self._over(data, unseen, bounds, 2 * k)
        return (both[:, 0], both[:, 1]) if k == 1 else (both[:, :k], both[:, k:])

    def diagnostics(self, data: Any, y: Any = None, sample_weight: Any = None) -> pl.DataFrame:
        """A row per row. `fitted` is the probability of the last of two classes, or of the row's
        own class among more; `residual` is the deviance residual, signed for two classes.
        """
        result = self._fit.result
        rows = self._rows(
            data, "nan", response=True, y=y, weights=True, sample_weight=sample_weight
        )
        names = ["fitted", "residual"]
        if result.hat:
            names += ["leverage", "studentized", "cooks_distance"]
        values = per_row(rows, partial(_diagnostics, result), len(names))
        return as_frame(dict(zip(names, np.asarray(values).T)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy on these rows. A formula finds y among them."""
        rows = self._rows(X, response=True, y=y, weights=True, sample_weight=sample_weight)
        right, total = rows.reduce(partial(_count_right, self._fit.result))
        if np.isnan(right):
            rows.refuse_non_finite()
        return right / total

    def _checked(self, result: Result, rows: Rows, design: AnyDesign) -> Result:
        block = checked_rows(rows, design)
        figures = class_measures(predicting.scores(result, block), block)
        if len(block) < rows.n_rows:
            figures["rows_checked"] = len(block)
        return replace(result, statistics=figures | result.statistics)

    @property
    def _n_scores(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _over(self, data: Any, unseen: str, function: Any, width: int) -> Array:
        return predicting.over_new_rows(self._fit, self._rows(data, unseen), function, width)


def class_labels(design: AnyDesign) -> Sequence[Any]:
    return design.classes.labels  # type: ignore[union-attr]


def block_probabilities(result: Result, block: Block) -> Array:
    return chances.probabilities(predicting.scores(result, block))


def block_residuals(result: Result, block: Block) -> Array:
    """For each score, whether the row is of its class, less the probability of that."""
    residuals = -block_probabilities(result, block)
    residuals[np.arange(len(block)), block.classes] += 1
    return residuals[:, 1:] if residuals.shape[1] == 2 else residuals


def class_measures(scores: Array, block: Block) -> dict[str, float]:
    """Log loss, accuracy and, for two classes, the area under the ROC curve."""
    mass, logs = block.weighted(np.ones(len(block))), chances.log_probabilities(scores)
    figures = {
        "log_loss": -float(np.average(logs[np.arange(len(block)), block.classes], weights=mass)),
        "accuracy": float(np.average(logs.argmax(axis=1) == block.y, weights=mass)),
    }
    if scores.shape[1] == 1:
        figures["auc"] = chances.area_under_curve(scores[:, 0], block.y == 1, mass)
    return figures


def _bounds(multiple: float, result: Result, block: Block) -> Array:
    """Symmetric in the log odds, so that they stay between 0 and 1."""
    assert result.covariance is not None
    scores = predicting.scores(result, block)
    log_odds, errors = chances.log_odds_and_errors(scores, result.covariance, block.x)
    return chances.logistic(np.hstack([log_odds - multiple * errors, log_odds + multiple * errors]))


def _diagnostics(result: Result, block: Block) -> Array:
    """As R's rstudent and cooks.distance define them for a glm, with weights of mean 1."""
    logs = chances.log_probabilities(predicting.scores(result, block))
    own = logs[np.arange(len(block)), block.classes]
    if logs.shape[1] > 2:
        return np.column_stack([np.exp(own), np.sqrt(-2 * own)])
    sign = 2.0 * block.y - 1
    columns = [np.exp(logs[:, 1]), sign * np.sqrt(-2 * own)]
    if result.hat:
        n, df = result.statistics["rows"], result.statistics["df_residual"]
        weight = 1 if block.weight is None else block.weight / result.attributes["mean_weight_"]
        leverage = weight * np.exp(logs.sum(axis=1)) * result.hat.variance(block.x)[:, 0]
        cooks = influence(np.sqrt(weight * np.expm1(-own)), leverage, df, n - df)[1]
        studentized = sign * np.sqrt(-2 * own * weight + cooks * (n - df) * (1 - leverage))
        columns += [leverage, studentized, cooks]
    return np.column_stack(columns)


@np.errstate(invalid="ignore")
def _likeliest(result: Result, block: Block) -> Array:
    """NaN where a score is, so that the row can be named."""
    scores = predicting.scores(result, block)
    best = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
    return (best + 0 * scores[:, 0])[:, None]


def _labels(classes: Any, positions: Array) -> Any:
    if not (unknown := np.isnan(positions)).any():
        return classes[positions.astype(np.intp)]
    return _with_nan(classes)[np.where(unknown, -1, positions).astype(np.intp)]


def _with_nan(classes: Any) -> Any:
    return np.append(classes.astype(np.float64 if classes.dtype.kind in "iuf" else object), np.nan)


def _count_right(result: Result, block: Block) -> tuple[float, float]:
    likeliest = _likeliest(result, block)[:, 0]
    right = (likeliest == block.y) + 0 * likeliest
    return float(block.weighted(right).sum()), float(block.weighted(np.ones(len(block))).sum())
