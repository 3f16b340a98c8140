"""Models that learn a row at a time, at a cost in proportion to the row's entries."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from betahat.arrays import Array, Mask
from betahat.errors import BetahatError
from betahat.formula.coding import Coding
from betahat.formula.design import Design
from betahat.formula.extending import indicator_term
from betahat.formula.factors import Dummies, Levels
from betahat.formula.survey import Tally
from betahat.inference.gaussian import whole
from betahat.models.classifier import Classifier
from betahat.models.inputs import AnyDesign, ArrayDesign, distinct_classes
from betahat.models.regressor import Regressor
from betahat.models.result import Noise, Result
from betahat.models.scikit import flattened
from betahat.models.settings import flag, is_auto, number
from betahat.models.updating import Deferred, Learnt, Updatable
from betahat.notes import Note
from betahat.report.text import figure
from betahat.rows.blocks import Block, Rows
from betahat.rows.columns import sort_labels
from betahat.solvers.online.state import State, learn, learn_plain

_IGNORED = Note(
    "ignored", "An online model learns the rows as they stand, so groups and order change nothing."
)

_SORTED = Note(
    "sorted",
    "The rows seem to be sorted by a column. With this many columns, or with a half_life, the "
    "model fits the latest rows and may be far off for earlier ones. To fit them all, shuffle the "
    "rows, or use partial_fit on LeastSquares or Ridge.",
)


@dataclass(eq=False, repr=False)
class _Online(Updatable):
    learning_rate: Any = "auto"
    penalty: float = 0
    half_life: float | None = None
    standardize: bool = True
    intercept: bool = True

    def _coding(self) -> Coding:
        standardized = is_auto(self.learning_rate) and flag("standardize", self.standardize)
        return "every level" if standardized else "literal stream"

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        result = _conclude(self._absorb(Learnt(design, None), design, rows), design)
        result.notes += (_IGNORED,) * bool(rows.n_groups or rows.n_times)
        return result

    def _recall(self, result: Result, design: AnyDesign) -> State:
        return result.attributes["state"]

    def _absorb(self, before: Learnt, design: AnyDesign, rows: Rows) -> State:
        if (state := before.memory) is None:
            n_classes = len(design.classes.labels) if design.classes else 0
            n_scores, adaptive = n_classes if n_classes > 2 else 1, is_auto(self.learning_rate)
            state = State.start(_sparse_columns(design, rows), n_scores, adaptive, n_classes > 0)
        elif design is not before.design:
            state = _grown(state, before.design, design)
        return learn(state, rows, self._settings(state, design))

    def _defer(self, learnt: Learnt) -> Deferred:
        return Deferred(learnt, _conclude)

    def _settle(self, learnt: Learnt) -> Self:
        if learnt.notes:
            self._warn_of_new(learnt.notes)
        self._fitted = Deferred(learnt, _conclude)
        return self

    def _after(self, data: Any, y: Any, **roles: Any) -> Learnt:
        """Plain arrays skip the general machinery, which would cost more than a few rows do."""
        if self.__sklearn_is_fitted__() and all(value is None for value in roles.values()):
            before = self._learnt()
            design, state = before.design, before.memory
            target = self._target(design, y) if _are_plain(design, data, y) else None
            if target is not None and (
                state := learn_plain(state, data, target, self._settings(state, design))
            ):
                return Learnt(design, state)
        return super()._after(data, y, **roles)

    def _target(self, design: AnyDesign, y: Array) -> Array | None:
        """y as the loops take it, if that is quick."""
        return y if y.dtype == np.float64 else None

    def _settings(self, state: State, design: AnyDesign) -> Array:
        """In the order that `solvers.online.layout` gives."""
        rate, memory = self.learning_rate, math.inf
        if isinstance(rate, str) and rate not in ("auto", "1/t"):
            raise BetahatError(f"learning_rate must be 'auto', '1/t' or a number, not {rate!r}")
        if is_auto(rate) != state.adaptive:
            raise BetahatError("learning_rate can't change to or from 'auto' midway; use fit")
        rate = 0 if isinstance(rate, str) else number("learning_rate", rate, positive=True)
        if self.half_life is not None:
            memory = -1 / math.expm1(
                -math.log(2) / number("half_life", self.half_life, positive=True)
            )
            if rate:
                raise BetahatError("a constant learning_rate already forgets; drop half_life")
        penalty, standardize = (
            number("penalty", self.penalty),
            flag("standardize", self.standardize),
        )
        logistic = design.classes is not None
        return np.array(
            [design.intercept, logistic, penalty, standardize, memory, rate], np.float64
        )


@dataclass(eq=False, repr=False)
class OnlineLinear(_Online, Regressor):
    """Lower r² / 2 + penalty × ‖b‖² / 2 by a gradient step for each row, in one pass.

    Each row is predicted before it is learnt: see `statistics()` and `history_`.

    Args:
        learning_rate: "auto" needs no scaling or tuning. A number, or "1/t", gives the textbook's
            steps on the columns as they stand.
        penalty: As in `Ridge`, but a fixed number.
        half_life: The number of rows over which an old row's influence should at least halve.
        standardize: With "auto", whether the penalty is on standardised columns.
    """

    title: ClassVar[str] = "Online linear regression"


@dataclass(eq=False, repr=False)
class OnlineLogistic(_Online, Classifier):
    """As `OnlineLinear`, for the log loss of two or more classes."""

    title: ClassVar[str] = "Online logistic regression"

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        counts: Any = None,
        classes: Any = None,
    ) -> Self:
        """Learn more rows. A class is added when it is first seen, or first listed in `classes`."""
        roles = {"sample_weight": sample_weight, "counts": counts}
        if self.__sklearn_is_fitted__() and (classes is None or self._knows(classes)):
            return self._settle(self._after(X, y, **roles))
        if self.__sklearn_is_fitted__():
            before = self._learnt()
            if before.design.formula is not None:
                raise BetahatError("after a formula, classes are added as the rows bring them")
        else:
            before = Learnt(self._first_arrays(X, y, **roles)[0], None)
        design = before.design if classes is None else _with_classes(before, before.design, classes)
        return self._settle(self._after_arrays(before, design, X, y, **roles))

    def _solve(self, rows: Rows, design: AnyDesign) -> Result:
        _require_two(design)
        return super()._solve(rows, design)

    def _rows(self, data: Any, unseen: str = "error", **wanted: Any) -> Rows:
        _require_two(self._fit.design)
        return super()._rows(data, unseen, **wanted)

    def _after_arrays(
        self, before: Learnt, design: AnyDesign, x: Any, y: Any, **roles: Any
    ) -> Learnt:
        design = design if y is None else _with_classes(before, design, flattened(y))
        return super()._after_arrays(before, design, x, y, **roles)

    def _extended(self, before: Learnt, design: Design, tally: Tally) -> Design:
        grown = super()._extended(before, design, tally)
        return replace(grown, classes=_in_order(grown.classes, len(design.classes.labels) == 1))  # type: ignore[arg-type, union-attr]

    def _target(self, design: AnyDesign, y: Array) -> Array | None:
        positions = {label: at for at, label in enumerate(design.classes.labels)}  # type: ignore[union-attr]
        if len(y) > 100 or y.dtype == object:
            return None
        found = [positions.get(label) for label in y.tolist()]
        return None if None in found else np.array(found, np.float64)

    def _knows(self, classes: Any) -> bool:
        known = self._fit.design.classes.labels  # type: ignore[union-attr]
        return np.ndim(classes) == 1 and all(label in known for label in classes)


def _are_plain(design: AnyDesign, x: Any, y: Any) -> bool:
    if type(x) is not np.ndarray or type(y) is not np.ndarray or design.formula is not None:
        return False
    return y.ndim == 1 and y.size > 0 and x.shape == (len(y), design.n_columns) and x.dtype == float


def _sparse_columns(design: AnyDesign, rows: Rows) -> Mask:
    """By the kind of term, and never by how some block stores it, so that batches can't matter."""
    if isinstance(design, ArrayDesign):
        return np.full(design.n_columns, next(rows.each(_is_sparse)))
    indicators = {indicator_term(name).name for name in design.cleaning.fills}
    sparse = [
        term.entries < term.width
        or any(isinstance(f, Dummies) for f in term.factors)
        or term.name in indicators
        for term in design.terms
    ]
    return np.repeat(np.array(sparse, bool), [term.width for term in design.terms])


def _is_sparse(block: Block) -> bool:
    return block.x.sparse is not None


def _grown(state: State, old: AnyDesign, new: AnyDesign) -> State:
    """The state with the new design's levels and classes."""
    if isinstance(old, Design) and isinstance(new, Design) and new.n_columns > old.n_columns:
        earlier = {parts: at for at, parts in enumerate(old.columns)}
        state = state.with_columns(np.array([earlier.get(parts, -1) for parts in new.columns]))
    if not old.classes or not new.classes or old.classes.labels == new.classes.labels:
        return state
    before, after = old.classes.labels, new.classes.labels
    # One score stands for two classes, of which the second may not have been seen yet.
    by_class = np.eye(len(before)) if len(before) > 2 else np.array([[-0.5], [0.5]])
    unseen = by_class[1] if len(before) == 1 else 0 * by_class[0]
    mix = np.array([by_class[before.index(v)] if v in before else unseen for v in after])
    # A class that has taken this long to appear is likely to be rare.
    rarity = math.log(1 + state.rows) * (state.adaptive and len(before) > 1)
    shift = -rarity * np.array([label not in before for label in after])
    if len(after) == 2:
        mix, shift = np.diff(mix, axis=0), np.diff(shift)
    return state.with_scores(mix, shift)


def _with_classes(before: Learnt, design: Any, y: Any) -> Any:
    known, labels = design.classes, distinct_classes(y)
    if all(label in known.labels for label in labels):
        return design
    if len({isinstance(label, str) for label in (*known.labels, *labels)}) > 1:
        raise BetahatError(f"y has the classes {labels[0]!r} and {known.labels[0]!r}; use one kind")
    new = tuple(label for label in labels if label not in known.labels)
    grown = Levels("y", known.labels + new, np.pad(known.shares, (0, len(new))))
    return replace(
        design, classes=_in_order(grown, before.memory is None or len(known.labels) == 1)
    )


def _in_order(classes: Levels, afresh: bool) -> Levels:
    """Classes are sorted until there are two, so that which came first doesn't pick the sign."""
    if not afresh:
        return classes
    labels = sort_labels(classes.labels)
    shares = classes.shares[[classes.labels.index(label) for label in labels]]
    return Levels(classes.expression, tuple(labels), shares)


def _require_two(design: AnyDesign) -> None:
    if design.classes and len(design.classes.labels) < 2:
        raise BetahatError(
            f"only one class, {design.classes.labels[0]!r}, has been seen; learn rows of another, "
            "or give partial_fit classes="
        )


def _conclude(state: State, design: AnyDesign) -> Result:
    result = Result(state.linear(), {"rows": whole(state.rows)}, attributes={"state": state})
    result.notes += (_SORTED,) * state.forgets_sorted_rows
    ends, losses, weights = state.errors()
    running = losses.cumsum() / weights.cumsum()
    result.attributes["history_"] = {"rows": ends, "error": losses / weights, "running": running}
    if not len(ends):
        return result
    half = len(ends) // 2
    recent = losses[half:].sum() / weights[half:].sum()
    result.statistics |= {"running_error": running[-1], "recent_error": recent}
    result.facts = (
        "Each row was predicted before it was learnt. Running "
        f"{'log loss' if design.classes else 'mean squared error'}: {figure(running[-1])} over all "
        f"rows, and {figure(recent)} over the later half.",
    )
    if not design.classes:
        result.noise = Noise(np.array([recent * state.weight / state.rows]), state.weighted)
    return result
