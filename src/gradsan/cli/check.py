"""`gradsan check`: find bugs in source files and notebooks without running them."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from gradsan.drivers.catalogue import load_settings
from gradsan.drivers.checking.batch import FILES_PER_PROCESS, Fixes, Job, Outcome, run_all
from gradsan.errors import GradsanError
from gradsan.findings.model import Report, in_reading_order, reaches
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
    if options.diff and options.format != "text":
        raise GradsanError(f"--diff prints a diff, so it cannot go with --format {options.format}")
    problems: list[str] = []
    outcomes = _with_progress(_jobs(options, problems))
    checked = sum(not outcome.problem for outcome in outcomes)
    problems += [outcome.problem for outcome in outcomes if outcome.problem]
    partial = [text for outcome in outcomes for text in outcome.report.unobserved]
    report = Report(
        tuple(in_reading_order(f for outcome in outcomes for f in outcome.report.findings)),
        unobserved=(*problems, *partial),
    )
    summary = _summary(report, checked, sum(outcome.fixed for outcome in outcomes), options.diff)
    if options.diff:
        _print_diff("".join(outcome.diff for outcome in outcomes))
        show(summary, sys.stderr)
    elif options.format == "text":
        parts = [render_finding(finding, wants_colour(sys.stdout)) for finding in report.findings]
        show("\n\n".join([*parts, summary]), sys.stdout)
    elif text := _FORMATS[options.format](report):
        show(text.rstrip("\n"), sys.stdout)
    for problem in [*(f"not checked: {text}" for text in partial), *problems]:
        show(f"gradsan: {plain(problem)}", sys.stderr)
    return 2 if problems else int(reaches(report.findings, "warning"))


def _jobs(options: argparse.Namespace, problems: list[str]) -> list[Job]:
    wanted = options.fix or options.diff
    fixes: Fixes = "all" if options.unsafe_fixes else "safe" if wanted else "none"
    settings_of = cache(load_settings)
    jobs: dict[str, Job] = {}
    for given in options.paths:
        for path in find_sources(given, problems.append):
            settings = settings_of(Path(path).parent)
            if not settings.excludes(path):
                jobs.setdefault(
                    os.path.realpath(path), Job(path, settings, fixes, not options.diff)
                )
    return list(jobs.values())


def _with_progress(jobs: Sequence[Job]) -> list[Outcome]:
    outcomes: Iterable[Outcome] = run_all(jobs)
    if len(jobs) >= FILES_PER_PROCESS and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        # No refreshing thread: the pool may fork.
        console = Console(stderr=True)
        outcomes = track(
            outcomes, "checking", len(jobs), auto_refresh=False, console=console, transient=True
        )
    return list(outcomes)


def _summary(report: Report, checked: int, fixed: int, preview: bool) -> str:
    line = f"gradsan: {tally(report.findings)} in {counted(checked, 'file')}"
    fixes = [finding.fix for finding in report.findings if finding.fix]
    safe = sum(fix.safe for fix in fixes)
    if fixed:
        line += f"; {fixed} {'would be ' if preview else ''}fixed"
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
