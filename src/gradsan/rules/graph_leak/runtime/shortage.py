"""Memory has run out, perhaps after too few graphs for the other checks to be sure of."""

import ast
from dataclasses import replace

from torch import nn

from gradsan import torch_internals as internals
from gradsan.findings.words import counted, size
from gradsan.rules.graph_leak.runtime.claims import FEWEST, claim_of
from gradsan.rules.graph_leak.runtime.piles import in_view_of_training, is_pile, stores_of
from gradsan.rules.graph_leak.runtime.steps import is_dead, is_one_a_model
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.queries import retained
from gradsan.runtime.queries.retained import RetainedGraphs
from gradsan.runtime.queries.shortage import OutOfMemory, Shortage
from gradsan.semantics import operations
from gradsan.source import flow, syntax
from gradsan.source.sites import Site

_NEGLIGIBLE = 10  # The graphs are, if all other tensors take this many times their bytes.


class Exhaustion(RuntimeCheck):
    """The program can no longer show what it meant the graphs for, so they must be of no use on
    other evidence, and must weigh."""

    @listens
    def ran_out(self, event: OutOfMemory) -> Claims:
        evidence, shortage = self.evidence, event.shortage
        hoards = retained.find(evidence, shortage.crash.holdings)
        spent = [hoard for hoard in retained.ranked(hoards)[:4] if self._is_spent(hoard)]
        found = spent or retained.ranked([h for h in hoards if self._is_idle(h, shortage)])
        unit = "step" if spent else "forward"
        if not found or not (claim := claim_of(evidence, found, unit, shortage.crash.holdings)):
            return
        finding = claim.finding
        count, held = finding.figures["graphs"], finding.figures["bytes_so_far"]
        if held * _NEGLIGIBLE < shortage.without_history():
            return
        if not spent:
            finding = in_view_of_training(evidence, stores_of(evidence, found), finding)
        if held >= max(shortage.request, shortage.saved_since(found[0].newest)):
            note = f"{counted(count, 'graph')} held about {size(held)} in all when memory ran out"
            related = (*finding.related, shortage.crash.here("memory ran out here"))
            notes = (note, *finding.notes)
            finding = replace(finding, severity="error", crash=True, related=related, notes=notes)
        yield replace(claim, finding=finding)

    def _is_spent(self, hoard: RetainedGraphs) -> bool:
        """A few that are not those of every step may be a window that is kept on purpose."""
        evidence = self.evidence
        steps = evidence.step - max(evidence.job.first_step, 1)
        enough = hoard.span >= max(3, min(FEWEST, steps))
        return enough and is_dead(evidence, hoard) and not is_one_a_model(evidence, hoard)

    def _is_idle(self, hoard: RetainedGraphs, shortage: Shortage) -> bool:
        """Forwards of a model in evaluation mode, with no backward in sight."""
        evidence, site = self.evidence, hoard.newest.site
        if hoard.is_chain and hoard.newest.does not in operations.ACCUMULATIONS:
            return False  # A short recurrence may be one forward.
        if site is None or not is_pile(evidence, hoard, evaluating=True, fewest=2):
            return False
        leaves = graph.walk(hoard.tensors()[-1:], retained.MOST_NODES, passively=True).leaves
        modes = {
            module.training
            for holding in shortage.crash.holdings
            if issubclass(type(module := holding.value), nn.Module)
            if not leaves.keys().isdisjoint(map(id, internals.own_parameters(module).values()))
        }
        return modes == {False} and not self._may_get_backward(site)

    def _may_get_backward(self, site: Site) -> bool:
        evidence = self.evidence
        if not evidence.step and any(evidence.registry.optimizers.items()):
            return True  # This may be how it trains.
        if evidence.coverage.hides(Sight.GRAPHS, evidence.step):
            return True
        waiting = (
            not evidence.lines.has_run(call.place.at(node))
            for call in site.outside_modules().calls
            for node in ast.walk(call.place.scope or ast.AST())
            if isinstance(node, ast.Call) and syntax.called(node) in ("backward", "grad")
        )
        known = (flow.reaches(site, each, with_history=True) for each in evidence.uses.passes)
        return any(waiting) or any(known)
