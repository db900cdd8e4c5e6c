"""The last recorded loss of each backward call, for the table of terms and for `why`."""

from collections.abc import Iterable
from dataclasses import dataclass

from gradsan.findings.model import Term
from gradsan.runtime.check import RuntimeCheck, listens
from gradsan.runtime.facts.accounts import ParameterAccount
from gradsan.runtime.facts.events import BackwardEnded
from gradsan.runtime.facts.records import BackwardRecord, Leaf
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.lineage import Lineage
from gradsan.runtime.queries.terms import Reach
from gradsan.source.sites import Site

_MOST_LOSSES = 8
_MOST_TERMS = 32


@dataclass
class Loss:
    record: BackwardRecord
    lineage: Lineage
    leaves: set[Leaf]  # Those in its graph.
    terms: list[Reach]


class Paths(RuntimeCheck):
    spans_jobs = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self.losses: dict[Site | None, Loss] = {}  # The oldest first.

    @listens
    def ended(self, event: BackwardEnded) -> None:
        backward = event.backward
        record = backward.record
        lineage = self.evidence.lineage(record)
        # One whose forward was partly slept through is better only than none.
        if lineage and (record.whole or record.site not in self.losses):
            self.losses.pop(record.site, None)
            terms = self.evidence.terms(backward)
            self.losses[record.site] = Loss(record, lineage, set(backward.leaves), terms)
            if len(self.losses) > _MOST_LOSSES:
                del self.losses[next(iter(self.losses))]

    def terms(self) -> tuple[Term, ...]:
        accounts: dict[Leaf | None, ParameterAccount] = {
            account.leaf: account for account in self.evidence.accounts.all()
        }

        def names(leaves: Iterable[Leaf]) -> tuple[str, ...]:
            wanted = set(leaves)
            return tuple(account.name for leaf, account in accounts.items() if leaf in wanted)

        terms = (
            Term(
                term.name,
                term.site.location() if term.site else None,
                site.location() if site else None,
                names(term.reached),
                names(term.cut),
            )
            for site, loss in sorted(self.losses.items(), key=lambda item: item[1].record.index)
            for term in loss.terms[:_MOST_TERMS]
        )
        return tuple(term for term in terms if term.reaches or term.cut)
