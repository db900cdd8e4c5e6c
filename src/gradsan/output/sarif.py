"""A report as SARIF 2.1.0, for code scanning services and editors."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gradsan import __version__
from gradsan.findings.model import Edit, Finding, Fix, Location, Report
from gradsan.findings.words import PARTIAL

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
Json = dict[str, Any]


def to_sarif(report: Report) -> str:
    rules = sorted({finding.rule for finding in report.findings})
    gaps = report.unobserved if report.complete else (PARTIAL, *report.unobserved)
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
        "results": [_result(finding, rules) for finding in report.findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule(name: str) -> Json:
    return {
        "id": name,
        "shortDescription": {"text": name.replace("-", " ").capitalize()},
        "help": {"text": f"Run `gradsan explain {name}`."},
    }


def _message(text: str) -> Json:
    """In a SARIF message, `[text](target)` is a link, and `layers[0](x)` must not become one."""
    return {"text": re.sub(r"\[([^\[\]]*)\](?=\()", r"\\[\1\\]", text)}


def _result(finding: Finding, rules: list[str]) -> Json:
    cause = finding.cause
    lines = [
        finding.message if cause.cell is None else f"{cause}: {finding.message}",
        *(f"help: {text}" for text in finding.help),
        *(f"note: {text}" for text in finding.notes),
    ]
    related = [*finding.related, *finding.callers]
    result = {
        "ruleId": finding.rule,
        "ruleIndex": rules.index(finding.rule),
        "level": finding.severity,
        "message": _message("\n".join(lines)),
        "locations": [_location(cause)],
        "relatedLocations": [{"id": n, **_location(place)} for n, place in enumerate(related, 1)],
    }
    fix = finding.fix
    if fix and fix.edits and all(edit.cell is None for edit in fix.edits):
        result["fixes"] = [_fix(fix)]
    return result


def _artifact(path: str) -> Json:
    """Relative to the current folder where possible: services match it to their own checkout."""
    absolute = Path(os.path.abspath(path))
    if absolute.is_relative_to(Path.cwd()):
        return {"uri": quote(os.fsencode(absolute.relative_to(Path.cwd()).as_posix()))}
    return {"uri": absolute.as_uri()}


def _region(place: Location | Edit) -> Json:
    bounds = {
        "startLine": max(place.line, 1),
        "startColumn": place.column,
        "endLine": place.end_line,
        "endColumn": place.end_column,
    }
    return {key: value for key, value in bounds.items() if value}


def _location(place: Location) -> Json:
    physical = {"artifactLocation": _artifact(place.path), "region": _region(place)}
    location: Json = {"physicalLocation": physical}
    if place.cell is not None:  # A region counts the lines of the file, which here is JSON.
        physical["region"] = {"startLine": 1}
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
