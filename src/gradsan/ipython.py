"""`%load_ext gradsan`: watching the cells of IPython and Jupyter."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.display import publish_display_data

from gradsan.drivers.asking import answers
from gradsan.drivers.asking.stretch import Stretch
from gradsan.drivers.process.program import plain_traceback
from gradsan.drivers.watching.options import checked_options
from gradsan.drivers.watching.session import Session
from gradsan.errors import GradsanError
from gradsan.findings.model import Finding, Report
from gradsan.findings.report import merge
from gradsan.findings.words import listed
from gradsan.output import terminal
from gradsan.output.health import render_health
from gradsan.patching import Patches

_TRAINING = 4  # Steps in one cell, after which it counts as a run and gets a run's notes.
_SO_FAR = "true so far; `%gradsan report` gives it as a warning unless a later cell disproves it"
_CARRIED = ("carried", "buffer", "collected", "total")  # Here the usual advice still applies.
_RUN_FORWARD = "run the cell with the forward again first, or put forward and backward in one cell"


def load(shell: Any) -> None:
    notebook = Notebook(shell)
    shell.register_magic_function(notebook.magic, "line", "gradsan")
    notebook.magic("on")


def unload(shell: Any) -> None:
    shell.magics_manager.magics["line"].pop("gradsan")("off")


class Notebook:
    """The `%gradsan` magic, and what was found while it was on."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._cells: Cells | None = None
        self._earlier = Report()
        self._sessions: list[Session] = []  # The latest first.

    def magic(self, line: str) -> None:
        """%gradsan on [--record all] | off | report [FILE] | health | why PATTERN

        Start or stop watching cells; show all findings so far, or save them to a .json, .html or
        .sarif file; show what became of each module; or say why some parameters train or do not.
        """
        try:
            match line.replace("--record=", "--record ").split():
                case ["on"] if self._cells:
                    pass
                case ["on"]:
                    self._start("auto")
                case ["on", "--record", record]:
                    self._start(record)
                case ["off"]:
                    self._stop()
                case ["report"]:
                    report = self._report()
                    _publish(report, terminal.render_report(report, asker="notebook"))
                case ["report", *_]:
                    from gradsan.output.saving import require_writable, save

                    path = Path(_argument(line))
                    require_writable(path)
                    save(self._report(), path)
                case ["health"]:
                    _publish_text(render_health(self._report()))
                case ["why", _, *_]:
                    _publish_text(answers.why(_argument(line), *self._sessions))
                case _:
                    raise GradsanError(
                        "write %gradsan on [--record all], off, report [FILE], health, "
                        "or why PATTERN"
                    )
        except GradsanError as error:
            raise UsageError(terminal.plain(str(error))) from None

    def _start(self, record: str) -> None:
        name = Path(os.environ.get("JPY_SESSION_NAME") or "notebook").name
        options = checked_options(record=record, program=name)
        self._stop()
        self._sessions.insert(0, Session(options))
        self._cells = Cells(self._shell, self._sessions[0])

    def _stop(self) -> None:
        if self._cells:
            self._earlier = self._report()
            self._cells.stop()
            self._cells = None

    def _report(self) -> Report:
        if self._cells is None:
            return self._earlier
        now, earlier = self._cells.report(), self._earlier
        known = {parameter.name for parameter in now.parameters}
        others = tuple(p for p in earlier.parameters if p.name not in known)
        merged = merge([now, dataclasses.replace(earlier, parameters=others)])
        return dataclasses.replace(
            merged,
            steps=now.steps + earlier.steps,
            recorded_steps=now.recorded_steps + earlier.recorded_steps,
        )


def _argument(line: str) -> str:
    return line.split(maxsplit=1)[1].strip().strip("\"'")


def _publish_text(text: str) -> None:
    publish_display_data({"text/plain": text})  # type: ignore[no-untyped-call]


def _publish(report: Report, text: str) -> None:
    from gradsan.output.html import to_fragment

    publish_display_data({"text/plain": text, "text/html": to_fragment(report)})  # type: ignore[no-untyped-call]


class Cells:
    """One session over many cells. Each cell is a short run, with findings of its own."""

    def __init__(self, shell: Any, session: Session) -> None:
        self._shell, self._session = shell, session
        self._found: dict[object, Finding] = {}
        self._suspected: list[tuple[Finding, Callable[[], bool] | None]] = []
        self._codes: dict[tuple[str, CodeType], CodeType] = {}
        # The numbers of the runs that went well, by a cell's id and by its source.
        self._runs: defaultdict[str, list[int]] = defaultdict(list)
        self._keys: list[str] = []
        self._running: list[Any] = []  # `%%capture` runs a cell within a cell.
        self._number: int | None = None
        self._earlier_runs: set[int] = set()
        self._first_pass = 0
        self._stretch: Stretch | None = None
        self._displayed: list[Finding] = []  # Under this cell.
        session.publisher.display = self._show
        patches = self._patches = Patches()
        patches.set(shell, "run_code", self._naming(shell.run_code))
        patches.set(shell, "showtraceback", self._diagnosing(shell.showtraceback))
        for event in (("pre_run_cell", self._before), ("post_run_cell", self._after)):
            shell.events.register(*event)
            patches.on_undo(lambda event=event: shell.events.unregister(*event))  # type: ignore[misc]
        for filename, number in getattr(shell.compile, "_filename_map", {}).items():
            session.sites.texts.name_cell(filename, session.options.program, number)
        session.start()

    def stop(self) -> None:
        self._patches.undo()
        if self._stretch:
            self._stretch.close()
        self._session.publisher.display = lambda finding: None
        self._session.close()

    def report(self) -> Report:
        session = self._session
        if session.monitor:
            session.monitor.end()
        standing = [finding for finding, holds in self._suspected if not holds or holds()]
        standing += [claim.current for claim in session.results.suspicions()]
        found = Report((*self._found.values(), *standing))
        return merge([session.report(), found])

    def _naming(self, run_code: Callable[..., Any]) -> Callable[..., Any]:
        def run_named(code: CodeType, result: Any = None, **options: Any) -> Any:
            if self._number is None:
                self._number = result.execution_count if result else self._shell.execution_count
                self._note_run(self._number)
            name = self._session.options.program
            self._session.sites.texts.name_cell(code.co_filename, name, self._number)
            # Given the same code again, the checks take a cell's runs for the turns of a loop.
            code = self._codes.setdefault((code.co_filename, code), code)
            return run_code(code, result, **options)

        return run_named

    def _note_run(self, number: int) -> None:
        for info in self._running[:1]:
            self._keys = list(filter(None, (getattr(info, "cell_id", None), info.raw_cell)))
            self._earlier_runs = {run for key in self._keys for run in self._runs[key]}
            magic, _, body = info.raw_cell.lstrip().partition("\n")
            if magic.split()[:1] == ["%%time"]:
                name, source = self._session.options.program, self._shell.transform_cell(body)
                for filename in ("<timed exec>", "<timed eval>"):
                    self._session.sites.texts.name_source(filename, name, number, source)

    def _diagnosing(self, showtraceback: Callable[..., None]) -> Callable[..., None]:
        def show_and_diagnose(*args: Any, **options: Any) -> None:
            error = sys.exception()
            with plain_traceback(error):
                showtraceback(*args, **options)
            if error is not None:
                self._session.diagnose(error)

        return show_and_diagnose

    def _before(self, info: Any) -> None:
        self._running.append(info)
        if len(self._running) == 1:
            self._number, self._stretch, self._displayed = None, Stretch(self._session), []
            self._session.sites.texts.refresh()
            if monitor := self._session.monitor:
                passes = monitor.evidence.log.passes
                self._first_pass = passes[-1].index if passes else 0
                monitor.attention.wake()

    def _after(self, result: Any) -> None:
        """IPython also calls this for an empty cell, and for the one that switched gradsan on."""
        if self._running and (result is None or result.info is self._running[-1]):
            self._running.pop()
        if not self._running:
            crashed = any(finding.crash for finding in self._session.results.findings)
            if self._number is not None and not crashed:
                for key in self._keys:
                    self._runs[key].append(self._number)
            self._conclude(crashed)
            self._number, self._keys = None, []

    def _conclude(self, crashed: bool) -> None:
        session, monitor = self._session, self._session.monitor
        stretch, self._stretch = self._stretch, None
        if stretch:
            stretch.close()
        if monitor is None:
            return
        is_run = stretch is not None and stretch.steps >= _TRAINING
        trained = (
            stretch.report() if stretch and stretch.steps and (is_run or stretch.updates) else None
        )
        if crashed:
            monitor.finish(cut_short=True)
        elif is_run:
            monitor.end()
        suspected = [(claim.current, claim.holds) for claim in session.results.suspicions()]
        findings = session.results.findings
        for finding in findings:
            session.publisher.show(finding)
        settled = {finding.key for finding in findings}
        for finding, _ in suspected:
            if finding.key not in settled:
                notes = finding.notes + (_SO_FAR,) * (finding.severity != "note")
                self._display(dataclasses.replace(finding, severity="note", notes=notes))
        self._suspected += suspected
        if trained and (is_run or trained.parameters):
            trained = merge([trained, Report(tuple(self._displayed))])
            _publish_text(terminal.render_summary(trained, "notebook"))
        # Running a cell again replaces its output, so what is still wrong has to be said again.
        if findings or suspected:
            session.publisher.forget_shown()
            monitor.adjourn()

    def _show(self, finding: Finding) -> None:
        if self._is_from_rerun(finding):
            finding = _as_rerun(finding)
        self._found[finding.key] = finding
        self._session.results.amend(finding)
        self._display(finding)

    def _display(self, finding: Finding) -> None:
        self._displayed.append(finding)
        report = Report((finding,), self._session.options.program)
        _publish(report, terminal.render_finding(finding))

    def _is_from_rerun(self, finding: Finding) -> bool:
        """Whether it was an earlier run of this same cell that used the graph up."""
        monitor = self._session.monitor
        if finding.rule != "stale-graph" or not self._earlier_runs or monitor is None:
            return False
        roles = {place.role: place for place in finding.related}
        freed = roles.get("freed") or roles.get("needed") or finding.cause
        if finding.kind == "two-passes":
            freed = finding.cause
        for record in list(monitor.evidence.log.passes)[-2::-1]:
            calls = record.site.calls if record.site else ()
            if any((call.text.cell, call.place.line) == (freed.cell, freed.line) for call in calls):
                this_cell = calls[-1].text.cell in (self._number, *self._earlier_runs)
                return this_cell and record.index <= self._first_pass
        return False


def _as_rerun(finding: Finding) -> Finding:
    if finding.kind not in _CARRIED:
        message = f"the first run freed the graph of {listed(finding.names)}"
        finding = dataclasses.replace(finding, message=message, help=(_RUN_FORWARD,), notes=())
    return dataclasses.replace(finding, message=f"you ran this cell twice: {finding.message}")
