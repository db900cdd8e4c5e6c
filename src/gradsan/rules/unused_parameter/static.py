"""A parameter of a DistributedDataParallel model that no backward reaches."""

from gradsan.static.flow.facts import Facts
from gradsan.static.flow.modules import parameters
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for wrap in facts.module_events("distributed"):
        weights = parameters(wrap.module)
        backwards = [b for b in facts.backwards if any(w in b.leaves for w in weights)]
        reached = {node.leaf for node in facts.needed}
        idle = [w for w in weights if w.node.grad and w not in reached and not w.escaped]
        if len(backwards) > 1 and idle and not facts.cut_short:
            name = report.name(idle[0])
            report.add(
                "error",
                f"DDP waits for a gradient of `{name}`, which the loss does not depend on",
                (idle[0].node.when, "never used for the loss"),
                (wrap.when, "expects a gradient for every parameter"),
                help="remove or freeze it, or pass `find_unused_parameters=True`",
                seen=backwards[0].when,
                names=[report.name(weight) for weight in idle],
            )
