"""A write in place to a leaf that requires grad, while autograd is recording."""

from gradsan.semantics import operations as ops
from gradsan.static.flow.facts import Facts, Write
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for write in facts.writes:
        leaf = write.base_before
        if write.mode.enabled and leaf.leaf and leaf.grad:
            _report(facts, report, write)


def _report(facts: Facts, report: Reporter, write: Write) -> None:
    leaf = write.base_before
    name = report.name(leaf)
    is_update = any(step.when.statement is write.when.statement for step in facts.steps)
    is_trained = (
        leaf.leaf in facts.optimized or leaf.leaf in facts.attended or leaf.op == "Parameter"
    )
    if not is_trained and not is_update and any(source.grad for source in write.operands):
        report.add(
            "error",
            f"`{name}` is a buffer for results, but it is made a leaf that requires grad",
            (leaf.when, "a leaf cannot be written to"),
            (write.when, "this write raises"),
            help="drop `requires_grad`: the values written into it bring their own history",
            seen=write.when,
            fix=report.without_keyword(leaf.when.at, "requires_grad")
            if leaf.op in ops.FACTORIES
            else None,
        )
        return
    built = write.layer.made if write.layer else None
    report.add(
        "error",
        f"`{name}` is a leaf that requires grad, so it cannot be changed in place here",
        (built, "this layer writes in place") if built else (write.when, "this write raises"),
        (write.when, "called here") if built else None,
        (leaf.when, "made a leaf here"),
        help="turn `inplace` off"
        if built
        else (
            "to set its value, write inside `with torch.no_grad():`; if a gradient is to flow "
            "through what is written, write to a `.clone()`"
        ),
        seen=write.when,
        fix=report.without_keyword(built.at, "inplace") if built else None,
    )
