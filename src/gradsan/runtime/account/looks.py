"""From the gradients of one step, and the weights before and after it, to states."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gradsan.runtime.account.readings import Measure, Reading
from gradsan.runtime.facts.accounts import Obstacle, ParameterAccount, Sighting


@dataclass(slots=True)
class Subject:
    """What is known of a parameter at a look without reading its values."""

    account: ParameterAccount
    trainable: bool
    has_gradient: bool
    obstacle: Obstacle  # What to put it down to, if it does not change.
    rate: float | None = None
    offer: tuple[Reading, int] | None = None  # Of the gradient that a backward last gave it.

    @property
    def offered(self) -> bool:
        """Whether that was more than zeros, whatever the step finds."""
        measure = self.offer[0][self.offer[1]] if self.offer else None
        return bool(measure and measure.peak)


@dataclass
class Look:
    step: int
    subjects: Sequence[Subject | None]
    gradients: Reading
    before: Reading
    after: Reading | None = None
    steps: int = 1  # How many lie between `before` and `after`.
    scaler: Reading | None = None  # For a fused step, the loss scale and whether it overflowed.

    @property
    def accounts(self) -> list[ParameterAccount]:
        return [subject.account for subject in self.subjects if subject]

    @property
    def has_arrived(self) -> bool:
        offers = {subject.offer[0] for subject in self.subjects if subject and subject.offer}
        readings = self.gradients, self.before, self.after, self.scaler, *offers
        return all(reading.has_arrived for reading in readings if reading)

    def enter(self) -> None:
        """Write it into the accounts."""
        for position, subject in enumerate(self.subjects):
            if subject is None:
                continue
            account, gradient = subject.account, self.gradients[position]
            before = self.before[position]
            after = self.after[position] if self.after else None
            account.fed |= subject.has_gradient and subject.trainable
            account.pushed |= bool(gradient and gradient.peak)
            if before and before.is_finite:
                account.finite_until = max(account.finite_until or 0, self.step - 1)
            if after and after.is_finite:
                account.finite_until = self.step + self.steps - 1
            if (weights := after or before) and not weights.is_finite:
                step = self.step + (self.steps - 1) * bool(before and before.is_finite)
                account.observe(Sighting(step, "non-finite", Obstacle.BAD_WEIGHT))
            elif sighting := self._sighting(subject, gradient, before, after):
                account.observe(sighting)

    def _sighting(
        self,
        subject: Subject,
        gradient: Measure | None,
        before: Measure | None,
        after: Measure | None,
    ) -> Sighting | None:
        step = self.step
        if not subject.trainable and not (gradient and gradient.peak):
            return Sighting(step, "frozen")
        if not subject.has_gradient and not subject.offered:
            obstacle = Obstacle.NONE if subject.account.optimizer else Obstacle.UNLISTED
            known = subject.account.elements
            return Sighting(step, "no-gradient", obstacle) if known else self._unknown()
        if subject.has_gradient and gradient is None:
            return self._unknown()
        if gradient and not gradient.is_finite:
            return Sighting(step, "non-finite", Obstacle.BAD_GRADIENT)
        if gradient and not gradient.peak and not subject.offered:
            return Sighting(step, "zero-gradient", gradient_norm=0.0)
        if before is None or after is None or len(before.sample) != len(after.sample):
            return None
        changed = before.checksum != after.checksum or before.sample != after.sample
        if gradient is None and changed:  # A closure's gradient, which the optimizer has cleared.
            return Sighting(step, "trained")
        if gradient is None or not gradient.peak:
            return Sighting(step, "not-updated", Obstacle.CLEARED)
        sighting = self._measured(subject, gradient, before, after)
        if changed:
            return sighting
        overflow = self.scaler and self.scaler[1]
        obstacle = Obstacle.SKIPPED if overflow and overflow.peak else subject.obstacle
        return replace(sighting, state="not-updated", obstacle=obstacle, update=0.0)

    def _unknown(self) -> Sighting:
        return Sighting(self.step, "unknown", Obstacle.UNREADABLE)

    def _measured(
        self, subject: Subject, gradient: Measure, before: Measure, after: Measure
    ) -> Sighting:
        scale = self.scaler and self.scaler[0]
        norm = (gradient.norm or gradient.peak) / (scale.peak if scale and scale.peak else 1)
        size, change = math.hypot(*before.sample), math.dist(before.sample, after.sample)
        return Sighting(
            self.step,
            "trained",
            gradient_norm=_figure(norm),
            update=_figure(change / size) if size and change and self.steps == 1 else None,
            rate=subject.rate,
            pushed=len(gradient.sample) - gradient.sample.count(0.0),
            moved=sum(map(operator.ne, before.sample, after.sample)),
        )


def _figure(value: float) -> float | None:
    return float(f"{value:.4g}") if math.isfinite(value) else None


@dataclass
class LastLook:
    """At weights alone, when a model is freed or the run ends."""

    step: int
    accounts: list[ParameterAccount]
    weights: Reading

    @property
    def has_arrived(self) -> bool:
        return self.weights.has_arrived

    def enter(self) -> None:
        for position, account in enumerate(self.accounts):
            if weights := self.weights[position]:
                if weights.is_finite:
                    account.finite_until = self.step
                    if account.spoilt:
                        account.observe(Sighting(self.step, "unknown", Obstacle.RESTORED))
                elif not account.spoilt:
                    account.observe(Sighting(self.step, "non-finite", Obstacle.BAD_WEIGHT))
