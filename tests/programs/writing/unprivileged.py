"""`gradsan ARGUMENTS` as an ordinary user. Root first gives that user the folder above this one."""

import ctypes
import os
import sys
from pathlib import Path

import gradsan.cli

NOBODY = 65534
NEW_MOUNTS, BIND, PRIVATE_THROUGHOUT, SET_DUMPABLE = 0x20000, 0x1000, 0x44000, 4
libc = ctypes.CDLL(None)


def mount(source, target, kind=b"", flags=0):
    assert libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None) == 0


def closed_above(path):
    return next((way for way in reversed(path.parents) if not way.stat().st_mode & 1), None)


def reach(*folders):
    """Python may be installed in root's home. In mounts that only this process has, an empty folder
    takes the place of that home, with nothing in it but these."""
    hidden = {path: closed_above(path) for path in folders if closed_above(path)}
    if hidden:
        assert libc.unshare(NEW_MOUNTS) == 0
        mount("none", "/", flags=PRIVATE_THROUGHOUT)
    held = {path: os.open(path, os.O_PATH) for path in hidden}
    for closed in set(hidden.values()):
        mount("tmpfs", closed, b"tmpfs")
    for path, descriptor in held.items():
        path.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{descriptor}", path, flags=BIND)


if not os.geteuid():
    home = Path.cwd().parent
    for path in (home, *home.rglob("*")):
        os.lchown(path, NOBODY, NOBODY)
    reach(*(Path(p).resolve() for p in (sys.base_prefix, sys.prefix, *gradsan.__path__)))
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    libc.prctl(SET_DUMPABLE, 1)  # As a new program would be.
    os.environ["HOME"] = str(home)
sys.exit(gradsan.cli.main(sys.argv[1:]))
