"""Why parameters train or do not: their state, the evidence, and the path from the loss."""

from collections.abc import Iterator, Sequence

from gradsan.findings.model import Answer, Location, Parameter
from gradsan.findings.names import folded
from gradsan.findings.words import counted
from gradsan.output.grouping import Group, fate, gathered, oddness
from gradsan.output.outcome import ODD
from gradsan.output.terminal import paint, plain, width

_MOST_IN_FULL = 4
_MOST_HEALTHY_IN_FULL = 3
_MOST_IN_BRIEF = 8
_MOST_PATTERNS = 4
_MOST_HOPS = 12
_LONGEST_SOURCE = 120


def render_answers(answers: Sequence[Answer], among: Sequence[str], colour: bool = False) -> str:
    """The odd ones first, and only a few with their paths. `among` names all parameters."""
    ordered = sorted(answers, key=lambda answer: oddness(answer.parameters[0]))
    # Each state gets a path before any gets a second, and healthy ones don't crowd the odd.
    by_state = gathered(range(len(ordered)), lambda i: ordered[i].parameters[0].state)
    healthy = 1 if by_state.keys() & set(ODD) else _MOST_HEALTHY_IN_FULL
    turns = sorted(
        (turn, i)
        for state, alike in by_state.items()
        for turn, i in enumerate(alike if state in ODD else alike[:healthy])
    )
    chosen = sorted(i for _, i in turns[:_MOST_IN_FULL])
    parts = ["\n".join(_in_full(ordered[i], among, colour)) for i in chosen]
    if rest := [
        p for i, answer in enumerate(ordered) if i not in chosen for p in answer.parameters
    ]:
        parts.append("\n".join(_in_brief(rest, among, colour)))
    return "\n\n".join(parts)


def _in_full(answer: Answer, among: Sequence[str], colour: bool) -> Iterator[str]:
    yield _heading(answer.parameters, among, colour)
    yield from (f"  {plain(text)}" for text in (answer.text, _evidence(answer)) if text)
    if answer.path:
        yield "  path from the loss:"
        yield from _hops(answer.path, colour)
    for text in answer.help:
        yield f"  {paint('help', '1', colour)}: {plain(text)}"


def _in_brief(parameters: Sequence[Parameter], among: Sequence[str], colour: bool) -> Iterator[str]:
    yield f"{counted(len(parameters), 'more parameter')}; a narrower pattern shows their paths:"
    groups = list(gathered(parameters, fate).values())
    if len(groups) > _MOST_IN_BRIEF:
        groups = list(gathered(parameters, lambda parameter: parameter.state).values())
    yield from (f"  {_heading(group, among, colour)}" for group in groups)


def _heading(parameters: Sequence[Parameter], among: Sequence[str], colour: bool) -> str:
    patterns = folded([parameter.name for parameter in parameters], among)
    names = ", ".join(patterns[:_MOST_PATTERNS]) + " and others" * (len(patterns) > _MOST_PATTERNS)
    count = f" ({counted(len(parameters), 'tensor')})" * (len(parameters) > 1)
    state = parameters[0].state
    code = "1;31" if state in ODD else "1;32" if state == "trained" else "1"
    since = _extent([parameter.since for parameter in parameters])
    when = f", seen since step {since}" * bool(since)
    return f"{paint(plain(names), '1', colour)}{count}: {paint(state, code, colour)}{when}"


def _evidence(answer: Answer) -> str:
    parameters = answer.parameters
    group = Group(parameters)
    figures = {
        "last seen to train in step {}": _extent(
            [p.trained_until for p in parameters if p.state != "trained"]
        ),
        "gradient norm {}": group.gradient_norm,
        "update/weight {}": group.update,
        "looked at in {} of the steps": _extent([p.looks or None for p in parameters]),
    }
    parts = list(dict.fromkeys(p.reason for p in parameters if p.reason not in answer.text))[:2]
    parts += (words.format(figure) for words, figure in figures.items() if figure)
    return f"evidence: {'; '.join(parts)}" * bool(parts)


def _extent(numbers: Sequence[int | None]) -> str:
    known = sorted({number for number in numbers if number is not None})
    return " to ".join(f"{number:,}" for number in known[:1] + known[1:][-1:])


def _hops(path: Sequence[Location], colour: bool) -> Iterator[str]:
    """Of a long path, its ends and the surroundings of the break."""
    if len(path) > 1 and path[0].role == "backward" and str(path[0]) == str(path[1]):
        path = path[1:]  # The loss is computed on the line that calls backward.
    breaks = [i for i, hop in enumerate(path) if hop.role == "break"]
    kept = [
        i
        for i in range(len(path))
        if len(path) <= _MOST_HOPS
        or min(i, len(path) - 1 - i) < 4
        or any(abs(i - at) <= 2 for at in breaks)
    ]
    room = max(width(str(path[i])) for i in kept)
    for before, i in zip([-1, *kept], kept, strict=False):
        if i - before > 1:
            yield f"    ... {counted(i - before - 1, 'line')} ..."
        hop = path[i]
        place = plain(str(hop)) + " " * (room - width(str(hop)))
        line = f"{place}  {plain(hop.source.strip()[:_LONGEST_SOURCE])}".rstrip()
        if i in breaks:
            label = plain(f"^ it breaks here: {hop.label}".removesuffix(": "))
            yield from (paint(x, "1;31", colour) for x in (f"  > {line}", " " * (room + 6) + label))
        elif hop.label and hop.role != "backward":
            yield f"    {line}  {paint(f'[{plain(hop.label)}]', '34', colour)}"
        else:
            yield f"    {line}"
