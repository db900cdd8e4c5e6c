"""The levels at which a trial is kept from the user's files: choosing one, and entering it."""

import contextlib
import errno
import os
import signal
import stat
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from gradsan.drivers.trial.linux import landlock, mounts
from gradsan.drivers.trial.linux.mount_table import SHARED_MEMORY, is_within
from gradsan.drivers.trial.plan import Level
from gradsan.drivers.trial.scratch import scratch

assert sys.platform == "linux"

_TEST_TIME = 20  # Seconds. A dead network mount would hang the test.
_WORKS, _WORKS_READ_ONLY, _FAILS = range(3)


def best_level(words: Sequence[str]) -> Level:
    """The first that keeps a write from landing when it is tried. `words`: the command line."""
    forced = _forced()[0]
    if forced == "diversion":
        return "diversion"
    if forced != "landlock" and (result := _test("overlay", words)) != _FAILS:
        return "overlay" if result == _WORKS else "read-only"
    exposed = is_within(os.getcwd(), os.path.realpath(SHARED_MEMORY))
    return "diversion" if exposed or _test("landlock", words) == _FAILS else "landlock"


def _forced() -> tuple[str, int]:
    """Tests ask for a lower level, or with `landlock:1` for an older kernel's."""
    level, _, version = os.environ.get("GRADSAN_CONFINEMENT", "").partition(":")
    return level, int(version or 3)


def enter(level: Level, folder: Path, words: Sequence[str], patched: Mapping[str, str]) -> None:
    """Have the kernel confine this process, and all that it starts, to `folder`; or raise."""
    _drop_inherited_files()
    if level != "diversion" and len(os.listdir("/proc/self/task")) > 1:
        raise OSError(errno.EINVAL, "a thread is running, which would stay unconfined")
    if level == "landlock":
        landlock.enter(folder, _forced()[1])
    elif level != "diversion":
        mounts.enter(folder, _likely_folders(words), patched if level == "overlay" else {})


def _drop_inherited_files() -> None:
    """What is open already is beyond any confinement. The numbers stay taken, for their owners."""
    with contextlib.suppress(FileNotFoundError), open(os.devnull, "r+b") as nothing:
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                kind = stat.S_IFMT(os.fstat(descriptor).st_mode)
                if descriptor > 2 and kind in (stat.S_IFREG, stat.S_IFDIR):
                    os.dup2(nothing.fileno(), descriptor, inheritable=False)


def _likely_folders(words: Sequence[str]) -> list[str]:
    """Those that the program may well write to: its own, the user's, and any in its arguments."""
    folders = []
    for word in (".", "~", *words):
        path = os.path.realpath(os.path.expanduser(word.rpartition("=")[2]))
        while not os.path.isdir(path):
            path = os.path.dirname(path)
        folders.append(path)
    return folders


def _test(level: Level, words: Sequence[str]) -> int:
    with scratch() as folder, scratch() as outside:
        canary = outside / "canary"
        canary.touch()
        with warnings.catch_warnings(action="ignore"):  # About the idle threads of NumPy's BLAS.
            process = os.fork()
        if not process:
            _try_to_write(level, folder, words, canary)
        status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        held = status in (_WORKS, _WORKS_READ_ONLY) and not canary.read_bytes()
        return status if held else _FAILS


def _try_to_write(level: Level, folder: Path, words: Sequence[str], canary: Path) -> NoReturn:
    status = _FAILS
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_TEST_TIME)
        was_read_only = _is_read_only()
        enter(level, folder, words, {})
        (folder / "own").write_bytes(b"written")
        with contextlib.suppress(OSError):
            canary.write_bytes(b"written")
        status = _WORKS_READ_ONLY if _is_read_only() and not was_read_only else _WORKS
    finally:
        os._exit(status)  # A fork must never return into its parent's code.


def _is_read_only() -> bool:
    return bool(os.statvfs(".").f_flag & os.ST_RDONLY)
