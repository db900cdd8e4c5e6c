"""Stopping the changes to files that Landlock lets through. It cannot be undone.

A filter sees no paths, so it cannot tell the user's files from the trial's own. Copying a file sets
its mode and times, and has to work: so these calls do nothing, and report success.
"""

import ctypes
import errno
import os
import platform
import struct
import sys
from dataclasses import dataclass

from gradsan.drivers.trial.linux.kernel import call

assert sys.platform == "linux"


@dataclass(frozen=True)
class _Calls:
    """One architecture's numbers."""

    architecture: int
    metadata: tuple[int, ...]  # The families of chmod, chown, utime, setxattr and removexattr.
    ioctl: int
    truncate: int
    opens: dict[int, int]  # With the position of the flags.


_CALLS = {
    "x86_64": _Calls(
        0xC000003E,
        (90, 91, 268, 92, 93, 94, 260, 132, 235, 261, 280, 188, 189, 190, 197, 198, 199),
        16,
        76,
        {2: 1, 257: 2},
    ),
    "aarch64": _Calls(0xC00000B7, (52, 53, 54, 55, 88, 5, 6, 7, 14, 15, 16), 29, 45, {56: 2}),
}
_NEWER_METADATA = (452, 463, 466, 469)  # fchmodat2, setxattrat, removexattrat, file_setattr.
_OPENAT2 = 437
_CHATTR = (0x40086602, 0x401C5820)  # FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR.
_X32 = 0x40000000

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # Offsets in what the filter is shown.
_ALLOW, _ERRNO = 0x7FFF0000, 0x50000
_SET_SECCOMP, _FILTER = 22, 2


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _answer(number: int, error: int) -> list[bytes]:
    return [_step(_LOAD, _NUMBER), _step(_IF_EQUAL, number, 0, 1), _step(_RETURN, _ERRNO | error)]


def _answer_if(number: int, position: int, mask: int, value: int, error: int) -> list[bytes]:
    return [
        _step(_LOAD, _NUMBER),
        _step(_IF_EQUAL, number, 0, 4),
        _step(_LOAD, _ARGUMENTS + 8 * position),
        _step(_AND, mask),
        _step(_IF_EQUAL, value, 0, 1),
        _step(_RETURN, _ERRNO | error),
    ]


def enter(refuse_truncation: bool) -> None:
    calls = _CALLS.get(platform.machine())
    if calls is None or sys.maxsize < 2**32:
        raise OSError(errno.ENOSYS, "no seccomp filter for this architecture")
    steps = [  # A program for another architecture has other numbers, and gets no call through.
        _step(_LOAD, _ARCHITECTURE),
        _step(_IF_EQUAL, calls.architecture, 0, 2),
        _step(_LOAD, _NUMBER),
        _step(_IF_AT_LEAST, _X32, 0, 1),
        _step(_RETURN, _ERRNO | errno.ENOSYS),
    ]
    for number in (*calls.metadata, *_NEWER_METADATA):
        steps += _answer(number, 0)
    for request in _CHATTR:
        steps += _answer_if(calls.ioctl, 1, 0xFFFFFFFF, request, errno.EACCES)
    if refuse_truncation:
        steps += _answer(calls.truncate, errno.EACCES) + _answer(_OPENAT2, errno.ENOSYS)
        for number, position in calls.opens.items():  # O_TRUNC works without write access too.
            for access in (os.O_RDONLY, os.O_ACCMODE):
                flags = os.O_ACCMODE | os.O_TRUNC, access | os.O_TRUNC
                steps += _answer_if(number, position, *flags, errno.EACCES)
    steps.append(_step(_RETURN, _ALLOW))
    program = ctypes.create_string_buffer(b"".join(steps))
    call("prctl", _SET_SECCOMP, _FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))
