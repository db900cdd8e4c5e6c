"""Running a script or module as plain Python would."""

import builtins
import contextlib
import importlib.machinery
import os
import runpy
import shutil
import sys
import traceback
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, TracebackType

import gradsan
from gradsan.errors import GradsanError
from gradsan.source.sites import RELAY

_OURS = (os.path.dirname(gradsan.__file__) + os.sep, "<frozen runpy>", runpy.__file__)
_replaced: list[ModuleType] = []  # Our own `__main__`, which is still running.


class CannotRun(GradsanError):
    """The program did not start."""


@dataclass(frozen=True)
class Program:
    target: str
    is_module: bool
    arguments: Sequence[str]

    def __str__(self) -> str:
        return f"-m {self.target}" if self.is_module else self.target

    def find(self) -> Path | None:
        """The script's file; a bare name may also be a console script on PATH."""
        if self.is_module:
            return None
        if os.path.exists(self.target):
            if self.target.lower().endswith(".ipynb"):  # Its JSON may be valid, idle Python.
                raise CannotRun(
                    f"cannot run {self.target}, which is a notebook: put `%load_ext gradsan` in "
                    "its first cell, or read it with `gradsan check`"
                )
            return Path(self.target)
        found = shutil.which(self.target)
        if found is None:
            raise CannotRun(f"cannot run {self.target}: no such file, and no such command on PATH")
        return Path(found)

    def run(self) -> None:
        path = self.find()
        main = ModuleType("__main__")
        vars(main).update(__builtins__=builtins)
        if sys.version_info < (3, 14):
            vars(main).update(__annotations__={})
        _replaced.append(sys.modules["__main__"])
        sys.modules["__main__"] = main
        if path is None:
            self._enter(os.getcwd(), "-m")
            _run_module(self.target)
        elif path.is_dir() or zipfile.is_zipfile(path):  # Console scripts on Windows are zips.
            self._enter(os.path.abspath(path), str(path), always=True)
            _run_module("__main__")
        else:
            absolute = os.path.abspath(path)
            self._enter(os.path.dirname(os.path.realpath(path)), self._name(path))
            loader = importlib.machinery.SourceFileLoader("__main__", absolute)
            try:
                code = compile(path.read_bytes(), absolute, "exec", dont_inherit=True)
            except OSError as error:
                raise CannotRun(f"cannot read {path}: {error.strerror}") from None
            except (SyntaxError, ValueError) as error:
                shown = "".join(traceback.format_exception_only(error)).rstrip()
                raise CannotRun(f"cannot run {path}, which is not valid Python:\n{shown}") from None
            vars(main).update(__file__=absolute, __loader__=loader, __cached__=None)
            exec(code, vars(main))

    def _name(self, path: Path) -> str:
        return self.target if os.path.exists(self.target) else str(path)

    def _enter(self, folder: str, name: str, always: bool = False) -> None:
        sys.argv = [name, *self.arguments]
        if not sys.flags.safe_path:
            sys.path[0] = folder
        elif always:
            sys.path.insert(0, folder)


def _run_module(name: str) -> None:
    """The function behind `python -m`. Unlike `run_module`, it leaves `__main__` in place."""
    try:
        runpy._run_module_as_main(name, alter_argv=name != "__main__")  # type: ignore[attr-defined]
    except SystemExit as error:
        if type(error.__context__).__module__ == "runpy":
            raise CannotRun(f"cannot run {name}: {error.__context__}") from None
        raise


def hide_our_frames(error: BaseException | None, depth: int = 16) -> None:
    """Leave the error's traceback as it would have been in a plain run."""
    if error is None or not depth:
        return
    kept: list[TracebackType] = []
    entry = error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if not code.co_filename.startswith(_OURS) and code.co_name != RELAY:
            kept.append(entry)
        elif kept and kept[-1].tb_frame.f_code.co_name == "handle_torch_function":
            del kept[-2:]  # The function that handed itself to our mode is called again below.
        entry = entry.tb_next
    rebuilt = None
    for entry in reversed(kept):
        rebuilt = TracebackType(rebuilt, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = rebuilt
    hide_our_frames(error.__cause__ or error.__context__, depth - 1)


@contextlib.contextmanager
def plain_traceback(error: BaseException | None) -> Iterator[None]:
    """Hide our frames for a while. A diagnosis needs them, also in the errors behind this one."""
    whole: list[tuple[BaseException, TracebackType | None]] = []
    link = error
    while link is not None and len(whole) < 16:
        whole.append((link, link.__traceback__))
        link = link.__cause__ or link.__context__
    hide_our_frames(error)
    try:
        yield
    finally:
        for link, entry in whole:
            link.__traceback__ = entry


def print_as_python_would(error: BaseException) -> None:
    hide_our_frames(error)
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except Exception as failure:
        print("Error in sys.excepthook:", file=sys.stderr)
        failure.__suppress_context__ = True
        traceback.print_exception(failure)
        print("\nOriginal exception was:", file=sys.stderr)
        traceback.print_exception(error)
