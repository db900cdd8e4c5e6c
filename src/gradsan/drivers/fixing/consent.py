"""What the user is told about their files, before the trials and after them, and asking them."""

import os
import sys
from typing import TextIO

from gradsan.drivers.trial.plan import Level
from gradsan.output.terminal import show

_REFUSED = (
    "What it writes through Python is diverted and thrown away, and the kernel refuses other writes"
)
_SERVERS = "Nothing stops the network, or a server that writes on the program's behalf."
_GUARDS: dict[Level, str] = {
    "overlay": "The kernel keeps it from changing your files: what it writes is thrown away.",
    "read-only": f"{_REFUSED}.",
    "landlock": f"{_REFUSED},\nexcept those in /dev/shm.",
    "diversion": """\
This system lets gradsan enforce nothing, so the program CAN CHANGE YOUR FILES. What it writes
through Python's own functions, torch, safetensors and SQLite is diverted and thrown away. What
shell commands, other programs and other compiled libraries (HDF5, OpenCV, Arrow) write is not.""",
}


def notice(level: Level, script: str, limit: float, patches: bool) -> str:
    again = "and again for each patch, each time " * patches
    runs = f"gradsan: this runs {script} now, {again}for up to {limit:g} s."
    return "\n".join([runs, _GUARDS[level], _SERVERS])


def unwritten(level: Level) -> str:
    """As much as can be vouched for when no patch was applied."""
    if level == "diversion":
        return "no source was edited, though the trials may have written files"
    return "nothing was written" + " outside /dev/shm" * (level == "landlock")


def is_given(notice: str) -> bool:
    """Ask at the terminal. Without one, the notice has to do."""
    if not (sys.stdin and sys.stdin.isatty()):
        return True
    if sys.stderr.isatty():
        return _ask(sys.stderr)
    if sys.platform == "win32":  # There the null device counts as a terminal too.
        return True
    try:  # Standard error goes elsewhere, and the notice with it.
        descriptor = os.open(os.ttyname(sys.stdin.fileno()), os.O_WRONLY | os.O_NOCTTY)
    except OSError:
        return _ask(sys.stderr)
    with open(descriptor, "w") as terminal:
        show(notice, terminal)
        return _ask(terminal)


def _ask(terminal: TextIO) -> bool:
    print("Run it? [y/N] ", end="", file=terminal, flush=True)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except (OSError, UnicodeError):
        return False
