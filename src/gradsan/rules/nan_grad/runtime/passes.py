"""Watching one backward pass for the node that first makes a gradient that is not finite."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.rules.nan_grad.runtime.hazards import is_harmless_power
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.peaks import Peak, in_doubt
from gradsan.runtime.facts.records import Leaf, Op
from gradsan.runtime.queries.evidence import Evidence
from gradsan.semantics import operations
from gradsan.source.sites import Site

_INERT = operations.MOVES | operations.SUMS | {"neg"}  # These only move gradients around.
_MASK_DISTANCE = 8  # Nodes.


@dataclass
class Passage:
    """What went into a node and what came out, if that may not be finite."""

    name: str
    given: Peak
    made: Peak
    half: bool  # What it made is in float16, where a loss scale can overflow.
    saved: Peak | None  # What it kept from a forward that was not recorded.
    op: Op | None = None
    mask: Op | None = None  # One that comes soon after it in the forward.
    unmasked: Peak | None = None  # The gradient that it was given for its bad elements.

    @property
    def masked_by(self) -> Op | None:
        return self.mask if self.unmasked and self.unmasked.value == 0 else None


class Pass:
    """It outlives the graph, since on a device its numbers are read only later, if ever."""

    def __init__(self, evidence: Evidence, backward: LiveBackward, closely: bool) -> None:
        self._evidence, walk = evidence, backward.walk
        self.record, self.loss = backward.record, Peak(backward.roots)
        self.is_new = is_new(backward)
        self.passages: dict[int, Passage] = {}
        self.gradients: dict[Leaf, Peak] = {}
        self.weights: dict[Leaf, Peak] = {}
        self.updates = {leaf: leaf.updates for leaf in backward.leaves}  # As they are now.
        self.alarm = Peak()  # Of all the gradients.
        self.is_readable = False
        self.fault: Exception | None = None
        self.reruns: dict[int, Pass] = {}  # By the node that ran its forward again.
        self.closely = closely
        self._inputs, self._users = walk.inputs, walk.leaf_users
        self._watched: set[int] = set()
        self._followed: set[int] = set()  # These are watched, and so is all that is below them.
        if internals.compiles_backward():
            return
        # A tame operation spoils a gradient only by overflow, or if its own values were bad.
        closely = closely or (self.loss.is_known and self.loss.is_bad)
        for number, node in walk.nodes.items():
            name = graph.does(node)
            exponent = internals.saved_number(node, "exponent") if name == "pow" else None
            tame = name in operations.TAME or is_harmless_power(exponent)
            if name not in _INERT and (closely or not tame or self._is_tainted(number)):
                self._watch(backward, number)

    def _is_tainted(self, number: int) -> bool:
        op = self._evidence.log.maker_of_node(number, thoroughly=False)
        return bool(op and op.values)

    def _watch(self, backward: LiveBackward, number: int) -> None:
        self._watched.add(number)
        handle = backward.walk.nodes[number].register_hook(partial(self._ran, backward, number))
        backward.cleanups.append(handle.remove)

    def _ran(
        self,
        backward: LiveBackward,
        number: int,
        made: Sequence[Tensor | None],
        given: Sequence[Tensor | None],
    ) -> None:
        try:
            with internals.unobserved():
                if not (doubtful := in_doubt(made)):
                    return
                passage = self.passages[number] = self._passage(backward, number, doubtful, given)
            if passage.made.is_known:  # Now every node counts: a mask may drop the bad values.
                below = backward.walk.below([number], beyond=self._followed)
                self._followed |= below
                for other in below.intersection(backward.walk.nodes) - self._watched:
                    self._watch(backward, other)
        except Exception as error:  # This runs inside the user's backward, which it must not end.
            self.fault = error

    def _passage(
        self,
        backward: LiveBackward,
        number: int,
        made: list[Tensor],
        given: Sequence[Tensor | None],
    ) -> Passage:
        node, first = backward.walk.nodes[number], given[0]
        saved = None if self.record.whole else Peak(graph.held(node))
        half = made[0].dtype is torch.float16
        passage = Passage(graph.operation(node), Peak(given), Peak(made), half, saved)
        # On a device every gradient is in doubt, and products are too common to follow up.
        products = self.closely or made[0].is_cpu
        if first is not None and _masks_above(backward.walk, number, products):
            alike = (first.shape, first.device) == (made[0].shape, made[0].device)
            if alike and internals.has_values(first):
                kept = internals.for_arithmetic(first).masked_fill(made[0].isfinite(), 0)
                passage.unmasked = Peak([kept])
        return passage

    def _place(self, walk: graph.Walk) -> None:
        """Not in the hooks: a device's run on a thread of its own, which knows no node's line."""
        evidence = self._evidence
        for number, passage in self.passages.items():
            passage.op = evidence.op_of(number, walk.nodes[number])
            if evidence.log.maker_of_node(number):
                passage.saved = None
            if passage.unmasked:
                masks = (evidence.op_of(n, walk.nodes[n]) for n in _masks_above(walk, number, True))
                fitting = (op for op in masks if op and (op.does != "mul" or op.tensors > 1))
                passage.mask = next(fitting, None)

    def end(self, backward: LiveBackward, weigh: bool) -> None:
        """The weights are read too if that is asked for, or if a gradient may be bad."""
        self._place(backward.walk)
        leaves = backward.leaves
        self.updates = {x: x.updates for x in leaves} | self.updates  # More may have joined.
        returned = dict(zip(map(id, backward.asked), backward.returned, strict=False))
        gradients = {
            leaf: tensor.grad if self.record.accumulates else returned.get(id(tensor))
            for leaf, tensor in leaves.items()
        }
        dense = (g for g in gradients.values() if g is not None and g.numel() and not g.is_sparse)
        self.is_readable = all(internals.local_values(g) is not None for g in dense)
        doubtful = {leaf: found for leaf, g in gradients.items() if (found := in_doubt([g]))}
        self.gradients = {leaf: Peak(found) for leaf, found in doubtful.items()}
        self.alarm = Peak.of_all(self.gradients.values()).send()
        if doubtful or weigh:
            self.weights = {leaf: Peak(in_doubt([tensor])) for leaf, tensor in leaves.items()}

    @property
    def victims(self) -> list[Leaf]:
        return [leaf for leaf, peak in self.gradients.items() if peak.is_bad]

    def culprit(self) -> int | None:
        """The first node to make a bad value that then got all the way to a leaf."""
        bad = {number for number, passage in self.passages.items() if passage.made.is_bad}
        stopping = self._watched - bad
        reaching = {n for leaf in self.victims for n in self._users.get(leaf.key, ())} - stopping
        for number in reversed(self._inputs):
            if number not in stopping and reaching.intersection(self._inputs[number]):
                reaching.add(number)
        return max((n for n in bad & reaching if not self.passages[n].given.is_bad), default=None)

    def innermost(self, culprit: int) -> Passage:
        inner = self.reruns.get(culprit)
        number = inner.culprit() if inner else None
        return inner.innermost(number) if inner and number is not None else self.passages[culprit]

    def sites_of_origin(self, culprit: int) -> set[Site | None]:
        """With a forward that was not recorded: those before the first bad value that was saved."""
        below, passages = graph.Walk(inputs=self._inputs).below, self.passages
        saved = {n: passages[n].saved for n in below([culprit]) if n in passages}
        first = min((n for n, peak in saved.items() if peak and peak.is_bad), default=culprit)
        return {op.site for n in below([first]) if n in passages and (op := passages[n].op)}


def _masks_above(walk: graph.Walk, number: int, products: bool) -> list[int]:
    """The nearest that chooses by the data, or else the products, which may be with a 0."""
    found = []
    for _ in range(_MASK_DISTANCE):
        number = walk.consumers.get(number, -1)
        if number < 0:
            break
        name = graph.operation(walk.nodes[number])
        if name in operations.MASKS:
            return [number]
        found += [number] * (products and name == "mul")
    return found


def is_new(backward: LiveBackward) -> bool:
    """Whether it is the first pass of a model."""
    weights = [leaf for leaf in backward.leaves if leaf.parameter or leaf.optimizer]
    return bool(weights) and not any(leaf.passes for leaf in weights)
