"""A total loss is built, and backward starts from only a part of it."""

import ast

from gradsan.findings.claims import Claim
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import BackwardEnded, LiveBackward
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries.evidence import at
from gradsan.source import flow, places, syntax
from gradsan.source.sites import Place


class UnusedLosses(RuntimeCheck):
    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        backward = event.backward
        log, part = self.evidence.log, backward.record.root
        if part is None or not backward.record.fresh or not backward.record.accumulates:
            return
        for total in log.since(part.tick):
            others = [op for op in log.inputs(total) if op is not part]
            # A running total has its history from earlier steps.
            fresh = [op for op in others if op.grad_out and op.generation == total.generation]
            if total.name == "add" and part.tick in total.inputs and not total.shape and total.own:
                if fresh and not total.reached and not total.links and self.confirmed(total.site):
                    yield from self._suspect(backward, part, total, fresh[0])

    def _suspect(self, backward: LiveBackward, part: Op, total: Op, rest: Op) -> Claims:
        if part.site is None or total.site is None or rest.site is None:
            return
        used, whole = (places.result_name(site.place) for site in (part.site, total.site))
        hops = flow.hops(part.site)
        place = _choice(total.site.place, hops[0].name if hops else used) or total.site.place
        finding = self.evidence.finding(
            "note",
            f"backward starts from `{used}`, so the rest of `{whole}` trains nothing",
            place,
            f"takes `{used}`, not `{whole}`",
            within=total.site,
            related=[
                at(total.site, "the total", "total"),
                at(backward.record.site, "never sees the other terms", "backward"),
            ],
            kind="part",
            names=(used, whole),
            help=(f"use `{whole}` here, unless it is only for the log",),
        )
        site = rest.site
        yield self.never(Claim(finding, holds=lambda: not site.reached), Sight.GRAPHS)


def _choice(total: Place, part: str) -> Place | None:
    """The later statement that returns the part or starts backward from it."""
    for statement in syntax.statements(total.scope or ast.AST()):
        call = getattr(statement, "value", None)
        chooses = isinstance(statement, ast.Return) or syntax.called(call) == "backward"
        if statement.lineno > total.line and chooses:
            named = (node for node in ast.walk(statement) if syntax.dotted(node) == part)
            if node := next(named, None):
                return total.at(node)
    return None
