"""`gradsan why`: run a short trial, and say why some parameters train or do not."""

import argparse
import os
import sys

from gradsan.cli import trials
from gradsan.drivers.asking.patterns import checked, matching, unmatched
from gradsan.drivers.process.program import Program
from gradsan.drivers.trial.plan import Outcome
from gradsan.drivers.trial.runner import Runner
from gradsan.drivers.watching.options import checked_options
from gradsan.errors import GradsanError
from gradsan.findings.words import counted
from gradsan.output.outcome import tally
from gradsan.output.terminal import plain, render_finding, show, wants_colour
from gradsan.output.why import render_answers

_USAGE = "gradsan why [--steps N] [--time-limit SECONDS] PATTERN (SCRIPT | -m MODULE) [ARG ...]"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pattern", help="parameters or a module, such as 'encoder.*' or head; '*' for all"
    )
    _configure_trial(parser)


def _configure_trial(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument(
        "--steps",
        type=int,
        default=0,
        metavar="N",
        help="run at least to this step, for trouble that begins late",
    )
    trials.add_time_limit(parser)
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a Python file, and its arguments")


def _program(options: argparse.Namespace) -> Program:
    if options.pattern.endswith(".py") and os.path.isfile(options.pattern):
        raise GradsanError(
            f"{options.pattern} is a file: the pattern comes first, in quotes if it has a *"
        )
    # The remainder has swallowed any options that came between the pattern and the script.
    rest = argparse.ArgumentParser(prog="gradsan why", allow_abbrev=False)
    _configure_trial(rest)
    rest.parse_args(options.script, options)
    words = [*(options.module or ()), *options.script]
    if options.module is None and words[:1] == ["--"]:
        del words[0]
    if not words:
        raise GradsanError("name the script to run after the pattern, or a module after -m")
    return Program(words[0], options.module is not None, words[1:])


def execute(options: argparse.Namespace) -> int:
    pattern, program = checked(options.pattern), _program(options)
    if options.steps < 0:
        raise GradsanError("--steps cannot be negative")
    limit, script = trials.checked_time_limit(options), program.find()
    checked_options(folder=script.parent if script else None)
    runner = Runner(program.target, program.arguments, limit, program.is_module, pattern)
    trials.announce(runner, str(program), patches=False)
    outcome = runner.run(goal=options.steps)

    colour = wants_colour(sys.stdout)
    crashes = [render_finding(finding, colour) for finding in outcome.findings if finding.crash]
    names = [parameter.name for parameter in outcome.report.parameters]
    if doubt := _no_answer(outcome, pattern, names):
        for crash in crashes:
            show(f"\n{crash}\n", sys.stdout)
        raise GradsanError(f"{doubt}\n{_extent(outcome, program, options.steps)}")
    closing = f"gradsan: {_extent(outcome, program, options.steps)}"
    parts = [render_answers(outcome.answers, names, colour), *crashes, plain(closing)]
    if others := [f for f in outcome.findings if f.severity != "note" and not f.crash]:
        parts[-1] += f"\nThe trial also got {tally(others)}; `gradsan run` shows findings."
    trials.say("")
    show("\n\n".join(parts), sys.stdout)
    return 0


def _no_answer(outcome: Outcome, pattern: str, names: list[str]) -> str:
    if outcome.overran and not outcome.steps:
        return f"no answer: the program's own process reached no backward pass; {trials.MORE_TIME}"
    if outcome.ending == "killed":
        return f"no answer{f': {trials.MORE_TIME}' * outcome.overran}"
    if not outcome.steps:
        return "no answer: no backward pass was reached"
    if not matching(pattern, names):
        return unmatched(pattern, names)
    if not outcome.answers:
        return "no answer: other processes train those parameters, and a trial follows only one"
    parameters = [parameter for answer in outcome.answers for parameter in answer.parameters]
    if all(parameter.state == "unknown" for parameter in parameters):
        reasons = "; ".join(dict.fromkeys(p.reason for p in parameters if p.reason))
        return f"no answer: the state of `{pattern}` is unknown{f' ({reasons})' * bool(reasons)}"
    return ""


def _extent(outcome: Outcome, program: Program, least_steps: int) -> str:
    """How far the trial got, and so what the answer is true of."""
    steps = counted(outcome.steps, "step")
    if outcome.ending == "crashed" and outcome.steps:
        return f"{program} ran {steps} and failed: {outcome.error}"
    if outcome.ending != "stopped" or outcome.refused:
        short = outcome.ending == "finished" and outcome.steps < least_steps
        before = f", before step {least_steps:,}" * short
        return f"{program} {trials.ending(outcome)}{before}" + "." * (not outcome.error)
    if outcome.out_of_time:
        return (
            f"the trial ran out of time after {steps}, sooner than it was to stop. "
            "Later steps are unknown: raise --time-limit to see more."
        )
    return f"the trial ran {steps}. Later steps are unknown: `--steps N` runs at least to step N."
