"""Looking at an optimizer's parameters, just before and just after some of its steps."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from gradsan.runtime.account.books import Books
from gradsan.runtime.account.looks import Look, Subject
from gradsan.runtime.account.readings import Reading, gradient_of
from gradsan.runtime.account.roster import Roster
from gradsan.runtime.facts.accounts import Obstacle
from gradsan.runtime.facts.known import Facts
from gradsan.runtime.facts.records import OptimizerRecord
from gradsan.runtime.facts.registry import parameters_of

_MOST_UNFED = 32


class AtSteps:
    def __init__(self, books: Books, roster: Roster, facts: Facts) -> None:
        self._books, self._roster, self._facts = books, roster, facts

    def before(
        self, optimizer: Optimizer, record: OptimizerRecord, closure: bool
    ) -> Callable[[Optimizer], None]:
        """A step that raises is never finished, so what is kept for its end holds no tensor."""
        before = _weights(optimizer, closure)
        look = None if closure else self._look(optimizer, record, before)
        return lambda stepped: self._books.quietly(self._after, record, look or before, stepped)

    def _look(self, optimizer: Optimizer, record: OptimizerRecord, before: Reading) -> Look:
        rates = _rates(optimizer)
        members = self._roster.members_for(list(rates), optimizer)
        subjects = []
        for member, (tensor, rate) in zip(members, rates.items(), strict=True):
            self._roster.follow(member, tensor)
            account, given = member.account, gradient_of(tensor) is not None
            account.optimizer = record
            obstacle = Obstacle.ZERO_RATE if rate == 0 else Obstacle.UNMOVED
            offer = None if account.trained_until else member.offer
            subjects.append(Subject(account, tensor.requires_grad, given, obstacle, rate, offer))
        step = self._facts.steps.count or record.steps + 1
        look = Look(step, subjects, Reading([*map(gradient_of, rates)]), before)
        scaler = [vars(optimizer).get(name) for name in ("grad_scale", "found_inf")]
        look.scaler = Reading(scaler) if isinstance(scaler[1], Tensor) else None
        return look

    def _after(self, record: OptimizerRecord, look: Look | Reading, optimizer: Optimizer) -> None:
        if isinstance(look, Reading):  # Only now has the closure computed the gradients.
            look = self._look(optimizer, record, look)
        look.after = _weights(optimizer)
        if not look.before.count == look.after.count == len(look.subjects):
            return  # The step has changed its groups.
        record.looked_in = record.stepped_in = look.step
        record.steps_by_then = record.steps
        if passes := self._facts.log.passes:
            record.follows.add(passes[-1].site)
        self._books.waiting.append(look)
        self._books.enter()
        held = map(self._facts.accounts.live.get, map(id, parameters_of(optimizer)))
        unfed = (place for place, a in enumerate(held) if a and a.state == "no-gradient")
        record.unfed = tuple(islice(unfed, _MOST_UNFED))
        gap = 1 if self._books.is_in_doubt(look) else self._books.gap(record.steps, True)
        record.due = record.steps + gap - 1


def _rates(optimizer: Optimizer) -> dict[Tensor, float | None]:
    groups = vars(optimizer).get("param_groups", ())
    return {t: _rate(group) for group in groups for t in group["params"] if isinstance(t, Tensor)}


def _rate(group: dict[str, Any]) -> float | None:
    rate = group.get("lr")
    if isinstance(rate, Tensor):
        return float(rate) if rate.is_cpu and rate.numel() == 1 else None
    return float(rate) if isinstance(rate, int | float) else None


def _weights(optimizer: Optimizer, whole: bool = False) -> Reading:
    """Some programs switch `requires_grad` on only from the forward to the backward."""
    held = dict.fromkeys(parameters_of(optimizer))
    live = [t if whole or t.requires_grad or gradient_of(t) is not None else None for t in held]
    return Reading(live, checksums=True)
