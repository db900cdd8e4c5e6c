"""Watching from Python: `watch` for a block, `install` for the rest of the process."""

import atexit
import os
import sys
from collections.abc import Iterable
from types import TracebackType
from typing import NoReturn, Self

from gradsan.drivers.asking import answers
from gradsan.drivers.process.program import plain_traceback
from gradsan.drivers.process.status import ExitStatus
from gradsan.drivers.watching.options import checked_options
from gradsan.drivers.watching.session import Session, current
from gradsan.findings.model import SEVERITIES, Finding, Severity, reaches
from gradsan.findings.settings import require_known

StrPath = str | os.PathLike[str]


class watch:
    """Watch a block of code, as `gradsan run` watches a program.

    Findings go to standard error and to `findings`, which is complete once the block has ended.
    An error that leaves the block is diagnosed, and then goes on its way.
    """

    def __init__(
        self, *, record: str = "auto", memory: bool = False, include: Iterable[str] = ()
    ) -> None:
        self._session = Session(checked_options(record=record, memory=memory, include=include))

    @property
    def findings(self) -> list[Finding]:
        return self._session.results.findings

    def why(self, pattern: str) -> str:
        """Why the parameters that match train or do not, from what has been watched so far."""
        return answers.why(pattern, self._session)

    def __enter__(self) -> Self:
        self._session.start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._session.__exit__(kind, error, traceback)


def install(
    *,
    report: StrPath | Iterable[StrPath] = (),
    record: str = "auto",
    memory: bool = False,
    include: Iterable[str] = (),
    fail_on: Severity | None = None,
) -> None:
    """Watch the rest of this process, for when another launcher starts Python.

    With `fail_on`, a program that succeeds ends with status 1 if it got a finding of that severity
    or worse. Under `gradsan run`, or called again, it does nothing.
    """
    if fail_on is not None:
        require_known(str(fail_on), SEVERITIES, "value", "fail_on")
    # A spawned child imports the main module again, and is then watched through its parent.
    if current() is not None or "__mp_main__" in sys._getframe(1).f_globals.get("__name__", ""):
        return
    options = checked_options(
        reports=[report] if isinstance(report, (str, os.PathLike)) else report,
        record=record,
        memory=memory,
        include=include,
        program=sys.argv[0],
        whole_program=True,
    )
    session = Session(options)
    exit_status = ExitStatus() if fail_on else None
    previous_hook, previous_exit = sys.excepthook, sys.exit
    exits: list[BaseException] = []

    def excepthook(
        kind: type[BaseException], error: BaseException, whole: TracebackType | None
    ) -> None:
        with plain_traceback(error):
            previous_hook(kind, error, error.__traceback__)
        session.diagnose(error)

    def exit_from_handler(status: object = None, /) -> NoReturn:
        """No hook sees SystemExit, and some frameworks exit with it after printing an error."""
        error = sys.exception()
        exits[:] = [error] if error and status else []
        previous_exit(status)  # type: ignore[arg-type]

    def close() -> None:
        for error in exits:
            session.diagnose(error)
        findings = session.close().findings
        if exit_status and fail_on:
            exit_status.settle(fail=reaches(findings, fail_on))

    sys.excepthook, sys.exit = excepthook, exit_from_handler
    atexit.register(close)
    session.start()
