"""What the server asks of its worker processes. Each of those has a project of its own."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from gradsan.drivers.catalogue import load_settings
from gradsan.drivers.checking.analysis import check_file
from gradsan.drivers.checking.joining import Grounds
from gradsan.errors import GradsanError
from gradsan.findings.model import Finding
from gradsan.source.discovery import find_sources
from gradsan.source.files import Source
from gradsan.source.project import Project

SETTINGS = "pyproject.toml"
Cells = dict[int | None, list[str]]  # As `Source.cells`.
Stamp = tuple[int, ...]

_project = Project()
_settings_of = cache(load_settings)


@dataclass(frozen=True)
class Walk:
    """What was found by starting from one file."""

    needs: frozenset[str]
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # By the file of the cause.
    texts: dict[str, Cells] = field(default_factory=dict)  # Of the files that the findings name.
    gaps: tuple[str, ...] = ()  # What was not checked, and why.
    promise: tuple[bool, int] = (False, 0)  # How likely it is to bring out a bug in an import.
    grounds: Grounds = field(default_factory=Grounds)


@dataclass(frozen=True)
class Survey:
    """The disk at one moment."""

    sources: frozenset[str] = frozenset()  # The workspace's scripts and notebooks.
    stamps: dict[str, Stamp] = field(default_factory=dict)
    problems: tuple[str, ...] = ()


def learn(changes: Mapping[str, bytes | None]) -> None:
    """`changes` has unsaved texts, and None for the files that are to be read again."""
    for changed, data in changes.items():
        _project.forget(changed)
        if data is not None:
            _project.hold(Source(changed, data))
        if os.path.basename(changed) == SETTINGS:
            _settings_of.cache_clear()


def walk(path: str) -> Walk:
    try:
        return _walk(path)
    except GradsanError as error:
        return Walk(frozenset([path]), gaps=(str(error),))


def _walk(path: str) -> Walk:
    if _settings_of(Path(path).parent).excludes(path):
        return Walk(frozenset([path]))
    source = _project.source(path)  # This keeps it, for `texts` and for the next walk.
    outcome = check_file(path, _project, _settings_of)
    findings, named = defaultdict(list), set()
    for finding in outcome.report.findings:
        findings[os.path.realpath(finding.cause.path)].append(finding)
        named |= {place.path for place in (finding.cause, *finding.related, *finding.callers)}
        named |= {edit.path for edit in (finding.fix.edits if finding.fix else ())}
    texts = {name: _project.source(name).cells for name in named}
    partial = (f"not checked: {text}" for text in outcome.report.unobserved)
    promise = b".backward(" in source.data, len(outcome.needs)
    gaps = (*outcome.problems, *partial)
    return Walk(outcome.needs | {path}, dict(findings), texts, gaps, promise, outcome.grounds)


def survey(roots: Collection[str], others: Collection[str]) -> Survey:
    """Stamps the sources below `roots`, the `others`, and the settings above any of them."""
    problems: list[str] = []
    sources: set[str] = set()
    for root in roots:
        try:
            sources.update(map(os.path.realpath, find_sources(root, problems.append)))
        except GradsanError as error:
            problems.append(str(error))
    paths = {*sources, *others}
    folders = {Path(folder) for folder in map(os.path.dirname, paths)}
    paths |= {str(above / SETTINGS) for each in folders for above in (each, *each.parents)}
    stamps: dict[str, Stamp] = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            stamps[path] = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    return Survey(frozenset(sources & stamps.keys()), stamps, tuple(problems))
