"""A summand of the loss that is computed from trainable tensors, and gives them no gradient."""

from gradsan.findings.claims import Claim
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.events import BackwardEnded
from gradsan.runtime.queries.dead_terms import DeadTerms
from gradsan.runtime.queries.evidence import Evidence


class CutTerms(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._terms = DeadTerms(evidence)

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        for cut, term in self._terms.of(event.backward):
            if cut.kind != "no-create-graph" and self.confirmed(cut.site):
                yield Claim(self._terms.finding(event.backward, cut, term))
