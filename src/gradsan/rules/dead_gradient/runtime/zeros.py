"""The account shows a gradient that stays exactly zero. One recorded pass shows where it ends."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding
from gradsan.findings.words import counted
from gradsan.rules.dead_gradient.runtime.causes import Cause, cause_of
from gradsan.rules.dead_gradient.runtime.tracing import Trace, is_zero
from gradsan.runtime.check import REPEATS, Claims, RuntimeCheck, listens
from gradsan.runtime.facts.accounts import PATIENCE, ParameterAccount
from gradsan.runtime.facts.events import BackwardEnded, BackwardStarted, Looked
from gradsan.runtime.queries import outcomes
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.outcomes import Accounts

_UNTRACED = Cause("untraced", None, "made here")
_RULED_OUT = "they require grad and a gradient arrives; the line that makes it zero was not found"


def _is_dead(account: ParameterAccount) -> bool:
    return account.state == "zero-gradient"


def _was_always_dead(account: ParameterAccount) -> bool:
    return _is_dead(account) and not account.pushed


class ZeroGradients(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._waiting: dict[ParameterAccount, int] = {}  # For a pass, since so many looks.
        self._met: set[ParameterAccount] = set()
        self._trace: Trace | None = None

    @listens
    def looked(self, event: Looked) -> Claims:
        for account in filter(_is_dead, event.accounts):
            meant = account.optimizer or (account.leaf and account.leaf.read)
            if meant and account.looks >= REPEATS and account not in self._met:
                self._met.add(account)
                self._waiting[account] = account.looks
        overdue = [a for a, looks in self._waiting.items() if a.looks - looks >= PATIENCE]
        yield from self._report({_UNTRACED: overdue})

    @listens
    def started(self, event: BackwardStarted) -> None:
        backward = event.backward
        leaves = [a.leaf for a in self._waiting if a.leaf in backward.leaves and _is_dead(a)]
        if leaves and backward.record.whole and not internals.compiles_backward():
            self._trace = Trace(backward, set(filter(None, leaves)))
            backward.cleanups.append(lambda: setattr(self, "_trace", None))

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        backward, trace = event.backward, self._trace
        if trace is None:
            return
        if trace.fault:
            raise trace.fault
        groups: dict[Cause | None, list[ParameterAccount]] = {}
        for account in self._waiting:
            leaf = account.leaf
            if leaf and leaf in trace.leaves and is_zero(backward.leaves[leaf].grad):
                cause = cause_of(self.evidence, backward, trace, leaf)
                groups.setdefault(cause, []).append(account)
        yield from self._report(groups)

    def _report(self, groups: dict[Cause | None, list[ParameterAccount]]) -> Claims:
        # What ends the gradient of one layer often zeroes the input of the next.
        following = {a.leaf for c in groups if c and c.kind == "zero-input" for a in groups[c]}
        for cause, accounts in groups.items():
            for account in accounts:
                del self._waiting[account]
            # One that once had a gradient has converged, unless the layers before another died.
            dying = cause and cause.kind == "saturated" and cause.is_mistake
            late = [a for a in accounts if dying and a.leaf and len(a.leaf.shape) > 1]
            ails = _is_dead if late else _was_always_dead
            accounts = [account for account in accounts if ails(account)]
            futile = outcomes.nothing_trains(self.evidence)
            if cause and cause.site is None and not futile:  # A bias may simply cancel.
                accounts = [a for a in accounts if a.leaf and len(a.leaf.shape) > 1]
            if cause and accounts and (cause.site or accounts[0].site):
                describe = partial(self._finding, cause, futile)
                claim = outcomes.suspicion(accounts, ails, describe, not cause.is_mistake)
                subjects = {*claim.subjects, *cause.leaves}
                yield replace(claim, subjects=subjects, covers=subjects | following)

    def _finding(self, cause: Cause, futile: bool, accounts: Accounts) -> Finding:
        evidence, first = self.evidence, accounts[0]
        when = f"in all the {counted(first.looks, 'step')} looked at"
        when = f"since step {first.since:,}" if first.pushed else when
        site, optimizer = cause.site or first.site, first.optimizer
        assert site is not None
        futile = futile and outcomes.nothing_trains(evidence)
        return evidence.finding(
            "warning" if cause.is_mistake or futile else "note",
            f"the gradient of {outcomes.named(evidence, accounts)} is exactly zero {when}",
            site,
            cause.label,
            related=[
                at(cause.shows, "so this passes no gradient back", "ends"),
                at(optimizer and optimizer.site, "is meant to train them", "optimizer"),
            ],
            kind=cause.kind,
            names=tuple(account.name for account in accounts),
            figures={"other_axis": cause.other_axis} if cause.other_axis else {},
            help=(cause.advice or outcomes.settling(evidence, accounts),),
            notes=(_RULED_OUT,) * (cause.site is None),
        )
