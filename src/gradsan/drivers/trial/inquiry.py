"""When a trial of `gradsan why` knows enough to stop."""

from collections.abc import Sequence

from gradsan.drivers.asking.patterns import matching
from gradsan.drivers.watching.session import Session
from gradsan.findings.model import Answer, Parameter, Report

# Steps and updates, since the last of the parameters appeared.
_SOON = 8, 4
# Longer than accumulation, a short warm-up or an adapter that starts at zero keep them waiting.
_PATIENT = 100, 20
_WITHOUT_OPTIMIZER = 300
_MOST_STEPS = 1_000
_FOR_A_LATER_MODEL = 500


class Inquiry:
    def __init__(self, session: Session, pattern: str, least_steps: int) -> None:
        self._session, self._pattern = session, pattern
        self._next_step = max(1, least_steps)
        self._count = 0  # Of the parameters that match.
        self._start = self._next_step, 0

    def knows(self, overdue: bool) -> bool:
        """Asked after a backward. Only the wait for a first match can be `overdue` by the clock."""
        monitor = self._session.monitor
        if monitor is None or (step := monitor.evidence.steps.count) < self._next_step:
            return False
        # Not the session's report: in the middle of a step, it would find the update missing.
        meant, stepped = self._meant(monitor.parameters()), monitor.evidence.optimizer_steps
        if len(meant) > self._count:
            self._count, self._start = len(meant), (step, stepped)
        steps, updates = step - self._start[0] + 1, stepped - self._start[1]
        self._next_step = step + 1 + steps // 20
        if steps < _SOON[0]:
            return False
        if not meant:
            return overdue or steps >= _FOR_A_LATER_MODEL
        # Without an optimizer they were moved by hand, or a loss scaler skips every step.
        if all(map(_is_plain, meant)) and not 0 < updates < _SOON[1]:
            return True
        if steps >= (_MOST_STEPS if stepped else _WITHOUT_OPTIMIZER):
            return True
        return steps >= _PATIENT[0] and updates >= _PATIENT[1]

    def answers(self, report: Report) -> tuple[Answer, ...]:
        return self._session.why([parameter.name for parameter in self._meant(report.parameters)])

    def _meant(self, parameters: Sequence[Parameter]) -> list[Parameter]:
        named = {parameter.name: parameter for parameter in parameters}
        return [named[name] for name in matching(self._pattern, list(named))]


def _is_plain(parameter: Parameter) -> bool:
    """One that has just stopped training keeps that state for some steps."""
    last = parameter.history[-1].step if parameter.history else None
    trains = parameter.state == "trained" and parameter.trained_until == last
    return trains or parameter.state == "non-finite"
