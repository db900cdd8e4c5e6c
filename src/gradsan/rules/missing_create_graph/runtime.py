"""Gradients that shape a later loss, taken without `create_graph`."""

from gradsan.runtime.check import RuntimeCheck
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import GRAD
from gradsan.runtime.queries.evidence import at
from gradsan.semantics import operations

RULE = "missing-create-graph"
_STOPS = operations.FLAT | operations.DETACHES | operations.ESCAPES


class MissingCreateGraph(RuntimeCheck):
    name = RULE

    def after_pass(self, backward: LiveBackward) -> None:
        lineage = backward.lineage
        if lineage is None or not backward.record.accumulates:
            return
        steps = [
            op
            for op in lineage.parents
            if op.does in operations.SUMS and op.gradient and op.reached
        ]
        for step in steps[:20]:
            # `w - lr * g`: at most a few scalings lie between the gradient and the sum.
            near = lineage.parents[step]
            for _ in range(2):
                near = near + [
                    p
                    for op in near
                    if not op.grad_out and op.does not in _STOPS
                    for p in lineage.parents.get(op, ())
                ]
            taken = next((op for op in near if op.name == GRAD and not op.grad_out), None)
            if taken and taken.site and self.confirmed(taken.site):
                self.evidence.results.add(
                    self.evidence.finding(
                        RULE,
                        "note",
                        "the loss depends on these gradients, but treats them as constants",
                        taken.site,
                        "taken without `create_graph`",
                        related=[
                            at(step.site, "steps along them", "used"),
                            at(
                                backward.record.site, "differentiates through that step", "backward"
                            ),
                        ],
                        kind="first-order",
                        help=(
                            "pass `create_graph=True`, unless a first-order method is what you "
                            "want",
                        ),
                    )
                )
