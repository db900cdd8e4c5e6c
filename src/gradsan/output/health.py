"""`--health` in the terminal: what became of each module, and which term of the loss reaches it."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from gradsan.findings.model import Report
from gradsan.findings.names import long_start
from gradsan.findings.words import counted
from gradsan.output import grouping
from gradsan.output.outcome import ODD
from gradsan.output.terminal import paint, plain, width

_COLUMNS = 100
_MOST_TERMS = 4  # Side by side. Further ones go in a table below.
_LONGEST_TERM = 14
_COLOURS: dict[str, str] = {
    **dict.fromkeys(ODD, "1;33"),
    "non-finite": "1;31",
    "cut": "1;33",
    "trained": "32",
    "reaches": "32",
    "frozen": "2",
    "independent": "2",
}


def render_health(report: Report, colour: bool = False) -> str:
    if report.optimizer_steps is None and not report.parameters:
        return "this report keeps no account of parameters"
    if not report.parameters:
        return "no parameter was seen"
    prefix = long_start([p.name for p in report.parameters])
    parts = [_modules(report, prefix, colour)]
    parts += (_terms(loss, prefix, colour) for loss in grouping.by_term(report))
    tables = ["\n".join(part) for part in parts]
    if not report.terms:
        tables.append("which term of the loss reaches which module was not observed")
    return "\n\n".join(tables)


def _modules(report: Report, prefix: str, colour: bool) -> Iterator[str]:
    rows = grouping.by_module(report.parameters)
    yield (
        f"{counted(len(report.parameters), 'parameter')} after {counted(report.steps, 'step')} "
        f"({report.recorded_steps:,} recorded in full); a..b is the range over a row's tensors"
    )
    yield from _wrapped(f"the start of each name is left out: {prefix}" * bool(prefix))
    cells = [
        (
            name.removeprefix(prefix).replace(f", {prefix}", ", "),
            group.state,
            f"{len(group.parameters):,}",
            group.gradient_norm or "-",
            group.update or "-",
        )
        for name, group in rows
    ]
    heads = ("module", "state", "tensors", "gradient norm", "update/weight")
    lines = _table(heads, cells, colour)
    yield next(lines)
    for (_, note), alike in groupby(rows, lambda row: (row[1].state, row[1].note)):
        run = [next(lines) for _ in alike]
        yield from run
        if note:
            yield from _wrapped(f"these {len(run)} rows: " * (len(run) > 1) + note, "  ^ ")


def _terms(loss: grouping.Loss, prefix: str, colour: bool) -> Iterator[str]:
    call = f"the backward call at {loss.backward}" if loss.backward else "a backward call"
    yield from _wrapped(f"terms of the loss, for {call}")
    heads = []
    for number, term in enumerate(loss.terms, 1):
        fits = width(term.name) <= _LONGEST_TERM
        unique = sum(other.name == term.name for other in loss.terms) == 1
        heads.append(term.name if fits and unique else f"term {number}")
        place = f"at {term.location}" if term.location else ""
        about = " ".join(filter(None, [term.name * (heads[-1] != term.name), place]))
        yield from _wrapped(f"{heads[-1]}: {about}" * bool(about), "  ")
    for start in range(0, len(heads), _MOST_TERMS):
        some = slice(start, start + _MOST_TERMS)
        cells = [(name.removeprefix(prefix), *links[some]) for name, links in loss.rows]
        yield from _table(("trainable parameters", *heads[some]), cells, colour)
    if any("cut" in links for _, links in loss.rows):
        yield "cut: the term was computed from these parameters, and gives them no gradient"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], colour: bool) -> Iterator[str]:
    """The heading, then each row. A name too long for the first column has lines of its own."""
    first, *widths = (max(map(width, column)) for column in zip(heads, *rows, strict=True))
    first = min(first, _COLUMNS - sum(widths) - 2 * len(widths))
    for row in (heads, *rows):
        name, *cells = row
        above = _wrapped(name) if width(name) > first else []
        line = " " * first if above else plain(name) + " " * (first - width(name))
        for cell, room in zip(cells, widths, strict=True):
            code = "" if row is heads else _COLOURS.get(cell, "")
            line += f"  {paint(plain(cell), code, colour)}{' ' * (room - width(cell))}"
        yield paint("\n".join([*above, line.rstrip()]), "1" * (row is heads), colour)


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        plain(text),
        _COLUMNS,
        initial_indent=indent,
        subsequent_indent="    ",
        break_on_hyphens=False,
    )
