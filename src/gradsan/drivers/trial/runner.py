"""Starting trials, waiting for them, and clearing up after them."""

import contextlib
import dataclasses
import functools
import importlib
import json
import os
import signal
import stat
import subprocess
import sys
import time
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

from gradsan.drivers.trial import child
from gradsan.drivers.trial.layer import Layer
from gradsan.drivers.trial.linux.levels import best_level
from gradsan.drivers.trial.linux.orphans import no_survivors
from gradsan.drivers.trial.plan import (
    OUTCOME,
    PLAN,
    REPORT,
    STDERR,
    STDOUT,
    UNCONFINED,
    Level,
    Outcome,
    Plan,
    Training,
    save,
)
from gradsan.drivers.trial.refusals import refusal
from gradsan.drivers.trial.scratch import scratch
from gradsan.errors import GradsanError
from gradsan.findings import report
from gradsan.findings.model import Answer, Report, Term
from gradsan.source.files import Source

_MOST_OUTPUT = 1_000_000  # Bytes, from the end.
_SHARE_TO_FINISH = 1 / 6  # Of the time limit: a program as short as this runs to its end.
_GRACE = 1.25  # Times the time limit, until a trial that reaches no backward is killed.


class Runner:
    def __init__(
        self,
        script: str,
        arguments: Sequence[str],
        time_limit: float,
        is_module: bool = False,
        pattern: str = "",
    ) -> None:
        self._script, self._arguments, self.time_limit = script, list(arguments), time_limit
        self._is_module, self._pattern = is_module, pattern
        self._loaded: list[str] = []
        self._may_add_diversion = True
        self.count = 0

    @functools.cached_property
    def level(self) -> Level:
        return best_level([self._script, *self._arguments])

    def run(self, sources: Collection[Source] = (), goal: int | None = None) -> Outcome:
        """Run the program with these sources in the place of the files."""
        self.count += 1
        outcome = self._run(sources, goal, self.level)
        if outcome.refused and self.level == "overlay" and self._may_add_diversion:
            # It wrote where no overlay reaches. The diversion may take that write.
            self._may_add_diversion = False
            if not (again := self._run(sources, goal, "read-only")).refused:
                self.level, outcome = "read-only", again
        return outcome

    def weigh(self, sources: Collection[Source], goal: int) -> tuple[Term, ...]:
        """The terms of the losses, with the parameters that each gives more than zero."""
        outcome = self._run(sources, goal, self.level, weighing=True)
        return outcome.training.terms if outcome.ending in ("finished", "stopped") else ()

    def _run(
        self, sources: Collection[Source], goal: int | None, level: Level, weighing: bool = False
    ) -> Outcome:
        limit = self.time_limit
        with scratch() as folder:
            layer = Layer(str(folder))
            patched = dict(_lay_out(source, layer) for source in sources)
            least = 0 if weighing else limit * _SHARE_TO_FINISH
            plan = Plan(self._script, self._arguments, limit, least, goal, level, patched)
            plan = dataclasses.replace(
                plan, is_module=self._is_module, pattern=self._pattern, weighing=weighing
            )
            save(folder / PLAN, plan)
            try:
                with no_survivors():
                    in_time = self._fork(folder)
            finally:
                if level == "diversion":
                    layer.remove_made_folders()
            outcome = _outcome(folder, "" if in_time else f"it overran the limit of {limit:g} s")
            if in_time and outcome.ending == "killed":
                outcome = dataclasses.replace(outcome, refused=refusal(level, folder))
        self._loaded = outcome.loaded
        return outcome

    def _spawn(self, folder: Path) -> bool:
        command = [sys.executable, "-m", child.__name__, str(folder)]
        with open(folder / STDOUT, "wb") as stdout, open(folder / STDERR, "wb") as stderr:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr,
                start_new_session=True,
            )  # fmt: skip
        try:
            process.wait(self.time_limit * _GRACE)
        except subprocess.TimeoutExpired:
            return False
        finally:
            _kill_family(process.pid, running=process.poll() is None)
            process.wait()
        return True

    def _fork(self, folder: Path) -> bool:
        """After the first trial, torch is imported here once instead of in each of them."""
        if sys.platform != "linux":  # macOS has a fork too, but its system libraries don't bear it.
            return self._spawn(folder)
        for name in self._loaded:
            with warnings.catch_warnings(action="ignore"):
                importlib.import_module(name)
        sys.stdout.flush()
        sys.stderr.flush()
        with warnings.catch_warnings(action="ignore"):  # About the idle threads of NumPy's BLAS.
            process = os.fork()
        if not process:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for descriptor, name in enumerate((STDOUT, STDERR), 1):
                os.dup2(
                    os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
                    descriptor,
                )
            child.main(folder)
        deadline = time.monotonic() + self.time_limit * _GRACE
        try:
            # It is left unreaped, so that its id stays its own until its family is gone.
            while not os.waitid(os.P_PID, process, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.02)
        finally:
            os.kill(process, signal.SIGKILL)
            _kill_family(process, running=True)
            os.waitpid(process, 0)
        return True


def _lay_out(source: Source, layer: Layer) -> tuple[str, str]:
    """The real file, and the patched one."""
    path = os.path.realpath(source.path)
    copy = layer.to_write(path, keep=False)
    Path(copy).write_bytes(source.data)
    with contextlib.suppress(OSError):
        status = os.stat(path)
        os.chmod(copy, stat.S_IMODE(status.st_mode) | stat.S_IRUSR)
        os.utime(copy, (status.st_atime, status.st_mtime + 2))  # So that no bytecode fits it.
    return path, copy


def _kill_family(process: int, running: bool) -> None:
    """The trial, and what it started, such as a `DataLoader`'s workers."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process, signal.SIGKILL)
    elif running:
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process)], capture_output=True)


def _tail(path: Path) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, path.stat().st_size - _MOST_OUTPUT))
        return file.read().decode(errors="replace")


def _outcome(folder: Path, late: str) -> Outcome:
    if not (folder / OUTCOME).exists():
        last = _tail(folder / STDERR).strip().rpartition("\n")[2]
        if last.startswith(UNCONFINED):
            why = last.removeprefix(UNCONFINED)
            raise GradsanError(f"a trial could not be confined, so it was not run: {why}")
        reason = late or f"its process died{f' after: {last}' if last else ''}"
        found = report.load(folder / REPORT) if (folder / REPORT).exists() else Report()
        return Outcome("killed", reason, overran=bool(late), report=found)
    fields = json.loads((folder / OUTCOME).read_bytes())
    fields.update(output=_tail(folder / STDOUT), report=report.load(folder / REPORT))
    fields["answers"] = report.decode(tuple[Answer, ...], fields["answers"], "answers")
    fields["training"] = report.decode(Training, fields["training"], "training")
    return Outcome(**fields)
