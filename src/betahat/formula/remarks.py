"""Notes on the data itself: rows dropped, values filled, and levels that look like slips."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator

from betahat.errors import listing
from betahat.formula.design import Design
from betahat.formula.extending import filled_columns
from betahat.formula.factors import Levels
from betahat.formula.survey import Survey, Tally, emptiest
from betahat.formula.syntax import Name, Node
from betahat.notes import Note

_NUMBER = re.compile(r"[-+]?[0-9][0-9,]*[.,][0-9]+|[-+]?[0-9]+|[0-9]{4}-[0-9]{2}-[0-9]{2}.*")


def data_notes(design: Design, survey: Survey) -> Iterator[Note]:
    yield from survey.chunks.notes
    yield from dropped_notes(survey.tally.n_dropped, survey.chunks.n_rows, survey.tally)
    if survey.filled:
        yield _filled_note(f"{sum(survey.filled.values()):,} missing", survey.filled)
    yield from level_notes(design, survey.plan.terms.variables)


def filled_notes(design: Design) -> Iterator[Note]:
    """After more rows, from what the design has gained, since no count is kept."""
    if names := filled_columns(design):
        yield _filled_note("Missing", names)


def _filled_note(missing: str, names: Collection[str]) -> Note:
    return Note(
        "filled",
        f"{missing} values in {listing(names)} were filled: a number with its mean and an "
        "indicator, a category with the level (missing).",
    )


def dropped_notes(dropped: int, total: int, tally: Tally) -> Iterator[Note]:
    if dropped > total / 10:
        yield Note(
            "many_dropped",
            f"{dropped:,} of {total:,} rows ({dropped / total:.0%}) were dropped for missing "
            f'values, most in {emptiest(tally)}. missing="fill" keeps rows that only miss a '
            "predictor.",
        )


def level_notes(design: Design, variables: Collection[Node] = ()) -> Iterator[Note]:
    """`variables` are as the formula wrote them, which shows whether C() was asked for."""
    for levels in filter(None, (*design.categories, design.classes)):
        yield from _level_notes(levels, declared=Name(levels.name) not in variables)
    if single := [term.name for term in design.terms if not term.width]:
        yield Note(
            "aliased", f"{listing(single)} left out: only one level occurs in the rows used."
        )


def _level_notes(levels: Levels, declared: bool) -> Iterator[Note]:
    text = [level for level in levels.labels if isinstance(level, str)]
    spellings: dict[str, list[str]] = {}
    for level in text:
        plain = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        spellings.setdefault(" ".join(plain.split()), []).append(level)
    if alike := next((found for found in spellings.values() if len(found) > 1), None):
        yield Note(
            "similar_levels",
            f"Column {levels.name!r} has the levels {listing(alike)}, which differ only in case, "
            "spacing or a closing point. They were kept apart; correct the data if they mean the "
            "same.",
        )
    if (
        not declared
        and len(text) > 8
        and sum(map(bool, map(_NUMBER.fullmatch, text))) > len(text) / 2
    ):
        yield Note(
            "numbers_as_text",
            f"Column {levels.name!r} is text, so each of its {len(text):,} values "
            f"({listing(text, 3)}) "
            "is a level. Convert it to numbers or dates for a slope, or write C() around it.",
        )
