"""The hook on autograd's engine, through which every backward pass goes."""

import functools
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from torch.compiler import is_compiling

from gradsan import torch_internals as internals
from gradsan.runtime.capture.backwards import Backwards
from gradsan.runtime.capture.hooks import Hooks, Sampler
from gradsan.runtime.capture.losses import LossWatch
from gradsan.runtime.capture.new_lines import TRACES
from gradsan.runtime.capture.symptoms import GraphHabit
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.events import BackwardEnded, BackwardStarted, LiveBackward, RerunStarted
from gradsan.runtime.facts.records import BackwardRecord
from gradsan.runtime.process import signals

# Recorded, only counted, part of a recorded one, or none of these.
Started = LiveBackward | BackwardRecord | RerunStarted | None
Look = Callable[[Any], None] | None  # To be given the result of a pass.


class Engine:
    def __init__(self, hooks: Hooks, sampler: Sampler, review: Callable[[int], None]) -> None:
        self._hooks, self._attention, self._facts = hooks, hooks.attention, hooks.facts
        self._review = review  # Told the step at each pass that is looked at.
        self._sampler, self._losses, self._graphs = sampler, LossWatch(), GraphHabit()
        self.backwards = Backwards(hooks.attention, hooks.recorder)
        self.on_novel_pass: Callable[[], object] = lambda: None

    def install(self) -> None:
        engine, attention, skim = internals.engine(), self._attention, self._facts.steps.skim
        resume_lines, waiting = attention.lines.resume, signals.waiting

        @functools.wraps(engine)
        def run_backward(outputs: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if waiting:  # Something has kept alive the frame whose end a signal waits for.
                signals.deliver_soon()
            started = look = None
            if not (attention.resting and skim()):
                if attention.thread.compiling:
                    return self._in_compiled_code(engine, sys._getframe(1), outputs, args, kwargs)
                started = self._before(sys._getframe(1), outputs, args, kwargs)
                look = self._look(started, outputs, args[3])
            try:
                result = engine(outputs, *args, **kwargs)
            except BaseException:
                self._failed(started)
                raise
            else:
                if started is not None:
                    self._after(started, look, result)
            finally:
                if TRACES and not internals.in_backward():
                    resume_lines()
            return result

        for patch in ((*internals.ENGINE, run_backward), *internals.saved_hook_patches()):
            self._hooks.patches.set(*patch)

    def _look(self, started: Started, outputs: Sequence[Any], asked: object) -> Look:
        record = started.record if isinstance(started, LiveBackward) else started
        if isinstance(record, BackwardRecord):
            return self._sampler.before_pass(record, outputs, asked)
        return None

    def _in_compiled_code(
        self, engine: Any, frame: FrameType, outputs: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        """As any other pass, but the compiler must be kept off our part, and left on its own."""
        __tracebackhide__ = True
        started = internals.uncompiled(self._before_compiled, frame, outputs, args, kwargs)
        look = internals.uncompiled(self._look, started, outputs, args[3])
        try:
            result = engine(outputs, *args, **kwargs)
        except BaseException:
            if started is not None:
                internals.uncompiled(self._failed, started)
            raise
        if started is not None:
            internals.uncompiled(self._after, started, look, result)
        return result

    def _before_compiled(
        self, frame: FrameType, outputs: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Started:
        facts, paused = self._facts, self._attention.modes.thread.paused
        if is_compiling() or "compiler" in paused:  # The compiler's own, through stand-ins.
            return None
        if paused:  # Its forward was not seen, so it is only counted.
            facts.coverage.miss(Gap.COMPILED_BACKWARD, facts.step + 1)
        if not self._attention.running or (not self._attention.awake and facts.steps.skim()):
            return None
        if not paused:
            return self._before(frame, outputs, args, kwargs)
        try:
            hidden = internals.in_backward() or internals.is_overheard()
            return None if hidden else self._begin(frame, args, kwargs)
        except Exception as error:
            self._attention.fail(error)
            return None

    def _begin(
        self, frame: FrameType, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> BackwardRecord:
        facts = self._facts
        site = facts.sites.capture(frame)[0]
        self._attention.lines.note_pass(frame)
        record = facts.steps.begin(site, bool(args[1]), kwargs.get("accumulate_grad", True))
        if site and not facts.uses.add_pass(site):
            facts.coverage.miss(Gap.TOO_LARGE, record.step)
        return record

    def _before(
        self, frame: FrameType, outputs: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Started:
        attention = self._attention
        try:
            if not attention.running:
                return None
            if internals.in_transform() or internals.in_backward():
                if attention.awake or attention.wants_next_pass:
                    with attention.lock, internals.unobserved():
                        return self.backwards.glimpse(outputs)
                return None
            if attention.thread.stepping is not None and attention.awake:
                attention.interrupt()  # An error cut that step short.
            record = self._begin(frame, args, kwargs)
            if not attention.awake:
                self._glance(record, outputs)
            if not attention.awake and not attention.wants_next_pass:
                return record
            with attention.lock, internals.unobserved():
                backward = self.backwards.read(record, outputs, args)
                for look in self._hooks.before_recorded_pass:
                    look(backward)
                self._hooks.emit(BackwardStarted(backward))
                return backward
        except Exception as error:
            attention.fail(error)
            return None

    def _glance(self, record: BackwardRecord, outputs: Sequence[Any]) -> None:
        """While asleep: wake if the rest is over, the loss has gone bad, or graphs stay alive."""
        attention, step, loss = self._attention, record.step, outputs[0] if outputs else None
        with attention.lock:
            self._review(step)
        if attention.schedule.is_rested(step) or self._losses.is_bad(loss):
            attention.wake()
        elif record.accumulates and (steady_for := self._graphs.read(loss, step)):
            attention.wake_for_oddity(steady_for)

    def _failed(self, started: Started) -> None:
        if isinstance(started, RerunStarted):
            started.backward.release()
        if not internals.in_backward():
            if isinstance(started, LiveBackward):
                started.release()
            self._attention.interrupt()
            passes = self._facts.log.passes
            self._facts.failed_pass = passes[-1] if passes else None

    def _after(self, started: Started, look: Look, result: Any) -> None:
        attention = self._attention
        try:
            if isinstance(started, RerunStarted):
                with attention.lock, internals.unobserved():
                    self.backwards.finish_rerun(started)
                return
            if isinstance(started, LiveBackward):
                self._after_recorded(started, result)
            elif (steps := self._facts.steps).is_novel:
                attention.wake_for_oddity(steps.steady_for)
            if look:
                look(result)
            attention.follow_schedule()
        except Exception as error:
            attention.fail(error)

    def _after_recorded(self, backward: LiveBackward, result: Any) -> None:
        attention, facts = self._attention, self._facts
        step, nodes = backward.record.step, len(backward.walk.nodes)
        with attention.lock, internals.unobserved():
            attention.held = False
            self.backwards.finish(backward, result)
            self._hooks.emit(BackwardEnded(backward))
            backward.release()
            self._review(step)
        if facts.steps.is_novel:
            self.on_novel_pass()
            attention.novelties += 1
        if not attention.awake:
            attention.schedule.wake()
        may_update = facts.ledger.updates or any(facts.registry.optimizers.items())
        updates = facts.ledger.updates if may_update else None
        attention.schedule.recorded_pass(nodes, step, updates, attention.held)
        attention.end_pause()
