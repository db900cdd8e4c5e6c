"""A tensor is made on the host and copied to the device in every pass."""

import ast

from gradsan.semantics import operations as ops
from gradsan.static.flow.facts import Facts, repeats
from gradsan.static.flow.values import Moment
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for node in facts.nodes:
        if node.op not in ("to", "copy_to") or node.device == "cpu" or not repeats(node.when):
            continue
        made = node.inputs[0]
        if (
            made.op in ops.FACTORIES
            and made.device == "cpu"
            and made.when.context.laps == node.when.context.laps
            and not _is_first_use(node.when)
        ):
            report.add(
                "note",
                "this tensor is made on the host and copied to the device in every pass",
                (made.when, "made on the host"),
                (node.when, "copied here"),
                help="pass `device=` where it is made, or make it once before the loop",
                seen=node.when,
            )


def _is_first_use(when: Moment) -> bool:
    """Under `if not hasattr(...)`, a value is made once and kept."""
    parts = (part for arm in when.context.arms[-1:] for part in ast.walk(arm.test))
    return any(getattr(part, "id", "") == "hasattr" for part in parts)
