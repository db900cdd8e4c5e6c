"""A tensor with a history is given to NumPy or to `deepcopy`."""

import ast

from gradsan.static.flow.facts import Facts, together
from gradsan.static.flow.values import Scope
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for export in facts.exports:
        node = export.node
        if not node.grad or not together(node.when, export.when):
            continue
        kept = next((b for b in node.bindings if not isinstance(b.holder, Scope)), None)
        if export.how == "deepcopy":
            name = report.text(kept.target) if kept else report.name(node)
            report.add(
                "error",
                f"`{name}` has a history, so `deepcopy` cannot copy it",
                (kept.target, "kept with its history") if kept else (export.when, "this raises"),
                (export.when, "this copy raises") if kept else (node.when, "computed here"),
                help=f"detach `{name}`",
                seen=export.when,
            )
            continue
        callee = getattr(export.when.at, "func", None)
        direct = isinstance(callee, ast.Attribute) and callee.attr == "numpy"
        report.add(
            "error",
            f"`{report.name(node)}` requires grad, so NumPy cannot take it",
            (export.when, "this raises"),
            (node.when, "has required grad since here"),
            help="call `.detach()` first if no gradient is needed; otherwise use torch's functions",
            seen=export.when,
            fix=report.append_call(callee.value, "detach") if callee and direct else None,
        )
