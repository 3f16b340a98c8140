"""What every study needs to fit a model many times over, and score it on other rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.formula.building import training_rows
from betahat.formula.design import Design
from betahat.formula.held_out import Origin
from betahat.formula.survey import Survey
from betahat.formula.syntax import Name
from betahat.inference.sandwich import ERRORS
from betahat.models.base import Estimator
from betahat.models.classifier import block_probabilities
from betahat.models.predicting import scores
from betahat.models.result import Result
from betahat.models.settings import flag
from betahat.rows.blocks import Block, Rows
from betahat.rows.folds import repeatable

_MOST_HELD_CELLS = 1 << 23  # 64 MB, of which each thread may hold a fold's copy
_LEAST_PROBABILITY = 1e-15  # so that one confident mistake can't make a log loss infinite


def prepare(model: Estimator, surveyed: Survey) -> tuple[Design, Rows]:
    """The design as this model codes it, and the training rows."""
    intercept, classes = flag("intercept", model.intercept), model._response == "classes"
    response = surveyed.formula.response
    if not classes and isinstance(response, Name) and surveyed.tally.kinds[response.name] == "text":
        raise BetahatError(
            f"the response {response.name!r} holds text, and {type(model).__name__} needs numbers; "
            "for classes use Logistic, which takes a penalty too"
        )
    learnt = Design.learn(surveyed, model._coding(), intercept, classes)
    origin = Origin(learnt, surveyed) if learnt.categories else None
    return learnt, replace(training_rows(learnt, surveyed), origin=origin)


def with_settings(model: Estimator, **settings: Any) -> Any:
    """An unfitted copy, with those of the settings that the model has."""
    own = model.get_params()
    return type(model)(**own | {name: settings[name] for name in settings if name in own})


def for_folds(model: Estimator, rows: Rows) -> Any:
    """The model as it is fitted to some of these rows, only to predict.

    Its own splitter is asked once, for all rows, so that each row keeps its part in every fold.
    """
    if getattr(model, "errors", None) in ERRORS and model._coding() == "reference":  # no penalty
        model = with_settings(model, errors="classical")
    return with_settings(model, cv=repeatable(getattr(model, "cv", 0), rows))


def is_small(design: Design, rows: Rows) -> bool:
    return rows.n_rows * (design.entries + 4) <= _MOST_HELD_CELLS


def held_if_small(design: Design, rows: Rows) -> Rows:
    """Built once, rather than in every pass."""
    return rows.held(rows.gather()) if rows.whole is None and is_small(design, rows) else rows


def loss_name(design: Design) -> str:
    return "log loss" if design.classes else "mean squared error"


def total_loss(result: Result, rows: Rows, units: Design | None = None) -> tuple[Array, float]:
    """As `cross_validate` takes it. With `units`, log(y) is scored as y."""
    return rows.reduce(partial(_block_loss, result, bool(rows.n_classes), units))


@np.errstate(over="ignore", invalid="ignore")  # a wild prediction has an infinite error
def _block_loss(
    result: Result, classes: bool, units: Design | None, block: Block
) -> tuple[Array, float]:
    if classes:
        chances = block_probabilities(result, block)[np.arange(len(block)), block.y.astype(int)]
        losses = -np.log(chances.clip(min=_LEAST_PROBABILITY))
    else:
        y, predicted = block.y, scores(result, block)[:, 0]
        if units:
            y, predicted = units.original_scale(y), units.original_scale(predicted)
        losses = (y - predicted) ** 2
    return block.weighted(losses).sum(keepdims=True), block.total_mass
