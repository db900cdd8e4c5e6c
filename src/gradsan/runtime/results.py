"""The findings of a run so far, as the arbiter hands them down. No torch."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable

from gradsan.findings.arbiter import Arbiter
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding, in_reading_order

_PATIENCE = 200  # Steps before a suspicion is mentioned, as a note.
_MOST_FINDINGS = 200  # Of one rule.


class Results:
    def __init__(self, arbiter: Arbiter, announce: Callable[[Finding, bool], None]) -> None:
        self.unobserved: dict[str, None] = {}
        self.worded: Callable[[Finding], Finding] = lambda finding: finding  # For the user.
        self._arbiter = arbiter
        self._announce = announce  # Told of each new finding, and whether to show it at once.
        self._findings: dict[object, Finding] = {}
        self._since: dict[object, int] = {}  # The step in which each suspicion arose.
        self._mentioned: set[object] = set()

    @property
    def findings(self) -> list[Finding]:
        return in_reading_order(self._findings.values())

    def hear(self, claims: list[Claim], step: int) -> None:
        """All that the checks made of one event."""
        for claim in claims:
            if claim.holds:
                self._since.setdefault(claim.finding.key, step)
        self._arbiter.hear(claims)
        self.add(self._arbiter.decide())

    def add(self, findings: Iterable[Finding], urgent: bool = False) -> None:
        for finding in findings:
            known = self._findings.get(finding.key)
            stronger = known is None or in_reading_order([known, finding])[0] is finding
            alike = sum(other.rule == finding.rule for other in self._findings.values())
            if stronger and (finding.crash or alike < _MOST_FINDINGS):
                finding = self._findings[finding.key] = self.worded(finding)
                self._announce(finding, urgent or finding.severity != "note")

    def review(self, step: int) -> None:
        """Drop what was disproved, and mention what has held for long."""
        if not self._since:
            return
        self.add(self._arbiter.decide())
        standing: dict[object, Claim] = {
            claim.finding.key: claim for claim in self._arbiter.suspicions()
        }
        self._withdraw(self._mentioned - standing.keys())
        for key, claim in standing.items():
            due = step - self._since[key] >= _PATIENCE and key not in self._mentioned
            if due and (finding := claim.current).severity != "note":
                self._mentioned.add(key)
                note = f"true up to step {step}; a warning if it stays true to the end"
                early = dataclasses.replace(finding, severity="note", notes=(*finding.notes, note))
                self.add([early], urgent=True)

    def _withdraw(self, mentions: set[object]) -> None:
        self._mentioned -= mentions
        for key in mentions & self._findings.keys():
            if self._findings[key].severity == "note":
                del self._findings[key]

    def settle(self, cut_short: bool = False) -> None:
        """The run is over: what still holds is a finding. What a crash cut short proves nothing."""
        if cut_short:
            self._arbiter.drop_suspicions()
        else:
            self._withdraw(set(self._mentioned))
        self._mentioned.clear()
        self.add(self._arbiter.decide(final=True))

    def suspicions(self) -> list[Claim]:
        return self._arbiter.suspicions()

    def about(self, subject: Hashable) -> list[Finding]:
        return list(map(self.worded, self._arbiter.about(subject)))

    def adjourn(self) -> None:
        """Forget the findings and the suspicions, so that they can be found again."""
        self._findings.clear()
        self._mentioned.clear()
        self._arbiter.adjourn()

    def amend(self, finding: Finding) -> None:
        self._findings[finding.key] = finding
