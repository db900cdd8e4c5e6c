"""Crashes that come of a missing gradient or graph: which tensor lacked it."""

import ast
from dataclasses import dataclass

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.facts import numbering
from gradsan.runtime.facts.records import GRAD, Leaf, Op
from gradsan.runtime.queries.crash import Crash
from gradsan.source import flow, places, syntax


@dataclass
class Subject:
    """A tensor whose `.grad` was None."""

    name: str
    made: Op | None
    leaf: Leaf | None
    requires_grad: bool
    allowed_unused: bool = False

    @property
    def has_history(self) -> bool:
        return self.requires_grad and self.leaf is None and not self.allowed_unused


def subject(crash: Crash) -> Subject | None:
    """For an error about None, the tensor whose `.grad` gave that None, if one did."""
    if not isinstance(crash.error, (TypeError, AttributeError)) or not crash.says("None"):
        return None
    log, read = crash.evidence.log, crash.evidence.missing_gradient
    recent = read and read.generation == log.generation
    if read and read.site and recent and flow.reaches(read.site, crash.site):
        name = places.subject_name(read.site.place)
        made = log.op(read.inputs[0])
        if read.name == GRAD:
            name = places.result_name(made.site.place) if made and made.site else "the input"
        return Subject(
            name, made, read.leaves[0] if read.leaves else None, read.grad_in, read.name == GRAD
        )
    for node in ast.walk(crash.site.place.node or ast.AST()):  # The recorder may have slept.
        tensor = (
            crash.value(node.value)
            if isinstance(node, ast.Attribute) and node.attr == "grad"
            else None
        )
        if isinstance(node, ast.Attribute) and isinstance(tensor, Tensor):
            history = internals.has_history(tensor)
            if (history and not tensor.retains_grad) or tensor.grad is None:
                leaf = None if history else log.known_leaf(tensor)
                return Subject(
                    syntax.spelled(node.value), log.maker(tensor), leaf, tensor.requires_grad
                )
    return None


def graphless_root(crash: Crash) -> Op | None:
    """For backward from a tensor with no graph, the operation that made that tensor."""
    if crash.says("does not require grad and does not have a grad_fn"):
        root = next((root for root in crash.roots if not root.requires_grad), None)
        return None if root is None else crash.evidence.log.producer(root)
    return None


def unreached_inputs(crash: Crash) -> list[Tensor]:
    """For `autograd.grad`, the tensors that it was asked about and that the graph lacks."""
    if not crash.says("not have been used in the graph"):
        return []
    walk = crash.walk

    def is_reached(tensor: Tensor) -> bool:
        node = tensor.grad_fn  # The engine has read it already.
        return (
            id(tensor) in walk.leaves if node is None else numbering.number_of(node) in walk.nodes
        )

    return [tensor for tensor in crash.wanted if not is_reached(tensor)]
