"""Telling whether a trial failed because its confinement refused a write.

The kernel keeps no account of that, so it is a guess from the last things that the program said.
"""

import contextlib
import errno
import os
import subprocess
import textwrap
import traceback
from pathlib import Path

from gradsan.drivers.trial.layer import Layer
from gradsan.drivers.trial.plan import STDERR, Level

_BY_MOUNTS = (errno.EROFS, errno.EOVERFLOW, errno.EXDEV, errno.EBUSY, errno.ENOSPC)
_BY_LANDLOCK = (errno.EACCES, errno.EXDEV, errno.ENOSPC)
_BY_SQLITE = ("unable to open database file", "readonly database")
_MISSING = (os.strerror(errno.ENOENT), "nonexistent", "does not exist")
# After these, the reason may be in what another program has printed.
_SECOND_HAND = (OSError, subprocess.SubprocessError, SystemExit)
_LAST_LINES, _LAST_BYTES = 5, 10_000


def refusal(level: Level, folder: Path, error: BaseException | None = None) -> str:
    """The line that tells of it, for the trial in `folder`, which `error` ended or which died."""
    if level == "diversion":
        return ""
    lines = []
    if error is None or isinstance(error, _SECOND_HAND):
        with contextlib.suppress(OSError), open(folder / STDERR, "rb") as file:
            file.seek(max(0, os.path.getsize(file.name) - _LAST_BYTES))
            lines = file.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
    for each in filter(None, [error and (error.__cause__ or error.__context__), error]):
        lines += "".join(traceback.format_exception_only(each)).splitlines()
    signs = (*map(os.strerror, _BY_LANDLOCK if level == "landlock" else _BY_MOUNTS), *_BY_SQLITE)
    # A folder that only the diversion has is missing to compiled libraries and other programs.
    names = {f"{os.path.basename(path)}/" for path in Layer(str(folder)).virtual_folders()}
    for line in reversed(lines):
        missing = any(sign in line for sign in _MISSING) and any(name in line for name in names)
        if missing or any(sign in line for sign in signs):
            return textwrap.shorten(line, 200, placeholder=" ...")
    return ""
