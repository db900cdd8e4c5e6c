"""Freezing is nearly always meant. These are the two cases in which it can hardly be."""

from __future__ import annotations

from functools import partial

from gradsan.findings.model import Finding
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.accounts import ParameterAccount
from gradsan.runtime.facts.events import OptimizerStep
from gradsan.runtime.facts.records import Leaf, OptimizerRecord
from gradsan.runtime.queries import outcomes
from gradsan.runtime.queries.evidence import at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.runtime.queries.outcomes import Accounts
from gradsan.source.sites import Site


def _is_frozen(account: ParameterAccount) -> bool:
    return account.state == "frozen"


class Frozen(RuntimeCheck):
    @listens
    def stepped(self, event: OptimizerStep) -> Claims:
        evidence, optimizer = self.evidence, event.optimizer
        passes = evidence.log.recorded_passes
        lineage = evidence.lineage(passes[-1]) if passes else None
        if lineage is None or not self.confirmed(optimizer, outcomes.ENOUGH_LOOKS):
            return
        if optimizer.applied or any(tensor.requires_grad for tensor in event.parameters):
            yield from self._check_output(lineage, optimizer)
            return
        used = (evidence.accounts.of(leaf) for op in lineage.parents for leaf in op.leaves)
        frozen = [account for account in dict.fromkeys(used) if account and _is_frozen(account)]
        # The last to be made are an adapter or a head, if there is one.
        last = max(filter(None, (a.leaf for a in frozen)), key=lambda x: x.made, default=None)
        if last and (site := last.frozen or last.site) and self._is_all_still():
            describe = partial(self._nothing_left, site, optimizer)
            yield outcomes.suspicion(frozen, lambda _: self._is_all_still(), describe, True)

    def _is_all_still(self) -> bool:
        return not any(account.trained_until for account in self.evidence.accounts.live.values())

    def _nothing_left(self, site: Site, optimizer: OptimizerRecord, frozen: Accounts) -> Finding:
        return self.evidence.finding(
            "warning",
            "every parameter that the loss uses is frozen, so nothing is left to train",
            site,
            "leaves them with `requires_grad` off",
            related=[at(optimizer.site, "has nothing that requires grad", "optimizer")],
            kind="frozen",
            names=tuple(account.name for account in frozen),
            help=("unfreeze what is to be trained, before the optimizer is built",),
        )

    def _check_output(self, lineage: Lineage, optimizer: OptimizerRecord) -> Claims:
        """A new head is frozen along with the body, and adapters train beneath it."""
        op = max((op for op in lineage.parents if op.leaves), key=lambda op: op.tick, default=None)
        if op is None or not op.grad_in or self.evidence.slept:  # Asleep, it may have been loaded.
            return
        leaf, account = op.leaves[0], self.evidence.accounts.of(op.leaves[0])
        if account is None or not (leaf.frozen and leaf.random and _is_frozen(account)):
            return
        if not leaf.passes and any(a.optimizer is optimizer for a in account.model.accounts):
            yield outcomes.suspicion([account], _is_frozen, partial(self._output, leaf))

    def _output(self, leaf: Leaf, accounts: Accounts) -> Finding:
        assert leaf.frozen is not None
        return self.evidence.finding(
            "note",
            f"the last layer, `{accounts[0].name}`, is frozen at its random initial values",
            leaf.frozen,
            "freezes it",
            related=[at(leaf.site, "made here, and never loaded", "made")],
            kind="frozen-output",
            names=(accounts[0].name,),
            help=("train it too, or load its weights",),
        )
