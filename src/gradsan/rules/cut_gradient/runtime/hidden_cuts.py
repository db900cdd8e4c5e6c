"""A term of the loss is computed from a module and gives it no gradient, while another term trains
that module and so hides the cut."""

from __future__ import annotations

from dataclasses import dataclass

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding, Severity
from gradsan.findings.words import listed
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import BackwardEnded, Update
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.queries import cuts
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Cut, Lineage
from gradsan.runtime.queries.terms import Reach
from gradsan.semantics.cuts import DELIBERATE
from gradsan.source.sites import Site

_MOST_TERMS = 64
# No one stops a gradient on purpose in these ways.
_UNMEANT = ("index", "flat", "numpy", "number")


@dataclass
class _Suspect:
    term: Reach
    lineage: Lineage
    backward: Site | None
    behind: list[Leaf]  # Cut off from this term, and reached by another.
    trains: bool = False  # A gradient that this term gives has been applied.


class HiddenCuts(RuntimeCheck):
    """A stop-gradient is meant where the term trains something else, as a critic or a codebook. It
    is a mistake where all the gradient that the term does give is thrown away."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._suspects: dict[Site | None, _Suspect] = {}

    @listens
    def ended(self, event: BackwardEnded) -> None:
        backward = event.backward
        terms, lineage = self.evidence.terms(backward), self.evidence.lineage(backward.record)
        reached = {leaf for term in terms for leaf in term.reached}
        for term in terms:
            behind = [leaf for leaf in term.cut if leaf in reached]
            room = term.op.site in self._suspects or len(self._suspects) < _MOST_TERMS
            if lineage and behind and term.reached and room:
                new = _Suspect(term, lineage, backward.record.site, behind)
                self._suspects.setdefault(term.op.site, new)

    @listens
    def updated(self, event: Update) -> Claims:
        for site, suspect in self._suspects.items():
            fed = (x for x in event.leaves if any(p.site is suspect.backward for p in x.pending))
            applied = set(fed)
            suspect.trains |= not applied.isdisjoint(suspect.term.reached)
            if not applied.isdisjoint(suspect.behind) and self.confirmed(site):
                yield from self._in_series(suspect) if suspect.trains else self._futile(suspect)

    def _cuts(self, suspect: _Suspect) -> list[Cut]:
        found = suspect.lineage.cuts(suspect.term.op)[:32]
        return [cut for cut in found if cut.is_own and set(cut.sources()) & {*suspect.behind}]

    def _futile(self, suspect: _Suspect) -> Claims:
        reached = suspect.term.reached

        def holds() -> bool:
            wasted = (x.wiped if x.optimizer else not x.read for x in reached)
            return not suspect.trains and all(wasted)

        if holds() and (found := self._cuts(suspect)):
            others = listed(self.evidence.names(reached))
            note = f"it gives a gradient only to {others}, and no step applies that"
            finding = self._finding("warning", suspect, found[0], note)
            yield self.never(Claim(finding, covers={*reached}, holds=holds), Sight.UPDATES)

    def _in_series(self, suspect: _Suspect) -> Claims:
        """The term trains the layers after the cut, and was perhaps meant for those before it."""
        found = self._cuts(suspect)
        if found and not any(cut.kind in (*DELIBERATE, "data") for cut in found):
            reached = set(suspect.term.reached).difference(*(cut.sources() for cut in found))
            for cut in found:
                later = (leaf for op in suspect.lineage.below(cut.op) for leaf in op.leaves)
                if cut.kind in _UNMEANT and not reached.isdisjoint(later):
                    note = "another term of the loss trains them, which hides this"
                    # Positions and boxes pass between the stages of a detector in the other ways.
                    flat = all(each.kind == "flat" for each in found)
                    yield Claim(self._finding("warning" if flat else "note", suspect, cut, note))
                    return

    def _finding(self, severity: Severity, suspect: _Suspect, cut: Cut, note: str) -> Finding:
        term, sources = suspect.term, set(cut.sources())
        names = self.evidence.names(leaf for leaf in suspect.behind if leaf in sources)
        message = f"`{term.name}` is computed from {listed(names)}, but gives them no gradient"
        related = [at(term.site, "this term of the loss", "term")]
        return cuts.at_cut(
            self.evidence, severity, message, cut, suspect.lineage, related, names, [note]
        )
