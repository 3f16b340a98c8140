"""Notes on columns that depend on each other, exactly or nearly."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from betahat.arrays import Array
from betahat.errors import listing
from betahat.models.inputs import AnyDesign
from betahat.notes import Note
from betahat.solvers.coordinates import Dependencies
from betahat.solvers.linear import uncentred

HIGH_INFLATION = 10
_MOST_SPELT_OUT = 4
_MOST_PARTS = 6


def aliased_note(design: AnyDesign, dependencies: Dependencies) -> Note:
    names = [design.names[column] for column in dependencies.aliased]
    spelt = [_spelt_out(design, dependencies, at) for at in range(len(names[:_MOST_SPELT_OUT]))]
    return Note(
        "aliased",
        f"{listing(names)} {'was' if len(names) == 1 else 'were'} left out, because in these rows "
        f"{'; '.join(spelt)}{'; and so on' if len(names) > len(spelt) else ''}."
        + " The other slopes there would change had another column gone, so they have no tests."
        * bool(np.count_nonzero(dependencies.nulls[1:]) > len(names)),
    )


def inflation_notes(design: AnyDesign, inflation: Array) -> Iterator[Note]:
    """`inflation` is each column's variance inflation factor.

    The columns of one factor or basis, or a product and its parts, overlap by construction.
    """
    if not np.count_nonzero(inflation > HIGH_INFLATION):
        return
    parents = {parent for term in design.term_parents for parent in term}
    inflated = {
        design.names[columns[0]]: inflation[columns[0]]
        for term, (columns, own) in enumerate(zip(design.term_columns, design.term_parents))
        if len(columns) == 1 and not own and term not in parents
        if inflation[columns[0]] > HIGH_INFLATION
    }
    if inflated:
        worst = sorted(inflated, key=inflated.__getitem__, reverse=True)
        yield Note(
            "collinear",
            f"{listing(worst)} can nearly be computed from the other terms (variance inflation up "
            f"to {inflated[worst[0]]:,.0f}), so the separate effects are hard to tell apart. "
            "Predictions are not harmed.",
        )


def _spelt_out(design: AnyDesign, dependencies: Dependencies, at: int) -> str:
    null, centre = dependencies.nulls[:, [at]], dependencies.centre
    # Far from the origin, the constant is only right for slopes that are as round as printed.
    rounded = np.array([null[0], *([float(f"{value:.6g}")] for value in null[1:, 0])])
    exact, plain = uncentred(centre, null), uncentred(centre, rounded)
    noise = 1e-13 * abs(centre) @ abs(null[1:, 0])
    if min(abs(exact[0, 0]), abs(plain[0, 0])) <= noise + 1e-3 * dependencies.slack[at]:
        plain[0] = 0
    restatement, own = design.restatement(expand=False), 1 + dependencies.aliased[at]
    multiples = -restatement.apply(plain)[:, 0]
    multiples[own] = 0
    multiples[abs(multiples) <= 1e-5 * abs(plain[:, 0])] = 0
    used = [column for column in (*np.flatnonzero(multiples[1:]) + 1, 0) if multiples[column]]
    parts = [
        _part(multiples[column], restatement.names[column] if column else "") for column in used
    ]
    parts[_MOST_PARTS:] = [f"+ {len(parts) - _MOST_PARTS:,} more"] * (len(parts) > _MOST_PARTS)
    total = " ".join(parts).removeprefix("+ ") or "0"
    return f"{restatement.names[own]} = {'-' + total[2:] if total[0] == '-' else total}"


def _part(multiple: float, name: str) -> str:
    size = f"{abs(multiple):.6g}"
    term = size if not name else name if size == "1" else f"{size} × {name}"
    return f"{'-' if multiple < 0 else '+'} {term}"
