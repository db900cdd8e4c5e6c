"""The one owner of our mode's place on torch's per-thread stack of function modes."""

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.compiler import is_compiling

from gradsan import torch_internals as internals


class _Membership:
    """Takes the mode off when its thread ends: torch cannot safely drop it after that."""

    def __init__(self, remove: Callable[[], object]) -> None:
        self._remove, self._thread = remove, threading.get_ident()

    def __del__(self) -> None:
        if not sys.is_finalizing() and threading.get_ident() == self._thread:
            self._remove()


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.on = False  # On the stack, or off it only while torch has it handle a call.
        self.paused: set[str] = set()  # The reasons to stay off for now.
        self.membership: _Membership | None = None
        self.visiting = False  # Within a backward, and to leave before that node returns.


class ModeStack:
    def __init__(self, wanted: Callable[[], bool]) -> None:
        self.mode: object = None
        self._wanted = wanted
        self.thread = _ThreadState()
        self._has_torch_function = torch.overrides.has_torch_function
        self._hiding = self._make_hiding()

    def settle(self) -> None:
        """Put the mode on or take it off, as wanted, if that can be done now."""
        thread = self.thread
        wanted = self._wanted() and not thread.paused
        if wanted == thread.on or (internals.in_backward() and not thread.visiting):
            return  # The engine restores the stack.
        if wanted:
            self._insert()
            thread.on = True
            thread.membership = thread.membership or _Membership(self._remove)
        elif self._remove():
            thread.on = False
        if wanted or threading.active_count() == 1 or thread.paused:
            chosen: Any = self._hiding if thread.on else self._has_torch_function
            torch.overrides.has_torch_function = chosen

    def pause(self, reason: str) -> None:
        self.thread.paused.add(reason)
        self.settle()

    def resume(self, reason: str) -> None:
        self.thread.paused.discard(reason)
        self.settle()

    def visit(self) -> Callable[[], None]:
        """From a node's backward, put the mode on. Returns what puts all back as it was."""
        thread, present = self.thread, self._index() is not None
        before = thread.on, thread.visiting, torch.overrides.has_torch_function
        thread.on, thread.visiting = present, True
        self.settle()

        def leave() -> None:
            self._remove()
            if present:
                self._insert()
            thread.on, thread.visiting, torch.overrides.has_torch_function = before

        return leave

    def close(self) -> None:
        self.settle()
        if sys.getprofile() == self._leave:
            sys.setprofile(None)
        torch.overrides.has_torch_function = self._has_torch_function

    def leave_soon(self) -> None:
        """From inside the mode, where torch would put it back: leave at the next call or return."""
        if sys.getprofile() is None and not internals.in_backward():
            sys.setprofile(self._leave)

    def _leave(self, frame: FrameType, event: str, argument: object) -> None:
        # Not in the midst of torch's own dispatch, which has already counted on a mode.
        if frame.f_globals.get("__name__") not in ("torch.overrides", "contextlib", __name__):
            if self._index() is not None or not self.thread.on or self._wanted():
                sys.setprofile(None)
                self.settle()

    def _index(self) -> int | None:
        modes = range(internals.count_modes())
        return next((i for i in modes if internals.mode_at(i) is self.mode), None)

    def _insert(self) -> None:
        """At the bottom, or the program's `with` blocks would pop ours in place of their own; but
        above the default device, which expects to be there."""
        modes = [internals.pop_mode() for _ in range(internals.count_modes())][::-1]
        floor = int(bool(modes) and modes[0] is internals.default_device_mode())
        for mode in (*modes[:floor], self.mode, *modes[floor:]):
            internals.push_mode(mode)

    def _remove(self) -> bool:
        index = self._index()
        if index is None:
            return False
        above = [internals.pop_mode() for _ in range(internals.count_modes() - index)][:-1]
        for mode in reversed(above):
            internals.push_mode(mode)
        return True

    def _make_hiding(self) -> Callable[[Any], bool]:
        """`has_torch_function` as it would answer without our mode. Otherwise the transformer
        layers leave their fast path, and their results change."""
        original = self._has_torch_function

        def has_torch_function(arguments: Any) -> bool:
            if is_compiling() or not self._remove():
                return bool(original(arguments))
            try:
                return bool(original(arguments))
            finally:
                self._insert()

        internals.alias_for_script(has_torch_function, "aten::has_torch_function")
        return has_torch_function
