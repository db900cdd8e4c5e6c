"""The result of `autograd.grad` feeds a later loss, which cannot see through it."""

from gradsan.semantics import operations as ops
from gradsan.static.flow.facts import Facts
from gradsan.static.flow.values import all_inputs, ancestry
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    if all(backward.accumulates for backward in facts.backwards):
        return
    for backward in facts.backwards:
        # A gradient that is then detached, or reduced to its sign, was meant as a constant.
        smooth = ancestry(
            backward.roots, lambda n: () if n.cut or n.op in ops.FLAT else all_inputs(n)
        )
        for node, user in smooth.items() if backward.accumulates else ():
            if node.cut != "autograd.grad":
                continue
            while user and user.grad is False:
                user = smooth[user]
            if user and user.op in ops.SUMS:  # A step, not a weight on a term.
                report.add(
                    "note",
                    "these gradients feed a later loss, which takes them as constants",
                    (node.when, "returns gradients with no history"),
                    (backward.when, "so this leaves out the second-order terms"),
                    help="pass `create_graph=True`, unless a first-order method is meant",
                    seen=backward.when,
                )
