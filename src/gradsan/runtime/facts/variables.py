"""Reading a frame's variables, and leaving no trace of it."""

import ctypes
import inspect
import sys
from types import FrameType
from typing import Any

_WORD = ctypes.sizeof(ctypes.c_void_p)
_GLOBALS = 1 if sys.version_info < (3, 12) else 3  # In words; two further on are the locals.


def variables(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, reading `f_locals` writes every variable into the dictionary that
    `locals()` gave the program, where it also keeps deleted tensors alive. That is undone."""
    if sys.version_info >= (3, 13) or not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return dict(frame.f_locals)
    before = dict(_snapshot(frame))
    snapshot = frame.f_locals
    found = dict(snapshot)
    if getattr(frame.f_trace, "ours", not frame.f_trace):  # Else a debugger is at work in it.
        # Otherwise tracing would take a new snapshot at the next line.
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
        snapshot.clear()
        snapshot.update(before)
    return found


def _snapshot(frame: FrameType) -> dict[str, Any]:
    """That dictionary as it stands. Python 3.11 and 3.12 have no call that leaves it so."""
    data = ctypes.c_size_t.from_address(id(frame) + object.__basicsize__ + _WORD).value
    globals_at, _, locals_at = (ctypes.c_size_t * 3).from_address(data + _GLOBALS * _WORD)
    if globals_at != id(frame.f_globals):
        raise RuntimeError("this Python's frames have an unknown layout")
    return ctypes.cast(locals_at, ctypes.py_object).value if locals_at else {}
