"""The process of one trial: `gradsan run`, but seeded, confined, measured and cut short."""

from __future__ import annotations

import contextlib
import json
import os
import random
import sys
import tempfile
import textwrap
import threading
import time
import traceback
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

import gradsan
from gradsan.drivers.process.program import CannotRun, Program
from gradsan.drivers.trial import confinement
from gradsan.drivers.trial.diverting import divert
from gradsan.drivers.trial.inquiry import Inquiry
from gradsan.drivers.trial.moving import copy_where_refused
from gradsan.drivers.trial.plan import (
    OUTCOME,
    PLAN,
    REPORT,
    UNCONFINED,
    Ending,
    Outcome,
    Plan,
    Training,
    label,
    save,
    well_past,
)
from gradsan.drivers.trial.refusals import refusal
from gradsan.drivers.watching.options import checked_options
from gradsan.drivers.watching.session import Session, is_failure
from gradsan.findings.report import to_json
from gradsan.runtime.process.imports import when_imported

if TYPE_CHECKING:
    from gradsan.runtime.probe import Probe
    from gradsan.runtime.supplies import Supplies

_SLOW_TO_IMPORT = ("torch", "torch._dynamo", "gradsan.runtime.monitor")
# Python runs this as it starts, so the program's own subprocesses are patched and diverted too.
_SITECUSTOMIZE = """\
import importlib.util, os, sys
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
sys.path.append({home!r})
from gradsan.drivers.trial.diverting import divert
from gradsan.drivers.trial.moving import copy_where_refused
sys.path.pop()
if {enforced}:
    copy_where_refused()
if {diverted}:
    divert({root!r})
ours = sys.modules.pop("sitecustomize")
if importlib.util.find_spec("sitecustomize"):
    import sitecustomize
sys.modules.setdefault("sitecustomize", ours)
"""


def main(folder: Path) -> NoReturn:
    try:
        _Trial(folder).run()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # A fork must never return into its parent's code.


def _confine(folder: Path, plan: Plan) -> None:
    try:
        confinement.enter(plan.level, folder, [plan.script, *plan.arguments], plan.patched)
    except OSError as error:
        os.write(2, f"\n{UNCONFINED}{error.strerror}\n".encode())
        os._exit(1)
    enforced, diverted = plan.level != "diversion", plan.level != "overlay"
    for name in ("site", "tmp"):
        (folder / name).mkdir()
    home = str(Path(gradsan.__file__).parents[1])
    startup = _SITECUSTOMIZE.format(
        root=str(folder), home=home, enforced=enforced, diverted=diverted
    )
    (folder / "site" / "sitecustomize.py").write_text(startup, encoding="utf-8")
    search = filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")])
    tempfile.tempdir = str(folder / "tmp")
    os.environ.update(
        dict.fromkeys(("TMPDIR", "TEMP", "TMP", "TORCHINDUCTOR_CACHE_DIR"), tempfile.tempdir),
        TRITON_CACHE_DIR=tempfile.tempdir,
        PYTHONPATH=os.pathsep.join(search),
        MPLBACKEND="agg",  # A window would wait for the user.
        WANDB_MODE="disabled",
    )
    if plan.pattern:  # Compiled code has no lines for a path to go by.
        # With the first alone, `torch.compile` still wraps, and the recorder steps aside.
        os.environ.update(TORCH_COMPILE_DISABLE="1", TORCHDYNAMO_DISABLE="1")
    sys.dont_write_bytecode = True
    if enforced:
        copy_where_refused()
    if diverted:
        divert(str(folder))


class _Trial:
    def __init__(self, folder: Path) -> None:
        self._folder, self._process = folder, os.getpid()
        self._plan = plan = Plan(**json.loads((folder / PLAN).read_bytes()))
        self._deadline = time.monotonic() + plan.time_limit
        self._first_pass: float | None = None
        self._probe: Probe | None = None
        self._supplies: Supplies | None = None
        self._ending = threading.Lock()
        self._program = Program(plan.script, plan.is_module, plan.arguments)
        # The report is written at each finding too, in case this process has to be killed.
        options = checked_options(
            folder=Path(plan.script).parent,
            reports=[folder / REPORT],
            record="all" if plan.pattern else "auto",
            program=str(self._program),
            whole_program=True,
        )
        self._session = Session(options, relaunch=True)
        self._inquiry = (
            Inquiry(self._session, plan.pattern, plan.goal or 0) if plan.pattern else None
        )
        self._out_of_time = False
        self._environment: dict[str, str] | None = None

    def run(self) -> NoReturn:
        _confine(self._folder, self._plan)
        self._environment = dict(os.environ)
        random.seed(0)
        when_imported("numpy.random", lambda module: module.seed(0))
        self._session.sites.boundary = sys._getframe()
        self._session.start()
        when_imported("torch", self._measure)
        try:
            self._program.run()
        except BaseException as error:
            if is_failure(error):
                refused = refusal(self._plan.level, self._folder, error)
                self._session.diagnose(error)
                kind = "" if isinstance(error, CannotRun) else f"{type(error).__name__}: "
                text = textwrap.shorten(f"{kind}{error}", 90, placeholder=" ...")
                self._end("crashed", text.removesuffix(":"), refused)
        threading._shutdown()  # type: ignore[attr-defined]
        self._end("finished")

    def _measure(self, torch: ModuleType) -> None:
        from gradsan.runtime.probe import Probe
        from gradsan.runtime.supplies import Supplies

        if self._environment != dict(os.environ):  # Set for torch to read as it is imported.
            self._environment = None
        torch.manual_seed(0)
        self._probe = Probe(self._after_pass)
        if (monitor := self._session.monitor) and not self._inquiry:
            self._supplies = Supplies(monitor.evidence, self._plan.weighing)
            monitor.add(self._supplies, "the terms of the losses")

    def _training(self) -> Training:
        monitor, results = self._session.monitor, self._session.results
        if not (monitor and self._probe and self._supplies):
            return Training()
        accounts = monitor.evidence.accounts.all()
        subjects: dict[str, tuple[str, ...]] = {}
        for account in accounts:
            for key in set(map(label, results.about(account.leaf))):
                subjects[key] = (*subjects.get(key, ()), account.name)
        optimizers = {a.name: id(a.optimizer) for a in accounts if a.optimizer}
        return Training(self._supplies.terms(), optimizers, subjects, tuple(self._probe.gradients))

    def _after_pass(self) -> None:
        now, plan, monitor = time.monotonic(), self._plan, self._session.monitor
        self._first_pass = self._first_pass or now
        if os.getpid() != self._process or monitor is None:
            return
        if now > self._deadline:
            self._out_of_time = True
            self._end("stopped")
        long_enough = now - self._first_pass >= plan.least_time
        if self._inquiry:
            if self._inquiry.knows(overdue=long_enough):
                self._end("stopped")
        elif long_enough:
            alarms = (f.step for f in self._session.results.findings if f.severity != "note")
            goal = plan.goal or min(map(well_past, alarms), default=None)
            if goal is not None and monitor.evidence.steps.count >= goal:
                self._end("stopped")

    def _end(self, ending: Ending, error: str = "", refused: str = "") -> NoReturn:
        """At once, and not by an exception, which the program might catch."""
        if os.getpid() == self._process:
            self._ending.acquire()
            report = self._session.close()
            (self._folder / REPORT).write_text(to_json(report), encoding="utf-8")
            loaded = [name for name in _SLOW_TO_IMPORT if name in sys.modules and self._environment]
            refused *= not any(finding.crash for finding in report.findings)
            ending = "stopped" if refused else ending  # By gradsan: it is no fault of the program.
            outcome = Outcome(
                ending,
                error,
                self._probe.losses if self._probe else [],
                self._training(),
                loaded,
                refused=refused,
                out_of_time=self._out_of_time,
                answers=self._inquiry.answers(report) if self._inquiry else (),
            )
            save(self._folder / OUTCOME, outcome)
        for stream in (sys.stdout, sys.__stdout__):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()  # type: ignore[union-attr]
        os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
