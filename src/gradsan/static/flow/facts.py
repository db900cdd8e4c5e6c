"""What a walk through the program saw. The checks read nothing else."""

from __future__ import annotations

import ast
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from gradsan.static.flow.values import (
    Binding,
    Holder,
    Instance,
    Lap,
    Mode,
    Moment,
    Node,
    Sequence,
    Storage,
    Tensor,
    Value,
    all_inputs,
    ancestry,
    possible_inputs,
)

NEARBY = 16  # How far a check looks from one event for another, so that its time stays linear.


@dataclass(eq=False)
class Backward:
    """A call of `backward` or `autograd.grad`."""

    when: Moment
    roots: tuple[Node, ...]
    certain: dict[Node, Node | None]  # The nodes that it surely runs, each with its user.
    possible: dict[Node, Node | None]
    retains: bool | None
    accumulates: bool  # It adds to `.grad`.
    seeded: bool  # It was given a gradient to start from.
    direct: bool  # Called by the user, not by a framework on the user's behalf.
    wanted: tuple[Tensor, ...] = ()  # Its `inputs`.

    @cached_property
    def leaves(self) -> dict[Tensor, Node]:
        """The tensors whose `.grad` it surely adds to."""
        return {n.leaf: n for n in self.certain if n.leaf and self.accumulates}

    @cached_property
    def possible_leaves(self) -> set[Tensor]:
        return {node.leaf for node in self.possible if node.leaf}

    @cached_property
    def sources(self) -> dict[Node, Node | None]:
        """All that the roots were computed from, whether or not a gradient gets there."""
        return ancestry(self.roots, lambda node: node.inputs)


class Write(NamedTuple):
    """A change in place."""

    when: Moment
    op: str
    tensor: Tensor
    storage: Storage
    before: Node
    base_before: Node  # The state of the tensor that it is a view of, or else `before`.
    after: Node
    operands: tuple[Node, ...]
    mode: Mode
    layer: Instance | None = None  # The layer that did it.


class Step(NamedTuple):
    """Gradients are applied, by an optimizer or by hand."""

    when: Moment
    owner: Holder
    leaves: tuple[Tensor, ...]
    known: bool  # `leaves` are all that it updates.
    manual: bool = False


class Clear(NamedTuple):
    """Gradients are, or may be, reset or replaced."""

    when: Moment
    owner: Holder | None
    leaves: frozenset[Tensor] | None  # None when unknown.
    certain: bool
    vague: bool = False  # Only a call of unknown code, which can reach only what it was given.


class Touch(NamedTuple):
    """Something is done with a tensor, in the state `node`."""

    when: Moment
    tensor: Tensor
    node: Node
    result: Node | None = None
    how: str = ""


class Store(NamedTuple):
    """A tensor is added to a list."""

    when: Moment
    container: Sequence
    node: Node


class Attribute(NamedTuple):
    """An attribute of a module is assigned."""

    when: Moment
    module: Instance
    name: str
    value: Value
    replaced: Value | None
    node: Node | None  # The state of `value`, if that is a tensor.


class Optimizer(NamedTuple):
    when: Moment
    instance: Instance
    given: tuple[tuple[Tensor, Node], ...]


class Handling(NamedTuple):
    """Gradients are clipped, a scheduler is built, or a method of a loss scaler is called."""

    when: Moment
    how: str  # "clip", "schedule", or the method's name.
    owner: Holder | None  # The scaler, or the scheduler's optimizer.
    number: float | None = None  # A clip's threshold, if the source gives it.
    discarded: bool = False  # The result is not used.


class ModuleEvent(NamedTuple):
    """A module is called, moved, listed (`parameters()`), loaded, switched or wrapped for DDP."""

    when: Moment
    module: Instance
    how: str
    nodes: tuple[Node, ...] = ()


@dataclass
class Facts:
    """The facts of one walk, each list in order of time."""

    whole: bool = False  # The walk covered a program from start to end.
    start: ast.AST | None = None  # The function that was walked by itself, if any.
    cut_short: bool = False
    blind: int = 0  # When unknown code was last called for what it does, not for what it gives.
    seeds: int = 0  # How often the random generator was seeded.
    nodes: list[Node] = field(default_factory=list)  # The results of torch's operations.
    backwards: list[Backward] = field(default_factory=list)
    assumed: Backward | None = None  # From the result of a `forward` that this file never calls.
    writes: list[Write] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    clears: list[Clear] = field(default_factory=list)
    grad_reads: list[Touch] = field(default_factory=list)
    exports: list[Touch] = field(default_factory=list)  # To NumPy or `deepcopy`.
    resizes: list[Touch] = field(default_factory=list)
    legacy: list[Touch] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    bindings: list[tuple[Binding, Node]] = field(default_factory=list)  # In loops only.
    attributes: list[Attribute] = field(default_factory=list)
    optimizers: list[Optimizer] = field(default_factory=list)
    handlings: list[Handling] = field(default_factory=list)
    modules: list[ModuleEvent] = field(default_factory=list)
    emptied: set[Sequence] = field(default_factory=set)
    observed: set[Tensor] = field(default_factory=set)  # Given a hook, or told to retain its grad.
    lost: list[Node] = field(default_factory=list)  # Handed to code that we cannot see.
    unseen: set[str] = field(default_factory=set)  # Attributes used by callbacks and generators.

    @property
    def of_training(self) -> int:
        """How many of the events so far concern a model or its gradients."""
        gradients = len(self.backwards) + len(self.grad_reads) + len(self.handlings)
        updates = len(self.optimizers) + len(self.steps)
        return gradients + updates + len(self.modules) + len(self.attributes)

    def prepend(self, earlier: Facts) -> None:
        for name, own in vars(self).items():
            if isinstance(own, list):
                own[:0] = getattr(earlier, name)
            elif isinstance(own, set):
                own |= getattr(earlier, name)
        self.seeds += earlier.seeds

    @cached_property
    def handed_over(self) -> set[Node]:
        """The nodes that a backward in unseen code may run."""
        return set(ancestry(self.lost, possible_inputs))

    @cached_property
    def needed(self) -> set[Node]:
        """The nodes that some backward, seen or unseen, may run."""
        return self.handed_over.union(self.reaching)

    @cached_property
    def users(self) -> dict[Node, list[Node]]:
        users: dict[Node, list[Node]] = {}
        for node in self.nodes:
            for source in all_inputs(node):
                users.setdefault(source, []).append(node)
        return users

    @cached_property
    def optimized(self) -> set[Tensor]:
        return {tensor for optimizer in self.optimizers for tensor, _ in optimizer.given}

    @cached_property
    def attended(self) -> set[Tensor]:
        """The tensors whose gradient the program asks for itself."""
        read = {t for read in self.grad_reads for t in (read.tensor, *read.tensor.aliases)}
        return read | self.observed | {t for b in self.backwards for t in b.wanted}

    @cached_property
    def used_gradients(self) -> list[Touch]:
        """The reads of `.grad` that fail if it is None."""
        written = {write.before for write in self.writes} if self.grad_reads else set()
        return [
            read
            for read in self.grad_reads
            if (read.result in written or read.result in self.users)
            and read.tensor not in self.observed
            and not _tests_gradient(read.when)
        ]

    @cached_property
    def updating(self) -> set[int]:
        """The loops, by occasion, that have a step in them."""
        return {lap.occasion for step in self.steps for lap in step.when.context.laps}

    @cached_property
    def backwards_in(self) -> dict[int, list[Backward]]:
        """By the occasion of each loop."""
        found: dict[int, list[Backward]] = {}
        for backward in self.backwards:
            for lap in backward.when.context.laps:
                found.setdefault(lap.occasion, []).append(backward)
        return found

    @cached_property
    def reaching(self) -> dict[Node, list[Backward]]:
        """The backwards that may run each node."""
        found: dict[Node, list[Backward]] = {}
        for backward in self.backwards:
            for node in backward.possible:
                found.setdefault(node, []).append(backward)
        return found

    @cached_property
    def assigned(self) -> set[Tensor]:
        """The tensors whose `.grad` may be given a value by hand."""
        return {c.owner for c in self.clears if isinstance(c.owner, Tensor) and not c.certain}

    def handlings_of(self, how: str) -> list[Handling]:
        return self._handlings_by_kind.get(how, [])

    @cached_property
    def _handlings_by_kind(self) -> dict[str, list[Handling]]:
        found: dict[str, list[Handling]] = {}
        for handling in self.handlings:
            found.setdefault(handling.how, []).append(handling)
        return found

    def module_events(self, how: str) -> list[ModuleEvent]:
        return self._modules_by_kind.get(how, [])

    @cached_property
    def _modules_by_kind(self) -> dict[str, list[ModuleEvent]]:
        found: dict[str, list[ModuleEvent]] = {}
        for event in sorted(self.modules, key=lambda event: event.when.time):
            found.setdefault(event.how, []).append(event)
        return found


class Event(Protocol):
    @property
    def when(self) -> Moment: ...


E = TypeVar("E", bound=Event)


def _position(events: list[E], time: int) -> int:
    return bisect_left(events, time, key=lambda event: event.when.time)


def between(events: list[E], start: int, end: int) -> list[E]:
    """The events after `start` and before `end`."""
    return events[_position(events, start + 1) : _position(events, end)]


def before(events: list[E], moment: Moment) -> list[E]:
    """The last few events before `moment`, nearest first."""
    end = _position(events, moment.time)
    return events[max(end - NEARBY, 0) : end][::-1]


def after(events: list[E], moment: Moment) -> list[E]:
    """The first few events after `moment`."""
    start = _position(events, moment.time + 1)
    return events[start : start + NEARBY]


def together(*moments: Moment) -> bool:
    """Whether one of these cannot happen without all the others."""
    deepest = max((moment.context.arms for moment in moments), key=len)
    return all(deepest[: len(m.context.arms)] == m.context.arms for m in moments)


def implies(moment: Moment, other: Moment) -> bool:
    """Whether `other` happens whenever `moment` does."""
    return moment.context.arms[: len(other.context.arms)] == other.context.arms


def crossing(first: Moment, second: Moment) -> Lap | None:
    """The pass of `second`, in the loop whose earlier pass had `first`."""
    for earlier, later in zip(first.context.laps, second.context.laps, strict=False):
        if earlier != later:
            return later if earlier.occasion == later.occasion else None
    return None


def repeats(moment: Moment) -> bool:
    return any(lap.sampled for lap in moment.context.laps)


def _tests_gradient(moment: Moment) -> bool:
    parts = (part for arm in moment.context.arms for part in ast.walk(arm.test))
    return any(getattr(part, "attr", "") in ("grad", "is_leaf", "requires_grad") for part in parts)
