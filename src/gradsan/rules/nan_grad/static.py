"""Expressions whose value is finite where their gradient is not."""

import math
import operator

from gradsan.semantics import operations as ops
from gradsan.static.flow.facts import Facts
from gradsan.static.flow.values import Node, ancestry
from gradsan.static.reporter import Reporter

_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "pow": math.pow}


def check(facts: Facts, report: Reporter) -> None:
    for node in facts.nodes:
        if not node.grad or not node.inputs:
            continue
        if node.op == "where" and (singular := _guarded(node)):
            report.add(
                "warning"
                if any(node in b.certain for b in facts.reaching.get(node, ()))
                and not singular.op.startswith("log")
                else "note",
                f"`where` hides the bad values of `{report.text(singular.when.at)}`, "
                "but not its gradient there, which is NaN",
                (node.when, "backward still goes through both sides"),
                (singular.when, "computed for every element"),
                help="make the input safe before the branch is computed, with an inner "
                "`torch.where` on the same condition, or with `clamp`",
                seen=node.when,
            )
        source = node.inputs[0]
        is_root = node.op == "sqrt" or (node.op == "pow" and node.constants[1:] == (0.5,))
        if is_root and _has_zero_diagonal(source) and node in facts.reaching:
            report.add(
                "warning",
                "each point's distance to itself is 0, where a square root has no finite slope",
                (node.when, "its gradient is NaN, even if the diagonal is masked afterwards"),
                help="add a margin under the root, `+ 1e-8` in float32; or, for exact distances, "
                "use `torch.cdist`, whose gradient at 0 is 0",
                seen=node.when,
            )
        if node.op in ops.POLES_AT_ONE and source.op == "clamp" and 1 in source.constants:
            report.add(
                "note",
                f"the slope of `{node.op}` is infinite at 1, which this clamp lets through",
                (node.when, "has no finite gradient at the ends"),
                help="clamp just inside the range, in float32: `.clamp(-1 + 1e-6, 1 - 1e-6)`",
                seen=node.when,
            )


def _has_zero_diagonal(node: Node) -> bool:
    """Whether `node` is `((x[:, None] - x[None]) ** 2).sum(-1)`."""
    if node.op != "sum" or len(node.constants) < 2 or node.inputs[0].op not in ("square", "pow"):
        return False
    difference = node.inputs[0].inputs[0]
    if difference.op != "sub" or all(side.op != "unsqueeze" for side in difference.inputs):
        return False
    return len({n.inputs[0] if n.op == "unsqueeze" else n for n in difference.inputs}) == 1


def _guarded(where: Node) -> Node | None:
    """An operation whose input is zero just where the condition changes, and singular there."""
    test = where.inputs[0]
    limits = [c for c in test.constants if isinstance(c, int | float)]
    if test.op != "compare" or len(limits) != 1 or len(test.inputs) != 1:
        return None
    tested = test.inputs[0]
    newer = ancestry(where.inputs[1:], lambda n: n.inputs if n.when.time > tested.when.time else ())
    for node in newer:
        position = 0 if node.op in ops.POLES_AT_ZERO else 1 if node.op == "div" else None
        if node.grad and node is not tested and position is not None:
            operands = node.inputs[position:] if node.when.time > tested.when.time else ()
            if operands and _value(operands[0], tested, limits[0]) == 0:
                return node
    return None


def _value(node: Node, variable: Node, at: float, depth: int = 4) -> float | None:
    """What simple arithmetic on `variable` gives for the value `at`."""
    if node is variable:
        return at
    if not depth or node.op not in _ARITHMETIC or len(node.constants) != 2:
        return None
    sources = iter(n for n in node.inputs if n.op != "number")
    left, right = (
        c if isinstance(c, int | float) else _value(next(sources, node), variable, at, depth - 1)
        for c in node.constants
    )
    try:
        return None if left is None or right is None else _ARITHMETIC[node.op](left, right)
    except (ArithmeticError, ValueError):
        return None
