"""When to look at the parameters: at some of each optimizer's steps, and for those that no
optimizer serves, at some backward passes. docs/architecture.md gives the reasons."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FrameType
from typing import Any, Concatenate, ParamSpec, TypeVar

from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim import Optimizer

from gradsan import torch_internals as internals
from gradsan.runtime.account.looks import LastLook, Look, Subject
from gradsan.runtime.account.readings import Reading
from gradsan.runtime.account.roster import Member, Roster
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.capture.schedule import Allowance
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.accounts import PATIENCE, Obstacle, ParameterAccount, Sighting
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.events import Looked
from gradsan.runtime.facts.records import BackwardRecord, OptimizerRecord
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source.sites import Site

_LONGEST_GAP = 127  # Steps between looks. A prime, so that it falls in with no period of a loop.
_GAP_SHARE = 8  # Until then, the gap is this share of the steps so far.
_CLOSE_LOOKS = 64  # Extra looks to settle a doubt, and one more in each `_LONGEST_GAP` steps.
_MOST_SITES = 256
P = ParamSpec("P")
R = TypeVar("R")


def _looking(
    method: Callable[Concatenate[Accountant, P], R],
) -> Callable[Concatenate[Accountant, P], R | None]:
    """A look is seen by no mode and no tracer, and a fault in it switches off the account alone."""

    @functools.wraps(method)
    def look(self: Accountant, /, *args: P.args, **kwargs: P.kwargs) -> R | None:
        if not self.running or self._busy or internals.in_transform():
            return None
        attention = self._attention
        paused = attention.lines.pause()
        try:
            with attention.lock, internals.unobserved():
                self._busy = True
                return method(self, *args, **kwargs)
        except Exception as error:
            self.running = False
            attention.complain("the account of parameters", error)
            return None
        finally:
            self._busy = False
            if paused:
                attention.lines.resume()

    return look


class Accountant:
    def __init__(self, hooks: Hooks, evidence: Evidence) -> None:
        self._hooks, self._attention, self._evidence = hooks, hooks.attention, evidence
        self.running, self._busy = True, False
        self._roster = Roster(evidence, self._freeing)
        self._waiting: deque[Look | LastLook] = deque()  # For their numbers to arrive.
        self._by_hand: tuple[Look, list[Member]] | None = None  # For the weights after its step.
        self._offers: tuple[list[Member], Reading] | None = None
        self._due = self._close_looks = 0
        self._training_sites: set[Site | None] = set()  # Of backward calls that a step followed.
        self._wakings = Allowance()
        self._alarmed = self._paired = False

    def install(self) -> None:
        hooks = self._hooks
        for name in ("__init__", "__setstate__"):  # The second makes copies, and unpickles.
            hooks.after(nn.Module, name, self._changed)
        hooks.register(register_module_parameter_registration_hook, self._changed)

    def _changed(self, frame: FrameType, module: nn.Module, *_: object) -> None:
        self._roster.note_module(module)

    def before_step(
        self, optimizer: Optimizer, record: OptimizerRecord, closure: bool
    ) -> Callable[[Optimizer], None] | None:
        """If this step is looked at, what to call after it."""
        if not record.steps and not self._attention.awake:  # One of very many, perhaps.
            record.due = _GAP_SHARE
            return None
        return self._before_step(optimizer, record, closure)

    @_looking
    def _before_step(
        self, optimizer: Optimizer, record: OptimizerRecord, closure: bool
    ) -> Callable[[Optimizer], None]:
        """A step that raises is never finished, so what is kept for its end holds no tensor."""
        before = _weights(optimizer)
        look = None if closure else self._look_at_step(optimizer, record, before)
        return functools.partial(self._after_step, record, look or before)

    def _look_at_step(self, optimizer: Optimizer, record: OptimizerRecord, before: Reading) -> Look:
        rates = _rates(optimizer)
        members = self._roster.members_for(list(rates), optimizer)
        self._note_offers()
        subjects = []
        for member, (tensor, rate) in zip(members, rates.items(), strict=True):
            self._roster.follow(member, tensor)
            account, given = member.account, _gradient(tensor) is not None
            account.optimizer = record
            obstacle = Obstacle.ZERO_RATE if rate == 0 else Obstacle.UNMOVED
            offered = member.offered and not account.trained_until
            subjects.append(Subject(account, tensor.requires_grad, given, obstacle, rate, offered))
        step = self._evidence.steps.count or record.steps + 1
        look = Look(step, subjects, Reading([*map(_gradient, rates)]), before)
        scaler = [vars(optimizer).get(name) for name in ("grad_scale", "found_inf")]
        look.scaler = Reading(scaler) if isinstance(scaler[1], Tensor) else None
        return look

    @_looking
    def _after_step(
        self, record: OptimizerRecord, look: Look | Reading, optimizer: Optimizer
    ) -> None:
        if isinstance(look, Reading):  # Only now has the closure computed the gradients.
            look = self._look_at_step(optimizer, record, look)
        look.after = _weights(optimizer)
        record.looked_in = record.stepped_in = look.step
        record.steps_by_then = record.steps
        if (passes := self._evidence.log.passes) and len(self._training_sites) < _MOST_SITES:
            self._training_sites.add(passes[-1].site)
        self._waiting.append(look)
        self._enter()
        gap = min(record.steps // _GAP_SHARE, _LONGEST_GAP - 1)
        record.due = record.steps + (0 if self._is_in_doubt(look) else gap)
        self._wake_if_alarmed()

    def before_pass(
        self, record: BackwardRecord, outputs: Sequence[Any], asked: object
    ) -> Callable[[Any], None] | None:
        """If this pass is looked at, what to call with its result."""
        if record.index >= self._due or self._attention.awake:
            return self._before_pass(record, outputs, graph.tensors_in([asked]))
        return None

    @_looking
    def _before_pass(
        self, record: BackwardRecord, outputs: Sequence[Any], asked: list[Tensor]
    ) -> Callable[[Any], None] | None:
        roster = self._roster
        if not record.accumulates and not any(map(internals.is_leaf, asked)):
            return None
        self._finish_by_hand(record.step)
        self._by_hand = None
        loose = self._updated_by_hand(outputs)
        members = roster.members_for(loose)
        found = [*roster.in_modules(), *zip(members, loose, strict=True), *self._held_loosely()]
        marks = {member: (tensor, _mark(tensor)) for member, tensor in found}

        def arrived(result: Any) -> dict[Member, tuple[Tensor, Tensor | None]]:
            if record.accumulates:
                return {
                    member: (t, _gradient(t) if _mark(t) != mark else None)
                    for member, (t, mark) in marks.items()
                }
            returned = dict(zip(map(id, asked), result, strict=False))
            return {m: (t, returned[id(t)]) for m, (t, _) in marks.items() if id(t) in returned}

        return lambda result: self._after_pass(record, lambda: arrived(result))

    @_looking
    def _after_pass(
        self,
        record: BackwardRecord,
        arrived: Callable[[], dict[Member, tuple[Tensor, Tensor | None]]],
    ) -> None:
        evidence, given = self._evidence, arrived()
        stepping = {r for _, r in evidence.registry.optimizers.items() if _serves(r, record.step)}
        served = [member for member in given if member.account.optimizer in stepping]
        starved = [member for member in served if not member.account.trained_until]
        self._offers = starved, Reading([given[member][1] for member in starved])
        # A model that takes no part in this pass stays as it was.
        active = {m.account.model for m, (_, gradient) in given.items() if gradient is not None}
        # So does one whose training is over, and whose gradients now serve an analysis.
        analysis = not stepping and record.site not in self._training_sites
        subjects, members = [], []
        for member, (tensor, gradient) in given.items():
            account = member.account
            over = (
                analysis
                and account.optimizer
                and account.optimizer.looked_in
                and account.trained_until
            )
            concerned = (account.model in active or not account.fed) and not over
            if concerned and account.optimizer not in stepping:
                self._roster.follow(member, tensor)
                obstacle = Obstacle.IDLE if account.optimizer else Obstacle.UNLISTED
                subjects.append(
                    Subject(account, tensor.requires_grad, gradient is not None, obstacle)
                )
                members.append(member)
        fed = [given[member][0] if given[member][1] is not None else None for member in members]
        gradients = Reading([given[member][1] for member in members])
        look = Look(record.step, subjects, gradients, Reading(fed, checksums=True))
        self._by_hand = look, members
        self._enter()
        # A look at the next pass too gives the size of one update.
        self._paired = not self._paired and any(tensor is not None for tensor in fed)
        soon = self._paired or self._is_in_doubt(look)
        self._due = record.index + (1 if soon else evidence.steps.gap)
        if soon:
            evidence.steps.skim_none()
        self._wake_if_alarmed()

    def _updated_by_hand(self, outputs: Sequence[Any]) -> list[Tensor]:
        """Plain tensors that the program updates itself. Only a graph leads to them."""
        evidence, members = self._evidence, self._roster.members
        known = any(not (m.module or m.account.optimizer) for m in members.values())
        passes = evidence.log.recorded_passes
        recent = passes[-1].leaves if passes and self._attention.awake else ()
        new = any(x.updates and x.read and x.key not in members for x in recent)
        if not (known or new) or evidence.coverage.has_met(Gap.SHARDED):
            return []
        leaves = {t: evidence.leaf(t) for t in graph.walk(outputs).leaves.values()}
        return [
            tensor
            for tensor, leaf in leaves.items()
            if leaf and leaf.updates and leaf.read and not leaf.optimizer
            if not (id(tensor) in members and members[id(tensor)].module)
        ]

    def _held_loosely(self) -> list[tuple[Member, Tensor]]:
        members = self._roster.members
        if all(member.module for member in members.values()):
            return []
        held = self._evidence.registry.held()
        return [(m, t) for t in held if (m := members.get(id(t))) and not m.module]

    def _note_offers(self) -> None:
        if self._offers and self._offers[1].has_arrived:
            (members, gradients), self._offers = self._offers, None
            for position, member in enumerate(members):
                member.offered = bool((measure := gradients[position]) and measure.peak)

    def _finish_by_hand(self, step: int) -> None:
        """What an optimizer's step has been seen to do in the meantime is known better."""
        if self._by_hand:
            look, members = self._by_hand
            subjects = [None if s and _is_known(s.account, look.step) else s for s in look.subjects]
            pairs = zip(members, subjects, strict=True)
            after = Reading([m.values if s and s.has_gradient else None for m, s in pairs], True)
            steps = max(1, step - look.step)
            self._waiting.append(replace(look, subjects=subjects, after=after, steps=steps))

    def _is_in_doubt(self, look: Look) -> bool:
        if self._attention.awake or not any(account.lapse for account in look.accounts):
            return False
        affordable = self._close_looks < _CLOSE_LOOKS + look.step // _LONGEST_GAP
        self._close_looks += affordable
        return affordable

    def _enter(self, final: bool = False, crash: bool = False) -> None:
        """Write the looks that have arrived into the accounts, and tell the checks."""
        accounts: dict[ParameterAccount, None] = {}
        while self._waiting and (final or self._waiting[0].has_arrived):
            look = self._waiting.popleft()
            training = {account for account in look.accounts if account.state == "trained"}
            accounts.update(dict.fromkeys(look.enter()))
            self._alarmed |= any(a.state not in ("trained", "frozen") for a in training)
        if final:
            accounts = dict.fromkeys(self._evidence.accounts.all())
        if accounts:
            self._hooks.emit(Looked(list(accounts), final, crash))

    def _wake_if_alarmed(self) -> None:
        if self._alarmed and self._wakings.grants(self._evidence.step):
            self._attention.wake()
        self._alarmed = False

    def _freeing(self, members: list[Member]) -> None:
        """A model that is local to a function is gone before the program ends."""
        fed = [member for member in members if member.account.fed]
        attention = self._attention
        if fed and attention.running and not (is_compiling() or attention.thread.compiling):
            self._look_at_weights(fed)

    @_looking
    def _look_at_weights(self, members: list[Member]) -> None:
        weights = Reading([member.values for member in members])
        step = self._evidence.steps.count
        self._waiting.append(LastLook(step, [member.account for member in members], weights))

    def update(self, crash: bool = False) -> None:
        """Bring every account up to date. This may wait for the device."""
        self._conclude_by_hand()
        self._look_at_weights([m for m in self._roster.members.values() if m.account.fed])
        self._conclude(crash)

    @_looking
    def _conclude_by_hand(self) -> None:
        self._roster.refresh()
        self._finish_by_hand(self._evidence.steps.count + 1)

    @_looking
    def _conclude(self, crash: bool) -> None:
        for member, tensor in self._roster.in_modules():
            if not (member.account.looks or tensor.requires_grad):
                member.account.observe(Sighting(self._evidence.steps.count, "frozen"))
        self._enter(final=True, crash=crash)
        self._alarmed = False


def _rates(optimizer: Optimizer) -> dict[Tensor, float | None]:
    groups = vars(optimizer).get("param_groups", ())
    return {t: _rate(group) for group in groups for t in group["params"] if isinstance(t, Tensor)}


def _weights(optimizer: Optimizer) -> Reading:
    return Reading([t if t.requires_grad else None for t in _rates(optimizer)], checksums=True)


def _rate(group: dict[str, Any]) -> float | None:
    rate = group.get("lr")
    if isinstance(rate, Tensor):
        return float(rate) if rate.is_cpu and rate.numel() == 1 else None
    return float(rate) if isinstance(rate, int | float) else None


def _gradient(tensor: Tensor) -> Tensor | None:
    return tensor.grad if tensor.requires_grad and internals.is_leaf(tensor) else None


def _mark(tensor: Tensor) -> object:
    """It changes when a gradient arrives."""
    gradient = _gradient(tensor)
    return None if gradient is None else (id(gradient), internals.version(gradient))


def _is_known(account: ParameterAccount, step: int) -> bool:
    return account.optimizer is not None and account.optimizer.looked_in >= step


def _serves(optimizer: OptimizerRecord, step: int) -> bool:
    """Whether its steps are looked at, and go on at about their usual pace."""
    if optimizer.steps != optimizer.steps_by_then:
        optimizer.steps_by_then, optimizer.stepped_in = optimizer.steps, step
    if not optimizer.looked_in:
        return False
    return step - optimizer.stepped_in <= max(PATIENCE, 4 * optimizer.stepped_in // optimizer.steps)
