"""The tensor to be trained is no leaf, or is no longer the one in use."""

from gradsan.static.flow.facts import Facts, Touch, after, between, together
from gradsan.static.flow.values import Moment, Node, ancestry, certain_inputs
from gradsan.static.queries.stand_ins import (
    is_rebound_update,
    rebound_updates,
    report_bystanders,
    report_late_attributes,
)
from gradsan.static.reporter import Reporter

_KEEP_A_LEAF = (
    "convert or compute first and set `requires_grad` last, so that the result is the leaf"
)


def check(facts: Facts, report: Reporter) -> None:
    for optimizer in facts.optimizers:
        for tensor, node in optimizer.given:
            if tensor not in facts.observed:
                _report_derived(report, node, optimizer.when, "an optimizer takes only leaves")
    for read in facts.used_gradients:
        _check_read(facts, report, read)
    for node, _ in rebound_updates(facts):
        _check_untrained(facts, report, node)
    report_bystanders(facts, report, parameters=False)
    report_late_attributes(facts, report, tensors=True)
    _check_attributes(facts, report)


def _check_read(facts: Facts, report: Reporter, read: Touch) -> None:
    node = read.node
    if (node.leaf and not node.cut) or read.tensor.escaped:
        return
    if any(
        read.tensor in b.wanted for b in between(facts.backwards, node.when.time, read.when.time)
    ):
        return
    if any(c.owner is read.tensor for c in between(facts.clears, node.when.time, read.when.time)):
        return  # Its `.grad` may have been assigned.
    if (node.has_history or node.cut == "no_grad") and is_rebound_update(facts, node):
        _report_rebound(report, node, read.when, "so its `.grad` is None here")
    elif node.has_history:
        _report_derived(report, node, read.when, "only leaves get a `.grad`, so this is None")


def _check_untrained(facts: Facts, report: Reporter, node: Node) -> None:
    for backward in after(facts.backwards, node.when):
        if node in backward.sources and all(root.grad is False for root in backward.roots):
            _report_rebound(report, node, backward.when, "so this backward raises")
            return


def _report_rebound(report: Reporter, node: Node, seen: Moment, effect: str) -> None:
    name = report.text(node.bindings[0].target)
    report.add(
        "error",
        f"this update makes `{name}` a new tensor, which is not the leaf being trained",
        (node.when.statement, "rebinds the name"),
        (seen, effect),
        help=f"update in place: `{name} -= ...` inside `with torch.no_grad():`, "
        f"then `{name}.grad = None`",
        seen=seen,
    )


def _report_derived(report: Reporter, node: Node, seen: Moment, effect: str) -> None:
    perhaps = node.op == "to" and node.grad is True and bool(node.maybe)
    if (node.has_history or perhaps) and together(node.when, seen):
        name = report.name(node)
        report.add(
            "note" if perhaps else "error",
            f"`{name}` is no leaf wherever this conversion makes a copy"
            if perhaps
            else f"`{name}` is computed from a leaf, and is no leaf itself",
            (node.when, "returns a new tensor, with a history"),
            (seen, effect),
            help=_KEEP_A_LEAF,
            seen=seen,
        )


def _check_attributes(facts: Facts, report: Reporter) -> None:
    """`self.weight = nn.Parameter(...).double()` registers nothing."""
    for attribute in facts.attributes:
        node = attribute.node
        if (
            node is None
            or not node.grad
            or node.leaf
            or attribute.when.context.function != "__init__"
        ):
            continue
        for source in ancestry([node], certain_inputs):
            leaf = source.leaf
            # One that has a name or a layer of its own may be registered through that.
            loose = leaf and leaf.parameter and not leaf.owner and not leaf.name
            if leaf and loose and source.when.statement is node.when.statement:
                name = f"self.{attribute.name}"
                report.add(
                    "warning" if node.has_history else "note",
                    f"`{name}` is a copy of a parameter, so the module does not train or save it"
                    + ("" if node.has_history else " wherever this conversion makes one"),
                    (node.when, "returns a plain tensor, not the parameter"),
                    (attribute.when, "so this registers nothing"),
                    help="convert or compute inside `nn.Parameter(...)`",
                    seen=attribute.when,
                )
