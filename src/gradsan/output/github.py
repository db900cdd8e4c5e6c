"""Findings as GitHub Actions workflow commands, which appear as annotations."""

import re

from gradsan.files import from_here
from gradsan.findings.model import Finding, Report
from gradsan.output.terminal import plain

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def to_annotations(report: Report) -> str:
    return "".join(_annotation(finding) + "\n" for finding in report.findings)


def _annotation(finding: Finding) -> str:
    cause = finding.cause
    properties: dict[str, object] = {
        "title": f"gradsan ({finding.rule})",
        "file": from_here(cause.path),
    }
    if cause.cell is None:  # GitHub would count a notebook's lines in its JSON.
        properties |= {"line": cause.line, "endLine": cause.end_line or cause.line}
        if cause.column and cause.end_column and cause.end_line == cause.line:
            properties |= {"col": cause.column, "endColumn": cause.end_column}
    lines = [
        f"{cause}: {finding.message}",
        *(f"{place}: {place.label}" for place in finding.related),
        *(f"help: {text}" for text in finding.help),
    ]
    settings = ",".join(
        f"{key}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{_COMMANDS[finding.severity]} {settings}::{'%0A'.join(map(_escape, lines))}"


def _escape(text: str) -> str:
    """Only control characters are spelled out: a file's name may have a no-break space."""
    return _CONTROL.sub(lambda found: plain(found[0]), text).replace("%", "%25")
