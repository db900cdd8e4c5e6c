"""Linux's calls that Python has no function for."""

import ctypes
import functools
import os

Argument = int | bytes | None

_NO_NEW_PRIVILEGES = 38


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: Argument) -> int:
    """Call a function of the C library. A structure is passed as its bytes."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc(), function)(*words)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def give_up_new_privileges() -> None:
    """Landlock and seccomp ask for this. Programs such as `sudo` then gain nothing."""
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
