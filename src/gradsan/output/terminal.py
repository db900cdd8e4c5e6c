"""Findings as text, in the layout of a compiler's diagnostics."""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import TextIO

from gradsan.findings.model import Finding, Location, Memory, Report
from gradsan.findings.words import PARTIAL, counted, size, spans
from gradsan.output import devices
from gradsan.output.outcome import Asker, established, question

_COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;36", "margin": "34", "strong": "1"}
_DIFF_COLOURS = {"+": "32", "-": "31"}
_MEMORY_ROWS = 12
_LONGEST_LINE = 200


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    # The old Windows console shows escape codes as text; Windows Terminal sets WT_SESSION.
    return stream.isatty() and (os.name != "nt" or "WT_SESSION" in os.environ)


def show(text: str, stream: TextIO) -> None:
    """Write `text` and a line end, whatever the stream's encoding."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def plain(text: str) -> str:
    """The user's text with nothing in it that a terminal would act on."""
    text = text.replace("\t", "    ")
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def paint(text: str, code: str, colour: bool) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if colour and code else text


def width(text: str) -> int:
    visible = (c for c in plain(text) if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def render_finding(finding: Finding, colour: bool = False) -> str:
    accent = _COLOURS[finding.severity]
    head = paint(f"{finding.severity}[{plain(finding.rule)}]", accent, colour)
    ranks = f" (rank {spans(finding.ranks)})" if finding.ranks else ""
    lines = [f"{head}: {paint(plain(finding.message), _COLOURS['strong'], colour)}{ranks}"]
    lines += _places(finding, colour)
    for caller in finding.callers:
        lines.append(plain(f"called from {caller}: {caller.source.strip()[:_LONGEST_LINE]}"))
    for word, texts in (("help", finding.help), ("note", finding.notes)):
        lines += [f"{paint(word, _COLOURS['strong'], colour)}: {plain(t)}" for t in texts]
        if word == "help" and finding.fix and finding.fix.diff:
            title = paint(f"{finding.fix.standing} edit", _COLOURS["strong"], colour)
            lines.append(f"{title}: {plain(finding.fix.description)}")
            lines += ("    " + line for line in _changed_lines(finding.fix.diff, colour))
    return "\n".join(lines)


def _changed_lines(diff: str, colour: bool) -> Iterator[str]:
    """A line that is only moved means nothing without those that it is moved past."""
    lines = re.split(r"\r?\n", diff)  # Not splitlines, which also breaks at a form feed.
    lines = [line for line in lines if not line.startswith(("+++ ", "--- "))]
    changed = [index for index, line in enumerate(lines) if line[:1] in _DIFF_COLOURS]
    moves = len(changed) == 2 and lines[changed[0]][1:] == lines[changed[1]][1:]
    for line in lines[changed[0] : changed[1] + 1] if moves else map(lines.__getitem__, changed):
        if line[:1] in _DIFF_COLOURS:
            yield paint(plain(line), _DIFF_COLOURS[line[0]], colour)
        else:
            yield plain(line) if line.startswith(" ") else " ..."


def _places(finding: Finding, colour: bool) -> Iterator[str]:
    places = [finding.cause, *finding.related]
    digits = max(len(str(place.line)) for place in places)
    bar = paint(" " * digits + " |", _COLOURS["margin"], colour)
    for _, in_file in groupby(places, lambda place: (place.path, place.cell)):
        previous = None
        for place in in_file:
            if previous is None:
                arrow = "-->" if place is finding.cause else ":::"
                arrow = paint(arrow, _COLOURS["margin"], colour)
                yield f"{' ' * digits}{arrow} {plain(str(place))}"
            if previous != place.line:
                number = paint(f"{place.line:>{digits}} |", _COLOURS["margin"], colour)
                yield f"{number} {plain(place.source[:_LONGEST_LINE])}".rstrip()
            previous = place.line
            is_cause = place is finding.cause
            indent, length = _underlined(place)
            marks = f"{('^' if is_cause else '-') * length} {plain(place.label)}".strip()
            code = _COLOURS[finding.severity if is_cause else "margin"]
            yield f"{bar} {' ' * indent}{paint(marks, code, colour)}".rstrip()


def marked_span(place: Location) -> slice:
    """The part of `place.source` to underline: without columns, the whole statement."""
    text = place.source.rstrip()
    start = place.column - 1 if place.column else len(text) - len(text.lstrip())
    ends_here = place.end_column and place.end_line in (None, place.line)
    return slice(start, place.end_column - 1 if place.end_column and ends_here else len(text))


def _underlined(place: Location) -> tuple[int, int]:
    text, span = place.source[:_LONGEST_LINE].rstrip(), marked_span(place)
    return width(text[: span.start]), width(text[span])


def render_summary(report: Report, asker: Asker | None = "shell") -> str:
    """The closing lines of a run. A clean one gets a single line.

    `asker` is where the reader can ask why a parameter does not train, if anywhere.
    """
    # One rank knows nothing of the others' findings.
    speaker = f"gradsan on rank {report.ranks[0]}" if len(report.ranks) == 1 else "gradsan"
    line = f"{speaker}: {established(report)}"
    further = [] if report.complete else [PARTIAL]
    if report.findings:
        further.append(f"`gradsan explain {report.findings[0].rule}` says more")
    if asker and (asked := question(report, asker)):
        further.append(f"`{asked}` follows the path from the loss")
    if further:
        further += (f"not observed: {text}" for text in report.unobserved)
    elif report.unobserved:
        line += f"; not observed: {'; '.join(report.unobserved)}"
    return "\n".join(map(plain, [f"{line}.", *further]))


def render_memory(memory: Memory) -> str:
    tables = ("\n".join(_device(table)) for table in devices.tables(memory.devices))
    return "\n\n".join([*tables, _by_line(memory)])


def _device(table: devices.Table) -> Iterator[str]:
    yield plain(table.heading)
    for row in table.kinds:
        label = ": ".join(filter(None, [row.label, row.holders]))[:_LONGEST_LINE]
        yield f"{size(row.bytes):>10} {row.percent:3.0f}%  {plain(label)}"
    yield table.allocator
    if table.modules:
        yield f"\n{'in all':>10}{''.join(f'{kind:>12}' for kind in table.columns)}  module"
    for module in table.modules:
        cells = (size(module.bytes[kind]) if module.bytes[kind] else "-" for kind in table.columns)
        name = "  " * module.depth + plain(module.name[:_LONGEST_LINE])
        yield f"{size(module.total):>10}{''.join(f'{cell:>12}' for cell in cells)}  {name}"


def _by_line(memory: Memory) -> str:
    lines = [f"autograd held {size(memory.peak_bytes)} at the peak, in step {memory.peak_step}"]
    places = {item.device for row in memory.rows for item in row.items}
    large = [row for row in memory.rows[:_MEMORY_ROWS] if row.bytes * 200 >= memory.peak_bytes]
    for row in large:
        place = row.location
        where = f"{place}  {place.source.strip()[:100]}" if place else "a line not recorded"
        lines.append(f"{size(row.bytes):>10}  {plain(where)}")
        items = [item for item in row.items[:5] if item.bytes * 100 >= row.bytes]
        for item in items:
            what = {"saved": "saved by", "leaf": "leaf", "gradient": "gradient of"}[item.kind]
            times = f", {item.count} storages" if item.count > 1 else ""
            device = f" on {item.device}" if len(places) > 1 else ""
            lines.append(plain(f"{size(item.bytes):>20}  {what} {item.what}{times}{device}"))
        if rest := row.items[len(items) :]:
            lines.append(f"{size(sum(item.bytes for item in rest)):>20}  {len(rest)} more")
    if others := memory.rows[len(large) :]:
        total = size(sum(row.bytes for row in others))
        lines.append(f"{total:>10}  {counted(len(others), 'other line')}")
    if len(samples := memory.timeline) > 1:
        shown = dict.fromkeys(samples[(len(samples) - 1) * i // 4] for i in range(5))
        lines.append("over the steps: " + ", ".join(f"{size(s.bytes)} in {s.step}" for s in shown))
    return "\n".join(lines)


def render_report(
    report: Report, colour: bool = False, asker: Asker | None = "shell", health: str = ""
) -> str:
    """`health` goes above the closing line."""
    parts = [render_finding(finding, colour) for finding in report.findings]
    if report.memory:
        parts.append(render_memory(report.memory))
    return "\n\n".join(filter(None, [*parts, health, render_summary(report, asker)]))
