"""A layer of files over the real ones: reads look there first, and changes go only there.

The layer is a folder, so the program's child processes share it. Each real folder has one in
`files` for what was written to it, and one in `gone` for marks of what was removed from it.
New folders are made for real, since compiled libraries may write into them, and are listed in
`made` so that they can be removed again. Where the kernel refuses that, they are made in the layer,
and listed in `virtual`.
"""

import contextlib
import errno
import hashlib
import os
import shutil
from pathlib import Path

_MOST_LINKS = 40
_UNCHANGED = ("/dev/std", "/dev/fd/", "/proc/", "/sys/", "\\\\.\\")
_getcwd = os.getcwd  # The diversion replaces it.


def error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class Layer:
    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)

    def resolve(self, path: str, follow: bool = True) -> str | None:
        """The one real name of `path`; None for what is left alone, such as a device or a pipe."""
        if not path or path.startswith(_UNCHANGED):
            return None
        for _ in range(_MOST_LINKS):
            folder, name = os.path.split(os.path.join(self.working_folder(), path))
            path = os.path.normpath(os.path.join(os.path.realpath(folder), name))
            if not follow or not os.path.islink(link := self._visible(path)):
                break
            path = os.path.join(os.path.dirname(path), os.readlink(link))
        special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
        return None if special or path.startswith(self.root + os.sep) else path

    def working_folder(self) -> str:
        """As the program knows it, also when it has entered a virtual one."""
        here = _getcwd()
        if here.startswith(os.path.join(self.root, "files", "")):
            for folder in self.virtual_folders():
                if self._in("files", folder) == here:
                    return folder
        return here

    def _folder(self, part: str, folder: str) -> str:
        if part == "files" and not os.path.isdir(folder) and os.path.dirname(folder) != folder:
            return self._in(part, folder)  # A virtual folder holds its own files.
        digest = hashlib.sha256(os.fsencode(os.path.normcase(folder))).hexdigest()
        return os.path.join(self.root, part, digest[:16])

    def _in(self, part: str, path: str, make: bool = False) -> str:
        folder = self._folder(part, os.path.dirname(path))
        if make:
            os.makedirs(folder, exist_ok=True)
        return os.path.join(folder, os.path.basename(path))

    def _visible(self, path: str) -> str:
        """The layer's name for a removed file is one that does not exist."""
        layered = self._in("files", path)
        changed = os.path.lexists(layered) or os.path.lexists(self._in("gone", path))
        return layered if changed else path

    def exists(self, path: str) -> bool:
        return os.path.lexists(self._visible(path))

    def to_read(self, path: str) -> str:
        return self._visible(path)

    def to_write(self, path: str, keep: bool) -> str:
        """Where to write instead. `keep`: the old content matters, as it does for appending."""
        if os.path.isdir(self._visible(path)):
            raise error(errno.EISDIR, path)
        if not os.path.isdir(self._visible(os.path.dirname(path))):
            raise error(errno.ENOENT, path)
        layered = self._in("files", path, make=True)
        if keep and self._visible(path) == path and os.path.lexists(path):
            shutil.copy2(path, layered, follow_symlinks=False)
        return layered

    def stand_in(self, folder: str) -> str:
        """An empty folder, to take changes of the real one's mode, owner and times."""
        os.makedirs(path := self._folder("stand-ins", folder), exist_ok=True)
        return path

    def entries(self, folder: str) -> tuple[str | None, set[str]]:
        """The layer's folder of what was written there, and the real names that no longer show."""
        parts = [self._folder(part, folder) for part in ("files", "gone")]
        hidden = {name for part in parts if os.path.isdir(part) for name in os.listdir(part)}
        return parts[0] if os.path.isdir(parts[0]) else None, hidden

    def names(self, folder: str) -> list[str]:
        written, hidden = self.entries(folder)
        real = [name for name in os.listdir(self._visible(folder)) if name not in hidden]
        return real + (os.listdir(written) if written else [])

    def is_folder(self, path: str) -> bool:
        visible = self._visible(path)
        return os.path.isdir(visible) and not os.path.islink(visible)

    def remove(self, path: str) -> None:
        """A file, or a folder with all that is in it."""
        if not self.exists(path):
            raise error(errno.ENOENT, path)
        for name in self.names(path) if self.is_folder(path) else ():
            self.remove(os.path.join(path, name))
        with contextlib.suppress(FileNotFoundError):
            (os.rmdir if self.is_folder(path) else os.unlink)(self._in("files", path))
        Path(self._in("gone", path, make=True)).touch()

    def make_folder(self, path: str, mode: int = 0o777) -> None:
        if self.exists(path):
            raise error(errno.EEXIST, path)
        if not os.path.isdir(self._visible(os.path.dirname(path))):
            raise error(errno.ENOENT, path)
        if not os.path.isdir(path):
            try:
                os.mkdir(path, mode)
            except OSError:
                os.mkdir(self._in("files", path, make=True))
                self._note("virtual", path)
                return
            self._note("made", path)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._in("gone", path))

    def _note(self, name: str, path: str) -> None:
        with open(os.path.join(self.root, name), "ab") as file:
            file.write(os.fsencode(path) + b"\0")

    def _noted(self, name: str) -> list[str]:
        try:
            return os.fsdecode(Path(self.root, name).read_bytes()).split("\0")[:-1]
        except FileNotFoundError:
            return []

    def virtual_folders(self) -> list[str]:
        return self._noted("virtual")

    def rename(self, old: str, new: str) -> None:
        if not self.exists(old):
            raise error(errno.ENOENT, old)
        if old == new:
            return
        if self.is_folder(old):
            if not self.is_folder(new):
                self.make_folder(new)
            for name in self.names(old):
                self.rename(os.path.join(old, name), os.path.join(new, name))
            self.remove(old)
        else:
            os.replace(self.to_write(old, keep=True), self.to_write(new, keep=False))
            Path(self._in("gone", old, make=True)).touch()

    def remove_made_folders(self) -> None:
        """Only the empty ones: what is in the others was not written through this layer."""
        for path in reversed(self._noted("made")):
            with contextlib.suppress(OSError):
                os.rmdir(path)
