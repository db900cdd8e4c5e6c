"""New lines on Python 3.11, which has only `settrace`.

A tracer slows all Python code, whatever it does itself, so its events have a budget that the
program's work refills. Over the budget, it first leaves the functions that take the most events to
run untraced, and failing that it comes off until the budget has recovered.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from gradsan.patching import Patches
from gradsan.runtime.capture.new_lines import MOST_CODES, NewLines, Untrodden, gettrace
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.known import Facts
from gradsan.runtime.process import signals

Tracer = Callable[[FrameType, str, object], Any]

_MOST_CREDIT = 200_000  # Events. One takes about a third of a microsecond.
_GRANT = 4096  # The budget is looked at after so many.
_RECOVERED = 8 * _GRANT
_EVENTS_A_PASS, _EVENTS_AN_OPERATION, _VALUES_AN_EVENT = 1000, 50, 5000  # What refills it.
_STRIKES = 4  # So many overdrafts within a function show that it is the dear one.
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# Half of a small step's calls are made in these. The engine's hook resumes the tracer.
_PASSES = torch.Tensor.backward.__code__, torch.autograd.grad.__code__
_settrace = sys.settrace


def _is_ours(tracer: object) -> bool:
    return getattr(tracer, "ours", None) is True


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


class _Own(threading.local):
    tracer: _ThreadTracer | None = None


class Tracing(NewLines):
    """The one slot for a tracer is left to a debugger or to coverage."""

    def __init__(
        self, facts: Facts, on_news: Callable[[], None], on_fault: Callable[[Exception], None]
    ) -> None:
        super().__init__(facts, on_news, on_fault)
        self.active = False
        self.events_a_pass = _EVENTS_A_PASS
        self.looping: set[int] = set()  # The ids of the code that backward is called from.
        self._own, self._patches = _Own(), Patches()

    def start(self) -> None:
        if gettrace() is not None:
            return

        def first_call(frame: FrameType, event: str, argument: object) -> Any:
            self._own.tracer = _ThreadTracer(self)
            _settrace(self._own.tracer.called if self.active else None)

        first_call.ours = True  # type: ignore[attr-defined]
        self.active = True
        if threading.gettrace() is None:
            threading.settrace(first_call)
            self._patches.on_undo(lambda: _leave_threads(first_call))
        self._hide()
        self._own.tracer = _ThreadTracer(self)
        self._own.tracer.attach()

    def _hide(self) -> None:
        """Programs ask for the tracer to learn whether they are being debugged. To them the slot
        looks empty, so one that puts back what it found there puts back ours."""

        def hiding(get: Callable[[], object]) -> Callable[[], object]:
            return lambda: None if _is_ours(found := get()) else found

        def settrace(function: Any, /) -> None:
            own = self._own.tracer
            if function is None:
                put(own.called if own and self.active and not own.paused else None)
                return
            if own and not own.displaced:
                for frame in self.running():  # A debugger would complain of such events.
                    frame.f_trace_opcodes = False
            put(function)

        put = sys.settrace  # A debugger may have wrapped it.
        self._patches.set(sys, "settrace", settrace)
        for module in (sys, threading):
            self._patches.set(module, "gettrace", hiding(module.gettrace))

    def stop(self) -> None:
        self._patches.undo()
        if self.is_watching():
            _settrace(None)
            for frame in self.running():
                frame.f_trace, frame.f_trace_opcodes = None, False
        self.active = False

    def is_watching(self) -> bool:
        own = self._own.tracer
        return self.active and own is not None and not own.displaced

    def pause(self) -> bool:
        own = self._own.tracer
        if own is None:
            return False
        if gettrace() is not own.called:
            return own.starved
        _settrace(None)
        own.paused = True
        return True

    def resume(self) -> None:
        own = self._own.tracer
        if own is not None and own.paused and self.active and gettrace() is None:
            if not own.starved:
                own.paused = False
                _settrace(own.called)
            elif own.earn() >= _RECOVERED:
                own.attach()

    def renew(self, step_values: float) -> None:
        self.events_a_pass = _EVENTS_A_PASS + int(step_values / _VALUES_AN_EVENT)
        if own := self._own.tracer:
            own.renew()

    def note_pass(self, frame: FrameType) -> None:
        if len(self.looping) < MOST_CODES:
            self.looping.update([id(caller.f_code) for caller in _stack(frame)])


def _leave_threads(tracer: Tracer) -> None:
    if threading.gettrace() is tracer:
        threading.settrace(None)


class _Untraced:
    """Takes the tracer off for one call. As that frame's tracer, it dies when the call ends."""

    __slots__ = ("_resume",)

    def __init__(self, tracing: Tracing) -> None:
        self._resume = tracing.resume
        tracing.pause()

    def __call__(self, *event: object) -> None:
        """Tracing has nothing to tell it."""

    def __del__(self) -> None:
        self._resume()


class _ThreadTracer:
    """Each thread has its own budget, or one that runs by the clock would spend another's."""

    def __init__(self, tracing: Tracing) -> None:
        self._tracing, self._facts = tracing, tracing.facts
        self.paused = self.starved = False
        self._left, self._credit = _GRANT, _MOST_CREDIT
        self._paid = 0, 0  # The operations and the passes that the credit includes.
        self._codes: list[CodeType] = []  # Held, so that their ids stay theirs.
        self._followers: dict[int, Tracer | None] = {}  # By id, the tracer of its lines.
        self._openers: dict[int, Callable[[], object]] = {}  # By id, what to do in place of that.
        self._strikes: Counter[int] = Counter()
        followers, openers = self._followers, self._openers

        def called(frame: FrameType, event: str, argument: object) -> Any:
            self._left -= 1
            if self._left < 0:
                self._look_at_budget(frame)
            key = id(frame.f_code)
            if key in openers:
                return openers[key]()
            try:
                return followers[key]
            except KeyError:
                return self._meet(frame)

        called.ours = True  # type: ignore[attr-defined]
        self.called: Tracer = called
        openers.update(dict.fromkeys(map(id, _PASSES), self._pause_for_pass))

    @property
    def displaced(self) -> bool:
        tracer = gettrace()
        return not (self.paused if tracer is None else tracer is self.called)

    def attach(self) -> None:
        """Start tracing, also in the frames that began without the tracer."""
        for frame in self._tracing.running():
            if frame.f_trace is None:
                frame.f_trace = self._followers.get(id(frame.f_code)) or self._meet(frame)
        self.paused = self.starved = False
        _settrace(self.called)

    def renew(self) -> None:
        for key in self._strikes:
            self._openers.pop(key, None)
        self._strikes.clear()
        self._credit = _MOST_CREDIT

    def earn(self) -> int:
        """The credit, with what the program's work has added since the last time."""
        operations, passes = now = self._facts.log.tick, self._facts.steps.all_passes
        earned = (operations - self._paid[0]) * _EVENTS_AN_OPERATION
        earned += (passes - self._paid[1]) * self._tracing.events_a_pass
        self._paid, self._credit = now, min(self._credit + earned, _MOST_CREDIT)
        return self._credit

    def _pause_for_pass(self) -> None:
        self._tracing.pause()

    def _untraced(self) -> _Untraced:
        return _Untraced(self._tracing)

    def _meet(self, frame: FrameType) -> Any:
        code = frame.f_code
        if code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            if not self._facts.sites.is_user(code):  # The import of a library.
                return self._untraced()
        if len(self._codes) >= MOST_CODES:
            return None
        untrodden = self._tracing.untrodden(frame)
        self._codes.append(code)
        self._followers[id(code)] = self._follower(id(code), untrodden) if untrodden else None
        return self._followers[id(code)]

    def _follower(self, key: int, untrodden: Untrodden) -> Tracer:
        """It follows single instructions on the lines that have a fork. Returning None leaves a
        frame's tracer as it is."""
        lines, forks, announce = untrodden.lines, untrodden.forks, self._tracing.announce
        forked = {fork.line for fork in forks.values()}
        jump = -1  # The offset of the fork that is being taken.

        def follow(frame: FrameType, event: str, argument: object) -> None:
            nonlocal forked, jump
            self._left -= 1
            if self._left < 0:
                self._look_at_budget(frame)
            if jump >= 0:
                taken, jump = jump, -1
                if untrodden.turns(taken, frame.f_lasti):
                    announce(frame)
                forked = forked if taken in forks else {x.line for x in list(forks.values())}
            if event == "opcode":
                if frame.f_lasti in forks:
                    jump = frame.f_lasti
            elif event == "line":
                line = frame.f_lineno
                frame.f_trace_opcodes = line in forked
                if line in lines:
                    lines.discard(line)
                    announce(frame)
            elif not lines and not forks:
                self._followers[key] = None

        follow.ours = True  # type: ignore[attr-defined]
        return follow

    def _look_at_budget(self, frame: FrameType) -> None:
        self._left = _GRANT
        if not self._tracing.active:  # It was stopped from another thread.
            _settrace(None)
        elif self.earn() >= _GRANT:
            self._credit -= _GRANT
        elif signals.outermost_of_ours(frame) is None:
            self._economise(frame)

    def _economise(self, frame: FrameType) -> None:
        """The function to blame is the outermost that is not part of the training loop itself."""
        facts, looping = self._facts, self._tracing.looping
        keys = [id(f.f_code) for f in _stack(frame) if not f.f_code.co_flags & _SUSPENDS]
        blamed = next((key for key in reversed(keys) if key not in looping), 0)
        self._strikes[blamed] += 1
        if self._strikes[blamed] < _STRIKES:
            return
        facts.lines.missed = True
        if facts.coverage.asleep:
            facts.coverage.miss(Gap.UNTRACED, facts.step)
        if blamed and blamed not in self._openers and facts.coverage.asleep:
            self._openers[blamed] = self._untraced
        else:
            self.starved = self._tracing.pause()
