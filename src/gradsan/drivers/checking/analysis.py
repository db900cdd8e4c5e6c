"""From a source file to its findings."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gradsan import rules
from gradsan.errors import GradsanError
from gradsan.findings.model import SEVERITIES, Finding, Report
from gradsan.findings.settings import Settings
from gradsan.source.files import Source
from gradsan.source.patches import patch
from gradsan.static.flow.values import Moment
from gradsan.static.flow.walks import Walks
from gradsan.static.reporter import Reporter

_FRAMES = 3000  # Python frames for the walk, which recurses as the code nests.
# A cut gradient brings these about as side effects.
_AFTER_A_CUT = ("unused-graph", "unused-loss", "needless-grad", "lost-update")
_MOST_DIFFS = 20  # Each costs a parse of the file.


def check_source(source: Source, settings: Settings) -> Report:
    """Raises `GradsanError` for a file that cannot be checked."""
    reporter, walks = Reporter(source), Walks(source)
    _ = source.tree
    try:
        with _deep_recursion():
            for facts in walks:
                for rule, module in rules.parts("static"):
                    reporter.rule = rule.name
                    module.check(facts, reporter)
    except RecursionError:
        raise GradsanError(f"cannot check {source.path}: it is nested too deeply") from None
    findings = [f for f in _one_per_cause(reporter.findings) if settings.allows(f)]
    findings[:_MOST_DIFFS] = (_with_diff(source, f) for f in findings[:_MOST_DIFFS])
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


def _one_per_cause(found: list[tuple[Moment, Finding]]) -> list[Finding]:
    """The gravest first. Errors come as the program would meet them, the rest rule by rule."""

    def order(entry: tuple[Moment, Finding]) -> tuple[int, int, int]:
        seen, finding = entry
        rank = 0 if finding.severity == "error" else rules.RULES[finding.rule].precedence
        return SEVERITIES.index(finding.severity), rank, seen.time

    cut = any(f.rule == "cut-gradient" and f.severity != "note" for _, f in found)
    kept: dict[object, Finding] = {}
    failing: set[object] = set()  # A line can raise only one error: any other is its side effect.
    for seen, finding in sorted(found, key=order):
        if cut and finding.rule in _AFTER_A_CUT:
            continue
        if finding.severity != "error" or seen.at not in failing:
            kept.setdefault((finding.cause.cell, finding.cause.line), finding)
        if finding.severity == "error":
            failing.add(seen.at)
    return list(kept.values())


def _with_diff(source: Source, finding: Finding) -> Finding:
    if finding.fix is None:
        return finding
    try:
        return replace(
            finding, fix=replace(finding.fix, diff=patch(source, finding.fix.edits).diff)
        )
    except GradsanError:
        return replace(finding, fix=None)
