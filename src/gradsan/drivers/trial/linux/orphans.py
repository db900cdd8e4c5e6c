"""Ending the processes that a trial started in sessions of their own, such as torchrun's workers.

Left alone, they would hold their GPUs, and go on with files that have been thrown away.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

from gradsan.drivers.trial.linux.kernel import call

assert sys.platform == "linux"

_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER.


@contextlib.contextmanager
def no_survivors() -> Iterator[None]:
    """Afterwards, kill whatever descends from a process that was started meanwhile."""
    with contextlib.suppress(OSError):
        call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)
    spared = _children()
    try:
        yield
    finally:
        while orphans := _children() - spared:  # Each death hands over the next generation.
            for orphan in orphans:
                try:
                    os.kill(orphan, signal.SIGKILL)
                    os.waitpid(orphan, 0)
                except OSError:  # It has become another user's, through `sudo`.
                    spared.add(orphan)


def _children() -> set[int]:
    children = set()
    with contextlib.suppress(FileNotFoundError):
        for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, process, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                children.add(process)
    return children
