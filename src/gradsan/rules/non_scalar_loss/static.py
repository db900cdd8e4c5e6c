"""Backward starts from a tensor of several elements, with no gradient given for it."""

from gradsan.rules.non_scalar_loss import REDUCE
from gradsan.static.flow.facts import Facts
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for backward in facts.backwards:
        for root in backward.roots:
            if root.wide and root.grad is not False and not backward.seeded:
                report.add(
                    "error",
                    f"`{report.name(root)}` has several elements, and backward needs a single one",
                    (root.when, "not reduced to a scalar"),
                    (backward.when, "this raises"),
                    help=REDUCE,
                    seen=backward.when,
                )
