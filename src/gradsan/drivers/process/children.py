"""Watching the processes that the program starts itself."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from types import FunctionType
from typing import Any

from gradsan.drivers.process.program import hide_our_frames
from gradsan.drivers.watching.options import Options
from gradsan.patching import Patches


@dataclass
class _WatchedRun:
    """Stands in for a process's `run`. It reaches the child by fork or in the process's pickle."""

    process: BaseProcess
    options: Options

    def __call__(self) -> None:
        from gradsan.drivers.watching.session import Session

        del self.process.run
        try:
            with Session(self.options) as session:
                session.sites.boundary = sys._getframe()
                _runner(self.options.origin)(self.process)
        except BaseException as error:
            hide_our_frames(error)
            if self.options.origin and error.__traceback__:
                error.__traceback__ = error.__traceback__.tb_next
            raise


def _runner(origin: tuple[str, int] | None) -> Callable[[BaseProcess], None]:
    """A function that borrows the line which started this process. A framework's worker may have
    no other frame of the user's, and findings need one, for a place and a way to the model."""
    code = (lambda process: process.run()).__code__
    if origin:
        code = code.replace(co_filename=origin[0], co_firstlineno=origin[1])
    return FunctionType(code, vars(sys.modules["__main__"]))


def watch_children(
    options: Callable[[], Options],
    relaunch: list[str],
    on_unwatched: Callable[[], None],
    patches: Patches,
) -> None:
    """`relaunch` is the `gradsan run` command for a program that starts copies of itself."""
    start, popen = BaseProcess.start, subprocess.Popen.__init__

    @functools.wraps(start)
    def start_watched(process: BaseProcess) -> None:
        target = getattr(process, "_target", None)
        loads_data = str(getattr(target, "__module__", "")).startswith("torch.utils.data")
        if loads_data or "run" in vars(process):
            return start(process)
        vars(process)["run"] = _WatchedRun(process, options())
        try:
            return start(process)
        finally:
            del process.run

    @functools.wraps(popen)
    def popen_watched(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        if isinstance(args, (list, tuple)) and len(args) > 1 and args[0] == sys.executable:
            if not _is_this_program(list(args[1:])):
                on_unwatched()
            elif relaunch:
                args = [args[0], *relaunch, *args[1:]]
        popen(self, args, *rest, **options)

    patches.set(BaseProcess, "start", start_watched)
    patches.set(subprocess.Popen, "__init__", popen_watched)


def _is_this_program(arguments: list[Any]) -> bool:
    main = sys.modules["__main__"]
    if arguments[0] == "-m":
        module = getattr(main.__spec__, "name", "")
        return arguments[1:2] in ([module], [module.removesuffix(".__main__")])
    return bool(os.path.abspath(arguments[0]) == getattr(main, "__file__", None))
