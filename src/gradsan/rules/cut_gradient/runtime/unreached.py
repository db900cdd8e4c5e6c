"""The account shows that an optimizer's parameters get no gradient. This says so even where no
cut is found, with what was ruled out."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding, Severity
from gradsan.findings.words import counted
from gradsan.runtime.check import REPEATS, Claims, RuntimeCheck, listens
from gradsan.runtime.facts.accounts import ParameterAccount
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.events import BackwardEnded, Looked
from gradsan.runtime.facts.records import Leaf, Op, OptimizerRecord
from gradsan.runtime.queries import copies, cuts, outcomes
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Cut, Lineage
from gradsan.runtime.queries.outcomes import Accounts
from gradsan.source.sites import Site

_RULED_OUT = "they require grad and the optimizer has them; no cut was found in your code"
_LATE = (
    "detaches what they compute, before the loss of a later step uses it",
    "to train them, keep their input instead and run them in the step that uses the result, or "
    "give them a loss of their own; if they need not learn, freeze them",
)
_MOST_LOSSES, _MOST_CUTS = 4, 64  # In which such a detach is looked for.


@dataclass(frozen=True)
class _Cause:
    kind: str
    severity: Severity
    site: Site | None
    label: str
    advice: str = ""


def _starves(account: ParameterAccount) -> bool:
    return account.state == "no-gradient"


def _never_fed(account: ParameterAccount) -> bool:
    return _starves(account) and not account.fed and not _is_updated(account)


def _is_updated(account: ParameterAccount) -> bool:
    """The program may update it in another way, as a codebook by moving averages."""
    return bool(account.leaf and account.leaf.updates >= REPEATS)


def _withheld(leaf: Leaf, severity: Severity) -> _Cause:
    """It is in the graph, so what keeps its gradient back is a custom function, or compiled."""
    calls = leaf.ran.calls if leaf.ran else ()
    inside = [depth for depth, call in enumerate(calls) if call.role == "function"]
    if leaf.ran is None or not inside:
        return _Cause("untraced", severity, leaf.site, "made here")
    label = "this function's backward returns None for them"
    advice = "return their gradient from `backward`, in the position that they have in `forward`"
    return _Cause("withheld", severity, leaf.ran.above(inside[-1] + 1), label, advice)


class Unreached(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._told: set[ParameterAccount] = set()
        # Remembered, since one that is given a new `.data` during sleep starts as a new leaf.
        self._updated: set[ParameterAccount] = set()
        self._above: set[Leaf] = set()  # Some loss was computed from these.
        self._constant: Site | None = None  # Made the only leaves of the last loss, in its step.
        self._copies: tuple[int, dict[Leaf, Op]] = 0, {}  # As of that tick.
        self._late: dict[Op, dict[Leaf, Cut]] = {}  # By loss, for one look.

    @listens
    def ended(self, event: BackwardEnded) -> None:
        backward = event.backward
        if lineage := self.evidence.lineage(backward.record):
            self._above.update(x for op in lineage.parents for x in op.leaves if x.optimizer)
            fresh = all(x.passes == 1 and x.own and not x.parameter for x in backward.leaves)
            alone = fresh and not any(leaf.optimizer for leaf in backward.leaves)
            self._constant = next((leaf.site for leaf in backward.leaves if alone), None)

    @listens
    def looked(self, event: Looked) -> Claims:
        for optimizer, held in outcomes.by_optimizer(event.accounts).items():
            # A compiled step is not counted, but what it trains shows.
            looks = (a.looks for a in held if a.state == "trained")
            if max([optimizer.steps, *looks]) >= outcomes.ENOUGH_LOOKS:
                yield from self._judge(optimizer, held)
        self._late.clear()

    def _judge(self, optimizer: OptimizerRecord, held: Accounts) -> Iterator[Claim]:
        futile = all(map(_starves, held)) and outcomes.nothing_trains(self.evidence)
        ails = _starves if futile else _never_fed
        groups: dict[tuple[str, Severity], list[ParameterAccount]] = {}
        for account in held:
            if _is_updated(account):
                self._updated.add(account)
            if (
                ails(account)
                and account not in self._told
                and (futile or account not in self._updated)
            ):
                self._told.add(account)
                cause = self._cause(account, futile)
                groups.setdefault((cause.kind, cause.severity), []).append(account)
        for accounts in groups.values():
            cause = self._cause(accounts[0], futile)
            if site := cause.site or optimizer.site:
                describe = partial(self._finding, cause, site, optimizer)
                claim = outcomes.suspicion(accounts, ails, describe, fallback=True)
                # The graph that an idle layer builds is no waste of its own.
                runs = {account.leaf.ran for account in accounts if account.leaf}
                yield replace(
                    claim, subjects={*claim.subjects, optimizer}, covers={*claim.covers, *runs}
                )

    def _cause(self, account: ParameterAccount, futile: bool) -> _Cause:
        """A model may have parts that this task does not use, so those get only a note."""
        leaf, coverage = account.leaf, self.evidence.coverage
        severity: Severity = "warning" if futile else "note"
        if futile and self._constant:
            label = "starts a new graph, in which no parameter has a part"
            advice = "compute the loss from the model's output, with torch's functions"
            return _Cause("constant", severity, self._constant, label, advice)
        if leaf and leaf.last_pass and not account.fed:
            return _withheld(leaf, "warning" if futile or not leaf.copied else "note")
        if leaf and not account.fed and (copy := self._copy_of(leaf)):
            return _Cause("copied", severity, copy.site, *cuts.COPIED)
        hidden = any(map(coverage.has_met, (Gap.COMPILED, Gap.SHARDED, Gap.THREADS)))
        if leaf is None or leaf in self._above or account.fed or (hidden and not leaf.ran):
            return _Cause("untraced", severity, account.site, "made here")
        if leaf.ran is None:
            advice = "use them in the forward; or, if they are not needed, freeze or remove them"
            return _Cause("idle", severity, account.site, "no recorded forward uses them", advice)
        if cut := self._late_cut(leaf):
            return _Cause("idle", severity, cut.site, *_LATE)
        place = leaf.ran.place
        if isinstance(place.statement, ast.Expr) and place.statement.value is place.node:
            label = "runs them, and throws the result away"
            return _Cause(
                "idle", "warning" if leaf.own else severity, leaf.ran, label, "use the result"
            )
        advice = "use the result in the loss; or, if they are not needed, freeze them"
        return _Cause("idle", severity, leaf.ran, "no recorded loss uses what they compute", advice)

    def _late_cut(self, leaf: Leaf) -> Cut | None:
        """Where what it computes is detached on its way to the loss of a later step."""
        log = self.evidence.log
        for record in reversed([p for p in log.passes if p.root][-_MOST_LOSSES:]):
            earlier = [p.tick for p in log.passes if p.site is record.site and p.tick < record.tick]
            if record.root and record.root not in self._late:
                lineage = Lineage(log, record.root, earlier[-2] if len(earlier) > 1 else 0)
                stops = [c for c in lineage.cuts() if c.kind in ("detach", "data") and c.is_own]
                self._late[record.root] = {x: c for c in stops[_MOST_CUTS::-1] for x in c.sources()}
            if record.root and (cut := self._late[record.root].get(leaf)):
                return cut
        return None

    def _copy_of(self, leaf: Leaf) -> Op | None:
        log = self.evidence.log
        if self._copies[0] != log.tick:
            self._copies = log.tick, copies.standing_in(log)
        return self._copies[1].get(leaf)

    def _finding(
        self, cause: _Cause, site: Site, optimizer: OptimizerRecord, accounts: Accounts
    ) -> Finding:
        evidence, first = self.evidence, accounts[0]
        when = f"in any of the {counted(first.looks, 'step')} looked at"
        when = f"since step {first.since:,}" if first.fed else when
        return evidence.finding(
            cause.severity,
            f"no gradient reached {outcomes.named(evidence, accounts)} {when}",
            site,
            cause.label,
            related=[at(optimizer.site, "is meant to train them", "optimizer")],
            kind=cause.kind,
            names=tuple(account.name for account in accounts),
            help=(cause.advice or outcomes.settling(evidence, accounts),),
            notes=(_RULED_OUT,) * (cause.kind == "untraced"),
        )
