"""What the commands that run trials share: the time limit, the notice, and how a trial ended."""

import argparse
import math
import signal
import sys

from gradsan.drivers.fixing import consent
from gradsan.drivers.trial.plan import Outcome
from gradsan.drivers.trial.runner import Runner
from gradsan.errors import GradsanError
from gradsan.findings.words import counted
from gradsan.output.terminal import plain, show

MORE_TIME = "raise --time-limit, or pass arguments that make the program shorter"


def add_time_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="how long each run of the program may take (60)",
    )


def checked_time_limit(options: argparse.Namespace) -> float:
    if not 0 < options.time_limit < math.inf:
        raise GradsanError("--time-limit must be a positive number of seconds")
    return float(options.time_limit)


def announce(runner: Runner, program: str, *, patches: bool) -> None:
    """Say what is about to run and how it is confined, and ask first if it is not."""
    for number in (signal.SIGINT, signal.SIGTERM):  # Unwind, so that the trial is ended too.
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    notice = consent.notice(runner.level, plain(program), runner.time_limit, patches)
    say(notice)
    if runner.level == "diversion" and not consent.is_given(notice):
        raise GradsanError(f"{program} was not run")


def say(text: str) -> None:
    show("\n".join(map(plain, text.split("\n"))), sys.stderr)


def ending(outcome: Outcome) -> str:
    steps = counted(outcome.steps, "step")
    guard = f", when gradsan refused a write ({outcome.refused})" * bool(outcome.refused)
    return {
        "finished": f"ran to its end, {steps}",
        "stopped": f"was stopped after {steps}{guard}",
        "crashed": f"failed{f' in step {outcome.steps:,}' * bool(outcome.steps)}: {outcome.error}",
        "killed": f"did not end: {outcome.error}",
    }[outcome.ending]
