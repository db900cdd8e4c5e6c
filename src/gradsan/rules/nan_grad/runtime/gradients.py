"""A NaN or infinite gradient, traced to the operation whose backward first made it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.rules.nan_grad.runtime.singular import (
    SINGULAR,
    forward_origin,
    is_bad,
    is_singular,
    may_spoil,
)
from gradsan.runtime.check import Claims, Request, RuntimeCheck, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import (
    BackwardEnded,
    BackwardStarted,
    Ended,
    LiveBackward,
    OptimizerStep,
    Unscale,
)
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.queries import graph_picture
from gradsan.runtime.queries.evidence import RECORD_ALL, Evidence, at, doubts
from gradsan.semantics import operations

_FEW_NODES = 300
_HUGE = 1e15  # A loss whose square is about to overflow.
_INERT = operations.MOVES | operations.SUMS | {"neg"}  # These only move gradients around.


def _is_zero_at_bad(given: Tensor, made: Tensor) -> bool:
    return not internals.for_arithmetic(given)[~internals.for_arithmetic(made).isfinite()].any()


def _is_weight(leaf: Leaf) -> bool:
    return bool(leaf.parameter or leaf.optimizer or leaf.updates)


@dataclass
class _Trace:
    """What the nodes of one pass did."""

    walk: graph.Walk
    makers: dict[int, bool]  # Nodes that made a bad value, and whether only out of zeros.
    spoilt: dict[int, bool]  # Whether each watched node passed one on.
    watched: set[int]
    followed: set[int]  # These are watched, and so is all that is below them.
    origin: int | None = None  # Where the forward first had a bad value.


class NanGradients(RuntimeCheck):
    """A bad gradient counts once it reaches the weights: a loss scaler skips such steps."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._trace: _Trace | None = None
        self._pending: Finding | None = None
        self._victims: set[Leaf] = set()
        self._over = self._scaled = self._diverged = False
        self._fault: Exception | None = None

    @listens
    def started(self, event: BackwardStarted) -> Claims:
        backward = event.backward
        if self._over or not all(map(internals.has_values, backward.roots)):
            return
        bad_loss = any(map(is_bad, backward.roots))
        # A leaf that no update has ever changed is data, in which NaN may mean a missing value.
        weights = (leaf for leaf in backward.leaves if self._pending or _is_weight(leaf))
        spoilt = [leaf for leaf in weights if is_bad(backward.leaves[leaf])] if bad_loss else []
        if spoilt and (finding := self._pending or self._suspects(backward)):
            self._over = True
            yield Claim(finding, self._victims or set(spoilt))
            return
        walk = backward.walk
        trace = self._trace = _Trace(walk, {}, {}, set(), set())
        backward.cleanups.append(lambda: setattr(self, "_trace", None))
        if bad_loss:
            trace.origin = forward_origin(walk)
        if internals.compiles_backward():
            return
        # Tame operations spoil a gradient only with a bad input, such as a NaN in masked data.
        affordable = len(walk.nodes) < _FEW_NODES
        first = self.confirmed(backward.record.site, 1) and affordable
        closely = first or bad_loss or self._pending
        masked: set[int] = set()
        for number, node in walk.nodes.items():
            name = graph.does(node)
            if number in masked or (
                name in operations.MASKS and (affordable or self.evidence.record_all)
            ):
                masked.update(walk.inputs[number])
            tame = name in operations.TAME or (name == "pow" and not is_singular(node))
            if name not in _INERT and (closely or not tame or number in masked):
                self._watch(backward, trace, number)

    def _watch(self, backward: LiveBackward, trace: _Trace, number: int) -> None:
        trace.watched.add(number)
        handle = trace.walk.nodes[number].register_hook(partial(self._ran, backward, number))
        backward.cleanups.append(handle.remove)

    def _ran(
        self,
        backward: LiveBackward,
        number: int,
        made: Sequence[Tensor | None],
        given: Sequence[Tensor | None],
    ) -> None:
        trace = self._trace
        try:
            with internals.unobserved():
                bad = next((tensor for tensor in made if is_bad(tensor)), None)
                if trace is None:
                    return
                trace.spoilt[number] = bad is not None
                if bad is None or any(map(is_bad, given)):
                    return
                first = given[0]
                alike = first is not None and first.shape == bad.shape
                trace.makers[number] = alike and first is not None and _is_zero_at_bad(first, bad)
            # From here on every node is watched, since a mask further on may drop the bad values.
            below = trace.walk.below([number], beyond=trace.followed)
            trace.followed |= below
            for other in below - trace.watched:
                self._watch(backward, trace, other)
        except Exception as error:  # This runs inside the user's backward, which it must not end.
            self._fault = error

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        backward = event.backward
        if self._fault:
            raise self._fault
        if self._over or not backward.record.accumulates:
            return
        trace = self._trace
        victims = [leaf for leaf, tensor in backward.leaves.items() if is_bad(tensor.grad)]
        if not victims or trace is None:
            self._pending = None
            return
        if not self._pending:
            yield Request.STAY_AWAKE
        if self._pending is None or trace.makers:
            self._victims = set(victims)
            self._pending = self._explain(backward, trace, victims) or self._suspects(backward)

    @listens
    def unscaled(self, event: Unscale) -> None:
        self._scaled = True

    @listens
    def stepped(self, event: OptimizerStep) -> Claims:
        """It is certain once training goes on with them: a search over rates starts afresh,
        or gives up a trial whose values have only grown too large."""
        victims = (p for p in event.parameters if self.evidence.leaf(p) in self._victims)
        if self._pending and not (self._over or self._diverged) and any(map(is_bad, victims)):
            yield Claim(self._pending, self._victims, holds=lambda: self._pending is not None)

    @listens
    def finished(self, event: Ended) -> Claims:
        if self._pending and not self._over and not self._scaled:
            self._over = True
            yield Claim(replace(self._pending, severity="note"), self._victims)

    def _explain(
        self, backward: LiveBackward, trace: _Trace, victims: list[Leaf]
    ) -> Finding | None:
        evidence, walk = self.evidence, backward.walk
        number = trace.origin if trace.origin is not None else _culprit(trace, victims)
        op = None if number is None else evidence.op_of(number, walk.nodes[number])
        if number is None or op is None or op.site is None:
            return None
        name, names = graph.operation(walk.nodes[number]), evidence.names(victims)
        why, advice = SINGULAR.get(
            name,
            (
                "a value that it uses is too large, or not finite",
                "check its inputs, and the learning rate",
            ),
        )
        huge = any((internals.for_arithmetic(root).abs() > _HUGE).any() for root in backward.roots)
        self._diverged = huge and not may_spoil(walk.nodes[number])
        site, kind, label = op.site, "singular", f"`{name}`: {why}"
        related = [at(backward.record.site, "spreads it", "backward", backward.record.step)]
        mask = _mask_above(walk, number) if trace.makers.get(number) else None
        masking = None if mask is None else evidence.op_of(mask, walk.nodes[mask])
        is_where = mask is not None and graph.operation(walk.nodes[mask]) == "where"
        sources = (walk.nodes.get(n) for n in (walk.below([number]) if is_where else [number]))
        if masking and masking.site and not any(node and may_spoil(node) for node in sources):
            kind, label = "masked", f"`{name}` uses a value that is not finite"
            related.insert(0, at(masking.site, "masks it too late: 0 * NaN is NaN", "mask"))
            advice = "select the valid entries, or replace the others, before this operation"
        elif masking and masking.site and is_where:
            kind, dropped = "where", "the branch not taken gets a zero gradient, and 0 * inf is NaN"
            # A helper that is right within its domain is not at fault: its caller is.
            if masking.site.place.scope is not site.place.scope:
                related.insert(0, at(site, label, "origin"))
                site, label = masking.site, dropped
            else:
                related.insert(0, at(masking.site, dropped, "mask"))
            advice = (
                "make the input safe before the branch is computed, with `clamp` or an inner "
                "`where`"
            )
        return evidence.finding(
            "error",
            f"`{name}` makes the gradient of {listed(names)} NaN or infinite",
            site,
            label,
            related=related,
            kind=kind,
            names=names,
            help=(advice,),
            notes=("clipping gradients does not remove a NaN", *doubts(op)),
            graph=graph_picture.of_walk(evidence, walk, {number: "NaN"}),
        )

    def _suspects(self, backward: LiveBackward) -> Finding | None:
        """The weights went bad out of sight: name the operations that could have done it."""
        evidence, order = self.evidence, list(SINGULAR)
        nodes = [
            (n, node)
            for n, node in backward.walk.nodes.items()
            if graph.operation(node) in SINGULAR
        ]
        found = [
            (graph.operation(x), evidence.op_of(n, x)) for n, x in nodes[:500] if is_singular(x)
        ]
        sites = {
            op.site: name
            for name, op in sorted(found, key=lambda p: -order.index(p[0]))
            if op and op.site
        }
        suspects = sorted(sites.items(), key=lambda pair: order.index(pair[1]))
        cause = suspects[0][0] if suspects else backward.record.site
        if cause is None:
            return None
        labels = [f"a suspect, `{name}`: {SINGULAR[name][0]}" for _, name in suspects]
        advice = (
            SINGULAR[suspects[0][1]][1]
            if suspects
            else "check the data for NaN, and the learning rate"
        )
        return evidence.finding(
            "warning",
            f"the weights are NaN or infinite by step {backward.record.step}",
            cause,
            labels[0] if labels else "no operation here has an infinite slope",
            related=[
                at(site, label, "suspect")
                for (site, _), label in zip(suspects[1:4], labels[1:], strict=False)
            ],
            kind="suspects",
            help=(advice,),
            notes=(RECORD_ALL,) * evidence.slept,
        )


def _culprit(trace: _Trace, victims: list[Leaf]) -> int | None:
    """The first node to make a bad value that then got all the way to a leaf."""
    walk = trace.walk
    reaching = {
        n for leaf in victims for n in walk.leaf_users.get(leaf.key, ()) if trace.spoilt.get(n)
    }
    for number in reversed(walk.nodes):
        if trace.spoilt.get(number) and reaching.intersection(walk.inputs[number]):
            reaching.add(number)
    return max(reaching.intersection(trace.makers), default=None)


def _mask_above(walk: graph.Walk, number: int) -> int | None:
    for _ in range(8):
        number = walk.consumers.get(number, -1)
        if number < 0:
            return None
        if graph.operation(walk.nodes[number]) in operations.MASKS:
            return number
    return None
