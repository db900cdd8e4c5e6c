"""A report as SARIF 2.1.0, for code scanning services and editors."""

import json
import os
import re
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gradsan import __version__
from gradsan.files import from_here
from gradsan.findings.model import Edit, Finding, Fix, Location, Report, in_reading_order
from gradsan.findings.page import page
from gradsan.findings.words import PARTIAL, counted
from gradsan.output.fingerprints import fingerprints

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
# GitHub's limits.
_MOST_RESULTS = 25_000
_MOST_PLACES = 100
_LONGEST_DESCRIPTION = 1024
Json = dict[str, Any]


def to_sarif(report: Report) -> str:
    findings = report.findings
    gaps = report.unobserved if report.complete else (PARTIAL, *report.unobserved)
    if (excess := len(findings) - _MOST_RESULTS) > 0:
        findings = tuple(in_reading_order(findings)[:_MOST_RESULTS])
        gaps += (f"{counted(excess, 'finding')} left out, the least severe",)
    rules = sorted({finding.rule for finding in findings})
    invocation = {
        "executionSuccessful": report.complete,
        "toolExecutionNotifications": [{"level": "warning", "message": _message(x)} for x in gaps],
    }
    run = {
        "tool": {
            "driver": {"name": "gradsan", "version": __version__, "rules": list(map(_rule, rules))}
        },
        "columnKind": "unicodeCodePoints",
        "invocations": [invocation],
        "results": [
            _result(*pair, rules) for pair in zip(findings, fingerprints(findings), strict=True)
        ],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule(name: str) -> Json:
    explain = f"Run `gradsan explain {name}` for an example."
    try:
        about = page(name)
    except OSError:  # The report is from another version.
        title = _message(name or "unnamed")
        return {"id": name, "shortDescription": title, "fullDescription": title, "help": title}
    what = _escaped(about.section("What it is"))
    return {
        "id": name,
        "shortDescription": _message(about.problem),
        "fullDescription": {"text": textwrap.shorten(what, _LONGEST_DESCRIPTION)},
        "help": {
            **_message(f"{about.section('The fix')}\n\n{explain}"),
            "markdown": _without_placeholders(about.text),
        },
    }


def _without_placeholders(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _escaped(text: str) -> str:
    """In a SARIF message `{0}` is a placeholder, and `layers[0](x)` would be a link."""
    return re.sub(r"[][\\]", r"\\\g<0>", _without_placeholders(text))


def _message(text: str) -> Json:
    return {"text": _escaped(text)}


def _link(number: int, place: Location, is_caller: bool) -> str:
    """GitHub shows a related place only where the message links to it."""
    link = f"[{_escaped(str(replace(place, path=from_here(place.path))))}]({number})"
    label = f": {_escaped(place.label)}" if place.label else ""
    return f"{'called from ' * is_caller}{link}{label}"


def _result(finding: Finding, fingerprint: str, rules: list[str]) -> Json:
    cause = finding.cause
    related = dict(enumerate([*finding.related, *finding.callers][: _MOST_PLACES - 1], 1))
    lines = [
        _escaped(finding.message if cause.cell is None else f"{cause}: {finding.message}"),
        *(_link(n, place, n > len(finding.related)) for n, place in related.items()),
        *(_escaped(f"help: {text}") for text in finding.help),
        *(_escaped(f"note: {text}") for text in finding.notes),
    ]
    result = {
        "ruleId": finding.rule,
        "ruleIndex": rules.index(finding.rule),
        "level": finding.severity,
        "message": {"text": "\n".join(lines)},
        "locations": [_location(cause)],
        "relatedLocations": [{"id": n, **_location(place)} for n, place in related.items()],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},  # GitHub reads no other.
    }
    fix = finding.fix
    if fix and fix.edits and all(edit.cell is None for edit in fix.edits):
        result["fixes"] = [_fix(fix)]
    return result


def _artifact(path: str) -> Json:
    """Relative to the current folder where possible: services match it to their own checkout."""
    name = from_here(path)
    if os.path.isabs(name) or name.startswith("../"):
        return {"uri": Path(os.path.abspath(name)).as_uri()}
    return {"uri": quote(os.fsencode(name))}


def _region(place: Location | Edit) -> Json:
    """GitHub asks for all four bounds. A place with no end goes on to the end of its line."""
    line, column = max(place.line, 1), place.column or 1
    end = place.end_line, place.end_column
    if isinstance(place, Location) and not all(end):
        end = line, max(len(place.source) + 1, column)
    return {"startLine": line, "startColumn": column, "endLine": end[0], "endColumn": end[1]}


def _location(place: Location) -> Json:
    physical = {"artifactLocation": _artifact(place.path), "region": _region(place)}
    location: Json = {"physicalLocation": physical}
    if place.cell is not None:  # A region counts the lines of the file, which here is JSON.
        physical["region"] = _region(Location(place.path, 1))
        location["logicalLocations"] = [{"name": f"cell {place.cell}, line {place.line}"}]
        location["properties"] = {"cell": place.cell, "line": place.line}
    elif place.source and place.end_line in (None, place.line) and place.column:
        physical["contextRegion"] = {
            "startLine": max(place.line, 1),
            "snippet": {"text": place.source},
        }
    if place.label:
        location["message"] = _message(place.label)
    return location


def _fix(fix: Fix) -> Json:
    changes: dict[str, list[Json]] = {}
    for edit in fix.edits:
        replacement = {"deletedRegion": _region(edit), "insertedContent": {"text": edit.text}}
        changes.setdefault(edit.path, []).append(replacement)
    return {
        "description": _message(f"{fix.standing} edit: {fix.description}"),
        "artifactChanges": [
            {"artifactLocation": _artifact(path), "replacements": replacements}
            for path, replacements in changes.items()
        ],
        "properties": {"safe": fix.safe, "proven": fix.proven},
    }
