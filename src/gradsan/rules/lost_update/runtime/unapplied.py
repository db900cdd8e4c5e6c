"""A gradient is computed and never applied."""

from __future__ import annotations

import ast
from collections import Counter

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.runtime.check import REPEATS, Claims, RuntimeCheck, about, covering, listens
from gradsan.runtime.facts.events import BackwardStarted, Update
from gradsan.runtime.facts.ledger import Wipe
from gradsan.runtime.facts.records import BackwardRecord, Leaf, OptimizerRecord
from gradsan.runtime.queries import missing_gradient
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.source import syntax
from gradsan.source.sites import Site


def diagnose(crash: Crash) -> Finding | None:
    if _is_scalers_first_step(crash):
        return crash.finding(
            "this step comes before any backward, so there is no gradient to apply",
            crash.site,
            "steps too early",
            kind="too-early",
            help=("call `backward()` on the scaled loss first, and step after it",),
        )
    subject = missing_gradient.subject(crash)
    if subject is None or subject.leaf is None:
        return None
    name, wiped = subject.name, subject.leaf.wiped
    if wiped:
        return crash.finding(
            f"the gradient of `{name}` is set to None before it is used",
            wiped,
            "clears it",
            [crash.here("needs it")],
            kind="wiped",
            names=(name,),
            help=("clear gradients after they have been used, or before backward",),
        )
    return crash.finding(
        f"`{name}.grad` is None, because no backward has filled it yet",
        crash.site,
        "uses it too early",
        kind="too-early",
        names=(name,),
        help=(
            f"move this after `backward()`; to clear a gradient at any time, write `{name}.grad = "
            "None`",
        ),
    )


def _is_scalers_first_step(crash: Crash) -> bool:
    """An optimizer lets that pass, and a loss scaler does not."""
    refused = crash.says("but _scale is None", "No inf checks were recorded")
    return refused and not crash.evidence.log.passes


def _is_total(wipe: Wipe) -> bool:
    """Clearing only some of an optimizer's gradients is a way to hold those parameters still."""
    peers = (leaf for leaf in wipe.record.leaves if leaf.optimizer is wipe.leaf.optimizer)
    return not any(wipe.record in leaf.pending for leaf in peers)


def _is_by_product(evidence: Evidence, wipe: Wipe) -> bool:
    """The loss still waits for another optimizer's step, and what is cleared learns from a loss of
    its own, as an adversary does."""
    record, leaf = wipe.record, wipe.leaf
    waits = any(record in x.pending for x in record.leaves if x.optimizer or x.updates)
    others = (p for p in evidence.log.recorded_passes if p.site is not record.site)
    return waits and bool(leaf.pending or leaf.read) and any(leaf in p.leaves for p in others)


class WipedGradients(RuntimeCheck):
    """Gradients thrown away unread."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        # For each optimizer, in how many of its updates running each line has wiped gradients.
        self._streaks: dict[OptimizerRecord | None, Counter[Site]] = {}
        self._last_update = 0

    @listens
    def updated(self, event: Update) -> Claims:
        leaves, op = event.leaves, event.op
        evidence = self.evidence
        last = evidence.log.passes[-1] if evidence.log.passes else None
        if last is None or last.index == self._last_update:
            return
        self._last_update = last.index
        # Where hooks read gradients, as in Grad-CAM, a backward of its own may well be for them.
        wipes = {
            wipe.site: wipe
            for wipe in evidence.ledger.unread_wipes
            if wipe.site
            and wipe.leaf.optimizer
            and not wipe.record.used
            and _is_total(wipe)
            and not _is_by_product(evidence, wipe)
            and (wipe.record.site is last.site or not evidence.taps_gradients)
        }
        updater = leaves[0].optimizer if leaves else None
        before = self._streaks.pop(updater, Counter())
        streaks = Counter({site: before[site] + 1 for site in wipes})
        if streaks:
            self._streaks[updater] = streaks
        for site, wipe in wipes.items():
            if streaks[site] == REPEATS:
                lost = [leaf for leaf in wipe.record.leaves if leaf.wiped is site] or [wipe.leaf]
                advice = (
                    "clear gradients only after a step, not between the backward calls that feed it"
                )
                if not leaves:
                    advice = (
                        "clear gradients before backward or after the step, not between the two"
                    )
                yield from self._report(site, wipe.record, lost, op.site, advice)

    def _report(
        self, site: Site, record: BackwardRecord, lost: list[Leaf], step: Site | None, advice: str
    ) -> Claims:
        names = self.evidence.names(lost)
        yield Claim(
            self.evidence.finding(
                "warning",
                f"gradients of {listed(names)} are cleared before any step applies them",
                site,
                "throws them away",
                related=[
                    at(record.site, "computed them", "backward", record.step),
                    at(step, "steps without them", "step"),
                ],
                kind="wiped",
                names=names,
                help=(advice,),
            ),
            about(lost),
            covering(lost),
        )


class IdleOptimizers(RuntimeCheck):
    """An optimizer whose parameters get gradients, and which never steps."""

    @listens
    def started(self, event: BackwardStarted) -> Claims:
        backward = event.backward
        evidence = self.evidence
        last = evidence.pass_before(backward.record)
        if last is None or not last.accumulates or evidence.taps_gradients:
            return
        optimizers = {leaf.optimizer for leaf in last.leaves if leaf.optimizer}
        idle = [leaf for leaf in last.leaves if leaf.optimizer and not (leaf.read or leaf.updates)]
        optimizer = idle[0].optimizer if idle else None
        if optimizer and last.site and self.confirmed((optimizer, last.site), REPEATS + 1):
            # Beside one that steps, an optimizer may be waiting for its turn, or switched off.
            alone = not last.used and not any(other.steps for other in optimizers)
            idle = [leaf for leaf in idle if alone or leaf.optimizer is optimizer]
            wiped = idle[0].wiped
            cause = last.site if alone else wiped
            if cause is None or not (alone or self._is_only_cleared(cause)):
                return
            names = evidence.names(idle)
            finding = evidence.finding(
                "warning",
                f"{listed(names)} get gradients, but their optimizer never steps",
                cause,
                "computes gradients that are never applied" if alone else "clears them unused",
                related=[
                    at(optimizer.site, "never steps", "optimizer"),
                    at(wiped, "clears them", "wipe")
                    if alone
                    else at(last.site, "computes them", "backward"),
                ],
                kind="no-step" if alone else "only-cleared",
                names=names,
                help=("call the optimizer's `step()` after the backward",),
            )
            yield self.never_for(
                idle, finding, lambda: not (optimizer.steps or any(map(self._is_excused, idle)))
            )

    def _is_excused(self, leaf: Leaf) -> bool:
        """A guard may rightly skip the step because of a NaN."""
        account = self.evidence.accounts.of(leaf)
        return bool(leaf.read or leaf.updates or (account and account.state == "non-finite"))

    def _is_only_cleared(self, wipe: Site) -> bool:
        """Whether this is `name.zero_grad()`, and the source does nothing else with that name."""
        call = wipe.place.node
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
            return False
        name = syntax.called(call.func.value)
        uses = [
            text.parents[node]
            for text in self.evidence.sites.texts.known()
            for node in text.parents
            if isinstance(node, (ast.Name, ast.Attribute))
            and isinstance(node.ctx, ast.Load)
            and syntax.called(node) == name
        ]
        return bool(uses) and all(syntax.called(use) == "zero_grad" for use in uses)
