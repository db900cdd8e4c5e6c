"""Which folders can take an overlay, and which files must be left as they are under one."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

SHARED_MEMORY = "/dev/shm"

# Over others, such as NFS and FUSE, an overlay may mount and then fail to read.
_LOCAL = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_SYSTEM = ("/dev", "/proc", "/sys")
_MOST_FOLDERS = 100  # Each costs a mount in every trial.


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _lines(path: str) -> list[str]:
    return os.fsdecode(Path(path).read_bytes()).split("\n")[:-1]


def writable_mounts() -> dict[str, bool]:
    """Every mount point, and whether it has a local file system that can be written."""
    table = {}
    for line in _lines("/proc/self/mountinfo"):
        fields = line.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), fields[4])
        table[point] = fields[5].startswith("rw") and fields[fields.index("-") + 1] in _LOCAL
    return table


def folders_to_overlay(mounts: Mapping[str, bool], wanted: Sequence[str]) -> list[str]:
    """The largest with no mount below them, which an overlay would hide. `wanted` come first."""

    def largest(folder: str, writable: bool) -> Iterator[str]:
        writable = mounts.get(folder, writable)
        below = [point for point in mounts if point != folder and is_within(point, folder)]
        if folder in _SYSTEM:
            return
        if not below:
            if writable and os.path.isdir(folder) and os.access(folder, os.X_OK):
                yield folder
            return
        names = {os.path.relpath(point, folder).partition("/")[0] for point in below}
        with contextlib.suppress(OSError):
            if writable:  # Looking into another kind could hang, or wake an automounter.
                names |= {e.name for e in os.scandir(folder) if e.is_dir(follow_symlinks=False)}
        for name in sorted(names):
            yield from largest(os.path.join(folder, name), writable)

    folders = sorted(largest("/", False), key=lambda f: not any(is_within(w, f) for w in wanted))
    return folders[:_MOST_FOLDERS]


def known_by_identity() -> set[str]:
    """An overlay gives each file a new identity. Through it, a socket would lead to no server, and
    a library that is loaded already would be loaded a second time."""
    rows = (line.split(maxsplit=5) for line in _lines("/proc/self/maps"))
    paths = {row[5] for row in rows if len(row) > 5 and "x" in row[1] and row[5].startswith("/")}
    with contextlib.suppress(OSError):
        rows = (line.split(maxsplit=7) for line in _lines("/proc/self/net/unix"))
        for path in {row[7] for row in rows if len(row) > 7 and row[7].startswith("/")}:
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    paths.add(path)
    return paths
