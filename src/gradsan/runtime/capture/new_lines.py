"""Calls back when a line of the user's code is about to run for the first time."""

import opcode
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

from gradsan.patching import Patches
from gradsan.runtime.facts.lines import Lines
from gradsan.runtime.process import signals
from gradsan.source.sites import RELAY, Sites
from gradsan.source.texts import Owner

_MOST_CODES = 50_000
TRACES = sys.version_info < (3, 12)
gettrace, _settrace = sys.gettrace, sys.settrace  # The real ones: see `_hide`.


class _Pause(threading.local):
    paused = False


class NewLines:
    """Uses `sys.monitoring`, where an event can be switched off once it has been seen."""

    def __init__(
        self,
        sites: Sites,
        lines: Lines,
        on_new_line: Callable[[], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        self._sites, self._on_new_line, self._on_fault = sites, on_new_line, on_fault
        self._unseen = lines.unseen
        self._tool: int | None = None
        self._patches = Patches()

    def unseen_lines(self, frame: FrameType) -> set[int]:
        """Equal code objects share an entry, so that code compiled in every step is not new."""
        code = frame.f_code
        unseen = self._unseen.get(code)
        if unseen is None:
            if len(self._unseen) >= _MOST_CODES:
                return set()
            self._sites.texts.adopt(frame)
            untraced = _prologue(code)
            lines = {line for start, _, line in code.co_lines() if line and start > untraced}
            unseen = self._unseen[code] = lines
        return unseen

    def _guarded_unseen(self, frame: FrameType) -> set[int]:
        """An error here would be raised in the program's own frame."""
        try:
            return self.unseen_lines(frame) if self._sites.is_user(frame.f_code) else set()
        except Exception as error:
            self._on_fault(error)
            return set()

    def _announce(self, frame: FrameType) -> None:
        self._on_new_line()
        if signals.waiting and threading.current_thread() is threading.main_thread():
            signals.deliver(frame)  # Python would not before the line, which may block.

    def _running(self) -> list[FrameType]:
        frames = []
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if self._sites.is_user(frame.f_code):
                frames.append(frame)
            frame = frame.f_back
        return frames

    if sys.version_info >= (3, 12):

        def start(self) -> bool:
            monitoring = sys.monitoring
            # Ids 0, 1, 2 and 5 are meant for debuggers, coverage, profilers and optimisers.
            self._tool = next((i for i in (4, 3) if monitoring.get_tool(i) is None), None)
            if self._tool is None:
                return False
            monitoring.use_tool_id(self._tool, "gradsan")
            monitoring.register_callback(self._tool, monitoring.events.PY_START, self._started)
            monitoring.register_callback(self._tool, monitoring.events.LINE, self._line)
            monitoring.set_events(self._tool, monitoring.events.PY_START)
            monitoring.restart_events()
            for frame in self._running():
                monitoring.set_local_events(self._tool, frame.f_code, monitoring.events.LINE)
            return True

        def _started(self, code: CodeType, offset: int) -> object:
            if self._tool is not None and self._sites.is_user(code):
                sys.monitoring.set_local_events(self._tool, code, sys.monitoring.events.LINE)
            return sys.monitoring.DISABLE

        def _line(self, code: CodeType, line: int) -> object:
            if line in (unseen := self._guarded_unseen(sys._getframe(1))):
                unseen.discard(line)
                self._announce(sys._getframe(1))
            return sys.monitoring.DISABLE

        def stop(self) -> None:
            if self._tool is not None:
                sys.monitoring.set_events(self._tool, 0)
                for event in (sys.monitoring.events.PY_START, sys.monitoring.events.LINE):
                    sys.monitoring.register_callback(self._tool, event, None)
                sys.monitoring.free_tool_id(self._tool)
                self._tool = None

        def is_watching(self) -> bool:
            return self._tool is not None

        def pause(self) -> bool:
            """Seen events cost nothing, so there is nothing to pause."""
            return False

        def resume(self) -> None:
            """See `pause`."""

    else:  # Python 3.11 has only `settrace`, whose one slot is left to a debugger or coverage.
        _tracer: Callable[..., Any] | None = None
        _thread = _Pause()

        def start(self) -> bool:
            if gettrace() is not None:
                return False
            owners, user = self._sites.texts.owners, Owner.USER
            backward = Tensor.backward.__code__  # Half of a small step's calls are made in there.
            by_id: dict[int, tuple[CodeType, Callable[..., Any], set[int]]] = {}

            def called(frame: FrameType, event: str, argument: object) -> Any:
                code = frame.f_code
                if owners.get(code.co_filename, user) is not user:
                    if code is backward:
                        self.pause()
                    return None
                if code.co_name is RELAY:
                    return None
                entry = by_id.get(id(code))
                if entry is None:
                    if len(by_id) >= _MOST_CODES:
                        return None
                    unseen = self._guarded_unseen(frame)
                    entry = by_id[id(code)] = code, self._line_tracer(unseen), unseen
                return entry[1] if entry[2] else None

            called.ours = True  # type: ignore[attr-defined]
            self._tracer = called
            for frame in self._running():
                frame.f_trace = called(frame, "call", None)
            if threading.gettrace() is None:
                threading.settrace(called)
            self._hide(called)
            _settrace(called)
            return True

        def _hide(self, tracer: Callable[..., Any]) -> None:
            """Programs ask for the tracer to learn whether they are being debugged. To them the
            slot looks empty, so one that puts back what it found there puts back ours."""

            def hiding(get: Callable[[], object]) -> Callable[[], object]:
                return lambda: None if (found := get()) is tracer else found

            def settrace(function: Any, /) -> None:
                ours = None if self._thread.paused else self._tracer
                put(ours if function is None else function)

            put = sys.settrace  # A debugger may have wrapped it.
            self._patches.set(sys, "settrace", settrace)
            for module in (sys, threading):
                self._patches.set(module, "gettrace", hiding(module.gettrace))

        def _line_tracer(self, unseen: set[int]) -> Callable[..., Any]:
            def line(frame: FrameType, event: str, argument: object) -> None:
                if frame.f_lineno in unseen:  # Returning None leaves the frame's tracer as it is.
                    unseen.discard(frame.f_lineno)
                    self._announce(frame)

            line.ours = True  # type: ignore[attr-defined]
            return line

        def stop(self) -> None:
            self._patches.undo()
            if self._tracer is not None and threading.gettrace() is self._tracer:
                threading.settrace(None)
            if self.is_watching():
                _settrace(None)
                for frame in self._running():
                    frame.f_trace = None
            self._tracer = None

        def is_watching(self) -> bool:
            return self._tracer is not None and (self._thread.paused or gettrace() is self._tracer)

        def pause(self) -> bool:
            """For torch.compile, backward and optimizer steps, where no line matters."""
            if self._tracer is None or gettrace() is not self._tracer:
                return False
            _settrace(None)
            self._thread.paused = True
            return True

        def resume(self) -> None:
            if self._thread.paused and gettrace() is None:
                self._thread.paused = False
                _settrace(self._tracer)


def _prologue(code: CodeType) -> int:
    """The instructions up to a function's first RESUME, on its `def` line, are never traced."""
    return code.co_code[::2].find(_RESUME) * 2


_RESUME = bytes([opcode.opmap["RESUME"]])
