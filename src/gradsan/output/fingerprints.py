"""What tells a service that a finding is the one that it saw in an earlier commit."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from gradsan.errors import GradsanError
from gradsan.files import from_here
from gradsan.findings.model import Finding
from gradsan.source.files import read

_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\s+(\w+)")
# A line's code, the definitions around it, and how many such lines they have up to there.
_Identity = tuple[str, str, int]


def fingerprints(findings: Sequence[Finding]) -> Iterator[str]:
    """One for each finding. Line numbers, layout, comments and other findings have no part in it.

    Where the file is gone or has changed, equal lines are told apart by their order in the report.
    """
    identities_in, seen = cache(_identities), Counter[str]()
    for finding in findings:
        cause, code = finding.cause, _code(finding.cause.source)
        identity = identities_in(cause.path).get((cause.cell, cause.line))
        if identity is None or identity[0] != code:
            identity = code, "", 1
        key = ascii((finding.rule, from_here(cause.path), identity))
        seen[key] += 1
        yield f"{hashlib.sha256(key.encode()).hexdigest()[:16]}:{seen[key]}"


def _code(line: str) -> str:
    return "".join(line.partition("#")[0].split())


def _identities(path: str) -> dict[tuple[int | None, int], _Identity]:
    try:
        cells = read(path).cells
    except GradsanError:
        return {}
    found, counts = {}, Counter[tuple[str, str]]()
    around: list[tuple[int, str]] = []  # Indentation and name.
    for cell, lines in cells.items():
        for number, line in enumerate(lines, 1):
            code, indentation = _code(line), len(line) - len(line.lstrip())
            if code and code[0] != ")":  # That may close a signature.
                around = [outer for outer in around if outer[0] < indentation]
            if definition := _DEFINITION.match(line):
                around.append((indentation, definition[1]))
            scope = ".".join(name for _, name in around)
            counts[code, scope] += 1
            found[cell, number] = code, scope, counts[code, scope]
    return found
