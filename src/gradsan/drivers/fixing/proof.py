"""Judging a patch by the runs before and after it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import starmap

from gradsan import rules
from gradsan.drivers.trial.plan import Outcome, well_past
from gradsan.findings.model import Finding
from gradsan.repair.candidates import Proposal
from gradsan.repair.context import Candidate

_CUTS = ("cut-gradient", "unused-parameter")
_TOLERANCE = 1e-4  # Another order of summing changes the last digits.
_LAST_LOSSES = 10


def preserves_results(finding: Finding) -> bool:
    return rules.RULES[finding.rule].preserves_results


def first_difference(one: Sequence[float], other: Sequence[float]) -> int | None:
    for index, (a, b) in enumerate(zip(one, other, strict=False)):
        both_nan = math.isnan(a) and math.isnan(b)
        if not both_nan and not math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=1e-7):
            return index
    return None


def _other_gradients(
    one: Mapping[str, Sequence[float]], other: Mapping[str, Sequence[float]]
) -> int:
    """The first step in which two optimizers applied different ones, or 0."""
    for step in filter(other.__contains__, one):
        if (
            len(one[step]) != len(other[step])
            or first_difference(one[step], other[step]) is not None
        ):
            return int(step)
    return 0


def train_differently(one: Outcome, other: Outcome) -> bool:
    """Other last losses alone do not say so: one backward of a sum has others than two of its
    parts. Nor do other gradients alone, which two margins under a root give now and then."""
    end = min(len(one.losses), len(other.losses))
    last = slice(max(0, end - _LAST_LOSSES), end)
    if end and first_difference(one.losses[last], other.losses[last]) is None:
        return False
    ours, theirs = one.training.gradients, other.training.gradients
    if not any(norms for steps in ours for norms in steps.values()):
        return bool(one.steps or other.steps)  # By hand, in other processes, or not at all.
    # A patch may change which optimizer steps first.
    return any(all(_other_gradients(a, b) for b in theirs) for a in ours)


def lines_now(proposal: Proposal, path: str, line: int) -> range:
    """Where a line is after the patch, or what has taken its place."""
    for patch in (p for p in proposal.patches if p.before.path == path):
        old, new = ([x.strip() for x in s.cells[None]] for s in (patch.before, patch.after))
        for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
            if start < line <= end:
                same = first + line - start
                return range(same, same + 1) if kind == "equal" else range(first + 1, last + 1)
    return range(line, line + 1)


def moved(finding: Finding, proposal: Proposal) -> Finding:
    line = lines_now(proposal, finding.cause.path, finding.cause.line).start
    return replace(finding, cause=replace(finding.cause, line=line))


def successor(finding: Finding, proposal: Proposal, later: Sequence[Finding]) -> Finding | None:
    """The same finding, in the run after the patch."""
    lines = lines_now(proposal, finding.cause.path, finding.cause.line)
    kind = finding.rule, finding.kind
    alike = (f for f in later if (f.rule, f.kind) == kind and f.cause.path == finding.cause.path)
    return next((f for f in alike if f.cause.line in lines), None)


def _is_on_new_line(finding: Finding, proposal: Proposal) -> bool:
    added = {line[1:].strip() for line in proposal.diff.splitlines() if line.startswith("+")}
    return finding.cause.source.strip() in added


def newcomers(proposal: Proposal, before: Outcome, after: Outcome) -> list[Finding]:
    """The errors and warnings that only the run after the patch has."""
    known = [successor(f, proposal, after.findings) for f in before.findings]
    fresh = (f for f in after.findings if f.crash or not any(f is old for old in known))
    return [f for f in fresh if f.severity != "note"]


def is_cut_short(finding: Finding, outcome: Outcome) -> bool:
    """Whether a refused write ended the trial too early. A later one is a stop like any other."""
    too_early = outcome.ending == "killed" or outcome.steps < well_past(finding.step)
    return bool(outcome.refused) and too_early


def refusal(outcome: Outcome) -> str:
    return (
        "the trial seems to have failed through gradsan's own guard on your files, which refuses "
        f"a write that it cannot divert ({outcome.refused})"
    )


def objection(finding: Finding, proposal: Proposal, before: Outcome, after: Outcome) -> str:
    """Why the patch is no repair; nothing if it is one, though it may uncover another bug."""
    candidate = proposal.candidate
    crash = next((f for f in after.findings if f.crash), None)
    if is_cut_short(finding, after) and not successor(finding, proposal, after.findings):
        return f"neither proven nor disproven, since {refusal(after)}"
    if after.ending == "killed":
        return f"the trial did not end: {after.error}"
    if successor(finding, proposal, after.findings):
        return "the finding is still there"
    if after.ending == "crashed" and not (crash and before.ending == "crashed"):
        return f"the program then fails with {after.error}"
    for other in after.findings:
        cuts = any(word in e.text for e in candidate.edits for word in ("detach", "no_grad"))
        if other.rule in _CUTS and cuts and _is_on_new_line(other, proposal):
            return f"it cuts a gradient: {other.message}"
    if after.ending == "stopped" and after.steps < (goal := well_past(finding.step)):
        return f"the trial reached only step {after.steps:,} of {goal:,} within the time limit"
    if after.ending == "finished" and after.steps < min(before.steps, finding.step or 0):
        return f"the program then ends before step {finding.step}"
    return _changed_results(finding, candidate, before, after)


def _changed_results(
    finding: Finding, candidate: Candidate, before: Outcome, after: Outcome
) -> str:
    differs = first_difference(before.losses, after.losses)
    if candidate.same_forward and differs == 0:
        return "it changes the first loss, which it should not"
    if preserves_results(finding) and not candidate.truncates and differs is not None:
        return f"it changes the loss of backward pass {differs + 1:,}"
    if preserves_results(finding) and not candidate.truncates:
        pairs = zip(before.training.gradients, after.training.gradients, strict=False)
        if step := min(filter(None, starmap(_other_gradients, pairs)), default=0):
            return f"it changes the gradients that an optimizer applies in its step {step:,}"
    if after.losses and not math.isfinite(after.losses[-1]) and not preserves_results(finding):
        return "the loss then becomes NaN or infinite"
    return ""


def may_hide_a_lost_term(before: Outcome, after: Outcome) -> bool:
    """With one term, the account shows a gradient that has become zero."""
    several = before.ending != "crashed" and len(before.training.terms) > 1
    return several and train_differently(before, after)


def evidence(finding: Finding, proposal: Proposal, before: Outcome, after: Outcome) -> list[str]:
    """What the runs show for this one patch."""
    shared = min(len(before.losses), len(after.losses))
    same = first_difference(before.losses, after.losses) is None
    lines = []
    if preserves_results(finding) and same and shared:
        lines.append(f"the losses are unchanged, in {shared:,} backward passes")
        if before.training.gradients and not proposal.candidate.truncates:
            lines[-1] += ", and so are the gradients"
    if proposal.candidate.truncates:
        change = "" if same else ", so the losses change"
        lines.append(f"this truncates history: no gradient flows into earlier steps{change}")
    return lines
