"""Naming a file, and writing it so that a crash or a full disk cannot lose what was in it."""

import contextlib
import errno
import os
import shutil
import signal
import stat
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_NO_NEW_FILES = (errno.EACCES, errno.EPERM, errno.EROFS)  # The file may be writable all the same.


def from_here(path: str) -> str:
    """A file as git and the services around it name it: from the current folder, with slashes
    and past any links. One that lies outside that folder keeps the name that it was given."""
    with contextlib.suppress(OSError):  # The current folder may have been removed.
        for absolute in (Path(os.path.realpath(path)), Path(os.path.abspath(path))):
            if absolute.is_relative_to(Path.cwd()):
                return absolute.relative_to(Path.cwd()).as_posix()
    return Path(path).as_posix()


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file at `path`, keeping its mode. A symbolic link is followed, not replaced."""
    target = Path(os.path.realpath(path))
    # Not `tempfile`: its files get mode 0600 whatever the umask.
    draft = target.with_name(f".{target.name}.{os.getpid()}.{threading.get_ident()}.tmp")
    try:
        draft.write_bytes(data)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def rewrite(path: Path, data: bytes) -> None:
    """Change a file's content and nothing else: not its owner, mode, attributes or other names."""
    target = Path(os.path.realpath(path))
    with uninterrupted():
        if not _replace_with_twin(target, data):
            _overwrite(target, data)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and the like take effect afterwards."""
    caught: list[int] = []
    try:
        with contextlib.ExitStack() as restore:
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                with contextlib.suppress(AttributeError, ValueError):  # Windows; another thread.
                    number = getattr(signal, name)
                    previous = signal.signal(number, lambda number, _: caught.append(number))
                    restore.callback(signal.signal, number, previous)
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])


def _fill(file: BinaryIO, data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[file.write(left) :]
    os.fsync(file.fileno())  # Some file systems say only now that they are full.


def _private_copy(data: bytes, folder: Path | None, name: str, suffix: str) -> Path:
    descriptor, path = tempfile.mkstemp(suffix, f"{name[:40]}.", folder)
    try:
        with open(descriptor, "wb", buffering=0) as file:
            _fill(file, data)
    except BaseException:
        os.unlink(path)
        raise
    return Path(path)


def _attributes(path: Path) -> dict[str, bytes]:
    """The extended ones, among which are access control lists."""
    if sys.platform != "linux":
        return {}
    try:
        return {name: os.getxattr(path, name) for name in os.listxattr(path)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}


def _replace_with_twin(target: Path, data: bytes) -> bool:
    """In one step, if a new file can be given all that the old one has."""
    if sys.platform != "linux":  # Elsewhere, Python cannot see all that a file has.
        return False
    status = target.stat()
    if status.st_nlink > 1:
        return False
    try:
        twin = _private_copy(data, target.parent, f".{target.name}", ".tmp")
    except OSError as error:
        if error.errno in _NO_NEW_FILES:
            return False
        raise
    with contextlib.suppress(OSError):  # Another user's file, or one mounted into a container.
        os.chown(twin, status.st_uid, status.st_gid)
        os.chmod(twin, stat.S_IMODE(status.st_mode))
        if _attributes(twin) == _attributes(target):
            os.replace(twin, target)
            return True
    twin.unlink()
    return False


def _overwrite(target: Path, data: bytes) -> None:
    """In place. A copy of the old content exists for as long as the file may be neither."""
    with open(target, "r+b", buffering=0) as file:
        old, mode = file.read(), stat.S_IMODE(target.stat().st_mode)
        try:
            backup = _private_copy(old, target.parent, target.name, ".orig")
        except OSError as error:
            if error.errno not in _NO_NEW_FILES:
                raise
            backup = _private_copy(old, None, target.name, ".orig")
        try:
            _set_content(file, data)
        except OSError as error:
            try:
                _set_content(file, old)
            except OSError:
                raise OSError(
                    error.errno, f"{error.strerror}; its old text is in {backup}"
                ) from None
            backup.unlink()
            raise
    backup.unlink()
    if mode & (stat.S_ISUID | stat.S_ISGID):  # A write clears them.
        with contextlib.suppress(OSError):
            target.chmod(mode)


def _set_content(file: BinaryIO, data: bytes) -> None:
    file.seek(0)
    _fill(file, data)
    file.truncate()
    os.fsync(file.fileno())
