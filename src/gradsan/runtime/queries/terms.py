"""The summands of a loss: which leaves each was computed from, and which it gives a gradient."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gradsan import torch_internals as internals
from gradsan.runtime.facts import graph, reach
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import Leaf, Op
from gradsan.runtime.queries.lineage import Lineage
from gradsan.semantics import operations
from gradsan.source import places, syntax
from gradsan.source.sites import Call, Site

_SUMS = operations.SUMS | {"stack"}
_PASSING = _SUMS | operations.SCALINGS | operations.CONVERSIONS | {"mean", "sum", "clone"}


@dataclass(eq=False)
class Reach:
    """One term. The turns of a loop that adds to a total count as one."""

    op: Op  # Its last operation.
    site: Site | None  # The call that gives it, in the function that adds it to the loss.
    reached: list[Leaf]
    cut: list[Leaf]  # It was computed from these, and gives them no gradient.
    nodes: list[int]  # Where it enters the graph.

    @property
    def name(self) -> str:
        if self.site is None:
            return "the loss"
        place = self.site.place
        added = isinstance(place.statement, ast.AugAssign)
        return syntax.spelled(place.node) if added else places.result_name(place)


class _Bits:
    """Sets of leaves as integers, since each node and operation has one."""

    def __init__(self) -> None:
        self._bits: dict[Leaf, int] = {}

    def of(self, leaf: Leaf) -> int:
        return self._bits.setdefault(leaf, 1 << len(self._bits))

    def leaves(self, bits: int) -> list[Leaf]:
        return [leaf for leaf, bit in self._bits.items() if bits & bit]


def terms_of(lineage: Lineage, backward: LiveBackward) -> list[Reach]:
    """The real graph says what a term reaches, and the lineage what it came from."""
    walk, bits = backward.walk, _Bits()
    parts = list(_summands(lineage))
    # All that a compiled graph or a checkpoint returns comes from one node.
    deferred = any(op.deferred for op in lineage.parents)
    merged = len(parts) > 1 and "compiled_function" in map(graph.operation, walk.nodes.values())
    if (merged and not deferred) or not walk.whole or len(walk.roots) > 1:
        return []
    flows = _flows(backward, bits)
    sources, fed = _sources(lineage, bits)
    found: dict[Site | None, tuple[Op, Op | None, int, int]] = {}
    entries: defaultdict[Site | None, list[int]] = defaultdict(list)
    for op, total in parts:
        reached = fed[op] if deferred else 0
        for number in () if deferred else _nodes(lineage, walk, op, total):
            reached |= flows.get(number, 0)
            entries[op.site].append(number)
        first, into, before, came = found.get(op.site, (op, total, 0, 0))
        found[op.site] = first, into, before | reached, came | sources[op]
    return [
        Reach(
            op,
            _call(op, total.site if total else backward.record.site),
            bits.leaves(reached),
            bits.leaves(came & ~reached),
            entries[op.site],
        )
        for op, total, reached, came in sorted(found.values(), key=lambda term: term[0].tick)
        if reached or came
    ]


def _call(op: Op, user: Site | None) -> Site | None:
    """Two terms may come from one helper."""
    site = op.site
    return (
        site.above(max(0, len(site.calls) - site.shared_depth(user) - 1)) if site and user else site
    )


def _operands(lineage: Lineage, op: Op) -> list[Op]:
    """Without the earlier values of a total that is added to in place."""
    operands = [parent for parent in lineage.operands(op) if parent in lineage.parents]
    superseded = {tick for other in operands if other.in_place for tick in other.inputs}
    return [parent for parent in operands if parent.tick not in superseded]


def _summands(lineage: Lineage) -> Iterator[tuple[Op, Op | None]]:
    waiting: list[tuple[Op, Op | None]] = [(lineage.root, None)]
    seen: set[Op] = set()
    while waiting:
        op, total = waiting.pop()
        if op not in seen:
            seen.add(op)
            if inner := _sum_within(lineage, op):
                waiting += ((part, inner) for part in _operands(lineage, inner))
            else:
                yield op, total


def _sum_within(lineage: Lineage, op: Op) -> Op | None:
    """The sum that this only scales or averages. A residual connection in a model is none."""
    while op.does in _PASSING and op.grad_out and not op.leaves:
        operands = _operands(lineage, op)
        if op.does in _SUMS and len(operands) > 1:
            in_model = op.via == internals.MODULE_CALL or any(c.role for c in _calls(op))
            return op if op.shape == () or op.name == "stack" or not in_model else None
        live = [parent for parent in operands if parent.grad_out]
        if len(live) != 1:
            break
        op = live[0]
    return None


def _calls(op: Op) -> tuple[Call, ...]:
    return op.site.calls if op.site else ()


def _nodes(lineage: Lineage, walk: graph.Walk, op: Op, total: Op | None) -> list[int]:
    """Where the term enters the graph. A custom function's node was made by no operation."""
    if total is None:
        return walk.roots
    if op.end > op.start:
        return [op.end - 1] if op.end - 1 in walk.nodes else [*range(op.start, op.end)]
    if op.recording:
        return []
    known = [total, *_operands(lineage, total)]
    children = (child for n in range(total.start, total.end) for child in walk.inputs.get(n, ()))
    return [n for n in children if not any(other.start <= n < other.end for other in known)]


def _flows(backward: LiveBackward, bits: _Bits) -> dict[int, int]:
    """By node, the leaves that it passes a gradient to."""
    walk, flows = backward.walk, dict.fromkeys(backward.walk.nodes, 0)
    for leaf in backward.leaves:
        for user in walk.leaf_users.get(leaf.key, ()):
            flows[user] |= bits.of(leaf)
    for number, node in reversed(walk.nodes.items()):
        for child in walk.inputs[number]:
            flows[number] |= flows.get(child, 0)
        if graph.does(node) in operations.FLAT:
            flows[number] = 0
    return flows


def _sources(lineage: Lineage, bits: _Bits) -> tuple[dict[Op, int], dict[Op, int]]:
    """By operation, the trainable leaves above it; and those of them to which it would pass a
    gradient."""
    sources: dict[Op, int] = {}
    fed: dict[Op, int] = {}
    for op in sorted(lineage.parents, key=lambda op: op.tick):
        own = sum({bits.of(leaf) for leaf in op.leaves if leaf.trainable})
        passes = reach.passes_gradient(op)
        # One that has had a gradient may be frozen only for this loss, as in a GAN.
        paused = sum({bits.of(leaf) for leaf in op.leaves if leaf.passes})
        sources[op], fed[op] = own | paused, own * passes
        for parent in lineage.parents[op]:
            sources[op] |= sources.get(parent, 0)
            if passes:
                fed[op] |= fed.get(parent, 0)
    return sources, fed
