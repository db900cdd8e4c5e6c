"""One spell of bad gradients or weights: what is known of it, and the finding that tells it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gradsan.findings.model import Finding
from gradsan.findings.words import counted, listed
from gradsan.rules.nan_grad.runtime import naming, suspects
from gradsan.rules.nan_grad.runtime.blame import Blame
from gradsan.runtime.facts.accounts import ParameterAccount
from gradsan.runtime.facts.records import BackwardRecord, Leaf
from gradsan.runtime.queries.evidence import Evidence, at, doubts
from gradsan.source.sites import Site

_CLIPPING = "clipping gradients does not remove a NaN"


def is_spoilt(account: ParameterAccount) -> bool:
    """Not if it has held -inf from the start, or has been restored since."""
    finite = account.finite_until
    return account.spoilt and finite is not None and finite < account.evidence.step


@dataclass(eq=False)
class Story:
    first: int  # The step in which it was first seen,
    last: int  # and last.
    site: Site | None  # Of the backward.
    sound: list[BackwardRecord]  # The last passes that were seen to be well.
    leaves: set[Leaf] = field(default_factory=set)  # Their gradients or their values are bad.
    weights: set[Leaf] = field(default_factory=set)  # Those of them whose values are,
    accounts: dict[ParameterAccount, None] = field(default_factory=dict)  # and their accounts.
    spoilt: int | None = None  # The step by whose end the weights were bad.
    blame: Blame | None = None
    finding: Finding | None = None  # It tells of the blame.
    within: set[Site | None] | None = None  # With no blame, the sites that it is known to lie in.
    recorded: bool = False  # Its first backward was.
    accumulated: bool = False  # Some bad gradient of it went into a `.grad`.
    stalled: int = 0  # Passes in a row that made a bad gradient, with no update between them.
    updates: int = -1  # How many its leaves had had at the last of those.

    def accuse(self, evidence: Evidence, blame: Blame, names: tuple[str, ...], step: int) -> None:
        if site := blame.site or blame.op.site:
            what = listed(names) if self.spoilt else f"the gradient of {listed(names)}"
            spread = None if self.spoilt else at(self.site, "spreads it", "backward", step)
            self.blame = blame
            self.finding = evidence.finding(
                "error",
                f"{naming.culprit(blame.op, blame.kind)} makes {what} NaN or infinite",
                site,
                blame.label,
                related=[*blame.related, spread],
                kind=blame.kind,
                names=names,
                figures=blame.figures,
                help=blame.advice,
                notes=(*(_CLIPPING,) * (not self.spoilt), *doubts(blame.op)),
                step=step,
            )

    def told(self, evidence: Evidence, skips: int = 0) -> Finding | None:
        """`skips` is how many steps in a row have been left out for it."""
        skipped = f"the last {counted(skips, 'step')} had bad gradients and changed no weight"
        if self.finding and skips:
            message = f"{self.finding.message}, and every step is skipped"
            return replace(self.finding, message=message, notes=(skipped, *self.finding.notes))
        if self.finding:
            return self.finding
        spoilt = (
            a
            for a in evidence.accounts.all()
            if (a in self.accounts if self.accounts else a.leaf in self.leaves)
        )
        names = tuple(account.name for account in spoilt) or evidence.names(self.leaves)
        if self.spoilt is None:
            message = f"the gradient of {listed(names)} is NaN or infinite in step {self.last}"
            notes = (*(skipped,) * bool(skips), suspects.next_move(evidence, self.last, self.last))
        else:
            message = f"{listed(names)} went NaN or infinite by step {self.spoilt}"
            notes = self._ruled_out(evidence, self.spoilt)
        passes = self.sound or list(evidence.log.recorded_passes)[-1:]
        finding = suspects.guess(evidence, message, passes, self.within, notes, self.site)
        return finding and replace(finding, names=names)

    def _ruled_out(self, evidence: Evidence, spoilt: int) -> tuple[str, ...]:
        well = [record.step for record in self.sound[-1:]]
        finite = [a.finite_until for a in self.accounts if a.finite_until is not None]
        known = []
        if finite and (until := min(finite)) > 0:
            known.append(f"the weights were still finite after step {until}")
        if well:
            known.append(f"the gradients were finite in step {well[0]}, the last recorded before")
        first = self.first if self.recorded else min(max(min(finite, default=0), *well, 1), spoilt)
        cleared = (f"it was not so from the start: {', and '.join(known)}",) * bool(known)
        return (*cleared, suspects.next_move(evidence, first, spoilt))
