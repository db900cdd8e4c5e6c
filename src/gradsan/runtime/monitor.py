"""Puts the run-time engine together: the capture, the facts, and the checks that it is handed."""

import os
from collections.abc import Callable, Sequence

from gradsan import torch_internals as internals
from gradsan.findings.model import Answer, Finding, Parameter
from gradsan.findings.rule import Rule
from gradsan.runtime.account.accountant import Accountant
from gradsan.runtime.adapters import (
    checkpoints,
    gradients,
    layers,
    replicas,
    scaling,
    schedulers,
    sharding,
    threads,
)
from gradsan.runtime.adapters.compiler import Compiler
from gradsan.runtime.capture import attributes
from gradsan.runtime.capture.attention import Attention
from gradsan.runtime.capture.engine import Engine
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.capture.mode import RecordingMode
from gradsan.runtime.capture.modules import Modules
from gradsan.runtime.capture.optimizers import Optimizers
from gradsan.runtime.capture.recorder import Recorder
from gradsan.runtime.check import Request, RuntimeCheck
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.events import Ended, Event
from gradsan.runtime.memory.meter import MemoryMeter
from gradsan.runtime.paths import Paths
from gradsan.runtime.queries.crash import crashes
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.shortage import OutOfMemory, Shortage, is_out_of_memory
from gradsan.runtime.queries.statements import statement
from gradsan.runtime.results import Results
from gradsan.runtime.runner import CheckRunner, Parts
from gradsan.runtime.why import answers
from gradsan.source.quoting import for_its_line
from gradsan.source.sites import Sites


class Monitor:
    def __init__(
        self,
        parts: Parts,
        sites: Sites,
        results: Results,
        warn: Callable[[str], None],
        wanted: range,
        program: str,
        memory: bool,
    ) -> None:
        internals.require_what_all_checks_need()
        self._results, self._warn = results, warn
        self.evidence = Evidence(sites, wanted, program, self._emit)
        results.worded = self._worded
        self.attention = Attention(self.evidence, self._complain)
        recorder = Recorder(self.evidence, self._emit)
        recorder.special.update(attributes.SPECIAL)
        self.attention.modes.mode = RecordingMode(self.attention, recorder)
        self._hooks = Hooks(self.attention, recorder)
        self._accountant = Accountant(self._hooks, self.evidence)
        self.engine = Engine(self._hooks, self._accountant, results.review)
        self._runner = CheckRunner(parts, self.evidence, results, self._grant, self._complain)
        self.paths = Paths(self.evidence)
        self.add(self.paths, "the paths from the loss")
        self.meter: MemoryMeter | None = None
        if memory:
            self._measure_memory()

    def start(self) -> None:
        hooks = self._hooks
        try:
            replicas.install(hooks)  # Before the compiler is told which code to leave alone.
            optimizers = Optimizers(hooks, self._accountant)
            for part in (
                self.engine,
                Modules(hooks),
                optimizers,
                self._accountant,
                Compiler(hooks),
            ):
                part.install()
            for adapter in (checkpoints, gradients, layers, scaling, schedulers, sharding, threads):
                adapter.install(hooks)
            self.attention.start()
        except Exception as error:
            self.attention.fail(error)

    def stop(self) -> None:
        self._hooks.patches.undo()
        self.attention.stop()

    def add(self, listener: RuntimeCheck, name: str) -> None:
        """One that makes no claims. `name` is for the message, should it fail."""
        self._runner.seat(listener, Rule(name, precedence=0))

    def _emit(self, event: Event) -> None:
        self._runner.tell(event)

    def _worded(self, finding: Finding) -> Finding:
        try:
            texts = self.evidence.sites.texts.known()
            trees = {text.path: text.tree for text in texts if text.cell is None and text.tree}
            return for_its_line(finding, trees)
        except Exception as error:
            self._complain("the placing of names in help", error)
            return finding

    def _grant(self, request: Request) -> None:
        self.attention.held |= request is Request.STAY_AWAKE
        self.attention.wants_next_pass |= request is Request.NEXT_BACKWARD
        if request is Request.LIST_UNTRIED:
            self.evidence.coverage.miss(Gap.UNTRIED, self.evidence.step)

    def _complain(self, part: str, error: Exception) -> None:
        """Say once that a part was switched off."""
        if os.environ.get("GRADSAN_STRICT"):
            raise error
        known = isinstance(error, internals.Unsupported)
        reason = str(error) if known else f"a fault in gradsan, {type(error).__name__}: {error}"
        text = f"{part} was switched off ({reason})"
        if text not in self._results.unobserved:
            self._results.unobserved[text] = None
            self._warn(text)

    def _measure_memory(self) -> None:
        if self.meter is None:
            self.meter = MemoryMeter(self.evidence)
            self.add(self.meter, "--memory")
            self.add(self.meter.devices, "the devices' memory")

    def diagnose(self, error: BaseException) -> bool:
        """Explain the error that the program died of. True if it ran out of memory."""
        attention = self.attention
        try:
            attention.end_pause()
            attention.lines.resume()
            self.evidence.steps.catch_up()
            attention.modes.pause("diagnosis")
            with internals.unobserved(), self.evidence.log.as_trainer():
                self.evidence.note_owners()
                self._accountant.update(crash=True)
                for crash in crashes(self.evidence, error):
                    if is_out_of_memory(crash.error):
                        self._measure_memory()
                        self._emit(OutOfMemory(Shortage(crash)))
                        return True
                    if self._runner.diagnose(crash):
                        break
        except Exception as fault:
            self._complain("the diagnosis of crashes", fault)
        finally:
            attention.modes.resume("diagnosis")
        return False

    def update(self) -> None:
        self._accountant.update()

    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(statement, self.evidence.accounts.all()))

    def why(self, names: Sequence[str]) -> tuple[Answer, ...]:
        accounts = {account.name: account for account in self.evidence.accounts.all()}
        wanted = [accounts[name] for name in names if name in accounts]
        return answers(self.paths, wanted, self._results.about)

    def end(self) -> None:
        """Let the checks make the claims that had to wait for the end."""
        self.update()
        with internals.unobserved():
            self._emit(Ended())

    def finish(self, cut_short: bool) -> None:
        """The program is done, or was cut short by a crash: give the last verdicts."""
        try:
            if cut_short:
                self.update()
            else:
                self.end()
            with internals.unobserved():
                self._results.settle(cut_short)
        except Exception as error:
            self._complain("the last checks", error)

    def adjourn(self) -> None:
        """Start afresh, as for a cell that is run again, so that what is wrong is said again."""
        self._results.adjourn()
        lasting = self.paths, self.meter, self.meter and self.meter.devices
        self._runner.renew(lambda check: check not in lasting)
