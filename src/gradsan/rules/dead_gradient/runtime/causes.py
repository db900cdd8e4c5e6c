"""Why a node that is given a gradient passes on only zeros."""

from __future__ import annotations

from dataclasses import dataclass, field

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.words import listed
from gradsan.rules.dead_gradient.runtime.tracing import Trace, is_zero
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import Leaf, Op
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.dataflow import written_at
from gradsan.runtime.queries.evidence import Evidence
from gradsan.semantics import operations
from gradsan.source.sites import Site
from gradsan.torch_internals import Node

_ONE_AT_ZERO = "start at most one of two layers in series at zero"


@dataclass(frozen=True)
class Cause:
    kind: str
    site: Site | None
    label: str
    advice: str = ""
    is_mistake: bool = False  # No correct program does this for good.
    shows: Site | None = None  # Where the gradient ends, if that is elsewhere.
    leaves: tuple[Leaf, ...] = field(default=(), compare=False)  # Others that it concerns.
    other_axis: int = 0  # The only one with several elements, beside the first.


def cause_of(evidence: Evidence, backward: LiveBackward, trace: Trace, leaf: Leaf) -> Cause | None:
    """None where the zero is meant, or means nothing."""
    number = trace.killer(leaf)
    node = None if number is None else backward.walk.nodes[number]
    op = None if number is None else evidence.op_of(number, node)
    if number is None or op is None or graph.operation(node) == "compiled_function":
        return Cause("untraced", None, "made here")
    does, name = graph.does(node), graph.operation(node)
    multiplies = does not in operations.SUMS | operations.MOVES
    if multiplies and (factor := _zero_factor(evidence, backward, op, leaf)):
        return _behind_zeros(evidence, op, *factor)
    if does in operations.PRODUCTS and trace.starves_both(number):
        label = "both factors are zero, so each blocks the other's gradient"
        return Cause("zero-weights", op.site, label, _ONE_AT_ZERO, True)
    if internals.normalised_size(node) == 1:
        label = f"`{name.removeprefix('native_')}` over one element gives a constant"
        advice = "check its `dim`, and the shape of its input; for one output, use `sigmoid`"
        others = [axis for axis, size in enumerate(op.shape) if axis and size > 1]
        other = others[0] if len(others) == 1 else 0
        return Cause("one-element", written_at(op), label, advice, True, other_axis=other)
    if does in operations.SATURATES:
        label = f"`{name}` is flat at every value that it is given"
        advice = "start its input within the range where it has a slope, or lower the learning rate"
        # Next to the loss it may be a margin that is met, or a floor under a term; and a small
        # network may well lose one branch of several.
        certain = trace.is_bottleneck(number) or leaf in op.leaves
        certain = certain or _is_flat_by_design(evidence, backward, node, op)
        return Cause("saturated", op.site, label, advice, certain)
    if leaf in op.leaves:  # A bias may cancel, as before BatchNorm or in a difference of scores.
        label, advice = "the input of this layer is all zero", "check what the layer is given"
        is_factor = len(leaf.shape) > 1 and does not in operations.MASKS | operations.MOVES
        return Cause("zero-input", op.site, label, advice) if is_factor else None
    if does in operations.MASKS | operations.LOOKUPS | operations.WITH_INDICES | operations.MOVES:
        return None  # The data choose, as among experts.
    if does == "mul":
        return Cause("times-zero", op.site, "multiplies it by zero", "check that factor")
    return Cause("untraced", op.site, f"`{name}` passes on only zeros")


def _is_flat_by_design(evidence: Evidence, backward: LiveBackward, node: Node, op: Op) -> bool:
    """A clamp's bounds leave it no range, or a layer that starts at zero comes just before."""
    low, high = (internals.saved_number(node, bound) for bound in ("min", "max"))
    if low is not None and high is not None and low >= high:
        return True
    weights = (
        backward.leaves.get(x) for maker in evidence.log.inputs(op) for x in maker.leaves[:1]
    )
    return any(weight is not None and is_zero(weight) for weight in weights)


def _zero_factor(
    evidence: Evidence, backward: LiveBackward, op: Op, leaf: Leaf
) -> tuple[Leaf, Tensor] | None:
    """The weight that this operation multiplies by, if it is all zero. It comes before a bias."""
    other = next((x for x in op.leaves if x is not leaf), None)
    if other is None or not (other is op.leaves[0] or op.does in ("mul", "matmul", "mm")):
        return None
    tensor = backward.leaves.get(other)
    if tensor is None and not other.trainable:
        found = (h.value for h in holders.tensors(evidence.search()) if id(h.value) == other.key)
        tensor = next(found, None)
    return (other, tensor) if tensor is not None and is_zero(tensor) else None


def _behind_zeros(evidence: Evidence, op: Op, factor: Leaf, tensor: Tensor) -> Cause | None:
    name = listed(evidence.names([factor]))
    if not tensor.requires_grad:
        site, label = factor.frozen or factor.site, f"leaves {name} frozen at zero"
        advice = "let that one train too, or freeze what lies behind it"
    elif is_zero(tensor.grad):
        site, label = factor.filled or factor.site, f"makes {name} all zero"
        advice = _ONE_AT_ZERO
    elif factor.optimizer or factor.updates:
        return None  # A gate that is free to open.
    else:
        peers = (x.optimizer for x in evidence.log.recorded_passes[-1].leaves if x.optimizer)
        site = next((peer.site for peer in peers), factor.site)
        label, advice = (
            f"{name} starts at zero, and no optimizer has it",
            "give it to the optimizer",
        )
    return Cause("zero-weights", site, label, advice, True, op.site, (factor,))
