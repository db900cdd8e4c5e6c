"""The account shows that an optimizer steps with gradients, and that the weights stay put."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from gradsan.findings.model import Finding, Severity
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.accounts import PATIENCE, Obstacle, ParameterAccount
from gradsan.runtime.facts.events import Looked
from gradsan.runtime.facts.records import OptimizerRecord
from gradsan.runtime.queries import outcomes, rates
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.outcomes import Accounts
from gradsan.source.sites import Place

_HALF = ("bfloat16", "float16")
# Of the elements that have a gradient, the share that a step changes. With more than the first in
# any one step the rate can move them, and with less than the second over all it does not.
_AMPLE, _SCANT = 0.25, 0.1
_ENOUGH_ELEMENTS = 16


@dataclass
class _Movement:
    first: int  # The step of the first look.
    pushed: int = 0
    moved: int = 0
    looks: int = 0
    ample: bool = False

    @property
    def is_scant(self) -> bool:
        return not self.ample and self.moved < _SCANT * self.pushed


def _held_by(obstacle: Obstacle, account: ParameterAccount) -> bool:
    return account.evidence.obstacle is obstacle


class ZeroRates(RuntimeCheck):
    """A rate of 0 for some groups is a way to freeze them, and a schedule may end there."""

    @listens
    def looked(self, event: Looked) -> Claims:
        stopped = partial(_held_by, Obstacle.ZERO_RATE)
        for optimizer, held in outcomes.by_optimizer(event.accounts).items():
            still = [account for account in held if stopped(account)]
            if not still or optimizer.steps < outcomes.ENOUGH_LOOKS:
                continue
            middle = (self.evidence.job.first_step + self.evidence.step) / 2
            long = (still[0].trained_until or 0) <= middle
            unstepped = optimizer.scheduler and not optimizer.scheduled
            whole = not any(account.state == "trained" for account in held)
            if whole and long and (unstepped or outcomes.nothing_trains(self.evidence)):
                place = rates.zeroed_at(self.evidence, optimizer)
                if place and self.confirmed(optimizer, 1):
                    describe = partial(self._finding, optimizer, place)
                    yield outcomes.suspicion(still, stopped, describe)

    def _finding(self, optimizer: OptimizerRecord, place: Place, accounts: Accounts) -> Finding:
        first, names = accounts[0], outcomes.named(self.evidence, accounts)
        effect = f"in every step looked at, so no step changes {names}"
        if first.trained_until:  # A falling rate may stop the weights before it is 0.
            effect = f"by now, and no step has changed {names} since step {first.since:,}"
        label, advice = "gives the rate", "give the optimizer a rate above 0"
        by_scheduler = optimizer.scheduler and place is optimizer.scheduler.place
        if by_scheduler and not optimizer.scheduled:
            label = "starts the rate at 0, and was not seen to step"
            advice = "call the scheduler's `step()` after the optimizer's"
        elif by_scheduler:
            label = "holds the rate at 0"
            advice = "check the schedule's length against how often its `step()` is called"
        return self.evidence.finding(
            "warning",
            f"the learning rate is 0 {effect}",
            place,
            label,
            related=[at(optimizer.site, "steps to no effect", "optimizer")],
            kind="zero-rate",
            names=tuple(account.name for account in accounts),
            help=(advice,),
        )


class RoundedUpdates(RuntimeCheck):
    """Weights that have converged stop moving too, but those once did move."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._movements: dict[OptimizerRecord, _Movement] = {}

    @listens
    def looked(self, event: Looked) -> Claims:
        for optimizer, held in () if event.final else outcomes.by_optimizer(event.accounts).items():
            if len(self._movements) > 1000:
                self._movements.clear()
            movement = self._movements.setdefault(optimizer, _Movement(optimizer.looked_in))
            looks = [a.latest for a in held if a.latest and a.latest.rate]
            looks = [look for look in looks if look.obstacle is not Obstacle.SKIPPED]
            pushed, moved = sum(x.pushed for x in looks), sum(x.moved for x in looks)
            movement.pushed += pushed
            movement.moved += moved
            movement.looks += pushed > 0
            movement.ample |= moved > _AMPLE * max(pushed, _ENOUGH_ELEMENTS) or moved == pushed > 0
            if pushed and movement.looks == PATIENCE and optimizer.site:
                yield from self._judge(optimizer, [a for a in held if a.pushed], movement)

    def _judge(self, optimizer: OptimizerRecord, held: Accounts, movement: _Movement) -> Claims:
        def is_stuck(account: ParameterAccount) -> bool:
            """In full precision, a bias that cancels has a gradient of mere rounding error."""
            matters = account.dtype in _HALF or (account.leaf and len(account.leaf.shape) > 1)
            return bool(
                matters and _held_by(Obstacle.UNMOVED, account) and not account.trained_until
            )

        earlier = (a for a in held if a.state == "trained" and (a.since or 0) < movement.first)
        converged = any(account.dtype not in _HALF for account in earlier)
        if movement.is_scant and not converged:
            describe = partial(self._finding, "warning", optimizer, movement)
            yield outcomes.suspicion(held, lambda _: movement.is_scant, describe)
        elif stuck := [account for account in held if is_stuck(account)]:
            describe = partial(self._finding, "note", optimizer, None)
            yield outcomes.suspicion(stuck, is_stuck, describe)

    def _finding(
        self,
        severity: Severity,
        optimizer: OptimizerRecord,
        movement: _Movement | None,
        accounts: Accounts,
    ) -> Finding:
        first, names = accounts[0], outcomes.named(self.evidence, accounts)
        message = f"the updates of {names} round to nothing in {first.dtype}"
        if movement and movement.moved:
            share = f"about 1 weight in {movement.pushed // movement.moved:,}"
            message = f"most of {message}: a step changes {share}"
        advice = "raise the learning rate, and look for what makes the gradients so small"
        if first.dtype in _HALF:
            advice = "keep the weights in float32 and use `torch.autocast`, or raise the rate"
        rate = first.latest and first.latest.rate
        small = (
            f"steps at a rate of {rate:.2g} are too small" if rate else "its steps are too small"
        )
        narrowed = first.leaf.converted if first.leaf and first.dtype in _HALF else None
        site = narrowed or optimizer.site
        assert site is not None
        return self.evidence.finding(
            severity,
            message,
            site,
            f"makes them {first.dtype}" if narrowed else small,
            related=[at(optimizer.site, small, "optimizer")],
            kind="rounded",
            names=tuple(account.name for account in accounts),
            help=(advice,),
        )


class NothingApplied(RuntimeCheck):
    """What the checks in `unapplied` report with a line, where the recorder can see one."""

    @listens
    def looked(self, event: Looked) -> Claims:
        for optimizer, held in outcomes.by_optimizer(event.accounts).items():
            still = [account for account in held if _is_unapplied(account)]
            finite = not any(account.state == "non-finite" for account in held)
            due = still and finite and still[0].looks >= PATIENCE and optimizer.site
            if due and outcomes.nothing_trains(self.evidence) and self.confirmed(optimizer, 1):
                describe = partial(self._finding, optimizer)
                yield outcomes.suspicion(still, self._is_futile, describe, fallback=True)

    def _is_futile(self, account: ParameterAccount) -> bool:
        waiting = account.evidence.obstacle is Obstacle.IDLE
        others = (a.trained_until for a in self.evidence.accounts.live.values())
        return _is_unapplied(account) and not (waiting and any(others))

    def _finding(self, optimizer: OptimizerRecord, accounts: Accounts) -> Finding:
        assert optimizer.site is not None
        cleared = accounts[0].evidence.obstacle is Obstacle.CLEARED
        advice = "call its `step()` after the backward, and check its learning rate"
        return self.evidence.finding(
            "warning",
            f"gradients reach {outcomes.named(self.evidence, accounts)}, and nothing is trained",
            optimizer.site,
            "finds none of them at its step" if cleared else "was not seen to step",
            kind="untraced",
            names=tuple(account.name for account in accounts),
            help=(
                "look for a `zero_grad` between the backward and the step" if cleared else advice,
            ),
            notes=(outcomes.settling(self.evidence, accounts),),
        )


def _is_unapplied(account: ParameterAccount) -> bool:
    """The program may want the gradients for something else than training."""
    idle = _held_by(Obstacle.IDLE, account) and not (account.leaf and account.leaf.read)
    return not account.trained_until and (idle or _held_by(Obstacle.CLEARED, account))
