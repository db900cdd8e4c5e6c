"""Judging a patch by the account of parameters: what trains, and on which terms of the loss."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gradsan.drivers.fixing.proof import lines_now, preserves_results
from gradsan.drivers.trial.plan import Outcome, label
from gradsan.findings.model import Finding, Location, Parameter, Term
from gradsan.findings.names import folded
from gradsan.findings.words import listed
from gradsan.repair.candidates import Proposal

_CUT_OFF = "no-gradient", "frozen", "non-finite"  # Convergence and a schedule lead to none of them.


@dataclass(frozen=True)
class Loss:
    """Parameters that a term reached before the patch, and no longer does."""

    term: Term
    names: list[str]
    still_reached: set[str]


@dataclass(frozen=True)
class Change:
    """A finding's patch, with those for the bugs that it hid, and the runs on both sides."""

    finding: Finding
    proposals: Sequence[Proposal]
    before: Outcome
    after: Outcome

    def objection(self) -> str:
        return self._untrained() or self._stopped() or self._misplaced() or self._unsaid()

    def objection_by_weight(self, old: Sequence[Term], new: Sequence[Term]) -> str:
        """The graph may still lead there, so no detach or freezing can be the reason."""
        said = {(loss.term.name, name) for loss in self._losses() for name in loss.names}
        for loss in self._lost(old, new):
            if names := [name for name in loss.names if (loss.term.name, name) not in said]:
                return f"{_term(loss.term)} then gives {self._named(names)} a gradient of zero"
        return ""

    def evidence(self) -> Iterator[str]:
        if ailing := [old.name for old, new in self._subjects() if _trains_now(old, new)]:
            yield f"now training: {self._named(ailing)}"
        for loss in self._losses():
            yield f"{_term(loss.term)} no longer gives a gradient to {self._named(loss.names)}"

    def _pairs(self) -> Iterator[tuple[Parameter, Parameter]]:
        now = {_plain(p.name): p for p in self.after.report.parameters if p.state != "unknown"}
        old = self.before.report.parameters
        return ((p, now[_plain(p.name)]) for p in old if _plain(p.name) in now)

    def _subjects(self) -> list[tuple[Parameter, Parameter]]:
        """Those that the finding is about, and that did not train."""
        names = self.before.training.subjects.get(label(self.finding), ())
        ailing = (pair for pair in self._pairs() if pair[0].state not in ("trained", "unknown"))
        return [
            pair for pair in ailing if pair[0].name in names and self.finding.severity != "note"
        ]

    def _followers(self) -> set[str]:
        """Those whose gradient the finding calls waste. A target network counts as trained all the
        same, since it gets a gradient and is copied into."""
        training = self.before.training
        names = training.subjects.get(label(self.finding), ())
        return {*names} - {*training.optimizers} if preserves_results(self.finding) else set()

    def _untrained(self) -> str:
        alarms = [label(f) for f in self.after.findings if f.severity != "note"]
        blamed = {name for key in alarms for name in self.after.training.subjects.get(key, ())}
        subjects = [(old, new) for old, new in self._subjects() if new.name not in blamed]
        left = [(old, new) for old, new in subjects if not _trains_now(old, new)]
        if len(left) < len(subjects):  # A layer that trains may have a bias that cannot.
            left = [
                (old, new) for old, new in left if not new.state == "zero-gradient" != old.state
            ]
        if left:
            return f"it leaves {self._named(old.name for old, _ in left)} {left[0][1].state}"
        states = {p.state for p in self.after.report.parameters if not p.trained_until}
        ever = any(p.trained_until for p in self.after.report.parameters)
        idle = self.finding.crash and self.after.report.optimizer_steps and not (ever or alarms)
        return "no parameter trains with it" if idle and states - {"unknown"} else ""

    def _stopped(self) -> str:
        went_on = self.before.ending != "crashed" and self.before.steps >= self.after.steps
        followers = self._followers()
        stopped = [
            old.name
            for old, new in self._pairs()
            if old.state == "trained"
            and old.name not in followers
            and (not new.trained_until or (went_on and new.state in _CUT_OFF))
        ]
        return f"it stops the training of {self._named(stopped)}" if stopped else ""

    def _misplaced(self) -> str:
        """An optimizer's parameters are known by the backward calls that reach them."""
        training = self.after.training
        calls: dict[str, set[Location | None]] = {}
        for term in training.terms:
            for name in term.reaches:
                calls.setdefault(name, set()).add(term.backward)
        had = set(map(_plain, self.before.training.optimizers))
        held = {name: owner for name, owner in training.optimizers.items() if name in calls}
        for _, new in self._subjects():
            if new.name in held and _plain(new.name) not in had:
                alike = (name for name in held if calls[name] == calls[new.name])
                peers = [name for name in alike if _plain(name) in had]
                if peers and held[new.name] not in map(held.get, peers):
                    return (
                        f"it gives `{new.name}` to another optimizer than that of `{peers[0]}`, "
                        "which the same losses train"
                    )
        return ""

    def _unsaid(self) -> str:
        said = any(p.candidate.cuts or p.candidate.truncates for p in self.proposals)
        for loss in self._losses():
            if harmed := self._meant_for(loss) if said else loss.names:
                return f"it takes the gradient of {_term(loss.term)} from {self._named(harmed)}"
        return ""

    def _meant_for(self, loss: Loss) -> list[str]:
        """A term is not meant for what never trains, as a teacher. Nor for what has a loss of its
        own, and another optimizer than those that the term still trains, as a GAN's generator."""
        owner = {_plain(name): number for name, number in self.after.training.optimizers.items()}
        served = {owner.get(name) for name in loss.still_reached}
        moved = {old.name for old, new in self._pairs() if old.trained_until or new.trained_until}
        moved -= self._followers()
        fed = {_plain(name) for term in self.after.training.terms for name in term.reaches}
        return [
            name
            for name in loss.names
            if (name in moved or _plain(name) in owner)
            and (not served or _plain(name) not in fed or owner.get(_plain(name)) in served)
        ]

    def _losses(self) -> list[Loss]:
        return list(self._lost(self.before.training.terms, self.after.training.terms))

    def _lost(self, old: Sequence[Term], new: Sequence[Term]) -> Iterator[Loss]:
        present = {_plain(parameter.name) for parameter in self.after.report.parameters}
        for term in old if new else ():
            reached = {_plain(name) for heir in self._heirs(term, new) for name in heir.reaches}
            if names := [name for name in term.reaches if _plain(name) in present - reached]:
                yield Loss(term, names, reached)

    def _heirs(self, term: Term, new: Sequence[Term]) -> Sequence[Term]:
        """What it has become. A patch may rename it or move its line; all will do if both."""
        named = [other for other in new if other.name == term.name]
        if not (was := term.location):
            return named or new
        lines = {was.line}
        for proposal in self.proposals:
            lines = {now for line in lines for now in lines_now(proposal, was.path, line)}
        places = {(was.path, line) for line in lines}
        placed = [t for t in new if t.location and (t.location.path, t.location.line) in places]
        return [other for other in placed if other in named] or named or placed or new

    def _named(self, names: Iterable[str]) -> str:
        return listed(folded(names, (p.name for p in self.before.report.parameters)))


def _plain(name: str) -> str:
    """`layers[0]` is `layers.0` once the list is a `ModuleList`."""
    return ".".join(re.findall(r"\w+", name))


def _trains_now(old: Parameter, new: Parameter) -> bool:
    later = (new.trained_until or 0) > (old.trained_until or 0) and new.state not in _CUT_OFF
    return new.state == "trained" or later


def _term(term: Term) -> str:
    return f"`{term.name}` ({term.location})" if term.location else term.name
