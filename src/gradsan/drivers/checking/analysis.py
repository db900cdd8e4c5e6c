"""From a source file to its findings."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gradsan import rules
from gradsan.errors import GradsanError
from gradsan.findings.arbiter import Arbiter
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding, Report
from gradsan.findings.settings import Settings
from gradsan.source.files import Source
from gradsan.source.patches import patch
from gradsan.source.quoting import for_its_line
from gradsan.static.flow.walks import Walks
from gradsan.static.reporter import Reporter

_FRAMES = 3000  # Python frames for the walk, which recurses as the code nests.
_MOST_DIFFS = 20  # For one rule. Each costs a parse of the file.


def check_source(source: Source, settings: Settings) -> Report:
    """Raises `GradsanError` for a file that cannot be checked."""
    claims: list[Claim] = []
    arbiter, walks = Arbiter(rules.RULES, settings), Walks(source)
    _ = source.tree
    try:
        with _deep_recursion():
            for facts in walks:
                for rule, module in rules.parts("static"):
                    module.check(facts, reporter := Reporter(source, rule.name))
                    claims += reporter.claims
    except RecursionError:
        raise GradsanError(f"cannot check {source.path}: it is nested too deeply") from None
    arbiter.hear(claims)
    findings, counts = [], Counter[str]()
    for finding in arbiter.decide(final=True):
        finding = for_its_line(finding, {source.path: source.tree})
        counts[finding.rule] += 1
        findings.append(
            _with_diff(source, finding) if counts[finding.rule] <= _MOST_DIFFS else finding
        )
    unobserved = [f"the end of {source.path}, which takes too many steps to follow"]
    return Report(tuple(findings), unobserved=tuple(unobserved if walks.cut_short else ()))


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _with_diff(source: Source, finding: Finding) -> Finding:
    if finding.fix is None:
        return finding
    try:
        return replace(
            finding, fix=replace(finding.fix, diff=patch(source, finding.fix.edits).diff)
        )
    except GradsanError:
        return replace(finding, fix=None)
