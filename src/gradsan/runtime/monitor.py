"""Wires torch's events to the recorder, the schedule and the checks, and contains their faults."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from math import prod
from types import FrameType, ModuleType
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from gradsan import torch_internals as internals
from gradsan.findings.rule import Rule
from gradsan.runtime.capture import hooks
from gradsan.runtime.capture.backwards import Backwards
from gradsan.runtime.capture.losses import LossWatch
from gradsan.runtime.capture.mode import Mode
from gradsan.runtime.capture.mode_stack import ModeStack
from gradsan.runtime.capture.new_lines import NewLines
from gradsan.runtime.capture.recorder import Operand, Recorder
from gradsan.runtime.capture.schedule import Schedule
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.ledger import Ledger
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import COMPILED, BackwardRecord, Leaf, Op
from gradsan.runtime.facts.registry import Registry, parameters_of
from gradsan.runtime.facts.steps import Steps
from gradsan.runtime.process.patches import Patches
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.results import Results
from gradsan.runtime.runner import CheckRunner
from gradsan.source.sites import Sites

_RECORDER = "the recorder"


class Monitor:
    def __init__(
        self,
        parts: Sequence[tuple[Rule, ModuleType]],
        sites: Sites,
        results: Results,
        warn: Callable[[str], None],
        record_all: bool,
        memory: bool,
    ) -> None:
        internals.require_what_all_checks_need()
        self.awake = False
        self.resting = False  # Asleep, with nothing to do at the next pass but count it.
        self.compiling: tuple[int, int] | None = None  # The wrapper's frame, and the clock.
        self._warn = warn
        self._running = False
        self._lock = threading.RLock()
        self._patches = Patches()
        self._schedule = Schedule(record_all)
        self._losses = LossWatch()
        self._paused_for: int | None = None
        log, registry = Log(), Registry()
        ledger = Ledger(log, self._updated)
        recorder = self._recorder = Recorder(sites, log, ledger, registry)
        lines = NewLines(sites, self.wake, lambda error: self.fail(_RECORDER, error))
        self.evidence = Evidence(sites, log, ledger, recorder, registry, lines, results, record_all)
        self.steps = Steps(log)
        self.passes = Backwards(self.evidence, self.steps)
        self.panel = CheckRunner(parts, self.evidence, memory, self.fail)
        self.on_recorded_pass: Callable[[], object] = lambda: None
        self.modes = ModeStack(Mode(self), lambda: self.awake)

    def start(self) -> None:
        self._running = True
        try:
            hooks.install(self, self._patches)
            self.steps.start()
            self.evidence.lines.start()
            self.wake()
        except Exception as error:
            self.fail(_RECORDER, error)

    def stop(self) -> None:
        self._running = self.awake = self.resting = False
        self.evidence.lines.stop()
        self._patches.undo()
        self.modes.close()

    def fail(self, part: str, error: Exception) -> None:
        """Switch off what failed, and say so once."""
        if part == _RECORDER:
            self._running = self.awake = self.resting = False
        if os.environ.get("GRADSAN_STRICT"):
            raise error
        known = isinstance(error, internals.Unsupported)
        reason = str(error) if known else f"a fault in gradsan, {type(error).__name__}: {error}"
        text = f"{part} was switched off ({reason})"
        if text not in self.evidence.results.unobserved:
            self.evidence.results.unobserved[text] = None
            self._warn(text)

    def wake(self) -> None:
        try:
            if self._running:
                self._schedule.wake()
                self.passes.look_afresh()
                self._follow_schedule()
        except Exception as error:
            self.fail(_RECORDER, error)

    def _follow_schedule(self) -> None:
        awake = self._schedule.awake and self._running
        if awake != self.awake:
            self.awake = awake
            self.evidence.slept |= not awake
            self.passes.interrupt()
        self.modes.settle()
        busy = awake or self.modes.thread.on or self.evidence.watch_next_pass or self.compiling
        self.resting = self._running and not busy

    def light_operation(
        self, name: str, frame: FrameType, args: tuple[Any, ...], result: Any
    ) -> None:
        try:
            with self._lock, internals.unobserved():
                if not self._recorder.note_lightly(name, frame, args, result):
                    self._recorder.after(
                        *self._recorder.before(name, frame, args, {}), frame, args, result
                    )
        except Exception as error:
            self.fail(_RECORDER, error)

    def before_operation(
        self, name: str, frame: FrameType, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Op, list[Operand]] | None:
        try:
            with self._lock, internals.unobserved():
                return self._recorder.before(name, frame, args, kwargs)
        except Exception as error:
            self.fail(_RECORDER, error)
            return None

    def after_operation(
        self, op: Op, operands: list[Operand], frame: FrameType, args: tuple[Any, ...], result: Any
    ) -> None:
        try:
            with self._lock, internals.unobserved():
                self._recorder.after(op, operands, frame, args, result)
                if self._recorder.totals.piling:
                    self._recorder.totals.piling = False
                    self.panel.tell("piling")
            self._schedule.operation(prod(op.shape))
            if not self._schedule.awake:
                self.awake = False
                self.evidence.slept = self.evidence.watch_next_pass = True
                self.passes.interrupt()
        except Exception as error:
            self.fail(_RECORDER, error)

    def before_pass(
        self, frame: FrameType, outputs: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> LiveBackward | BackwardRecord | None:
        try:
            if not self._running:
                return None
            if internals.in_transform() or internals.in_backward():
                if self.awake or self.evidence.watch_next_pass:
                    with self._lock, internals.unobserved():
                        self.passes.glimpse(outputs)
                return None
            if self._paused_for is not None and self.awake:  # An error cut that step short.
                self.passes.interrupt()
            if site := self.evidence.sites.capture(frame)[0]:
                self.evidence.uses.add_pass(site)
            record = self.steps.begin(site, bool(args[1]), kwargs.get("accumulate_grad", True))
            if not self.awake:
                self._glance(outputs)
            if not self.awake and not self.evidence.watch_next_pass:
                return record
            with self._lock, internals.unobserved():
                backward = self.passes.read(record, outputs, args)
                self.panel.tell("before_pass", backward)
                return backward
        except Exception as error:
            self.fail(_RECORDER, error)
            return None

    def _glance(self, outputs: Sequence[Any]) -> None:
        """While asleep: wake if the loss has gone bad, or the rest is over."""
        self.evidence.results.review(self.steps.count)
        if self._schedule.is_rested() or (outputs and self._losses.is_bad(outputs[0])):
            self.wake()

    def failed_pass(self, started: LiveBackward | BackwardRecord | None) -> None:
        if isinstance(started, LiveBackward):
            started.release()
        self.passes.interrupt()
        passes = self.evidence.log.passes
        self.evidence.failed_pass = passes[-1] if passes else None

    def after_pass(self, started: LiveBackward | BackwardRecord, result: Any) -> None:
        try:
            evidence, schedule = self.evidence, self._schedule
            if isinstance(started, BackwardRecord):
                if self.steps.is_novel and schedule.may_wake_for_oddity():
                    self.wake()
                self._follow_schedule()
                return
            with self._lock, internals.unobserved():
                record, nodes = started.record, len(started.walk.nodes)
                evidence.held = False
                self.passes.finish(started, result)
                self.panel.tell("after_pass", started)
                started.release()
                evidence.results.review(record.step)
            if self.steps.is_novel:
                self.on_recorded_pass()
                self.passes.look_afresh()
            if not self.awake:
                schedule.wake()
            schedule.recorded_pass(nodes, record.step, evidence.ledger.updates, evidence.held)
            self._end_pause()
            self._follow_schedule()
        except Exception as error:
            self.fail(_RECORDER, error)

    def before_step(self, frame: FrameType, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        """What a library's optimizer does within a step is known, unless it calls a closure."""
        plain = len(args) == 1 and all(value is None for value in kwargs.values())
        if plain and self._paused_for is None and type(optimizer).__module__.startswith("torch."):
            self._paused_for = id(optimizer)
            self.evidence.lines.pause()
            if self.modes.thread.on or self.awake:
                self.modes.pause("step")

    def _end_pause(self) -> None:
        if self._paused_for is not None:
            self._paused_for = None
            self.evidence.lines.resume()
        if self.modes.thread.paused:
            self.modes.resume("step")

    def after_step(self, frame: FrameType, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        evidence = self.evidence
        stepper = evidence.registry.stepper(optimizer, None, 0)
        stepper.steps += 1
        if self.awake:
            with self._lock, internals.unobserved():
                parameters = parameters_of(optimizer)
                op = self._recorder.note_step(stepper, parameters, frame)
                self.panel.tell("stepped", stepper, parameters, op)
        if self._paused_for in (None, id(optimizer)):
            self._end_pause()

    def _updated(self, leaves: Sequence[Leaf], op: Op) -> None:
        self.panel.tell("updating", leaves, op)

    def compile_switched(self, compiling: bool, frame: FrameType) -> None:
        """Leave the stack around compiled code, or our coming and going would recompile it."""
        try:
            if compiling and self.compiling is None and frame.f_code.co_name != "__enter__":
                self.compiling, self.resting = (id(frame), internals.clock()), False
                self.evidence.lines.pause()
                self.modes.pause("compile")
            elif self.compiling is not None and self.compiling[0] == id(frame):
                start, self.compiling = self.compiling[1], None
                if self.awake:
                    self._recorder.note_hidden(COMPILED, frame, start)
                    self.passes.unseen_reads()
                self.evidence.results.unobserved["the inside of compiled code"] = None
                self.modes.resume("compile")
                self.evidence.lines.resume()
                self._follow_schedule()
        except Exception as error:
            self.fail(_RECORDER, error)

    def module_built(self, frame: FrameType, module: nn.Module) -> None:
        if site := self.evidence.sites.capture(frame)[0]:
            self.evidence.registry.modules.put(module, site)

    def optimizer_built(self, frame: FrameType, optimizer: Optimizer) -> None:
        if any(map(internals.is_sharded, parameters_of(optimizer))):
            self.evidence.results.unobserved["the gradients of sharded parameters"] = None
        site = self.evidence.sites.capture(frame)[0]
        self.evidence.registry.stepper(optimizer, site, self.evidence.log.tick)

    def parameter_registered(
        self, frame: FrameType, module: nn.Module, name: str, new: Any
    ) -> None:
        if self.awake and isinstance(new, Tensor) and not nn.parameter.is_lazy(new):
            with self._lock, internals.unobserved():
                self._recorder.note_parameter(new, internals.parameter_of(module, name), frame)

    def hook_registered(self, frame: FrameType, module: nn.Module) -> None:
        self._recorder.taps_gradients = True

    def state_saved(self, frame: FrameType, module: nn.Module) -> None:
        if self.awake:
            with internals.unobserved():
                self.panel.tell("state_saved", module)

    def state_loaded(self, frame: FrameType, module: nn.Module) -> None:
        if self.awake:
            with internals.unobserved():
                self.panel.tell("state_loaded", module, self.evidence.sites.capture(frame)[0])

    def diagnose(self, error: BaseException) -> bool:
        """Explain the error that the program died of. True if it ran out of memory."""
        try:
            self._end_pause()
            self.evidence.lines.resume()
            self.steps.catch_up()
            self.modes.pause("diagnosis")
            with internals.unobserved():
                return self.panel.diagnose(error)
        except Exception as fault:
            self.fail("the diagnosis of crashes", fault)
            return False
        finally:
            self.modes.resume("diagnosis")

    def finish(self) -> None:
        """The program is done: give the verdicts that had to wait for that."""
        with internals.unobserved():
            self.panel.tell("finish")
            try:
                self.evidence.results.settle()
            except Exception as error:
                self.fail("the last checks", error)
