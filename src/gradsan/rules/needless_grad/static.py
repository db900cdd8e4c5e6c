"""A constant, the data or a fixed model gets a gradient that nothing reads."""

from gradsan.static.flow import modules
from gradsan.static.flow.facts import Facts, repeats
from gradsan.static.flow.values import Tensor
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    if facts.cut_short or "grad" in facts.unseen or not facts.steps:
        return
    idle: dict[Tensor, None] = {}
    for backward in facts.backwards:
        nodes = backward.possible if backward.accumulates and repeats(backward.when) else ()
        for leaf, node in {n.leaf: n for n in nodes if n.leaf and n.grad}.items():
            if leaf in idle or leaf.escaped or leaf in facts.optimized or leaf in facts.attended:
                continue
            idle[leaf] = None
            if not leaf.parameter and leaf.kind == "tensor":
                name = report.name(node)
                report.add(
                    "note",
                    f"`{name}` gets a gradient that nothing reads",
                    (node.when, "makes it require grad"),
                    (backward.when, "computes that gradient in every pass"),
                    help="drop `requires_grad`, or give it to the optimizer if it should learn",
                    seen=backward.when,
                    fix=report.without_keyword(node.when.at, "requires_grad"),
                    names=[name],
                    subjects=[leaf],
                )
    calls = facts.module_events("called") if facts.whole and idle else []
    for call in {c.when.at: c for c in calls if not c.when.context.model}.values():
        weights = modules.parameters(call.module)
        needed = any(node in facts.needed for node in call.nodes)
        if weights and needed and call.module.name and all(weight in idle for weight in weights):
            name, callee = report.name(call.module), getattr(call.when.at, "func", None)
            if name == "self" and callee:  # It was first named within its own `__init__`.
                name = report.text(callee)
            report.add(
                "note",
                f"`{name}` gets gradients that no optimizer applies",
                (call.when, "its weights require grad"),
                help=f"if it is to stay fixed, call `{name}.requires_grad_(False)`; if it is to "
                "learn, give its weights to the optimizer",
                seen=call.when,
                subjects=weights,
            )
