"""Checking many files, in several processes where that pays, and fixing them."""

import gc
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Literal

from gradsan.drivers.checking.analysis import check_source
from gradsan.errors import GradsanError
from gradsan.findings.model import Edit, Report
from gradsan.findings.settings import Settings
from gradsan.source.files import Source, read
from gradsan.source.patches import Patch, overlap, patch

Fixes = Literal["none", "safe", "all"]
FILES_PER_PROCESS = 50  # With fewer, starting a process costs more than it saves.
_MOST_PROCESSES = 32
_MOST_ROUNDS = 10  # One fix may uncover the next.


@dataclass(frozen=True)
class Job:
    path: str
    settings: Settings
    fixes: Fixes = "none"
    write: bool = False


@dataclass(frozen=True)
class Outcome:
    report: Report = field(default_factory=Report)  # Of the file as it is now.
    problem: str = ""  # Why it could not be checked, or written.
    diff: str = ""
    fixed: int = 0


def run_all(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """The outcomes, in the order of the jobs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    processes = min(cores or 1, len(jobs) // FILES_PER_PROCESS, _MOST_PROCESSES)
    if processes < 2:
        yield from map(run, jobs)
        return
    ignore_interrupts = (signal.SIGINT, signal.SIG_IGN)  # The parent ends the pool.
    pool = ProcessPoolExecutor(processes, initializer=signal.signal, initargs=ignore_interrupts)
    try:
        yield from pool.map(run, jobs, chunksize=8)
    finally:
        pool.shutdown(cancel_futures=True)


def run(job: Job) -> Outcome:
    report, collecting = Report(), gc.isenabled()
    gc.disable()  # Collecting in the midst of a file scans its whole tree again and again.
    try:
        source = read(job.path)
        report = check_source(source, job.settings)
        if job.fixes == "none":
            return Outcome(report)
        change, fixed, left = _fix(source, report, job)
        if job.write:
            change.write()
        return Outcome(left if job.write else report, diff=change.diff, fixed=fixed)
    except GradsanError as error:
        return Outcome(report, problem=str(error))
    except Exception as error:
        if os.environ.get("GRADSAN_STRICT"):
            raise
        return Outcome(report, problem=f"cannot check {job.path}: a bug in gradsan: {error!r}")
    finally:
        if collecting:
            gc.enable()


def _fix(source: Source, report: Report, job: Job) -> tuple[Patch, int, Report]:
    current, count = source, 0
    for _ in range(_MOST_ROUNDS):
        edits: list[Edit] = []
        for fix in (finding.fix for finding in report.findings):
            wanted = fix and (fix.safe or job.fixes == "all")
            if fix and wanted and not any(overlap(a, b) for a in fix.edits for b in edits):
                edits += fix.edits
                count += 1
        if not edits:
            break
        current = patch(current, edits).after
        report = check_source(current, job.settings)
    return Patch(source, current), count, report
