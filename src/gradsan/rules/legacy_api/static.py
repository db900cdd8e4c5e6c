"""Spellings from before torch 0.4."""

import ast

from gradsan.findings.model import Fix
from gradsan.semantics import operations as ops
from gradsan.static.flow.facts import Facts, Touch, Write
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for use in facts.legacy:
        if use.how == "volatile":
            report.add(
                "note",
                "`volatile` is ignored today, so this no longer turns autograd off",
                (use.when, "has no effect"),
                help="use `with torch.no_grad():`",
                seen=use.when,
                fix=report.without_keyword(use.when.at, "volatile", safe=True),
            )
        else:
            report.add(
                "note",
                "`Variable` is no longer needed, and it drops the history of what it wraps",
                (use.when, "every tensor is a variable today"),
                help="use the tensor itself, with `.requires_grad_()` or `.detach()` where needed",
                seen=use.when,
                fix=_unwrap(report, use),
            )
    for write in facts.writes:
        if write.op in ops.UPDATES and write.tensor.untracked and _names_data(write):
            report.add(
                "note",
                "an update through `.data` hides from autograd's check for overwritten values",
                (write.when, "autograd does not see this write"),
                help="update the tensor itself inside `with torch.no_grad():`",
                seen=write.when,
            )


def _names_data(write: Write) -> bool:
    at = write.when.at
    target = (
        at.target
        if isinstance(at, ast.AugAssign)
        else getattr(getattr(at, "func", None), "value", None)
    )
    return (
        isinstance(target, ast.Attribute)
        and target.attr == "data"
        and getattr(target.value, "attr", "") != "grad"
    )


def _unwrap(report: Reporter, use: Touch) -> Fix | None:
    """Safe around a tensor that is made on the spot. Any other may have a history to drop."""
    call = use.when.at
    if not isinstance(call, ast.Call) or len(call.args) != 1 or call.keywords:
        return None
    inner = call.args[0]
    if call.lineno != call.end_lineno or not isinstance(
        inner, ast.Name | ast.Call | ast.Attribute | ast.Subscript
    ):
        return None
    fresh = use.node.when.at is inner and use.node.op in (*ops.FACTORIES, "tensor", "from_numpy")
    safe = fresh and use.node.grad is False and "requires_grad" not in use.node.constants
    if use.node.grad:
        return None
    return report.replace("remove `Variable`", call, report.segment(inner), safe)
