"""Sending this process's use of files through a `Layer`. It cannot be undone."""

import builtins
import errno
import functools
import glob
import importlib.machinery
import io
import os
import shutil
import subprocess
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from types import BuiltinFunctionType, ModuleType
from typing import Any, Self

from gradsan.drivers.trial.layer import Layer, error
from gradsan.drivers.trial.moving import move
from gradsan.drivers.trial.rebinding import rebind
from gradsan.runtime.process.imports import when_imported

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NOT_REBOUND = ("getcwd", "FileIO")  # The layer needs the first, and subclasses the second.
_inside = threading.local()  # The layer itself needs the real functions.

Function = Callable[..., Any]


def divert(root: str) -> None:
    if not getattr(builtins.open, "is_diverted", False):
        diversion = _Diversion(Layer(root))
        before = [(module, dict(vars(module))) for module in (os, io, shutil)]
        diversion.files()
        diversion.folders()
        diversion.imports()
        rebind(
            {
                old: vars(module)[name]
                for module, names in before
                for name, old in names.items()
                if vars(module)[name] is not old and name not in _NOT_REBOUND
            }
        )
        when_imported("sqlite3", diversion.sqlite)
        when_imported("torch", diversion.torch)
        when_imported("safetensors", diversion.safetensors)


class _Listing:
    """What `os.scandir` returns."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


class _Entry:
    """A file, as listed in the folder that the program meant."""

    def __init__(self, entry: os.DirEntry[str], folder: str) -> None:
        self._entry, self.path = entry, os.path.join(folder, entry.name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> str:
        return self.path


def _is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


class _Diversion:
    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def _ask(self, question: Function, *arguments: object) -> Any:
        was, _inside.now = getattr(_inside, "now", False), True
        try:
            return question(*arguments)
        finally:
            _inside.now = was

    def _resolve(self, path: Any, follow: bool = True) -> str | None:
        if getattr(_inside, "now", False) or not _is_path(path):
            return None
        return self._ask(self._layer.resolve, os.fsdecode(path), follow)  # type: ignore[no-any-return]

    def _read(self, path: Any, follow: bool = True) -> Any:
        real = self._resolve(path, follow)
        visible = real and self._ask(self._layer.to_read, real)
        # A link in the layer may lead to a real file.
        return (
            visible if real and (visible != real or not self._ask(os.path.lexists, path)) else path
        )

    def _write(self, path: Any, keep: bool = False, follow: bool = True) -> Any:
        real = self._resolve(path, follow)
        return self._ask(self._layer.to_write, real, keep) if real else path

    def _change(self, path: Any) -> Any:
        """For a change to a file that must exist. A folder's goes to a stand-in."""
        real = self._resolve(path)
        if real and os.path.isdir(path):
            return self._ask(self._layer.stand_in, real)
        target = self._write(path, keep=True)
        # Under Landlock these calls always succeed, and `Path.touch` would then make no file.
        if _is_path(target) and not self._ask(os.path.lexists, target):
            raise error(errno.ENOENT, os.fsdecode(path))
        return target

    def _redirect(
        self, owner: Any, name: str, to: Function, at: int = 0, key: str = "path"
    ) -> None:
        """Give the function another path for the argument at this position, or of this name."""
        if (original := getattr(owner, name, None)) is None:
            return

        @functools.wraps(original, updated=())
        def redirected(*args: Any, **options: Any) -> Any:
            if options.get("dir_fd") is not None:
                return original(*args, **options)
            way: Function = to
            if to == self._read and (name == "lstat" or options.get("follow_symlinks") is False):
                way = functools.partial(to, follow=False)
            if len(args) > at:
                args = (*args[:at], way(args[at]), *args[at + 1 :])
            elif key in options:
                options[key] = way(options[key])
            return original(*args, **options)

        setattr(owner, name, redirected)

    def _replace(self, owner: Any, name: str, action: Function, paths: int = 1) -> None:
        """Do `action` on the layer, in place of a function that changes a folder's entries."""
        original = getattr(owner, name)
        keys = ("src", "dst") if paths == 2 else ("path",)

        @functools.wraps(original)
        def replaced(*args: Any, **options: Any) -> Any:
            given = [*args, *(options[key] for key in keys if key in options)][:paths]
            real = [self._resolve(path, follow=False) for path in given]
            if not any(real):  # Within the trial's own folder, `rmtree` may go by descriptors.
                return self._ask(functools.partial(original, *args, **options))
            if any(value is not None for key, value in options.items() if key.endswith("dir_fd")):
                raise error(errno.ENOTSUP, os.fsdecode(given[0]))
            if not all(real):  # Between the trial's temporary folder and the user's files.
                return move(*given)
            try:
                return self._ask(action, *real)
            except OSError:
                if not (options.get("ignore_errors") or (name == "rmtree" and any(args[1:2]))):
                    raise

        setattr(owner, name, replaced)

    def files(self) -> None:
        os_open, python_open, raw_file = os.open, builtins.open, io.FileIO

        def open_descriptor(path: Any, flags: int, mode: int = 0o777, **options: Any) -> int:
            if options.get("dir_fd") is not None and not os.path.isabs(path):
                if flags & _WRITES:
                    raise error(errno.ENOTSUP, os.fsdecode(path))
            elif flags & _WRITES and not os.path.isdir(path):
                afresh = flags & (os.O_CREAT | os.O_TRUNC | os.O_EXCL) == os.O_CREAT | os.O_TRUNC
                path = self._write(path, keep=not afresh)
            else:
                path = self._read(path)
            return os_open(path, flags, mode, **options)

        def open_for_python(path: Any, flags: int) -> int:
            return open_descriptor(path, flags, 0o666)

        @functools.wraps(python_open)
        def open_file(*args: Any, **options: Any) -> Any:
            if len(args) < 8 and options.get("opener") is None:
                options["opener"] = open_for_python
            return python_open(*args, **options)

        def truncate(path: Any, length: int) -> None:
            """By descriptor, since old versions of Landlock allow no other way."""
            if not _is_path(path):
                return os.ftruncate(path, length)
            with open_file(path, "r+b") as file:
                file.truncate(length)

        class LikeFileIO(type):
            def __instancecheck__(cls, instance: object) -> bool:
                return type.__instancecheck__(raw_file if cls is FileIO else cls, instance)

        class FileIO(io.FileIO, metaclass=LikeFileIO):  # type: ignore[metaclass]
            def __init__(
                self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None
            ) -> None:
                super().__init__(file, mode, closefd, opener or open_for_python)

        vars(open_file)["is_diverted"] = True
        vars(builtins)["open"] = open_file
        vars(io).update(open=open_file, FileIO=FileIO)
        vars(os).update(open=open_descriptor, truncate=truncate)
        vars(io)["open_code"] = lambda path: open_file(path, "rb")
        for name in ("stat", "lstat", "access", "statvfs"):
            self._redirect(os, name, self._read)
        self._redirect(os, "readlink", functools.partial(self._read, follow=False))
        for name in ("exists", "isfile") if os.name == "nt" else ():  # They skip `os.stat` there.
            self._redirect(os.path, name, self._read)
        for name in ("chmod", "chown", "utime", "setxattr", "removexattr", "chflags"):
            self._redirect(os, name, self._change)
        for name in ("listxattr", "getxattr"):
            self._redirect(os, name, self._read)
        new = functools.partial(self._write, keep=True, follow=False)
        self._redirect(os, "symlink", new, 1, "dst")
        for name in ("mkfifo", "mknod"):
            self._redirect(os, name, new)
        vars(os)["link"] = lambda src, dst, **_: shutil.copyfile(src, dst) and None
        if os.name == "nt":  # There it copies in one call of the system's.
            vars(shutil)["copy2"] = shutil.copy

    def folders(self) -> None:
        layer, list_folder, scan = self._layer, os.listdir, os.scandir

        def remove_file(path: str) -> None:
            if layer.is_folder(path):
                raise error(errno.EISDIR, path)
            layer.remove(path)

        def remove_empty(path: str) -> None:
            if layer.names(path):
                raise error(errno.ENOTEMPTY, path)
            layer.remove(path)

        def listdir(path: Any = ".") -> list[Any]:
            real = None if isinstance(path, bytes) else self._resolve(path)
            return self._ask(layer.names, real) if real else list_folder(path)

        def scandir(path: Any = ".") -> Any:
            real = None if isinstance(path, bytes) else self._resolve(path)
            written, hidden = self._ask(layer.entries, real) if real else (None, ())
            visible = self._read(path)
            if not hidden and visible is path:
                return scan(path)
            found = [entry for entry in scan(visible) if entry.name not in hidden]
            found += scan(written) if written else ()
            return _Listing([_Entry(entry, os.fspath(path)) for entry in found])

        vars(os).update(listdir=listdir, scandir=scandir)
        vars(os)["getcwd"] = lambda: self._ask(layer.working_folder)
        self._redirect(os, "chdir", self._read)
        self._redirect(subprocess.Popen, "__init__", self._read, 10, "cwd")
        # In Python 3.13, `Path.glob` goes through a class that took these as it was defined.
        globber = getattr(glob, "_StringGlobber", None)
        for name in ("scandir", "lstat"):
            if isinstance(getattr(globber, name, None), BuiltinFunctionType):
                setattr(globber, name, staticmethod(getattr(os, name)))
        self._replace(os, "mkdir", layer.make_folder)
        self._replace(os, "rmdir", remove_empty)
        self._replace(shutil, "rmtree", layer.remove)
        for name in ("remove", "unlink"):
            self._replace(os, name, remove_file)
        for name in ("rename", "replace"):
            self._replace(os, name, layer.rename, paths=2)

    def imports(self) -> None:
        """Patched modules are compiled from the layer, and never from cached bytecode."""
        loader = importlib.machinery.SourceFileLoader
        get_code = loader.get_code

        def get_patched_code(instance: Any, name: str) -> Any:
            path = instance.get_filename(name)
            if self._read(path) == path:
                return get_code(instance, name)
            with open(path, "rb") as file:
                return instance.source_to_code(file.read(), path)

        loader.get_code = get_patched_code  # type: ignore[assignment, method-assign]

    def torch(self, torch: ModuleType) -> None:
        """These open their files in C++."""
        for owner in (torch, torch.serialization):
            self._redirect(owner, "save", self._write, 1, "f")
            self._redirect(owner, "load", self._read, 0, "f")
        for owner in (torch.jit.ScriptFunction, torch.jit.RecursiveScriptModule):
            self._redirect(owner, "save", self._write, 1, "f")
        self._redirect(torch.jit.ScriptModule, "save", self._write, 1, "f")
        self._redirect(torch.jit, "load", self._read, 0, "f")
        # Behind `torch.export` and `torch.package`.
        self._redirect(torch._C.PyTorchFileWriter, "__init__", self._write, 1)
        self._redirect(torch._C.PyTorchFileReader, "__init__", self._read, 1)

    def sqlite(self, sqlite3: ModuleType) -> None:
        def copy(path: Any) -> Any:
            for log in ("-wal", "-journal"):  # They hold part of the database.
                if os.path.exists(name := os.fsdecode(path) + log):
                    self._write(name, keep=True)
            return self._write(path, keep=True)

        def database(given: Any) -> Any:
            name = os.fsdecode(given) if _is_path(given) else ""
            if not name.startswith("file:"):
                return given if name in ("", ":memory:") else copy(given)
            address = urllib.parse.urlsplit(name)
            path = urllib.parse.unquote(address.path)
            path = path.removeprefix("/") if os.path.splitdrive(path[1:])[0] else path
            if path in ("", ":memory:") or "mode=memory" in address.query:
                return given
            path = self._read(path) if "mode=ro" in address.query else copy(path)
            return f"{Path(path).absolute().as_uri()}?{address.query}"

        for owner in (sqlite3, sqlite3.dbapi2):
            self._redirect(owner, "connect", database, 0, "database")

    def safetensors(self, safetensors: ModuleType) -> None:
        self._redirect(safetensors, "serialize_file", self._write, 1, "filename")
        self._redirect(safetensors, "safe_open", self._read, 0, "filename")
