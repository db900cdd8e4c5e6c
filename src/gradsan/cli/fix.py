"""`gradsan fix`: patch a program's autograd bugs, and prove the patch by running it."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradsan.cli import trials
from gradsan.drivers.fixing import consent, proof
from gradsan.drivers.fixing.search import Failure, Search, State
from gradsan.drivers.trial.plan import Level, Outcome, well_past
from gradsan.drivers.trial.runner import Runner
from gradsan.drivers.watching.options import checked_options
from gradsan.errors import GradsanError
from gradsan.findings.model import Finding, reaches
from gradsan.findings.words import counted
from gradsan.output.outcome import account, tally
from gradsan.output.terminal import plain, show
from gradsan.source.patches import Patch, write_all

_ENOUGH_STEPS = well_past(None)  # As many as a proof takes. The checks wait for repeats.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gradsan fix [--write] [--time-limit SECONDS] SCRIPT [ARG ...]"
    parser.add_argument("--write", action="store_true", help="write the proven patch to the files")
    trials.add_time_limit(parser)
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a Python file, and its arguments")


def execute(options: argparse.Namespace) -> int:
    words = options.script[options.script[:1] == ["--"] :]
    if not words:
        raise GradsanError("name the script to fix")
    runner = Runner(words[0], words[1:], trials.checked_time_limit(options))
    search = Search(runner, lambda text: trials.say(f"gradsan: {text}"))
    script = search.original(_as_findings_name(words[0]))
    if script.is_notebook:
        raise GradsanError(f"cannot run {words[0]}: for a notebook, use `gradsan check --fix`")
    _ = script.tree
    checked_options(folder=Path(words[0]).parent)
    trials.announce(runner, words[0], patches=True)

    first = runner.run()
    if not reaches(first.findings, "warning") and (doubt := _no_verdict(first, words[0])):
        _print([_heading(note) for note in first.findings])
        raise GradsanError(doubt)
    state, failures = search.repair(State(first))
    patches = search.patches(state)
    if patches:
        _print_diff(patches)
        _print(_evidence(first, state))
    for failure in failures:
        _explain(failure, search, state)
    if options.write:
        write_all(patches)
    unobserved = [f"not observed: {text}" for text in state.outcome.report.unobserved]
    _print([*unobserved, _summary(state, patches, options.write, runner.level)])
    return int(reaches(state.outcome.findings, "warning"))


def _no_verdict(first: Outcome, script: str) -> str:
    """Why a first trial with no error or warning does not show that there is none."""
    if first.refused:
        return f"no verdict on {script}: {proof.refusal(first)}"
    if first.ending == "stopped" and first.steps < _ENOUGH_STEPS:
        return (
            f"no verdict on {script}: it ran out of time after {counted(first.steps, 'step')}, and "
            f"the checks need {_ENOUGH_STEPS}; {trials.MORE_TIME}"
        )
    if first.overran:
        return f"no verdict on {script}: {first.error} and was killed; {trials.MORE_TIME}"
    if first.ending in ("crashed", "killed"):
        found = "no error or warning" if first.findings else "no autograd bug"
        return f"{found} was found, but {script} {trials.ending(first)}"
    return ""


def _as_findings_name(script: str) -> str:
    path = Path(os.path.abspath(script))
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def _print(lines: Iterator[str] | Sequence[str]) -> None:
    if lines:
        show("\n".join(map(plain, lines)), sys.stdout)


def _print_diff(patches: Sequence[Patch]) -> None:
    if sys.stdout.isatty():
        diff = "".join(patch.diff for patch in patches)
        _print([line.rstrip("\r") for line in diff.split("\n")])
    else:  # Exact, so that it can be applied.
        diff = "".join(patch.exact_diff for patch in patches)
        sys.stdout.buffer.write(diff.encode(errors="surrogateescape") + b"\n")
        sys.stdout.flush()


def _heading(finding: Finding) -> str:
    return f"{finding.severity}[{finding.rule}] at {finding.cause}: {finding.message}"


def _losses(outcome: Outcome) -> str:
    losses = outcome.losses
    return f"; loss {losses[0]:.4g} first, {losses[-1]:.4g} last" if len(losses) > 1 else ""


def _evidence(first: Outcome, state: State) -> Iterator[str]:
    for repair in state.repairs:
        yield f"repaired {_heading(repair.finding)}"
        yield from (f"    {x}" for x in (repair.proposal.candidate.description, *repair.evidence))
    for name, outcome in (("before:", first), ("after: ", state.outcome)):
        losses = _losses(outcome) * (outcome.ending != "crashed")
        yield f"{name} {tally(outcome.findings)}; it {trials.ending(outcome)}{losses}"
        yield f"        {account(outcome.report) or 'nothing is known about training'}"
    yield ""


def _explain(failure: Failure, search: Search, state: State) -> None:
    _print([f"not repaired {_heading(failure.finding)}", *(f"    {x}" for x in failure.reasons)])
    for number, rival in enumerate(failure.rivals, 1):
        description = rival.repairs[-1].proposal.candidate.description
        _print(["", f"choice {number}: {description}{_losses(rival.outcome)}"])
        # Indented, so that `patch` does not take it for part of the proven diff.
        for patch in search.patches(rival):
            diff = Patch(state.sources.get(patch.before.path, patch.before), patch.after).diff
            _print([f"  | {line}".rstrip() for line in diff.rstrip("\n").split("\n")])
    _print([*(f"    help: {text}" for text in failure.finding.help if not failure.rivals), ""])


def _summary(state: State, patches: Sequence[Patch], written: bool, level: Level) -> str:
    if not patches and not state.outcome.findings:
        return f"gradsan: {_all_clear(state.outcome)}"
    if not patches:
        return f"gradsan: no proven patch, so {consent.unwritten(level)}"
    left = f"; {tally(state.outcome.findings)} left" * bool(state.outcome.findings)
    files = ", ".join(patch.before.path for patch in patches)
    action = (
        f"wrote {files}" if written else f"{consent.unwritten(level)}: pass --write to apply it"
    )
    return f"gradsan: the patch repairs {counted(len(state.repairs), 'finding')}{left}; {action}"


def _all_clear(outcome: Outcome) -> str:
    if not outcome.steps:
        return "no findings, but no backward pass was seen: nothing is known about training"
    if outcome.ending == "stopped":
        steps = counted(outcome.steps, "step")
        return f"no findings in the {steps} that fit in the time limit; the rest did not run"
    return f"no findings, so nothing to fix; the program {trials.ending(outcome)}"
