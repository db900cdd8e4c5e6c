"""A loss is computed in a training step, and backward is called on something else."""

from gradsan.semantics import operations as ops
from gradsan.static.flow.facts import Facts
from gradsan.static.flow.values import Node
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    roots = {root for backward in facts.backwards for root in backward.roots}
    losses = [
        node
        for node in facts.nodes
        if node.grad and (node.op in ops.LOSSES or _extends_a_loss(facts, node, roots))
    ]
    if not losses or not facts.backwards or facts.cut_short:
        return
    used = {node.when.at for node in losses if node in facts.needed}
    steps = {b.when.context.laps: b for b in facts.backwards if b.when.context.laps}
    for node in losses:
        backward = steps.get(node.when.context.laps)
        if node.when.at in used or not backward or backward.when.time < node.when.time:
            continue
        # Most often the sum was made, and the wrong name went on to backward.
        last = node
        while users := [u for u in facts.users.get(last, ()) if u.grad and u.op in ("add", "mul")]:
            last = users[0]
        report.add(
            "note",
            f"`{report.name(last)}` is computed with a graph, but backward never reaches it",
            (last.when, "trains nothing"),
            (backward.when, "starts from another loss"),
            help="add it to the loss, or compute it under `torch.no_grad()` if it is only logged",
            seen=backward.when,
            subjects=[node, last],
        )


def _extends_a_loss(facts: Facts, node: Node, roots: set[Node]) -> bool:
    """Whether `node` adds a further term to what backward starts from."""
    terms = node.inputs if node.op == "add" else ()
    fresh = (t for t in terms if t.when.context.laps == node.when.context.laps)
    return not roots.isdisjoint(terms) and any(t.grad and t not in facts.needed for t in fresh)
