"""Gradients that shape a later loss, taken without `create_graph`."""

from gradsan.findings.claims import Claim
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.events import BackwardEnded, LiveBackward
from gradsan.runtime.facts.records import GRAD
from gradsan.runtime.queries.dead_terms import DeadTerms
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.semantics import operations

_STOPS = operations.FLAT | operations.DETACHES | operations.ESCAPES


class MissingCreateGraph(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._terms = DeadTerms(evidence)

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        backward, lineage = event.backward, self.evidence.lineage(event.backward.record)
        if lineage is None or not backward.record.accumulates:
            return
        if any(op.name == GRAD and not op.grad_out for op in lineage.parents):
            for cut, term in self._terms.of(backward):
                if cut.kind == "no-create-graph" and self.confirmed(cut.site):
                    yield Claim(self._terms.finding(backward, cut, term))
            yield from self._first_order(backward, lineage)

    def _first_order(self, backward: LiveBackward, lineage: Lineage) -> Claims:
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
            if taken and taken.site and self.confirmed((taken.site, "step")):
                yield Claim(
                    self.evidence.finding(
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
