"""For `gradsan fix`: which terms gave each parameter a gradient, in any recorded step."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from gradsan.findings.model import Term
from gradsan.runtime.check import RuntimeCheck, listens
from gradsan.runtime.facts.events import BackwardEnded, BackwardStarted, LiveBackward
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.probe import norm
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.terms import Reach, terms_of
from gradsan.torch_internals import nodes

_MOST_WEIGHED = 32  # Passes for one loss.


class Supplies(RuntimeCheck):
    """A way through the graph may carry nothing, as that through `x + (q - x)` does. `weighing`
    tells, by a pass for each term. That runs the program's hooks, so it needs its own trial."""

    spans_jobs = True

    def __init__(self, evidence: Evidence, weighing: bool) -> None:
        super().__init__(evidence)
        self._weighing = weighing
        self._reached: dict[Term, set[Leaf]] = {}

    @listens
    def started(self, event: BackwardStarted) -> None:
        """Also a pass that is about to fail says what the program meant."""
        self._note(event.backward)

    @listens
    def ended(self, event: BackwardEnded) -> None:
        """By now the leaves within reentrant checkpoints are known."""
        if not self._weighing:
            self._note(event.backward)

    def _note(self, backward: LiveBackward) -> None:
        record = backward.record
        lineage = self.evidence.lineage(record) if record.accumulates else None
        terms = terms_of(lineage, backward) if lineage else []
        weighing = self._weighing and sum(len(term.nodes) for term in terms) <= _MOST_WEIGHED
        for term in terms:
            place, call = (site.location() if site else None for site in (term.site, record.site))
            reached = self._reached.setdefault(Term(term.name, place, call), set())
            new = {x: backward.leaves[x] for x in {*term.reached} - reached if x in backward.leaves}
            reached.update(_pushed(term, backward, new) if weighing and term.nodes else new)

    def terms(self) -> tuple[Term, ...]:
        accounts = self.evidence.accounts.all()
        return tuple(
            replace(term, reaches=tuple(a.name for a in accounts if a.leaf in leaves))
            for term, leaves in self._reached.items()
        )


def _pushed(term: Reach, backward: LiveBackward, leaves: dict[Leaf, Tensor]) -> Iterator[Leaf]:
    for number in term.nodes:
        if leaves and (node := backward.walk.nodes.get(number)):
            try:
                gradients = nodes.gradients_through(node, list(leaves.values()))
            except RuntimeError:  # A reentrant checkpoint refuses. The graph's word has to do.
                yield from leaves
            else:
                yield from (
                    x for x, given in zip(leaves, gradients, strict=True) if norm(given) > 0
                )
