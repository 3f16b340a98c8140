"""Outcomes as Markdown tables."""

from benchmarks.contest import Ceiling, Check, Outcome, Race

RACE_HEADER = ["Work", "betahat", "Peer", "Its time", "Ratio", "Target", "Result", "Answer check"]
CEILING_HEADER = ["Work", "Model", "Measured", "Limit", "Result", "Answer check"]
START, END = "<!-- results -->", "<!-- end of results -->"


def markdown(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


def replace_results(page: str, results: str) -> str:
    return f"{page[: page.index(START)]}{START}\n\n{results}\n\n{page[page.index(END) :]}"


def race_lines(row: Race, outcomes: list[Outcome]) -> list[list[str]]:
    """A line per peer. The first also holds the work, and betahat's time and answer."""
    own, *others = outcomes
    rivals = [other.measured for other in others if other.measured is not None]
    fault, answer = _judged(row.check, own, rivals)
    lead, lines = [row.title, _duration(own, row.calls)], []
    for peer, other in zip(row.peers, others):
        theirs = "" if other.measured is None else f"peer {other.measured:{row.check.style}}"
        target = f"{peer.target:g}×" if peer.target else ""
        cells = [peer.label, _duration(other, row.calls), _ratio(own, other), target]
        result = fault or _result(peer.target, own, other)
        lines.append([*lead, *cells, result, "; ".join(filter(None, [answer, theirs]))])
        lead, answer = ["", ""], ""
    return lines or [[*lead, "", "", "", "", fault, answer]]


def ceiling_lines(row: Ceiling, outcomes: list[tuple[Outcome, ...]]) -> list[list[str]]:
    lines = []
    for contestant, runs in zip(row.contestants, outcomes):
        faults, answers = zip(*(_judged(row.check, run, []) for run in runs))
        measured, result = "", next(filter(None, faults), "")
        if all(run.status == "done" for run in runs):
            figure = row.figure(*runs)
            measured = _figure(figure) + row.unit
            result = result or ("met" if figure <= row.most else "**missed**")
        title, limit = "" if lines else row.title, f"{row.most:g}{row.unit}"
        lines.append([title, contestant.label, measured, limit, result, answers[-1]])
    return lines


def _judged(check: Check | None, own: Outcome, rivals: list[float]) -> tuple[str, str]:
    """What is wrong with betahat's run, if anything, and its answer check in words."""
    if own.status != "done":
        return "**failed**", ""
    if check is None:
        return "", ""
    text, bar = f"{check.label} {own.measured:{check.style}}", check.bar(rivals)
    if bar is None:
        return "unchecked", f"{text} (no peer to compare with)"
    fault = "" if own.measured <= bar else "**wrong answer**"  # NaN is wrong too
    return fault, f"{text} (at most {bar:{check.style}})"


def _result(target: float | None, own: Outcome, other: Outcome) -> str:
    if target is None:
        return ""
    if other.seconds >= target * own.seconds:
        return "met"
    return "**missed**" if other.status == "done" else "not shown"


def _ratio(own: Outcome, other: Outcome) -> str:
    if own.status != "done" or other.status not in ("done", "stopped"):
        return ""
    return f"{_bound(other)}{_figure(other.seconds / own.seconds)}×"


def _duration(outcome: Outcome, calls: int) -> str:
    if outcome.status not in ("done", "stopped"):
        return outcome.status
    seconds = outcome.seconds / calls
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_bound(outcome)}{_figure(seconds * scale)} {unit}"


def _bound(outcome: Outcome) -> str:
    return "> " if outcome.status == "stopped" else ""


def _figure(value: float) -> str:
    """Three digits at most, and no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
