"""`gradsan check`: find bugs in source files and notebooks without running them."""

import argparse
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from gradsan.drivers.catalogue import load_settings
from gradsan.drivers.checking.analysis import Outcome, SettingsOf, findings_of
from gradsan.drivers.checking.batch import FILES_PER_PROCESS, check_all
from gradsan.drivers.checking.fixes import Repairs
from gradsan.errors import GradsanError
from gradsan.findings.model import Report, reaches
from gradsan.findings.report import to_json
from gradsan.findings.words import counted
from gradsan.output.github import to_annotations
from gradsan.output.outcome import tally
from gradsan.output.sarif import to_sarif
from gradsan.output.terminal import plain, render_finding, show, wants_colour
from gradsan.source.discovery import find_sources

_FORMATS = {"json": to_json, "sarif": to_sarif, "github": to_annotations}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a .py or .ipynb file, or a folder"
    )
    parser.add_argument("--format", choices=["text", *_FORMATS], default="text")
    parser.add_argument(
        "--fix", action="store_true", help="apply the edits that cannot change a result"
    )
    parser.add_argument("--unsafe-fixes", action="store_true", help="apply the other edits too")
    parser.add_argument("--diff", action="store_true", help="show the edits, and write nothing")


def execute(options: argparse.Namespace) -> int:
    try:
        return _execute(options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _execute(options: argparse.Namespace) -> int:
    if options.diff and options.format != "text":
        raise GradsanError(f"--diff prints a diff, so it cannot go with --format {options.format}")
    problems: list[str] = []
    settings_of = cache(load_settings)
    paths = _paths(options.paths, settings_of, problems)
    outcomes = dict(zip(paths, _with_progress(paths), strict=True))
    repairs = Repairs(dict(outcomes), settings_of)
    if options.fix or options.diff or options.unsafe_fixes:
        repairs.make(options.unsafe_fixes)
        if not options.diff:
            repairs.write()
            outcomes = repairs.outcomes
    problems += [text for outcome in outcomes.values() for text in outcome.problems]
    problems += repairs.problems
    reports = [outcome.report for outcome in outcomes.values()]
    gaps = dict.fromkeys(text for report in reports for text in report.unobserved)
    partial = [text for text in gaps if not text.endswith(tuple(problems))]
    report = Report(
        tuple(findings_of(outcomes.values())),
        unobserved=(*problems, *partial),
    )
    checked = {path for path, outcome in outcomes.items() if outcome.checked}
    summary = _summary(report, checked, repairs, options.diff)
    if options.diff:
        _print_diff("".join(made.exact_diff for made in repairs.patches.values()))
        show(summary, sys.stderr)
    elif options.format == "text":
        parts = [render_finding(finding, wants_colour(sys.stdout)) for finding in report.findings]
        show("\n\n".join([*parts, summary]), sys.stdout)
    elif text := _FORMATS[options.format](report):
        show(text.rstrip("\n"), sys.stdout)
    for problem in [*(f"not checked: {text}" for text in partial), *problems]:
        show(f"gradsan: {plain(problem)}", sys.stderr)
    return 2 if problems else int(reaches(report.findings, "warning"))


def _paths(given: Iterable[str], settings_of: SettingsOf, problems: list[str]) -> list[str]:
    paths: dict[str, str] = {}
    for start in given:
        for path in find_sources(start, problems.append):
            if not settings_of(Path(path).parent).excludes(path):
                paths.setdefault(os.path.realpath(path), path)
    return list(paths.values())


def _with_progress(paths: Sequence[str]) -> list[Outcome]:
    outcomes: Iterable[Outcome] = check_all(paths)
    if len(paths) >= FILES_PER_PROCESS and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        # No refreshing thread: the pool may fork.
        console = Console(stderr=True)
        outcomes = track(
            outcomes, "checking", len(paths), auto_refresh=False, console=console, transient=True
        )
    return list(outcomes)


def _summary(report: Report, checked: set[str], repairs: Repairs, preview: bool) -> str:
    if report.unobserved and not checked:
        return "gradsan: no file was checked"
    fixed = repairs.count
    line = f"gradsan: {tally(report.findings)} in {counted(len(checked), 'file')}"
    if any(finding.cause.path not in checked for finding in report.findings):
        line += " and its imports" if len(checked) == 1 else " and their imports"
    fixes = [finding.fix for finding in report.findings if finding.fix]
    safe = sum(fix.safe for fix in fixes)
    if fixed:
        line += f"; {fixed} {'would be ' if preview else ''}fixed"
        line += f", in {plain(', '.join(repairs.patches))}" * (not preview)
    elif safe:
        line += f"; --fix repairs {safe}"
    if len(fixes) > safe and not (fixed and preview):
        line += f"; --unsafe-fixes repairs {len(fixes) - safe}"
    return line


def _print_diff(diff: str) -> None:
    """Exact in a pipe, so that it can be applied; escaped on a terminal."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(diff.encode(errors="surrogateescape"))
        sys.stdout.flush()
    elif diff:
        show("\n".join(plain(line.rstrip("\r")) for line in diff[:-1].split("\n")), sys.stdout)
