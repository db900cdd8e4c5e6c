"""A NaN or infinite gradient, traced to the operation whose backward first made it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.words import listed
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
from gradsan.torch_internals import Node

_FEW_NODES = 300
_EPSILON = "add a small constant to its argument, such as `1e-8`"
_INSIDE = "clamp its argument just inside the ends, such as to ±(1 - 1e-6)"
# Operations whose slope is infinite somewhere, the likeliest first: why, and what to do.
_SINGULAR = {
    "acos": ("its slope is infinite at ±1", _INSIDE),
    "asin": ("its slope is infinite at ±1", _INSIDE),
    "atanh": ("it is infinite at ±1", _INSIDE),
    "acosh": ("its slope is infinite at 1", "clamp its argument just above 1"),
    "sqrt": ("its slope is infinite at 0, and it is NaN below", _EPSILON),
    "rsqrt": ("it is infinite at 0", _EPSILON),
    "log": (
        "it is infinite at 0, and NaN below",
        f"{_EPSILON}, or use `log_softmax` or `logsigmoid`",
    ),
    "log2": ("it is infinite at 0, and NaN below", _EPSILON),
    "log10": ("it is infinite at 0, and NaN below", _EPSILON),
    "log1p": ("it is infinite at -1", "clamp its argument, or use `softplus`"),
    "pow": ("a power below 1 has an infinite slope at 0, and a negative base gives NaN", _EPSILON),
    "atan2": ("its slope is undefined at the origin", _EPSILON),
    "std": ("its slope is infinite where all values are equal", "use `(var + 1e-8).sqrt()`"),
    "div": (
        "it divides by 0, or by a value that is not finite",
        "add a small constant to the divisor",
    ),
    "reciprocal": ("it is infinite at 0", _EPSILON),
    "exp": ("it overflows", "clamp its argument, or use `logsumexp` or `softplus`"),
}
_INERT = operations.MOVES | operations.SUMS | {"neg"}  # These only move gradients around.


def _is_bad(tensor: Tensor | None) -> bool:
    if tensor is None or not internals.has_values(tensor):
        return False
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return False
    tensor = internals.for_arithmetic(tensor)
    total = (tensor.sum() if tensor.dim() else tensor).item()
    return total * 0 != 0 and not tensor.isfinite().all()


def _is_zero_at_bad(given: Tensor, made: Tensor) -> bool:
    return not internals.for_arithmetic(given)[~internals.for_arithmetic(made).isfinite()].any()


def _is_singular(node: Node) -> bool:
    name = graph.operation(node)
    exponent = internals.saved_number(node, "exponent") if name == "pow" else None
    if name == "div":
        divisors = (t for slot, _, found in graph.saved(node) if slot == "other" for t in found)
        return any(divisor.dim() or divisor.requires_grad for divisor in divisors)
    return name in _SINGULAR and not (exponent is not None and exponent >= 1 and exponent % 1 == 0)


def _is_weight(leaf: Leaf) -> bool:
    return bool(leaf.parameter or leaf.optimizer or leaf.updates)


def _may_spoil(node: Node) -> bool:
    """`_is_singular`, for a node whose saved values have been freed."""
    return graph.operation(node) == "div" or _is_singular(node)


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
        bad_loss = any(map(_is_bad, backward.roots))
        # A leaf that no update has ever changed is data, in which NaN may mean a missing value.
        weights = (leaf for leaf in backward.leaves if self._pending or _is_weight(leaf))
        spoilt = [leaf for leaf in weights if _is_bad(backward.leaves[leaf])] if bad_loss else []
        if spoilt and (finding := self._pending or self._suspects(backward)):
            self._over = True
            yield Claim(finding, self._victims or set(spoilt))
            return
        walk = backward.walk
        trace = self._trace = _Trace(walk, {}, {}, set(), set())
        backward.cleanups.append(lambda: setattr(self, "_trace", None))
        if bad_loss:
            trace.origin = _forward_origin(walk)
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
            tame = name in operations.TAME or (name == "pow" and not _is_singular(node))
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
                bad = next((tensor for tensor in made if _is_bad(tensor)), None)
                if trace is None:
                    return
                trace.spoilt[number] = bad is not None
                if bad is None or any(map(_is_bad, given)):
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
        victims = [leaf for leaf, tensor in backward.leaves.items() if _is_bad(tensor.grad)]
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
        if self._pending and not (self._over or self._diverged) and any(map(_is_bad, victims)):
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
        why, advice = _SINGULAR.get(
            name,
            (
                "a value that it uses is too large, or not finite",
                "check its inputs, and the learning rate",
            ),
        )
        nan_loss = any(internals.for_arithmetic(root).isnan().any() for root in backward.roots)
        self._diverged = (
            not nan_loss and not trace.makers.get(number) and not _may_spoil(walk.nodes[number])
        )
        site, kind, label = op.site, "singular", f"`{name}`: {why}"
        related = [at(backward.record.site, "spreads it", "backward", backward.record.step)]
        mask = _mask_above(walk, number) if trace.makers.get(number) else None
        masking = None if mask is None else evidence.op_of(mask, walk.nodes[mask])
        is_where = mask is not None and graph.operation(walk.nodes[mask]) == "where"
        sources = (walk.nodes.get(n) for n in (walk.below([number]) if is_where else [number]))
        if masking and masking.site and not any(node and _may_spoil(node) for node in sources):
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
        evidence, order = self.evidence, list(_SINGULAR)
        nodes = [
            (n, node)
            for n, node in backward.walk.nodes.items()
            if graph.operation(node) in _SINGULAR
        ]
        found = [
            (graph.operation(x), evidence.op_of(n, x)) for n, x in nodes[:500] if _is_singular(x)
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
        labels = [f"a suspect, `{name}`: {_SINGULAR[name][0]}" for _, name in suspects]
        advice = (
            _SINGULAR[suspects[0][1]][1]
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


def _forward_origin(walk: graph.Walk) -> int | None:
    """With a bad loss: the singular operation nearest before the first saved NaN, or infinity."""
    for test in (torch.isnan, torch.isinf):
        for number, node in reversed(walk.nodes.items()):
            if any(test(internals.for_arithmetic(t)).any() for t in graph.held(node) if _is_bad(t)):
                waiting = deque([(number, 0)])
                best = None
                while waiting:
                    current, depth = waiting.popleft()
                    if _is_singular(walk.nodes[current]) and _gives_bad(walk.nodes[current]):
                        best = current
                    if depth < 6:
                        waiting += (
                            (child, depth + 1)
                            for child in walk.inputs[current]
                            if child in walk.nodes
                        )
                return number if best is None else best
    return None


def _gives_bad(node: Node) -> bool:
    """Whether the node's saved values lie outside its operation's domain."""
    name = graph.operation(node)
    values = [internals.for_arithmetic(t) for t in graph.held(node) if internals.has_values(t)]
    if not values:
        return False
    if name.startswith("log") or name in operations.POLES_AT_ONE or name == "acosh":
        return _is_bad(getattr(torch, name)(values[0]))
    if name == "div":
        return bool((values[0] == 0).any()) or any(map(_is_bad, values))
    return any(map(_is_bad, values)) or (name == "pow" and bool((values[-1] <= 0).any()))


def _mask_above(walk: graph.Walk, number: int) -> int | None:
    for _ in range(8):
        number = walk.consumers.get(number, -1)
        if number < 0:
            return None
        if graph.operation(walk.nodes[number]) in operations.MASKS:
            return number
    return None
