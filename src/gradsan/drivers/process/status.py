"""The exit status of a process that gradsan did not start: learning it, and replacing it."""

import builtins
import ctypes
import dis
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import NoReturn


class ExitStatus:
    """Python shows no hook the status, so it is pieced together from how the program ended."""

    def __init__(self) -> None:
        self._asked: object = None
        self._outermost: FrameType = sys._current_frames()[threading.main_thread().ident or 0]
        while self._outermost.f_back:
            self._outermost = self._outermost.f_back
        for owner, name in ((sys, "exit"), (builtins, "exit"), (builtins, "quit")):
            if hasattr(owner, name):
                setattr(owner, name, self._noting(getattr(owner, name)))

    def _noting(self, leave: Callable[[object], NoReturn]) -> Callable[[object], NoReturn]:
        def note_and_leave(code: object = None) -> NoReturn:
            if threading.current_thread() is threading.main_thread():
                self._asked = code
            leave(code)

        return note_and_leave

    def settle(self, fail: bool) -> None:
        """From an `atexit` handler. With `fail`, a program that has succeeded gets status 1."""
        frame = self._outermost
        del self._outermost  # Or its variables die late, and their open files go unflushed.
        returned = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
        failed = not returned and (hasattr(sys, "last_value") or self._asked not in (None, 0))
        if fail and not failed:
            _end_with_failure()


def _end_with_failure() -> None:
    """Only once Python has run the other handlers, and has closed the program's files."""
    if sys.platform == "win32":
        vars(sys)["_gradsan_failure"] = _Failure()
    else:
        library = ctypes.CDLL(None)
        for function, argument in ((library._exit, 1), (library.fflush, 0)):  # The last runs first.
            library["__cxa_atexit"](function, ctypes.c_void_p(argument), None)


class _Failure:
    """Where C's exit handlers take no argument, the latest moment is when Python clears `sys`."""

    def __del__(self, leave: Callable[[int], NoReturn] = os._exit) -> None:
        leave(1)
