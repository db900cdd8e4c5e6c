"""The findings of a run so far. No torch."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from gradsan.findings.model import Finding, in_reading_order
from gradsan.findings.settings import Settings

_PATIENCE = 200  # Steps before a suspicion is mentioned, as a note.
_MOST_FINDINGS = 200


@dataclass
class _Suspicion:
    finding: Finding
    holds: Callable[[], bool]
    since: int
    proven: Callable[[], bool]
    revise: Callable[[Finding], Finding]
    mentioned: bool = False

    @property
    def current(self) -> Finding:
        return self.revise(self.finding)


class Results:
    def __init__(self, settings: Settings, announce: Callable[[Finding, bool], None]) -> None:
        self.settings = settings
        self.unobserved: dict[str, None] = {}
        self._announce = announce  # Told of each new finding, and whether to show it at once.
        self._findings: dict[object, Finding] = {}
        self._suspicions: dict[object, _Suspicion] = {}

    @property
    def findings(self) -> list[Finding]:
        return in_reading_order(self._findings.values())

    def add(self, finding: Finding, urgent: bool = False) -> None:
        known = self._findings.get(finding.key)
        stronger = known and in_reading_order([known, finding])[0] is finding
        room = finding.crash or len(self._findings) < _MOST_FINDINGS
        if (known is None or stronger) and room and self.settings.allows(finding):
            self._findings[finding.key] = finding
            self._announce(finding, urgent or finding.severity != "note")

    def suspect(
        self,
        finding: Finding,
        holds: Callable[[], bool],
        step: int,
        proven: Callable[[], bool] = lambda: True,
        revise: Callable[[Finding], Finding] = lambda finding: finding,
    ) -> None:
        """A finding that a later phase of the program could disprove. It is dropped as soon as
        `holds` is false, and counts if `proven` is true as well when the run ends. `revise`
        brings it up to date whenever it is shown."""
        self._suspicions.setdefault(finding.key, _Suspicion(finding, holds, step, proven, revise))

    def review(self, step: int) -> None:
        """Drop what was disproved, and mention what has held for long."""
        for key, suspicion in list(self._suspicions.items()):
            finding = suspicion.finding
            if not suspicion.holds():
                del self._suspicions[key]
                if suspicion.mentioned and self._findings.get(key, finding).severity == "note":
                    self._findings.pop(key, None)
            elif (
                step - suspicion.since >= _PATIENCE
                and not suspicion.mentioned
                and suspicion.proven()
            ):
                finding = suspicion.current
                suspicion.mentioned = finding.severity != "note"
                if suspicion.mentioned:
                    note = f"true of the first {step} steps; a warning if it stays true to the end"
                    early = dataclasses.replace(
                        finding, severity="note", notes=(*finding.notes, note)
                    )
                    self.add(early, urgent=True)

    def settle(self) -> None:
        """The run is over: what still holds is a finding."""
        suspicions, self._suspicions = self._suspicions, {}
        for suspicion in suspicions.values():
            if suspicion.holds() and suspicion.proven():
                self.add(suspicion.current)

    def take_suspicions(self) -> list[tuple[Finding, Callable[[], bool]]]:
        """Hand over those that would count if the run ended now, each with its `holds`."""
        due = [s for s in self._suspicions.values() if s.holds() and s.proven()]
        for suspicion in due:
            del self._suspicions[suspicion.finding.key]
        return [(s.current, s.holds) for s in due if self.settings.allows(s.finding)]

    def amend(self, finding: Finding) -> None:
        self._findings[finding.key] = finding

    def withdraw(self, finding: Finding) -> None:
        self._findings.pop(finding.key, None)
