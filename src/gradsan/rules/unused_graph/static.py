"""A model is run in a loop with autograd on, and no backward follows."""

from gradsan.static.flow.facts import Facts, repeats
from gradsan.static.flow.values import Node, ancestry, certain_inputs
from gradsan.static.reporter import Reporter, outside_forward


def check(facts: Facts, report: Reporter) -> None:
    if not facts.whole or "backward" in facts.unseen:
        return
    calls = [c for c in facts.module_events("called") if outside_forward(c.when) is c.when]
    used = {call.when.at for call in calls if _is_used(facts, call.nodes, call.when.time)}
    for call in calls:
        recorded = any(node.grad for node in call.nodes)
        if recorded and call.when.at not in used and repeats(call.when) and call.module.name:
            report.add(
                "note",
                f"`{report.name(call.module)}` builds a graph that no backward uses",
                (call.when, "autograd records this call"),
                help="run it inside `with torch.no_grad():`",
                seen=call.when,
                subjects=call.nodes,
            )


def _is_used(facts: Facts, outputs: tuple[Node, ...], start: int) -> bool:
    made = ancestry(outputs, lambda node: certain_inputs(node) if node.when.time > start else ())
    return any(node in facts.needed for node in made if node.when.time > start)
