"""Graphs pile up that get no backward."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import get_args

from torch import nn

from gradsan.findings.model import Finding
from gradsan.rules.graph_leak.runtime.advice import NO_GRAD
from gradsan.rules.graph_leak.runtime.claims import FEWEST, MOST_LOOKS, claim_of
from gradsan.rules.graph_leak.runtime.entries import Form
from gradsan.runtime.check import Claims, Request, RuntimeCheck, listens
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import ForwardsPiled
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries import retained
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.lineage import Lineage
from gradsan.runtime.queries.retained import RetainedGraphs
from gradsan.semantics import operations
from gradsan.source.sites import Place, Site

_SMALL = 10_000_000  # Bytes.
_STORING = ("store", *get_args(Form))
_SHARED = (
    "this line also serves training, so leave it: put the call that does not train under "
    "`torch.no_grad()`"
)


class Piles(RuntimeCheck):
    """Forward after forward is kept, and no backward ever comes for them."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._looks = 0
        self._longest: dict[Site, int] = {}  # By the site that adds to a pile, in forwards.

    @listens
    def piled(self, event: ForwardsPiled) -> Claims:
        evidence = self.evidence
        self._looks += 1
        if self._looks > MOST_LOOKS:
            return
        holdings = evidence.search()
        modules = [h.value for h in holdings if issubclass(type(h.value), nn.Module)]
        # A recurrence is one long forward, unless the model was told that this is no training.
        evaluating = bool(modules) and not any(module.training for module in modules)
        candidates = retained.find(evidence, holdings)
        found = retained.ranked([h for h in candidates if is_pile(evidence, h, evaluating, FEWEST)])
        site = found[0].newest.site if found else None
        if site is None:
            return
        self._longest[site] = max(found[0].span, self._longest.get(site, 0))
        if self.confirmed(site, 1) and (claim := claim_of(evidence, found, "forward", holdings)):
            revise = partial(self._revised, stores_of(evidence, found), _dies_on_return(found[0]))
            claim = replace(claim, holds=lambda: not site.reached, revise=revise)
            yield Request.NEXT_BACKWARD
            yield self.never(claim, Sight.GRAPHS)

    def _revised(self, stores: list[tuple[Site, Place]], local: bool, finding: Finding) -> Finding:
        """By now it is known how large the pile grew, and what else its lines are used for."""
        count = self._longest[stores[0][0]]
        if local and count < 2 * FEWEST and count * finding.figures["bytes_per_step"] < _SMALL:
            notes = (*finding.notes, "they are few, and held by a function's own variable")
            finding = replace(finding, severity="note", notes=notes)
        return in_view_of_training(self.evidence, stores, finding)


def stores_of(evidence: Evidence, found: list[RetainedGraphs]) -> list[tuple[Site, Place]]:
    return [(s, p) for h in found if (s := h.newest.site) and (p := h.store(evidence))]


def in_view_of_training(
    evidence: Evidence, stores: list[tuple[Site, Place]], finding: Finding
) -> Finding:
    """Never advise switching gradients off where some backward needs them."""
    store = stores[0][1]
    needed = {place.line for made, place in stores if _serves_training(evidence, made, place)}
    idle = (p for p in finding.related if p.role not in _STORING or p.line not in needed)
    finding = replace(finding, related=tuple(idle))
    if store.line in needed:
        return replace(finding, kind="shared-no-backward", help=(_SHARED,))
    if not evidence.is_loop_idle(store):
        help = tuple(text.removeprefix(NO_GRAD) for text in finding.help)
        return replace(finding, kind=finding.kind.removesuffix("-no-backward"), help=help)
    return finding


def _serves_training(evidence: Evidence, site: Site, store: Place) -> bool:
    beside = (call for call in site.calls if call.place.scope is store.scope)
    return evidence.uses.has(next(beside, site.outside_modules().calls[0]))


def is_pile(evidence: Evidence, hoard: RetainedGraphs, evaluating: bool, fewest: int) -> bool:
    log = evidence.log
    ops = list({op: None for _, op in hoard.members if op.generation == log.generation})
    variable = hoard.holder.chain()[0]
    code = variable.frame and variable.frame.f_code
    local = code and variable.step in code.co_varnames + code.co_cellvars
    in_a_model = variable.frame and local and evidence.sites.role_of(variable.frame)
    if not ops or in_a_model or any(op.site and op.site.reached for op in ops):
        return False
    if (
        hoard.is_chain
        and ops[0].does in operations.ACCUMULATIONS
        and retained.previous_link(log, ops[0])
    ):
        while link := retained.previous_link(log, ops[0]):
            ops.insert(0, link)
        ops = [max(log.inputs(op), key=lambda parent: parent.tick) for op in ops if log.inputs(op)]
    elif hoard.is_chain and evaluating:
        ops = [op for op in Lineage(log, ops[0]).parents if op.site is ops[0].site and op.grad_out]
    site, hoard.span = Counter(op.site for op in ops).most_common(1)[0]
    if hoard.is_chain and hoard.span >= fewest:
        hoard.span = min(hoard.span, _forwards_in(log, hoard.newest) or hoard.span)
    alike = [op for op in ops if op.site is site]
    return hoard.span >= fewest and (evaluating or not _is_recurrent(log, alike))


def _forwards_in(log: Log, op: Op) -> int:
    """At most. A model's layers may all run at one site, but each has weights of its own."""
    uses = Counter(leaf for each in Lineage(log, op).parents for leaf in set(each.leaves))
    return max(uses.values(), default=0)


def _is_recurrent(log: Log, ops: list[Op]) -> bool:
    """Whether each builds on the one before: then they are one long forward, not many."""
    older = Lineage(log, ops[-1], ops[len(ops) // 2].tick).parents
    return any(op.in_graph and op.tick < ops[-3].tick for op in older)


def _dies_on_return(hoard: RetainedGraphs) -> bool:
    """Whether the holder is a function's own variable, and not one that it was given."""
    holder = hoard.holder
    code = holder.frame and holder.frame.f_code
    given = code.co_argcount + code.co_kwonlyargcount if code else 0
    return code is not None and holder.step in code.co_varnames[given:]
