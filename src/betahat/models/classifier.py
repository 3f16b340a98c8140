"""What every model of classes offers.

A predictor gives one score for two classes, the log odds of the last; or a score for each class.
"""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np

from betahat.arrays import Array
from betahat.models import predicting
from betahat.models.base import Estimator
from betahat.models.result import Result
from betahat.rows.blocks import Block


class Classifier(Estimator):
    _response: ClassVar[str] = "classes"

    @property
    def classes_(self) -> Any:
        labels = self._fit.design.classes.labels  # type: ignore[union-attr]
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

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy on these rows. A formula finds y among them."""
        rows = self._rows(X, response=True, y=y, weights=True, sample_weight=sample_weight)
        right, total = rows.reduce(partial(_count_right, self._fit.result))
        if np.isnan(right):
            rows.refuse_non_finite()
        return right / total

    @property
    def _n_scores(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _over(self, data: Any, unseen: str, function: Any, width: int) -> Array:
        return predicting.over_new_rows(self._fit, self._rows(data, unseen), function, width)


def block_probabilities(result: Result, block: Block) -> Array:
    scores = predicting.scores(result, block)
    if scores.shape[1] == 1:
        return 1 / (1 + np.exp(np.hstack([scores, -scores]).clip(max=700)))
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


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
