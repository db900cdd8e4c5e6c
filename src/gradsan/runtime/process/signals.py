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
_REACH = 200  # Frames. What our code calls goes no deeper, and a program's recursion may.
_PATIENCE = 1.0  # Seconds. A signal that is repeated after so long does not wait, in case we hang.

waiting: dict[int, tuple[Handler, float]] = {}  # By signal, with the time of its arrival.
_searching = False  # `deliver` is reading the stack, and will see to a signal that comes now.


def _is_ours(frame: FrameType) -> bool:
    """Not so the frames through which the program's own work passes, and which may last."""
    code = frame.f_code
    if frame.f_globals is vars(contextlib):  # Torch takes our mode off, or puts it back.
        caller = frame.f_back
        return caller is not None and caller.f_code.co_name == "handle_torch_function"
    if not code.co_filename.startswith(_OURS) or code.co_filename.startswith(_LAUNCHING):
        return False
    return code.co_name != RELAY and "__tracebackhide__" not in code.co_varnames


def outermost_of_ours(frame: FrameType | None) -> FrameType | None:
    """The frame in which the work of ours began that this one is a part of, if it is."""
    ours, left = None, _REACH
    while frame is not None and left:
        ours, left = (frame, _REACH) if _is_ours(frame) else (ours, left - 1)
        frame = frame.f_back
    return ours


def deliver(frame: FrameType | None, pending: bool = False) -> None:
    """Run the handlers that wait: now, or when the outermost of our frames on this stack ends."""
    global _searching
    if _searching:  # Or a timer that is faster than the search would nest searches without end.
        return
    try:
        _searching = True
        ours = outermost_of_ours(frame)
    finally:
        _searching = False
    if ours is not None:
        # A frame within a pending call ends before that call does, which then delivers.
        if not isinstance(ours.f_trace, _Farewell) and (pending or not _Delivery.under_way):
            ours.f_trace = _Farewell()
    else:
        _run_handlers(frame)


def _run_handlers(frame: FrameType | None) -> None:
    """With no further search, during which a fast timer would add another each time."""
    number = min(waiting, default=0)
    if due := waiting.pop(number, None):
        try:
            due[0](number, frame)
        finally:
            _run_handlers(frame)


def deliver_soon() -> None:
    """When Python next looks for signals."""
    if not _Delivery.under_way:
        _ask_for_delivery()


class _Delivery:
    # No pending call may be asked for within one: under a tracer, Python 3.11 then waits for it
    # for ever at the start of the next function.
    under_way = False

    def __bool__(self) -> bool:
        try:
            _Delivery.under_way = True
            deliver(sys._getframe().f_back, pending=True)
        finally:
            _Delivery.under_way = False
        return False


# Python makes a pending call where it would run a handler, and raises its error there. The call
# has to be to a C function, and this one runs `__bool__`.
_ask_for_delivery = functools.partial(
    ctypes.pythonapi.Py_AddPendingCall,
    ctypes.pythonapi.PyObject_IsTrue,
    ctypes.py_object(_Delivery()),
)


class _Farewell:
    """Dies with the frame whose tracer it is. No Python runs then, so the call is made outside."""

    __del__ = staticmethod(_ask_for_delivery)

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
