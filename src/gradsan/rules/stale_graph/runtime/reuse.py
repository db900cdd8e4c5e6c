"""Two backward passes through one graph, and where the later one enters it."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from gradsan import torch_internals as internals
from gradsan.findings.model import Finding, Location
from gradsan.runtime.facts import numbering
from gradsan.runtime.facts.records import COMPILED, BackwardRecord, Leaf, Op
from gradsan.runtime.queries import graph_picture, holders, storing
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at, doubts
from gradsan.semantics import operations
from gradsan.source import flow
from gradsan.source.following import Hop
from gradsan.source.sites import Place, Site

REARRANGING = (operations.MOVES | operations.CONVERSIONS | operations.LOOKUPS) - {"sum", "mean"}


@dataclass
class Seam:
    """Where the new graph hangs on to the old one."""

    producer: int
    consumer: int  # -1 when backward starts in the old graph.
    made: Op
    site: Site


@dataclass
class Reuse:
    """Two passes through one graph."""

    crash: Crash
    first: BackwardRecord
    second: BackwardRecord
    broken: set[int]
    used: bool = True  # Otherwise the first pass only marks the step that made the graph.

    def seams(self, by_time: bool) -> list[Seam]:
        """`by_time` takes as old whatever was made before the first pass, walked by it or not."""
        walk, first = self.crash.walk, self.first
        old = {
            n
            for n in walk.nodes
            if (n < first.clock if by_time or not first.consumers else n in first.consumers)
        }
        doomed = set(self.broken)
        for number in reversed(walk.nodes):
            if doomed.intersection(walk.inputs[number]):
                doomed.add(number)
        edges = [(root, -1) for root in walk.roots]
        edges += [(p, c) for c in walk.nodes if c not in old for p in walk.inputs[c]]
        found = [(p, c, self._maker(p)) for p, c in edges if p in old and p in doomed]
        seams = [Seam(p, c, op, op.site) for p, c, op in found if op and op.site]
        return sorted(seams, key=lambda seam: -seam.producer)

    def _maker(self, number: int) -> Op | None:
        """Of a compiled graph's results, it is the one that a later step took."""
        op, log = self.crash.op_of(number), self.crash.evidence.log
        results = log.inputs(op) if op and op.name == COMPILED else ()
        taken = ((made, log.op(made.used)) for made in results if made.grad_out)
        return next((x for x, user in taken if user and user.generation > x.generation), op)

    def is_remade(self, seam: Seam) -> bool:
        """Whether the line that made the old value ran again for the second pass."""
        evidence = self.crash.evidence
        since = (evidence.pass_before(self.second) or self.first).clock
        ops = [self.crash.op_of(n) for n in self.crash.walk.nodes if n >= since]
        ops += [op for op in evidence.log.clocked.ops if op.start >= since]
        if template := evidence.templates.get(self.second.site):
            ops += template.ops if not self.second.tick else []
        made = self.crash.op_of(seam.producer) or seam.made
        return any(op and op.site is made.site for op in ops)

    def leaves(self, seam: Seam) -> list[Leaf]:
        tensors = self.crash.walk.leaves_below([seam.producer])
        return [leaf for tensor in tensors if (leaf := self.crash.evidence.leaf(tensor))]

    def names(self, seam: Seam) -> list[str]:
        tensors = self.crash.walk.leaves_below([seam.producer])
        return list(dict.fromkeys(map(self.crash.name, tensors)))

    def hops(self, seam: Seam) -> list[Hop]:
        return flow.hops(seam.site, self.crash.evidence.sites.texts)

    def carrier(self, seam: Seam) -> Hop | None:
        user = self.crash.op_of(seam.consumer)
        return flow.carrier(self.hops(seam), self.second.site, user and user.site)

    def hooked(self, seam: Seam, replaced: bool) -> Hop | None:
        """Where code that the source does not lead to, such as a hook, stored the old value. That
        shows in who still holds it, or, if it may have been `replaced`, its successor."""
        crash, user = self.crash, self.crash.op_of(seam.consumer)
        sites = filter(None, (seam.site, self.second.site, user and user.site))
        scopes = [call.place.scope for site in sites for call in site.calls]
        held = []
        for holding in holders.tensors(crash.holdings):
            if holding.holder and (node := internals.node_of(holding.value)):
                op = crash.op_of(number := numbering.number_of(node))
                follows = op and op.site is seam.site and number in crash.walk.nodes
                if op is seam.made or (replaced and follows):
                    held.append((op is not seam.made, holding))
        for _, holding in sorted(held, key=lambda pair: pair[0])[:8]:
            place, _ = storing.storing_line(crash.evidence, holding)
            if place and (hop := flow.store_at(place)):
                if (
                    "." in hop.name
                    or isinstance(place.node, ast.Lambda)
                    or place.scope not in scopes
                ):
                    return hop
        return None

    def places(self) -> list[Location | None]:
        first, second = self.first, self.second
        if not self.used:
            label = f"needed that graph in step {second.step}, after its weights were updated"
            return [at(second.site, label, "needed", second.step)]
        verb = "went through" if first.retains else "freed"
        if first.site is second.site:
            label = f"{verb} that graph in step {first.step}, needed it again in step {second.step}"
            return [at(second.site, label, "needed", second.step)]
        return [
            at(first.site, f"{verb} that graph in step {first.step}", "freed", first.step),
            at(second.site, f"needed it again in step {second.step}", "needed", second.step),
        ]

    def finding(
        self,
        seam: Seam,
        kind: str,
        name: str,
        message: str,
        cause: Place,
        label: str,
        related: list[Location | None],
        advice: str,
        within: Site,
        note: str = "",
        figures: dict[str, int] | None = None,
        entry: str = "",
    ) -> Finding:
        crash = self.crash
        freed = self.used and not self.first.retains
        marks = dict.fromkeys(self.broken, "freed" if freed else "overwritten")
        edge = (seam.producer, seam.consumer, "reaches the old graph")
        if self.first.retains and kind != "updated":
            note = "`retain_graph=True` only hides this: remove it when you make the change"
        return crash.finding(
            message,
            cause,
            label,
            [*related, *self.places()],
            within=within,
            kind=kind,
            names=(name, entry) if entry and entry != name else (name,),
            figures=figures or {},
            help=(advice,),
            notes=(*filter(None, [note]), *doubts(seam.made)),
            graph=graph_picture.of_walk(crash.evidence, crash.walk, marks, edge, crash.holdings),
        )
