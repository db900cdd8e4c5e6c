"""New lines from Python 3.12 on, where an event can be switched off once it has been seen."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from gradsan.runtime.capture.new_lines import MOST_CODES, NewLines, Untrodden
from gradsan.runtime.facts.known import Facts

# Both arms of a branch share one switch, so a branch that goes one way costs a call each time.
# It is watched for so many uses, and so many more for each backward.
_FREE_USES, _USES_A_PASS = 8192, 32
_monitoring: Any = getattr(sys, "monitoring", None)


class Monitoring(NewLines):
    def __init__(
        self, facts: Facts, on_news: Callable[[], None], on_fault: Callable[[Exception], None]
    ) -> None:
        super().__init__(facts, on_news, on_fault)
        self._tool: int | None = None
        self._watched: dict[int, tuple[Untrodden, CodeType]] = {}  # By id: hashing code is slow.

    def _callbacks(self) -> dict[int, Callable[..., object]]:
        events = _monitoring.events
        return {events.PY_START: self._started, events.LINE: self._line, events.BRANCH: self._fork}

    def start(self) -> None:
        # Ids 0, 1, 2 and 5 are meant for debuggers, coverage, profilers and optimisers.
        self._tool = next((i for i in (4, 3) if _monitoring.get_tool(i) is None), None)
        if self._tool is None:
            return
        _monitoring.use_tool_id(self._tool, "gradsan")
        for event, callback in self._callbacks().items():
            _monitoring.register_callback(self._tool, event, callback)
        _monitoring.set_events(self._tool, _monitoring.events.PY_START)
        _monitoring.restart_events()
        for frame in self.running():
            self._watch(frame)

    def _watch(self, frame: FrameType) -> None:
        if self._tool is not None and (untrodden := self.untrodden(frame)):
            if len(self._watched) >= MOST_CODES:
                del self._watched[next(iter(self._watched))]
            self._watched[id(frame.f_code)] = untrodden, frame.f_code
            events = _monitoring.events.LINE | _monitoring.events.BRANCH * bool(untrodden.forks)
            _monitoring.set_local_events(self._tool, frame.f_code, events)

    def _started(self, code: CodeType, offset: int) -> object:
        self._watch(sys._getframe(1))
        return _monitoring.DISABLE

    def _line(self, code: CodeType, line: int) -> object:
        entry = self._watched.get(id(code))
        if entry and line in entry[0].lines:
            entry[0].lines.discard(line)
            self.announce(sys._getframe(1))
        return _monitoring.DISABLE

    def _fork(self, code: CodeType, offset: int, arm: int) -> object:
        entry = self._watched.get(id(code))
        if entry is None or (fork := entry[0].forks.get(offset)) is None:
            return _monitoring.DISABLE
        if arm != fork.arm and entry[0].turns(offset, arm):
            self.announce(sys._getframe(1))
            return _monitoring.DISABLE
        uses = fork.uses = fork.uses + 1
        if uses % 1024 or uses < _FREE_USES + _USES_A_PASS * self.facts.steps.all_passes:
            return None
        return _monitoring.DISABLE

    def stop(self) -> None:
        tool, self._tool = self._tool, None
        if tool is not None:
            _monitoring.set_events(tool, 0)
            for event in self._callbacks():
                _monitoring.register_callback(tool, event, None)
            while self._watched:
                _monitoring.set_local_events(tool, self._watched.popitem()[1][1], 0)
            _monitoring.free_tool_id(tool)

    def is_watching(self) -> bool:
        return self._tool is not None
