"""Findings as diagnostics."""

from lsprotocol import types

from gradsan.drivers.catalogue import page
from gradsan.findings.model import Finding
from gradsan.lsp.places import TOP, Places

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


def of_finding(finding: Finding, places: Places) -> types.Diagnostic:
    cause = finding.cause
    lines = [
        places.label(cause, finding.message),
        *(f"help: {text}" for text in finding.help),
        *(f"note: {text}" for text in finding.notes),
    ]
    related = [
        types.DiagnosticRelatedInformation(
            places.locate(place), places.label(place, place.label or "by way of this line")
        )
        for place in (*finding.related, *finding.callers)
    ]
    return types.Diagnostic(
        places.locate(cause).range,
        "\n".join(lines),
        severity=_SEVERITIES[finding.severity],
        code=finding.rule,
        code_description=types.CodeDescription(page(finding.rule).file.as_uri()),
        source="gradsan",
        related_information=related,
    )


def of_gap(text: str) -> types.Diagnostic:
    """Silence would read as an all-clear."""
    return types.Diagnostic(TOP, text, severity=_SEVERITIES["note"], source="gradsan")
