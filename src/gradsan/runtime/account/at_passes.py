"""Looking at the parameters that no optimizer is seen to step: at their gradients after a
backward, and at their weights then and before a later one."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.account.books import Books
from gradsan.runtime.account.looks import Look, Subject
from gradsan.runtime.account.readings import Reading, gradient_of
from gradsan.runtime.account.roster import Member, Roster
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.accounts import PATIENCE, Model, Obstacle, ParameterAccount
from gradsan.runtime.facts.known import Facts
from gradsan.runtime.facts.records import BackwardRecord, OptimizerRecord

_PAIRED = 4
_FOREIGN = object()  # In the place of a mark, for a model that this pass does not reach.
_Marks = dict[Member, tuple[Tensor, object]]
_Given = dict[Member, tuple[Tensor, Tensor | None]]  # Each with the gradient that a pass gave it.


class AtPasses:
    def __init__(self, books: Books, roster: Roster, facts: Facts) -> None:
        self._books, self._roster, self._facts = books, roster, facts
        self.due = 0  # The next pass to look at.
        self.is_idle = False  # The last look found all left to optimizers' steps, and training.
        self._begun: tuple[Look, list[Member]] | None = None
        self._count = 0  # Of the looks that found a gradient.

    def before(
        self, record: BackwardRecord, outputs: Sequence[Any], asked: list[Tensor]
    ) -> Callable[[Any], None] | None:
        if not record.accumulates and not any(map(internals.is_leaf, asked)):
            return None
        steps = record.step - self._facts.job.first_step
        self.due = record.index + self._books.gap(steps, with_optimizer=False)
        if any(map(internals.is_swapped, self._facts.registry.held())):
            return None
        self.finish(record.step)
        self._begun = None
        loose = self._updated_by_hand(outputs)
        found = [*zip(self._roster.members_for(loose), loose, strict=True), *self._roster.tensors()]
        own = self._own_models(outputs)
        marks = {
            m: (t, _mark(t) if own is None or m.account.model in own else _FOREIGN)
            for m, t in found
        }
        return lambda result: self._books.quietly(self._after, record, marks, asked, result)

    def finish(self, step: int) -> None:
        """Read the weights again. What an optimizer's step was seen to do is known better."""
        if self._begun:
            look, members = self._begun
            subjects = [None if s and _is_known(s.account, look.step) else s for s in look.subjects]
            pairs = zip(members, subjects, strict=True)
            after = Reading([m.values if s and s.has_gradient else None for m, s in pairs], True)
            steps = max(1, step - look.step)
            self._books.waiting.append(replace(look, subjects=subjects, after=after, steps=steps))

    def _own_models(self, outputs: Sequence[Any]) -> set[Model] | None:
        """Those in this graph, if there are other threads. Reading a `.grad` that another thread's
        backward is writing corrupts the heap."""
        if threading.active_count() == 1:
            return None
        members = map(self._roster.members.get, graph.walk(outputs).leaves)
        return {member.account.model for member in members if member}

    def _updated_by_hand(self, outputs: Sequence[Any]) -> list[Tensor]:
        """Plain tensors that the program updates itself. Only a graph leads to them."""
        facts, members = self._facts, self._roster.members
        known = any(not (m.module or m.account.optimizer) for m in members.values())
        passes = facts.log.recorded_passes
        recent = passes[-1].leaves if passes and not facts.coverage.asleep else ()
        new = any(leaf.updates and leaf.read and leaf.key not in members for leaf in recent)
        if not (known or new):
            return []
        leaves = {t: facts.log.known_leaf(t) for t in graph.walk(outputs).leaves.values()}
        return [
            tensor
            for tensor, leaf in leaves.items()
            if leaf and leaf.updates and leaf.read and not leaf.optimizer
            if not (id(tensor) in members and members[id(tensor)].module)
        ]

    def _after(
        self, record: BackwardRecord, marks: _Marks, asked: list[Tensor], result: Any
    ) -> None:
        facts, given = self._facts, _given(record, marks, asked, result)
        stepping = {r for _, r in facts.registry.optimizers.items() if _serves(r, record.step)}
        # A gradient that the step does not find may still have come.
        starved = [
            m for m in given if m.account.optimizer in stepping and not m.account.trained_until
        ]
        offers = Reading([given[member][1] for member in starved])
        for position, member in enumerate(starved):
            member.offer = offers, position
            member.account.fed |= given[member][1] is not None
        look = self._begin(record, {m: given[m] for m in _concerned(record, given, stepping)})
        self.is_idle = bool(stepping) and not (starved or look.subjects)
        self._books.enter()
        # Now and then, a look at the next pass too gives the size of one update.
        fed = any(subject and subject.has_gradient for subject in look.subjects)
        self._count += fed
        if (fed and self._count % _PAIRED == 0) or self._books.is_in_doubt(look):
            facts.steps.skim_none()
            self.due = record.index + 1

    def _begin(self, record: BackwardRecord, given: _Given) -> Look:
        subjects = []
        for member, (tensor, gradient) in given.items():
            self._roster.follow(member, tensor)
            account = member.account
            obstacle = Obstacle.IDLE if account.optimizer else Obstacle.UNLISTED
            subjects.append(Subject(account, tensor.requires_grad, gradient is not None, obstacle))
        gradients = Reading([gradient for _, gradient in given.values()])
        fed = [None if gradient is None else tensor for tensor, gradient in given.values()]
        look = Look(record.step, subjects, gradients, Reading(fed, checksums=True))
        self._begun = look, list(given)
        return look


def _mark(tensor: Tensor) -> object:
    """It changes when a gradient arrives."""
    gradient = gradient_of(tensor)
    return None if gradient is None else (id(gradient), internals.version(gradient))


def _given(record: BackwardRecord, marks: _Marks, asked: list[Tensor], result: Any) -> _Given:
    if record.accumulates:
        return {
            m: (t, gradient_of(t) if old is not _FOREIGN and _mark(t) != old else None)
            for m, (t, old) in marks.items()
        }
    returned = dict(zip(map(id, asked), result, strict=False))
    return {m: (t, returned[id(t)]) for m, (t, _) in marks.items() if id(t) in returned}


def _concerned(
    record: BackwardRecord, given: _Given, stepping: set[OptimizerRecord]
) -> list[Member]:
    """A model that takes no part in this pass stays as it was. So does one whose training is over,
    and whose gradients now serve an analysis."""
    active = {m.account.model for m, (_, gradient) in given.items() if gradient is not None}

    def is_concerned(account: ParameterAccount) -> bool:
        follows = account.optimizer.follows if account.optimizer else ()
        over = account.trained_until and follows and record.site not in follows and not stepping
        return (account.model in active or not account.fed) and not over

    return [m for m in given if m.account.optimizer not in stepping and is_concerned(m.account)]


def _is_known(account: ParameterAccount, step: int) -> bool:
    return account.optimizer is not None and account.optimizer.looked_in >= step


def _serves(optimizer: OptimizerRecord, step: int) -> bool:
    """Whether its steps are looked at, and go on at about their usual pace."""
    if optimizer.steps != optimizer.steps_by_then:
        optimizer.steps_by_then, optimizer.stepped_in = optimizer.steps, step
    if not optimizer.looked_in:
        return False
    return step - optimizer.stepped_in <= max(PATIENCE, 4 * optimizer.stepped_in // optimizer.steps)
