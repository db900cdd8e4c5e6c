"""One watched run, from before torch is imported to the closing summary."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING, Self

from gradsan import rules
from gradsan.drivers.process.children import watch_children
from gradsan.drivers.process.program import plain_traceback
from gradsan.drivers.watching.options import Options, recorded_steps
from gradsan.drivers.watching.publisher import Publisher
from gradsan.errors import GradsanError
from gradsan.findings import report as saved
from gradsan.findings.arbiter import Arbiter
from gradsan.findings.model import Answer, Finding, Fix, Report
from gradsan.output import terminal
from gradsan.output.health import render_health
from gradsan.patching import Patches
from gradsan.runtime.process import signals
from gradsan.runtime.process.imports import when_imported
from gradsan.runtime.results import Results
from gradsan.source.sites import Sites
from gradsan.source.texts import Texts

if TYPE_CHECKING:
    from gradsan.runtime.monitor import Monitor

_LAUNCHED = "the Python programs that this one started; call `gradsan.install()` in them"
_open: list[Session] = []  # Only the innermost is watching.


def current() -> Session | None:
    return _open[-1] if _open else None


def _abandon_after_fork() -> None:
    signals.waiting.clear()  # They are the parent's.
    while _open:
        _open.pop().abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_after_fork)


def is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return isinstance(error, (Exception, BaseExceptionGroup))


class Session:
    def __init__(self, options: Options, relaunch: bool = False) -> None:
        self.options = options
        self.sites = Sites(Texts(options.include))
        self.results = Results(Arbiter(rules.RULES, options.settings), self._announce)
        self.publisher = Publisher(options)
        self.monitor: Monitor | None = None
        self._relaunch = options.command() if relaunch else []
        self._patches = Patches()
        self._signals = Patches()  # Undone last, since closing is our code too.
        self._nursery = ""
        self._folder = Path.cwd()  # Findings' paths start here, wherever the program goes.
        self._children: list[Report] = []
        self.cut_short = self._out_of_memory = False
        self._launched = False
        self._written_as: list[int | None] = []  # The rank, if it has been asked for.
        self._diagnosed: int | None = None
        self._inherited: Sequence[Finding] = ()  # From an inner session, which had the facts.
        self._error: BaseException | None = None  # Only while it is being diagnosed.

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self.diagnose(error)
        self.close()

    def start(self) -> None:
        if (outer := current()) is None:
            signals.defer_handlers(self._signals)
        elif outer.monitor:
            outer.monitor.stop()
        _open.append(self)
        if self.options.whole_program:
            watch_children(self._child_options, self._relaunch, self._note_launch, self._patches)
            self._watch_thread_errors()
            if not self.options.family:
                self._write_so_far()
        self._patches.on_undo(when_imported("torch", self._start_monitor))

    def _start_monitor(self, torch: ModuleType) -> None:
        options = self.options
        measures = options.memory or any(path.suffix == ".html" for path in options.reports)
        try:
            from gradsan.runtime.monitor import Monitor

            wanted = recorded_steps("all" if options.memory else options.record)
            program = options.program * options.whole_program
            parts = rules.parts("runtime")
            self.monitor = Monitor(
                parts, self.sites, self.results, self._warn, wanted, program, measures
            )
        except Exception as error:
            if os.environ.get("GRADSAN_STRICT"):
                raise
            text = f"everything: gradsan cannot work with torch {torch.__version__} ({error})"
            self.results.unobserved[text] = None
            self._warn(f"not watching {text}")
        else:
            self.monitor.engine.on_novel_pass = self._sign_in
            self.monitor.start()

    def _sign_in(self) -> None:
        """A process may be killed at any time, so it leaves a report as soon as it trains, and
        again once it has a rank to name the file by."""
        if self._written_as != (rank := [self.publisher.rank]):
            self._written_as = rank
            self._write_so_far()

    def _write_so_far(self) -> None:
        self.publisher.write(dataclasses.replace(self._so_far(), complete=False))

    def _note_launch(self) -> None:
        self._launched = True

    def _warn(self, text: str) -> None:
        self.publisher.say(f"gradsan: {terminal.plain(text)}")

    def _watch_thread_errors(self) -> None:
        previous = threading.excepthook

        def excepthook(arguments: threading.ExceptHookArgs) -> None:
            error = arguments.exc_value
            if error is None:
                previous(arguments)
                return
            with plain_traceback(error):
                shown = (type(error), error, error.__traceback__, arguments.thread)
                previous(threading.ExceptHookArgs(shown))
            self.diagnose(error)

        self._patches.set(threading, "excepthook", excepthook)

    def _child_options(self) -> Options:
        if not self._nursery:
            self._nursery = self.options.family or tempfile.mkdtemp(prefix="gradsan-")
        # A rank's helpers inherit its number, and must not write over its report.
        reports = self.options.reports if self.publisher.rank is None else ()
        site = self.sites.capture(sys._getframe())[0]
        origin = (site.calls[0].code.co_filename, site.calls[0].line) if site else None
        return dataclasses.replace(
            self.options, family=self._nursery, reports=reports, origin=origin
        )

    def _announce(self, finding: Finding, at_once: bool) -> None:
        rank = self.publisher.rank
        ranks = () if rank is None else (rank,)
        fix = finding.fix if finding in self._inherited else self._suggested(finding)
        finding = dataclasses.replace(finding, ranks=ranks, fix=fix)
        self.results.amend(finding)
        self._write_so_far()
        if at_once:
            self.publisher.show(finding)

    def _suggested(self, finding: Finding) -> Fix | None:
        if self.monitor is None:
            return None
        try:
            from gradsan.repair.candidates import suggest
            from gradsan.runtime.queries.scene import scene_of

            with scene_of(self.monitor.evidence, self._error) as scene:
                return suggest(finding, rules.recipes(finding.rule), self._folder, scene)
        except Exception:  # The finding stands without it.
            if os.environ.get("GRADSAN_STRICT"):
                raise
            return None

    def diagnose(self, error: BaseException) -> None:
        """Explain an error that ended the program, if it is autograd's."""
        known, self._diagnosed = id(error) == self._diagnosed, id(error)
        if self.monitor and is_failure(error) and not known and self in _open:
            # A launcher repeats the text of its worker's error, which the worker has explained.
            if any(f.crash for child in self._reports_of_children() for f in child.findings):
                self.cut_short = True
                return
            self._error = error
            try:
                self._out_of_memory = self.monitor.diagnose(error)
            finally:
                self._error = None
            self.cut_short = not self._out_of_memory

    def report(self) -> Report:
        """With the account brought up to date, which may wait for the device."""
        if self.monitor and self in _open:
            self.monitor.update()
        return self._so_far()

    def _so_far(self) -> Report:
        monitor, rank = self.monitor, self.publisher.rank
        own = Report(
            tuple(self.results.findings),
            self.options.program,
            monitor.evidence.steps.count if monitor else 0,
            monitor.engine.backwards.recorded_steps if monitor else 0,
            (*(monitor.evidence.coverage.unobserved if monitor else ()), *self.results.unobserved),
            monitor.meter.summary(rank) if monitor and monitor.meter else None,
            () if rank is None else (rank,),
            parameters=monitor.parameters() if monitor else (),
            terms=monitor.paths.terms() if monitor else (),
            optimizer_steps=monitor.evidence.optimizer_steps if monitor else 0,
            checked=self._checked() if monitor else (),
        )
        return saved.merge([own, *self._children]) if self._children else own

    def _checked(self) -> tuple[str, ...]:
        settings = self.options.settings
        names = dict.fromkeys(rule.name for rule, _ in rules.parts("runtime"))
        chosen = (name for name in names if settings.select is None or name in settings.select)
        return tuple(name for name in chosen if name not in settings.ignore)

    def why(self, names: Sequence[str]) -> tuple[Answer, ...]:
        """For these parameters of the report. Those of a child process get no answer."""
        return self.monitor.why(names) if self.monitor else ()

    def abandon(self) -> None:
        """Stop watching, and say nothing."""
        self._stop()
        self._signals.undo()

    def _stop(self) -> None:
        self._patches.undo()
        if self.monitor:
            self.monitor.stop()

    def close(self) -> Report:
        if self not in _open:  # A forked copy of the process: the report is the parent's.
            return Report()
        _open.remove(self)
        monitor = self.monitor
        if (
            monitor
            and not monitor.attention.lines.is_watching()
            and monitor.evidence.coverage.slept(0)
        ):
            text = "lines that first ran while the recorder slept (gradsan did not hold the tracer)"
            self.results.unobserved[text] = None
        self._stop()
        if monitor:
            monitor.finish(self.cut_short)
        self._collect_children()
        if self._launched and not self.report().steps:
            self.results.unobserved[_LAUNCHED] = None
        report = self.report()
        if report.findings or report.steps or not self.options.family:
            self.publisher.write(report)
        self._print_ending(report)
        if outer := current():
            outer.resume_after(self, report)
        self._signals.undo()
        return report

    def resume_after(self, inner: Session, report: Report) -> None:
        self._diagnosed, self._inherited = inner._diagnosed, report.findings
        for finding in report.findings:
            self.publisher.mark_shown(finding)
        self.results.add(filter(self.options.settings.allows, report.findings))
        if self.monitor:
            self.monitor.start()

    def _reports_of_children(self) -> Iterator[Report]:
        if self._nursery and not self.options.family:
            for path in sorted(Path(self._nursery).glob("*.json")):
                with contextlib.suppress(GradsanError):
                    yield saved.load(path)

    def _collect_children(self) -> None:
        self._children = list(self._reports_of_children())
        if self._nursery and not self.options.family:
            shutil.rmtree(self._nursery, ignore_errors=True)

    def _print_ending(self, report: Report) -> None:
        for finding in self.results.findings:
            self.publisher.show(finding)
        leader = not self.publisher.rank and not self.options.family
        if report.memory and (self._out_of_memory or (self.options.memory and leader)):
            self.publisher.say(terminal.render_memory(report.memory) + "\n")
        if self.options.health and leader:
            self.publisher.say(render_health(report) + "\n")
        if self.options.whole_program and leader:
            summary = terminal.render_summary(report)
            if self.publisher.rank is not None:  # It knows nothing of the other ranks' findings.
                summary = summary.replace("gradsan:", "gradsan on rank 0:", 1)
            self.publisher.say(summary)
