"""From the claims of either engine to findings: one for each cause.

A decision depends on what was claimed and on what the rules declare. It does not depend on the
order of the claims that are heard together, nor on which rules the user selects.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from gradsan.findings.claims import Claim
from gradsan.findings.model import SEVERITIES, Finding
from gradsan.findings.rule import Rule
from gradsan.findings.settings import Settings


class Arbiter:
    def __init__(self, rules: Mapping[str, Rule], settings: Settings) -> None:
        self._rules, self._settings = rules, settings
        self._open: dict[Hashable, Claim] = {}  # Suspicions, and claims that one may account for.
        self._upheld: dict[Hashable, Claim] = {}
        self._past: dict[Hashable, Claim] = {}

    def hear(self, claims: Iterable[Claim]) -> None:
        """Claims of one rule at one line are one claim: the gravest, and of equals the first."""
        for claim in sorted(claims, key=self._rank):
            # A model is often built in one line, and only some of its outcomes may get a cause.
            outcome = claim.fallback and (claim.finding.kind, claim.finding.severity)
            slot = claim.finding.key, claim.holds is None, outcome
            if known := self._open.get(slot):
                claim = replace(
                    min(known, claim, key=_gravity),
                    subjects=known.subjects | claim.subjects,
                    covers=known.covers | claim.covers,
                    exclusive=known.exclusive | claim.exclusive,
                )
            self._open[slot] = claim

    def decide(self, final: bool = False) -> list[Finding]:
        """The new findings, the gravest first. A `final` decision settles the suspicions too."""
        self._drop_disproved()
        if final:
            self._open = {slot: claim for slot, claim in self._open.items() if claim.proven()}
        due = [(slot, c) for slot, c in self._open.items() if final or c.holds is None]
        causes, found = self._causes(), []
        taken: set[Hashable] = set()
        for slot, claim in sorted(due, key=lambda item: self._rank(item[1], item[1].current)):
            folded_into = [cause for cause in causes if self._explains(cause, claim)]
            if folded_into and not final and all(cause.holds for cause in folded_into):
                continue  # It comes up again if those are disproved.
            del self._open[slot]
            known = self._upheld.get(claim.finding.key)
            is_news = known is None or _gravity(claim) < _gravity(known)
            if is_news and not folded_into and taken.isdisjoint(claim.exclusive):
                self._upheld[claim.finding.key] = claim
                found.append(claim.current)
            taken |= claim.exclusive
        return list(filter(self._settings.allows, found))

    def suspicions(self) -> list[Claim]:
        """Those that would be findings if the run ended now."""
        self._drop_disproved()
        causes = [cause for cause in self._causes() if cause.proven()]
        due = (claim for claim in self._open.values() if claim.holds and claim.proven())
        own = (c for c in due if not any(self._explains(cause, c) for cause in causes))
        return sorted((c for c in own if self._settings.allows(c.finding)), key=self._rank)

    def about(self, subject: Hashable) -> list[Finding]:
        """What stands or is suspected of it, the gravest first, whatever the settings hide."""
        self._drop_disproved()
        claims = (*self._upheld.values(), *self._open.values(), *self._past.values())
        own = (c for c in claims if subject in c.subjects)
        return [claim.current for claim in sorted(own, key=self._rank)]

    def drop_suspicions(self) -> None:
        self._open = {slot: claim for slot, claim in self._open.items() if claim.holds is None}

    def adjourn(self) -> None:
        """Start afresh, so that what is still wrong is found again. The causes so far go on
        accounting for the waste that they bring."""
        for claim in (*self._upheld.values(), *self._open.values()):
            if claim.covers and claim.proven():
                note = replace(claim.finding, severity="note")
                self._past[note.key] = Claim(
                    note, claim.subjects, claim.covers, fallback=claim.fallback
                )
        self._upheld.clear()
        self._open = {slot: claim for slot, claim in self._open.items() if not claim.proven()}

    def _drop_disproved(self) -> None:
        self._open = {slot: c for slot, c in self._open.items() if c.holds is None or c.holds()}

    def _causes(self) -> list[Claim]:
        every = (*self._upheld.values(), *self._open.values(), *self._past.values())
        return [claim for claim in every if claim.covers or claim.subjects]

    def _explains(self, cause: Claim, symptom: Claim) -> bool:
        first, second = cause.finding, symptom.finding
        replaces = symptom.fallback and not cause.fallback
        covered = cause.covers | cause.subjects if replaces else cause.covers
        if (first.key == second.key and not replaces) or symptom.subjects.isdisjoint(covered):
            return False
        if first.severity == "note" != second.severity:  # A mere note hides no alarm.
            return False
        if replaces:
            return True
        if cause.fallback and not (symptom.fallback or symptom.subjects.isdisjoint(cause.subjects)):
            return False
        if first.rule != second.rule:
            return second.rule in self._rules[first.rule].explains
        return self._upheld.get(first.key) is cause or self._rank(cause) < self._rank(symptom)

    def _rank(self, claim: Claim, finding: Finding | None = None) -> tuple[object, ...]:
        """Errors come as the program meets them, the rest rule by rule: causes before effects."""
        finding = finding or claim.finding
        rule, place = self._rules[finding.rule], finding.cause
        return (
            SEVERITIES.index(finding.severity),
            claim.fallback,
            claim.time if finding.severity == "error" else 0,
            (rule.precedence, rule.name),
            claim.time,
            rule.kinds.index(finding.kind) if finding.kind else 0,
            (place.path, place.cell or 0, place.line),
        )


def _gravity(claim: Claim) -> tuple[bool, int]:
    return not claim.finding.crash, SEVERITIES.index(claim.finding.severity)
