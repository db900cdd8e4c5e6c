"""A straight-through estimate exists only to be trained through. Here nothing reads it, and the
next layer takes the value that it was to replace."""

import ast

from gradsan.findings.claims import Claim
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import BackwardEnded
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries.evidence import at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.semantics import operations
from gradsan.source import flow, straight_through, syntax
from gradsan.source.following import Hop
from gradsan.source.sites import Site


class UnreadEstimates(RuntimeCheck):
    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        record, log = event.backward.record, self.evidence.log
        lineage, before = self.evidence.lineage(record), self.evidence.pass_before(record)
        if lineage is None or before is None or not before.tick:
            return
        for op in log.since(before.tick):
            if op.name == "add" and op.grad_out and not op.used and op.site and not op.site.reached:
                stops = [parent for parent in log.inputs(op) if parent.does in operations.DETACHES]
                if stops and self.confirmed(op.site):
                    yield from self._suspect(lineage, op, op.site, stops[0])

    def _suspect(self, lineage: Lineage, total: Op, site: Site, stop: Op) -> Claims:
        later = (op for op in lineage.parents if op.leaves and op.tick > total.tick)
        layer = next((op for op in later if set(op.inputs) & set(total.inputs)), None)
        estimate = stop.site and straight_through.around(stop.site.place.node, site.place.statement)
        hops = flow.hops(site)
        if layer and layer.site and estimate and hops and _is_unread(hops[-1]):
            name = hops[-1].name
            finding = self.evidence.finding(
                "note",
                f"nothing reads the straight-through estimate `{name}`",
                hops[-1].place,
                f"`{name}` goes no further",
                related=[
                    at(site, "makes the estimate", "made"),
                    at(layer.site.outside_modules(site), "takes the value from before it", "used"),
                ],
                within=site,
                kind="estimate",
                names=(name,),
                help=(f"give `{name}` to the next layer, unless that is meant to go round it",),
            )
            yield self.never(Claim(finding, holds=lambda: not site.reached), Sight.GRAPHS)


def _is_unread(hop: Hop) -> bool:
    names = (node for node in ast.walk(hop.place.scope or ast.AST()) if isinstance(node, ast.Name))
    read = {syntax.dotted(node) for node in names if isinstance(node.ctx, ast.Load)}
    return not hop.lasting and hop.name not in {"_", *read}
