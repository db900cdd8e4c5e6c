"""From a program's findings to a patch that trials have proven."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain

from gradsan import rules
from gradsan.drivers.fixing import proof
from gradsan.drivers.fixing.training import Change
from gradsan.drivers.trial.plan import Outcome, well_past
from gradsan.drivers.trial.runner import Runner
from gradsan.findings.model import Finding
from gradsan.repair.candidates import Proposal, proposals
from gradsan.source.files import Source, read
from gradsan.source.patches import Patch

MOST_TRIALS = 30
_MOST_HIDDEN = 8  # Bugs behind bugs.


@dataclass(frozen=True)
class Repair:
    finding: Finding
    proposal: Proposal
    evidence: list[str]


@dataclass(frozen=True)
class State:
    """The program after some repairs, and how it ran."""

    outcome: Outcome
    sources: Mapping[str, Source] = field(default_factory=dict)  # Those that were patched.
    repairs: tuple[Repair, ...] = ()


@dataclass
class Failure:
    """Why a finding has no patch."""

    finding: Finding
    reasons: list[str] = field(default_factory=list)
    rivals: list[State] = field(default_factory=list)  # Proven, and with different results.


class Search:
    def __init__(self, runner: Runner, tell: Callable[[str], None]) -> None:
        self._runner, self._tell = runner, tell
        self._weigh = cache(runner.weigh)
        self._originals: dict[str, Source] = {}
        self._tried: set[frozenset[Source]] = {frozenset()}

    def original(self, path: str) -> Source:
        """As it was when first needed, so that a later change to the file is noticed."""
        if path not in self._originals:
            self._originals[path] = read(path)
        return self._originals[path]

    def patches(self, state: State) -> list[Patch]:
        return [Patch(self.original(path), source) for path, source in state.sources.items()]

    def repair(self, state: State) -> tuple[State, list[Failure]]:
        """Repair the findings one after another, passing over those that cannot be."""
        failures: list[Failure] = []
        while True:
            given_up = [failure.finding for failure in failures]
            finding = next((f for f in state.outcome.findings if f not in given_up), None)
            if finding is None:
                return state, failures
            result = self._repair_one(finding, state, 0)
            if isinstance(result, Failure):
                failures.append(result)
                continue
            failures = _carried_over(failures, result, len(state.repairs))
            state = result

    def _repair_one(self, finding: Finding, state: State, depth: int) -> State | Failure:
        failure = Failure(finding)
        if reason := _hands_off(finding, state.outcome):
            failure.reasons.append(reason)
            return failure
        proven: list[State] = []
        groups = proposals(
            finding,
            rules.recipes(finding.rule),
            lambda path: state.sources.get(path) or self.original(path),
        )
        for proposal in chain.from_iterable(groups):
            if self._runner.count >= MOST_TRIALS:
                failure.reasons.append(f"the limit of {MOST_TRIALS} trials was reached")
                return failure
            # Once one works alone, a rival that needs further repairs is not worth their trials.
            alone = any(len(each.repairs) == len(state.repairs) + 1 for each in proven)
            result = self.prove(finding, proposal, state, _MOST_HIDDEN if alone else depth)
            if isinstance(result, State):
                proven.append(result)
            elif isinstance(result, Failure):
                return Failure(finding, result.reasons, result.rivals)
            else:
                failure.reasons.append(f"{proposal.candidate.description}: {result}")
        # A rival that works only with further repairs has brought them on itself.
        fewest = min((len(each.repairs) for each in proven), default=0)
        choices: list[State] = []
        for each in (each for each in proven if len(each.repairs) == fewest):
            if all(proof.train_differently(each.outcome, other.outcome) for other in choices):
                choices.append(each)
        if len(choices) > 1:
            reason = "each of these repairs proves out, and they train differently: you must choose"
            return Failure(finding, [reason], choices)
        failure.reasons = failure.reasons or ["gradsan knows no edit for code of this shape"]
        return choices[0] if choices else failure

    def prove(
        self, finding: Finding, proposal: Proposal, state: State, depth: int = 0
    ) -> State | Failure | str:
        """The proven state, a tie further on, or the objection."""
        sources = {**state.sources, **{p.after.path: p.after for p in proposal.patches}}
        changed = frozenset(s for path, s in sources.items() if s != self.original(path))
        if changed in self._tried:
            return "it leads back to code that was already tried"
        self._tried.add(changed)
        before = state.outcome
        self._tell(f"trying {finding.rule} at {finding.cause}: {proposal.candidate.description}")
        after = self._runner.run(sources.values(), _goal(finding, state))
        if objection := proof.objection(finding, proposal, before, after):
            return objection
        # Losses are measured in the first process only; without them, the output has to do.
        unmeasured = proof.preserves_results(finding) and not before.losses
        if (finding.severity == "note" or unmeasured) and not self._prints_the_same(state, after):
            return "it changes what the program prints"
        repair = Repair(finding, proposal, proof.evidence(finding, proposal, before, after))
        result = State(after, sources, (*state.repairs, repair))
        # A new finding may be a bug that this one hid. Then the two patches stand or fall together.
        waiting = proof.newcomers(proposal, before, after)
        while waiting:
            new = waiting[0]
            told = f"it brings up {new.rule} at {new.cause} ({new.message})"
            if depth >= _MOST_HIDDEN or finding.severity == "note":
                return told
            further = self._repair_one(new, result, depth + 1)
            if isinstance(further, Failure):
                return further if further.rivals else told
            left = _carried_over([Failure(f) for f in waiting[1:]], further, len(result.repairs))
            waiting, result = [failure.finding for failure in left], further
        return self._accounted(repair, state, result)

    def _accounted(self, repair: Repair, state: State, result: State) -> State | str:
        """The state with what the account says of the repair, or the account's objection."""
        finding, before, later = repair.finding, state.outcome, result.repairs[len(state.repairs) :]
        change = Change(finding, [each.proposal for each in later], before, result.outcome)
        if objection := change.objection():
            return objection
        if proof.may_hide_a_lost_term(before, result.outcome):
            goal = well_past(finding.step)
            if objection := change.objection_by_weight(
                *(self._weigh(frozenset(s.sources.values()), goal) for s in (state, result))
            ):
                return objection
        told = {line for each in later for line in each.evidence}
        evidence = [*repair.evidence, *(line for line in change.evidence() if line not in told)]
        repairs = (*state.repairs, replace(repair, evidence=evidence), *later[1:])
        return replace(result, repairs=repairs)

    def _prints_the_same(self, state: State, after: Outcome) -> bool:
        """But for the lines, such as timings, that differ between two runs of the same code."""
        old, new = state.outcome.output.splitlines(), after.output.splitlines()
        if after.ending != "finished" or len(old) != len(new) or old == new:
            return after.ending == "finished" and old == new
        again = self._runner.run(
            state.sources.values(), state.outcome.steps + 1
        ).output.splitlines()
        return all(a == b or a != c for a, b, c in zip(old, new, again, strict=False))


def _goal(finding: Finding, state: State) -> int:
    """Far enough to meet again every finding so far, were it still there."""
    steps = [f.step for f in (*state.outcome.findings, *(r.finding for r in state.repairs))]
    whole = state.outcome.steps + 1 if finding.severity == "note" else 0
    return max(whole, *map(well_past, steps))


def _hands_off(finding: Finding, outcome: Outcome) -> str:
    if proof.is_cut_short(finding, outcome):
        return proof.refusal(outcome)
    if outcome.ending == "crashed" and not any(f.crash for f in outcome.findings):
        return f"no trial can get past {outcome.error}"
    if outcome.ending == "crashed" and not finding.crash:
        return "the crash has to be repaired first"
    if finding.severity == "note" and not proof.preserves_results(finding):
        return "it may be deliberate, and a repair would change the results"
    if finding.severity == "note" and outcome.ending != "finished":
        return "a note is repaired only in a program that runs to its end within a trial"
    return ""


def _carried_over(failures: Sequence[Failure], state: State, since: int) -> list[Failure]:
    """Those whose findings outlast the newest repairs, with each as it is now placed."""
    left = []
    for failure in failures:
        finding = failure.finding
        for repair in state.repairs[since:-1]:
            finding = proof.moved(finding, repair.proposal)
        if now := proof.successor(finding, state.repairs[-1].proposal, state.outcome.findings):
            left.append(Failure(now, failure.reasons, failure.rivals))
    return left
