"""From a file, and what it imports, to findings."""

import ast
import gc
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from gradsan import rules
from gradsan.drivers.checking.joining import Grounds, Key, grounds_of, joined
from gradsan.errors import GradsanError
from gradsan.findings.arbiter import Arbiter
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding, Report
from gradsan.findings.settings import Settings
from gradsan.source.discovery import is_found_in
from gradsan.source.files import Source
from gradsan.source.patches import patch
from gradsan.source.project import Project
from gradsan.source.quoting import for_its_line
from gradsan.static.flow.imports import Program
from gradsan.static.flow.walks import Walks
from gradsan.static.reporter import Reporter

SettingsOf = Callable[[Path], Settings]  # By folder.
_FRAMES = 3000  # Python frames for the walk, which recurses as the code nests.
_MOST_DIFFS = 20  # For one rule. Each costs a parse of the file.


@dataclass(frozen=True)
class Outcome:
    report: Report  # Its places may lie in imported files.
    problems: tuple[str, ...] = ()  # Why the file, or a cell of it, could not be checked.
    needs: frozenset[str] = frozenset()  # The real paths of the files that were read.
    grounds: Grounds = field(default_factory=Grounds)
    checked: bool = True


def check_file(path: str, project: Project, settings_of: SettingsOf) -> Outcome:
    """The project's trees are large and have no cycles, so the collector is kept off them."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _outcome(path, project, settings_of)
    finally:
        gc.collect(0)  # The stand-ins.
        gc.freeze()
        if collecting:
            gc.enable()


def _outcome(path: str, project: Project, settings_of: SettingsOf) -> Outcome:
    needs: set[str] = set()
    try:
        _ = (file := project.file(path)).source.tree
        gc.freeze()
        program = Program(project, file)
        needs = program.needs
        return _check(program, settings_of)
    except GradsanError as error:
        problem = str(error)
    except Exception as error:
        if os.environ.get("GRADSAN_STRICT"):
            raise
        problem = f"cannot check {path}: a bug in gradsan: {error!r}"
    return Outcome(Report(), (problem,), frozenset({os.path.realpath(path), *needs}), checked=False)


def check_source(source: Source, settings: Settings) -> Report:
    """As if it were the file at its path. Raises `GradsanError` if it cannot be checked."""
    project = Project()
    project.hold(source)
    return _check(Program(project, project.file(source.path)), lambda _: settings).report


def findings_of(outcomes: Collection[Outcome]) -> list[Finding]:
    found = ((f, outcome.grounds) for outcome in outcomes for f in outcome.report.findings)
    return joined(found, [outcome.grounds for outcome in outcomes])


def _check(program: Program, settings_of: SettingsOf) -> Outcome:
    source = program.main.source
    claims: list[Claim] = []
    starts = defaultdict[Key, set[ast.AST | None]](set)
    arbiter, walks = Arbiter(rules.RULES, Settings()), Walks(program)
    try:
        with _deep_recursion():
            for facts in walks:
                for rule, module in rules.parts("static"):
                    module.check(facts, reporter := Reporter(program.sources, rule.name))
                    claims += reporter.claims
                    for claim in reporter.claims:
                        starts[claim.finding.key].add(facts.start)
    except RecursionError:
        raise GradsanError(f"cannot check {source.path}: it is nested too deeply") from None
    arbiter.hear(claims)
    sources = {source.path: source for source in program.sources}
    findings, counts = [], Counter[str]()
    for finding in arbiter.decide(final=True):
        if settings_of(Path(finding.cause.path).parent).allows(finding):
            paths = (place.path for place in (finding.cause, *finding.related))
            finding = for_its_line(finding, {path: sources[path].tree for path in paths})
            if finding.fix and not all(
                _may_edit(program, e.path, settings_of) for e in finding.fix.edits
            ):
                finding = replace(finding, fix=None)
            counts[finding.rule] += 1
            findings.append(
                _with_diff(sources, finding) if counts[finding.rule] <= _MOST_DIFFS else finding
            )
    unobserved = [f"the end of {source.path}, which takes too many steps to follow"]
    unobserved *= walks.cut_short
    unobserved += [f"an imported file: {reason}" for reason in program.unread]
    report = Report(tuple(findings), unobserved=tuple(unobserved))
    grounds = grounds_of(program.sources, walks, findings, starts)
    return Outcome(report, source.skipped, frozenset(program.needs), grounds)


def _may_edit(program: Program, path: str, settings_of: SettingsOf) -> bool:
    """An imported file is the user's to change if a check of the project's root would find it."""
    main = program.main.source
    if path == main.path:
        return True
    root = program.project.finder.root_of(main)
    return is_found_in(root, path) and not settings_of(Path(path).parent).excludes(path)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _with_diff(sources: dict[str, Source], finding: Finding) -> Finding:
    if (fix := finding.fix) is None:
        return finding
    diff = ""
    for path in dict.fromkeys(edit.path for edit in fix.edits):
        try:
            diff += patch(sources[path], [edit for edit in fix.edits if edit.path == path]).diff
        except GradsanError:
            return replace(finding, fix=None)
    return replace(finding, fix=replace(fix, diff=diff))
