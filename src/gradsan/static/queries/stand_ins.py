"""Tensors that have taken the place of the ones that were being trained."""

import ast
from collections.abc import Iterator

from gradsan.semantics import operations as ops
from gradsan.static.flow import modules
from gradsan.static.flow.facts import (
    Facts,
    Step,
    before,
    between,
    together,
)
from gradsan.static.flow.values import (
    Instance,
    Mapping,
    Node,
    Sequence,
    Tensor,
    Value,
    ancestry,
    contents,
    tensors_in,
)
from gradsan.static.reporter import Reporter


def is_rebound_update(facts: Facts, node: Node) -> bool:
    """Whether `node` is `w - lr * w.grad`, bound to the name that the leaf `w` had."""
    leaf = next((source for source in node.inputs if source.leaf and source.grad), None)
    if leaf is None or leaf.leaf is None or node.op not in ops.SUMS or not node.bindings:
        return False
    near = ancestry([node], lambda n: n.inputs if n.when.statement is node.when.statement else ())
    reads = before(facts.grad_reads, node.when)
    return any(read.tensor is leaf.leaf and read.result in near for read in reads)


def _check_bystander(facts: Facts, report: Reporter, step: Step, parameters: bool) -> None:
    time = step.when.time
    start = next((s.when.time for s in before(facts.steps, step.when) if s.owner is step.owner), 0)
    recent = [b for b in before(facts.backwards, step.when)[::-1] if start < b.when.time]
    held = set(step.leaves)
    if not recent or not step.known or step.owner.escaped or "backward" in facts.unseen:
        return
    if any(t.escaped or t in facts.attended or t in facts.assigned for t in held):
        return
    if any(held & b.possible_leaves for b in recent) or any(
        t.node in facts.handed_over for t in held
    ):
        return
    backward = recent[-1]
    if between(facts.steps, backward.when.time, time) or not together(backward.when, step.when):
        return
    made = next(o.when for o in facts.optimizers if o.instance is step.owner)
    names = {report.name(leaf) for leaf in held}
    feeds = any(node.leaf in held for node in backward.sources)
    feeds = feeds or any(leaf.node in facts.reaching for leaf in held)  # In some other pass.
    for leaf, node in backward.leaves.items():
        replaces = node.when.time > made.time and report.name(leaf) in names
        if is_neglected(facts, leaf) and (replaces or (leaf.parameter and not feeds)):
            if leaf.parameter != parameters:
                return
            outermost = next(
                (m for m in node.when.stack() if m.context.depth <= made.context.depth), node.when
            )
            owner = report.name(step.owner)
            places = [
                (outermost, "these weights are in no optimizer"),
                (made, "is given other weights"),
            ]
            report.add(
                "warning",
                f"`{owner}` does not hold the weights that the loss uses",
                *(places if replaces else places[::-1]),
                (step.when, "so this changes nothing"),
                help=f"build `{owner}` from the weights in use, then change them only in place",
                seen=step.when,
                subjects=[leaf, *held],
            )
            return


def is_neglected(facts: Facts, leaf: Tensor) -> bool:
    """Whether nothing that we saw, or did not see, can update this parameter."""
    return not (leaf.escaped or leaf in facts.optimized or leaf in facts.attended)


def weights_in(value: Value, depth: int = 2) -> list[Tensor]:
    if isinstance(value, Instance) and value.kind == "module":
        return modules.parameters(value)
    if isinstance(value, Sequence | Mapping) and depth:
        return [weight for item in contents(value) for weight in weights_in(item, depth - 1)]
    return [tensor for tensor in tensors_in([value], 0) if tensor.parameter]


def rebound_updates(facts: Facts) -> Iterator[tuple[Node, Node]]:
    """Each `w = w - lr * w.grad`, with the leaf that had the name."""
    for node in facts.nodes if facts.grad_reads else ():
        if is_rebound_update(facts, node):
            name = ast.dump(node.bindings[0].target)
            leaf = next(source for source in node.inputs if source.leaf and source.grad)
            if any(ast.dump(binding.target) == name for binding in leaf.bindings):
                yield node, leaf


def report_late_attributes(facts: Facts, report: Reporter, tensors: bool) -> None:
    """Weights assigned after the optimizer was built: either single tensors, or else layers."""
    if not facts.steps or facts.cut_short:
        return
    reached = {leaf for backward in facts.backwards for leaf in backward.leaves}
    applied = {leaf: step for step in facts.steps for leaf in step.leaves if not step.manual}
    for attribute in (a for a in facts.attributes if isinstance(a.value, Tensor) == tensors):
        new = [w for w in weights_in(attribute.value) if w in reached and is_neglected(facts, w)]
        old = weights_in(attribute.replaced) if attribute.replaced and new else []
        if new and attribute.when.context.model:  # Made on first use.
            old += modules.parameters(attribute.module)
        step = next((applied[weight] for weight in old if weight in applied), None)
        if step and step.when.time > attribute.when.time:
            report.add(
                "warning",
                f"`{report.text(attribute.when.at)}` is assigned after "
                f"`{report.name(step.owner)}` was given the module's weights",
                (attribute.when, "these weights are in no optimizer"),
                (step.when, "so this never trains them"),
                help="if only the values change, `copy_` them in under `torch.no_grad()`; "
                "otherwise build the optimizer afterwards",
                seen=step.when,
            )


def report_bystanders(facts: Facts, report: Reporter, parameters: bool) -> None:
    """An optimizer holds some weights, and the loss uses others: parameters, or plain tensors."""
    for step in facts.steps:
        if not step.manual:
            _check_bystander(facts, report, step, parameters)
