"""Having Landlock refuse this process's writes outside one folder. It cannot be undone."""

import contextlib
import os
import struct
import sys
from pathlib import Path

from gradsan.drivers.trial.linux import seccomp
from gradsan.drivers.trial.linux.kernel import call, give_up_new_privileges
from gradsan.drivers.trial.linux.mount_table import SHARED_MEMORY

assert sys.platform == "linux"

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE, _REMOVE_FILE, _MAKE_FILE = 1 << 1, 1 << 5, 1 << 8
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))  # Files of every kind, and folders.
_MOVE, _TRUNCATE = 1 << 13, 1 << 14  # From versions 2 and 3.


def enter(folder: Path, newest_version: int = 3) -> None:
    version = min(newest_version, call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION))
    handled = _WRITE | _REMOVE_AND_MAKE | _MOVE * (version >= 2) | _TRUNCATE * (version >= 3)
    allowed = {
        str(folder): handled,
        "/dev": _WRITE,
        "/proc": _WRITE | _TRUNCATE,  # CUDA names its threads through it.
        # No rule can tell the files that data loaders make there from those that were there.
        SHARED_MEMORY: _WRITE | _TRUNCATE | _MAKE_FILE | _REMOVE_FILE,
    }
    with contextlib.ExitStack() as held:
        rules = call("syscall", _CREATE_RULESET, struct.pack("Q", handled), 8, 0)
        held.callback(os.close, rules)
        for path in filter(os.path.isdir, allowed):
            descriptor = os.open(path, os.O_PATH)
            held.callback(os.close, descriptor)
            rule = struct.pack("=Qi", allowed[path] & handled, descriptor)
            call("syscall", _ADD_RULE, rules, _PATH_BENEATH, rule, 0)
        give_up_new_privileges()
        call("syscall", _RESTRICT_SELF, rules, 0)
    seccomp.enter(refuse_truncation=version < 3)
