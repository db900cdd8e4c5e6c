"""Keeping the program's signal handlers out of gradsan's own code.

Python runs a handler wherever the main thread happens to be. In our code, what the handler raises
would be taken for a fault of ours, or dropped with a weak reference's callback, and would leave
our work half done. So a signal that arrives there waits until that code returns, as it would for
a function written in C.
"""

import _signal  # type: ignore[import-not-found]  # What every spelling of `signal.signal` calls.
import contextlib
import ctypes
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import gradsan
from gradsan.patching import Patches
from gradsan.source.sites import RELAY

Handler = Callable[[int, FrameType | None], object]

_HOME = os.path.dirname(gradsan.__file__)
_WORKING = ("runtime", "rules", os.path.join("drivers", "watching"), "torch_internals")
_OURS = tuple(os.path.join(_HOME, part) for part in _WORKING)
_LAUNCHING = os.path.join(_HOME, "runtime", "process", "")
_PATIENCE = 1.0  # Seconds. A signal that is repeated after so long does not wait, in case we hang.

waiting: dict[int, tuple[Handler, float]] = {}  # By signal, with the time of its arrival.


def _is_ours(frame: FrameType) -> bool:
    """Not so the frames through which the program's own work passes, and which may last."""
    code, caller = frame.f_code, frame.f_back
    if frame.f_globals is vars(contextlib):  # Torch takes our mode off, or puts it back.
        return caller is not None and caller.f_code.co_name == "handle_torch_function"
    passing = code.co_name == RELAY or "__tracebackhide__" in code.co_varnames
    path = code.co_filename
    return path.startswith(_OURS) and not path.startswith(_LAUNCHING) and not passing


def deliver(frame: FrameType | None) -> None:
    """Run the handlers that wait: now, or when the outermost of our frames on this stack ends."""
    ours, outer = None, frame
    while outer is not None:
        ours, outer = outer if _is_ours(outer) else ours, outer.f_back
    if ours is not None:
        if not isinstance(ours.f_trace, _Farewell):
            ours.f_trace = _Farewell()
    elif waiting:
        number = min(waiting)
        handler, _ = waiting.pop(number)
        try:
            handler(number, frame)
        finally:
            if waiting:
                deliver_soon()


class _Delivery:
    def __bool__(self) -> bool:
        deliver(sys._getframe().f_back)
        return False


# Python makes a pending call where it would run a handler, and raises its error there. The call
# has to be to a C function, and this one runs `__bool__`.
deliver_soon = functools.partial(
    ctypes.pythonapi.Py_AddPendingCall,
    ctypes.pythonapi.PyObject_IsTrue,
    ctypes.py_object(_Delivery()),
)


class _Farewell:
    """Dies with the frame whose tracer it is. No Python runs then, so the call is made outside."""

    __del__ = staticmethod(deliver_soon)

    def __call__(self, *event: object) -> None:
        """Tracing has nothing to tell it."""


@dataclass(frozen=True)
class _Patient:
    """Stands in for a handler of the program's."""

    handler: Handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        _, arrived = waiting.setdefault(number, (self.handler, now))
        if now - arrived > _PATIENCE:
            waiting.pop(number, None)
            self.handler(number, frame)
        else:
            deliver(frame)


def _wrapped(handler: Any) -> Any:
    return _Patient(handler) if callable(handler) else handler


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Patient) else handler


def defer_handlers(patches: Patches) -> None:
    """For those set so far and from now on. The program gets its own back when it asks."""
    install, installed = _signal.signal, _signal.getsignal

    def exchange(change: Callable[[Any], Any]) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in signal.valid_signals():
                if (new := change(old := installed(number))) is not old:
                    with _keeping_native_handler(number):
                        install(number, new)

    if threading.current_thread() is threading.main_thread():
        patches.set(_signal, "signal", lambda n, handler: _unwrapped(install(n, _wrapped(handler))))
        patches.set(_signal, "getsignal", lambda number: _unwrapped(installed(number)))
        patches.on_undo(lambda: exchange(_unwrapped))
        exchange(_wrapped)


def _keeping_native_handler(number: int) -> contextlib.ExitStack:
    """Setting a handler also undoes `siginterrupt`, and what a C library put in front of it."""
    restore = contextlib.ExitStack()
    if os.name == "posix":
        sigaction, action = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(512)
        if sigaction(number, None, action) == 0:
            restore.callback(sigaction, number, action, None)
    return restore
