"""Giving this process mounts of its own: all of them read-only, with overlays on top.

Read-only comes first, so whatever takes no overlay refuses writes. It cannot be undone.
"""

import contextlib
import os
import stat
import struct
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gradsan.drivers.trial.linux.kernel import call
from gradsan.drivers.trial.linux.mount_table import (
    SHARED_MEMORY,
    folders_to_overlay,
    is_within,
    known_by_identity,
    writable_mounts,
)

assert sys.platform == "linux"

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _HERE, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_CAPABILITIES_VERSION = 0x20080522


def enter(folder: Path, wanted: Sequence[str], patched: Mapping[str, str]) -> None:
    """Only `folder` stays really writable. `wanted` are folders that the program is likely to
    write to, and `patched` gives files to show in the place of others."""
    start = os.getcwd()
    _unshare()
    _mount("none", "/", flags=_RECURSIVE | _PRIVATE)  # Nothing mounted here shows outside.
    mounts = writable_mounts()
    _set_read_only("/", True, _AT_RECURSIVE)
    with contextlib.suppress(OSError):  # CUDA names its threads through it.
        _set_read_only("/proc", False)
    _mount(str(folder), str(folder), flags=_BIND)
    _set_read_only(str(folder), False)

    with contextlib.ExitStack() as held:

        def hold(path: str) -> str:
            """A name that no later mount hides, and that needs no escaping in an option."""
            descriptor = os.open(path, os.O_PATH)
            held.callback(os.close, descriptor)
            return f"/proc/self/fd/{descriptor}"

        own, kept = hold(str(folder)), {}
        for path in known_by_identity():
            with contextlib.suppress(OSError):
                kept[path] = hold(path)
        for number, lower in enumerate(folders_to_overlay(mounts, wanted)):
            with contextlib.suppress(OSError):
                _overlay(lower, hold(lower), f"{own}/overlays/{number}", wanted)
        if os.path.isdir(memory := os.path.realpath(SHARED_MEMORY)):
            os.mkdir(f"{own}/memory")
            _mount("tmpfs", f"{own}/memory", "tmpfs")  # On a disk, it would slow data loaders.
            _overlay(memory, hold(memory), f"{own}/memory", wanted)
        for path, original in kept.items():
            with contextlib.suppress(OSError):
                _mount(original, path, flags=_BIND)
        _mount(own, str(folder), flags=_BIND)
    for path, copy in patched.items():
        _mount(copy, path, flags=_BIND)
    os.chdir(start)  # The old working folder lies under the overlay.
    if os.geteuid():  # The namespace gave rights that a plain run does not have.
        call("capset", struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", _NEW_MOUNTS)
    except PermissionError:
        call("unshare", _NEW_MOUNTS | _NEW_USERS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    call("mount", *map(os.fsencode, (source, target, kind)), flags, options.encode())


def _set_read_only(path: str, on: bool, flags: int = 0) -> None:
    change = struct.pack("4Q", _READ_ONLY * on, _READ_ONLY * (not on), 0, 0)
    call("syscall", _MOUNT_SETATTR, _HERE, os.fsencode(path), flags, change, len(change))


def _overlay(folder: str, lower: str, place: str, wanted: Sequence[str]) -> None:
    os.makedirs(f"{place}/work")
    # In a user namespace the kernel cannot copy up a folder of another owner or group, and so
    # nothing below it either. Those on the way to the wanted ones are made beforehand.
    ways = (way for path in wanted for way in (Path(path), *Path(path).parents))
    copies = {
        path: os.path.normpath(f"{place}/upper/{os.path.relpath(path, folder)}")
        for path in sorted({folder, *(str(way) for way in ways if is_within(str(way), folder))})
    }
    for copy in copies.values():
        os.mkdir(copy)
    for path, copy in copies.items():
        _imitate(path, copy)
    is_root = Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]
    # Without `volatile`, the end of each trial would wait for the whole disk to be synced.
    options = f"lowerdir={lower},upperdir={place}/upper,workdir={place}/work,volatile"
    options += ",redirect_dir=on" if is_root else ",userxattr"
    _mount("overlay", folder, "overlay", options=options)


def _imitate(folder: str, copy: str) -> None:
    """Give the copy the folder's owner or, failing that, the rights that this user has there."""
    status = os.stat(folder)
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.chown(copy, status.st_uid, status.st_gid)
    except OSError:
        mode |= stat.S_IRWXU
        if status.st_uid != os.geteuid() and not mode & (stat.S_IWGRP | stat.S_IWOTH):
            mode &= ~stat.S_IWUSR
    os.chmod(copy, mode)
