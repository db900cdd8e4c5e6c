"""Where a value came from, across the cuts at which autograd's own graph ends."""

from __future__ import annotations

import ast
from collections import deque
from dataclasses import dataclass

from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import GRAD, UNSEEN, WRAP, Leaf, Op
from gradsan.semantics import operations
from gradsan.semantics.cuts import CUTS
from gradsan.source import flow, places
from gradsan.source.sites import Place, Site

_MOST_OPS = 20_000
_MOST_ESCAPES = 32  # Each is followed through the source to each operation that takes a number.


class Lineage:
    """The operations that a value was computed from, nearest first, since a tick."""

    def __init__(self, log: Log, op: Op, since: int = 0) -> None:
        self.log, self.root = log, op
        self.parents: dict[Op, list[Op]] = {}
        recent = (escape for escape in log.escapes.values() if escape.tick > since)
        escapes = sorted(recent, key=lambda escape: escape.tick)[-_MOST_ESCAPES:]
        waiting = deque([op])
        while waiting and len(self.parents) < _MOST_OPS:
            current = waiting.popleft()
            if current in self.parents:
                continue
            parents = [parent for parent in log.inputs(current) if parent.tick > since]
            if current.site and current.own and _takes_plain_values(current):
                parents += [
                    escape
                    for escape in escapes
                    if escape.site
                    and escape.own
                    and escape is not current
                    and flow.reaches(escape.site, current.site)
                ]
            self.parents[current] = parents
            waiting += parents

    def operands(self, op: Op) -> list[Op]:
        """The parents that were tensors, as against numbers traced through the source."""
        return [parent for parent in self.parents[op] if parent.tick in op.inputs]

    def above(self, op: Op) -> list[Op]:
        """`op` and its ancestors, nearest first."""
        found, waiting = {op: None}, deque([op])
        while waiting:
            for parent in self.parents.get(waiting.popleft(), ()):
                if parent not in found:
                    found[parent] = None
                    waiting.append(parent)
        return list(found)

    def below(self, op: Op) -> set[Op]:
        """`op` and what was computed from it."""
        found = {op}
        for other in sorted(self.parents, key=lambda other: other.tick):
            if not found.isdisjoint(self.parents[other]):
                found.add(other)
        return found

    def cuts(self, op: Op | None = None) -> list[Cut]:
        """The cuts above `op`, the most suspicious first."""
        ops = self.above(op or self.root)
        users: dict[Op, list[Op]] = {}
        for user in ops:
            for parent in self.parents.get(user, ()):
                users.setdefault(parent, []).append(user)
        found = [
            Cut(candidate, kind, self.log)
            for candidate in ops
            if candidate.site and (kind := _kind(candidate, users))
        ]
        # A sample whose `log_prob` has a graph is meant to have none: that is its way round.
        scored = {op for op in ops if op.via == "log_prob" and op.in_graph}
        for user in sorted(ops, key=lambda op: -op.tick) if scored else ():
            scored.update(self.parents.get(user, ()) if user in scored else ())
        return sorted(
            found, key=lambda c: (c.kind == "sample" and c.op in scored, CUTS.index(c.kind))
        )


def _takes_plain_values(op: Op) -> bool:
    return op.tensors == 0 or op.scalar is not None


def _kind(op: Op, users: dict[Op, list[Op]]) -> str | None:
    if op.name == GRAD:
        return None if op.grad_out else "no-create-graph"
    if not op.grad_in or op.name.startswith("requires_grad"):
        return None
    if op.name in (WRAP, "data="):
        return "wrap" if op.name == WRAP else "data"
    if op.does in operations.FLAT and op.recording:
        return "flat"
    if op.in_graph and op.grad_out:
        lost = op.in_place and op.detached and not op.reached
        return "alias-write" if lost else None
    if op.does in operations.COPIES:
        return "copy"
    return None if op.grad_out and op.recording else _way_out(op, users)


def _way_out(op: Op, users: dict[Op, list[Op]]) -> str | None:
    """For an operation whose result has no history."""
    if op.via in ("state_dict", "sample"):
        return op.via.replace("_", "-")
    if not op.recording:
        return _without_gradients(op)
    if op.does in operations.DETACHES:
        # `.detach().numpy()` is no stop-gradient: the detach only lets the values out.
        following = [op]
        for _ in range(3):
            following = [user for current in following for user in users.get(current, ())]
            if names := operations.ESCAPES.intersection(user.does for user in following):
                return "numpy" if "numpy" in names else "number"
        return op.does
    if op.does in operations.ESCAPES:
        return "number"
    return "index" if {user.does for user in users.get(op, ())} & operations.LOOKUPS else "discrete"


def _without_gradients(op: Op) -> str | None:
    if op.checkpoint and op.site and not places.gradient_switch(op.site):
        return None if op.checkpoint.connected else "checkpoint"
    return None if op.in_function or (op.site and op.site.in_custom_forward) else "no-grad"


@dataclass(eq=False)
class Cut:
    """An operation that took a value with history and gave one without."""

    op: Op
    kind: str
    log: Log

    @property
    def site(self) -> Site:
        assert self.op.site is not None
        return self.op.site

    @property
    def is_own(self) -> bool:
        """Whether the user's code made it, and not a framework's."""
        switched = self.kind == "no-grad" and places.gradient_switch(self.site)
        return self.op.own or self.kind == "checkpoint" or bool(switched)

    @property
    def place(self) -> Place:
        """The line to change."""
        if self.kind == "no-grad":
            switch = places.gradient_switch(self.site)
            return switch or (self.op.switch or self.site).place
        if self.kind == "checkpoint" and self.op.checkpoint:
            return (self.op.checkpoint.site or self.site).place
        if self.kind == "wrap":
            return places.last_call(self.site, ("Parameter", "Variable")) or self.site.place
        place = self.site.place
        parent = place.text.parents.get(place.node or ast.AST())
        return place.at(parent) if isinstance(parent, ast.Expr) else place

    def sources(self) -> list[Leaf]:
        """The trainable leaves that the value depended on, differentiably, before the cut."""
        return leaves_above(self.log, self.op)


def leaves_above(log: Log, op: Op) -> list[Leaf]:
    leaves: dict[Leaf, None] = {}
    seen, waiting = {op}, [op]
    while waiting and len(seen) < _MOST_OPS:
        current = waiting.pop()
        leaves.update((x, None) for x in current.leaves if x.trainable and x.origin != current.tick)
        for parent in log.inputs(current):
            carries = parent.in_function or (parent.in_graph and parent.name != UNSEEN)
            if carries and parent not in seen:
                seen.add(parent)
                waiting.append(parent)
    return list(leaves)
