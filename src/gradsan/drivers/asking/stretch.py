"""What a session established in one stretch of its run, such as a notebook's cell."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from gradsan.drivers.watching.session import Session
from gradsan.findings.model import Parameter, Report
from gradsan.patching import Patches

if TYPE_CHECKING:
    from gradsan.runtime.facts.accounts import ParameterAccount, Sighting
    from gradsan.runtime.facts.records import BackwardRecord


class Stretch:
    """It starts now, and ends with `close`."""

    def __init__(self, session: Session) -> None:
        self._session, self._patches = session, Patches()
        self._first_step: int | None = 1
        self._updates = 0
        self._before: dict[ParameterAccount, tuple[Sighting | None, Sighting]] = {}
        if session.monitor is None:
            return
        evidence = session.monitor.evidence
        self._first_step, self._updates = None, evidence.optimizer_steps
        self._before = {a: (a.latest, a.evidence) for a in evidence.accounts.all()}
        begin = evidence.steps.begin

        def begin_first(*args: Any) -> BackwardRecord:
            """A backward from a new line takes the number of the step before it."""
            record = begin(*args)
            self._first_step = self._first_step or record.step
            return record

        self._patches.set(evidence.steps, "begin", begin_first)

    def close(self) -> None:
        self._patches.undo()

    @property
    def steps(self) -> int:
        monitor, first = self._session.monitor, self._first_step
        return monitor.evidence.steps.count - first + 1 if monitor and first else 0

    @property
    def updates(self) -> int:
        monitor = self._session.monitor
        return monitor.evidence.optimizer_steps - self._updates if monitor else 0

    def report(self) -> Report:
        """Without findings, and with only the parameters that were looked at."""
        whole, monitor = self._session.report(), self._session.monitor
        accounts = {a.name: a for a in monitor.evidence.accounts.all()} if monitor else {}
        seen = (self._as_seen(p, accounts[p.name]) for p in whole.parameters)
        return Report(
            steps=self.steps,
            unobserved=whole.unobserved,
            parameters=tuple(filter(None, seen)),
            optimizer_steps=self.updates,
        )

    def _as_seen(self, parameter: Parameter, account: ParameterAccount) -> Parameter | None:
        latest, evidence = self._before.get(account, (None, None))
        last = account.latest
        if last is None or last is latest or last.step < (self._first_step or 0):
            return None
        if account.evidence is evidence:  # An account is slow to give up a better state.
            return dataclasses.replace(parameter, state=last.state, reason=last.obstacle.value)
        return parameter
