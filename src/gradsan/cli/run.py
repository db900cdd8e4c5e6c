"""`gradsan run`: run a program under the monitor."""

import argparse
import sys
import threading
from pathlib import Path

from gradsan.drivers.process.program import (
    CannotRun,
    Program,
    plain_traceback,
    print_as_python_would,
)
from gradsan.drivers.watching.options import checked_options
from gradsan.drivers.watching.session import Session, is_failure
from gradsan.errors import GradsanError
from gradsan.findings.model import SEVERITIES, reaches


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gradsan run [options] (SCRIPT | -m MODULE) [ARG ...]"
    parser.add_argument(
        "--report",
        action="append",
        default=[],
        metavar="FILE",
        help=(
            "also write the findings to a .json, .html or .sarif file; {pid} becomes the process id"
        ),
    )
    parser.add_argument(
        "--memory",
        action="store_true",
        help="show what fills each device, by kind, module and line",
    )
    parser.add_argument(
        "--record",
        metavar="auto|all|FROM:TO",
        default="auto",
        help="sleep while the program repeats itself (the default), never, or outside these steps",
    )
    parser.add_argument(
        "--health",
        action="store_true",
        help="end with each module's state, and which term of the loss reaches it",
    )
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="treat an installed package as your own code",
    )
    parser.add_argument(
        "--fail-on",
        choices=SEVERITIES,
        help="exit with status 1 on a finding of this severity or worse",
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a file, or a command on PATH")


def _program(options: argparse.Namespace) -> Program:
    # argparse ends a remainder at "--", and gives what follows to the next one.
    words = [*(options.module or ()), *options.script]
    if options.module is None and words[:1] == ["--"]:
        del words[0]
    if not words:
        raise GradsanError("name the script to run, or a module after -m")
    return Program(words[0], options.module is not None, [*options.from_launcher, *words[1:]])


def execute(options: argparse.Namespace) -> int:
    program = _program(options)
    script = program.find()
    watching = checked_options(
        folder=script.parent if script and Path(program.target) == script else None,
        reports=options.report,
        record=options.record,
        memory=options.memory,
        include=options.include,
        program=str(program),
        whole_program=True,
        health=options.health,
    )
    session = Session(watching, relaunch=True)
    session.sites.boundary = sys._getframe()
    session.start()
    ending: BaseException | None = None
    try:
        program.run()
    except BaseException as error:
        if isinstance(error, CannotRun):
            session.abandon()
            raise
        ending = error
    if ending is not None:
        if not isinstance(ending, SystemExit):
            with plain_traceback(ending):
                print_as_python_would(ending)
        session.diagnose(ending)
    try:
        threading._shutdown()  # type: ignore[attr-defined]  # Wait for threads, as Python would.
    finally:
        report = session.close()
    if isinstance(ending, KeyboardInterrupt):
        sys.excepthook = lambda *_: None  # It has been printed; Python now ends by the signal.
        raise ending
    if isinstance(ending, SystemExit) and is_failure(ending):
        raise ending
    crashed = ending is not None and not isinstance(ending, SystemExit)
    return int(crashed or bool(options.fail_on and reaches(report.findings, options.fail_on)))
