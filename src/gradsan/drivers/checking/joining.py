"""One verdict from the walks of several files.

A function that its own file never calls is walked by itself, knowing nothing of its callers. Where
another file's program was seen to run it, that program has the last word, as it has within a file.
"""

import ast
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from gradsan.findings.model import SEVERITIES, Finding, in_reading_order
from gradsan.source.files import Source
from gradsan.static.flow.walks import Walks

Name = tuple[str, str]  # A function's real path and its qualified name, which edits leave as it is.
Key = tuple[str, str, int | None, int]  # As `Finding.key`.


@dataclass(frozen=True)
class Grounds:
    """What one file's findings rest on. They are known by their keys."""

    used: frozenset[Name] = frozenset()  # The imported functions that its program runs.
    ran: frozenset[Name] = frozenset()  # Those of them whose part in it is known.
    alone: Mapping[Key, set[Name]] = field(default_factory=dict)  # Found only by walking these.
    edited: Mapping[Key, set[Name]] = field(default_factory=dict)  # What each one's fix changes.
    found: frozenset[tuple[str, str]] = frozenset()  # The rule and the file of each claim.


def joined(found: Iterable[tuple[Finding, Grounds]], every: Collection[Grounds]) -> list[Finding]:
    """One for each line: the gravest, then the one that shows the most files."""
    ran = {name for grounds in every for name in grounds.ran}
    best: dict[object, Finding] = {}
    for finding, grounds in found:
        key, cause = finding.key, finding.cause
        if key in grounds.alone and grounds.alone[key] <= ran:
            continue
        # The edit could break a program that uses the function and has no such fault.
        if edited := grounds.edited.get(key):
            if any(key[:2] not in other.found and edited & other.used for other in every):
                finding = replace(finding, fix=None)
        line = cause.path, cause.cell, cause.line
        best[line] = min(best.get(line, finding), finding, key=_rank)
    return in_reading_order(best.values())


def _rank(finding: Finding) -> tuple[int, int]:
    files = {place.path for place in (finding.cause, *finding.related)}
    return SEVERITIES.index(finding.severity), -len(files)


def grounds_of(
    sources: list[Source],
    walks: Walks,
    findings: list[Finding],
    starts: Mapping[Key, set[ast.AST | None]],
) -> Grounds:
    """`starts` has the functions that the walks of each claim began at; None is the program."""
    main, *imported = sources
    functions = {s.path: list(_functions_in(s)) for s in sources if findings or walks.used}
    own: dict[ast.AST | None, Name] = {node: name for name, node in functions.get(main.path, ())}
    others = [pair for source in imported for pair in functions.get(source.path, ())]
    return Grounds(
        frozenset(name for name, node in others if node in walks.used),
        frozenset(name for name, node in others if node in walks.ran),
        {key: {own[n] for n in nodes} for key, nodes in starts.items() if nodes <= own.keys()},
        {
            finding.key: {
                name
                for edit in finding.fix.edits
                for name, node in functions[edit.path]
                if edit.cell is None and node.lineno <= edit.line <= (node.end_lineno or 0)
            }
            for finding in findings
            if finding.fix and not finding.fix.safe
        },
        frozenset(key[:2] for key in starts),
    )


def _functions_in(source: Source) -> Iterator[tuple[Name, ast.FunctionDef]]:
    """Those at its top level, and the methods of the classes there."""
    path = os.path.realpath(source.path)
    for top in source.tree.body:
        owner, inner = (f"{top.name}.", top.body) if isinstance(top, ast.ClassDef) else ("", [top])
        yield from (((path, owner + f.name), f) for f in inner if isinstance(f, ast.FunctionDef))
