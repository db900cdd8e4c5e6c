"""Graphs outlive their steps."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gradsan.findings.claims import Claim
from gradsan.rules.graph_leak.runtime.claims import FEWEST, MOST_LOOKS, claim_of
from gradsan.rules.graph_leak.runtime.cycles import cycle
from gradsan.runtime.check import Claims, Request, RuntimeCheck, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import BackwardEnded, JobStarted, LiveBackward
from gradsan.runtime.queries import holders, retained
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.runtime.queries.lineage import leaves_above
from gradsan.runtime.queries.retained import RetainedGraphs

_CERTAIN = 48
_MOST_INNER_PASSES = 16  # Calls of `autograd.grad` between two counts, for which it stays awake.
_LOOKS = (FEWEST + 1, 14, 24, _CERTAIN, 100, 200, 400)


class _Growth:
    """Whether a count keeps reaching new highs at about the pace that it has shown."""

    def __init__(self) -> None:
        self.high = self.restarts = 0
        self._now = 0
        self._rises = [0, 0, 0, 0]

    def see(self, count: int) -> None:
        self._now += 1
        if count < self.high // 2:
            self.restarts += self.high >= FEWEST
            self.high = count
        elif count > self.high:
            self.high, self._rises = count, [*self._rises[1:], self._now]

    def is_growing(self) -> bool:
        pace = (self._rises[-1] - self._rises[0]) / 3
        return self._now - self._rises[-1] <= min(2 * pace + 2, 64)


class Leaks(RuntimeCheck):
    """Graphs that have had their backward, or whose weights have moved on, stay alive."""

    spans_jobs = True  # Only a later look can tell that a store was emptied.

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._growth = _Growth()
        self._looked_at = self._looks = self._counted_in = 0
        self._found: dict[str, tuple[Claim, int]] = {}  # By holder, with the restarts until then.
        self._retained: set[int] = set()  # Nodes of the graphs that were left behind.
        self._reused = False

    @listens
    def job_started(self, event: JobStarted) -> None:
        self._looked_at = self._looks = self._growth.restarts = 0
        self._found = {name: (claim, 0) for name, (claim, _) in self._found.items()}

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        backward = event.backward
        evidence, growth = self.evidence, self._growth
        self._reused |= any(number in backward.walk.nodes for number in self._retained)
        if self._looks >= MOST_LOOKS:
            return
        if self.confirmed(evidence.log.generation, 1):
            self._counted_in = backward.record.index
            growth.see(max(len(evidence.log.attached), evidence.totals.longest_history))
            level = max((level for level in _LOOKS if level <= growth.high), default=0)
            if level > self._looked_at:
                self._looks += 1
                with _collector_paused():
                    claims = list(self._look(backward))
                yield from claims
            self._looked_at = level
        is_due = backward.record.index - self._counted_in < _MOST_INNER_PASSES
        if is_due and growth.is_growing() and 3 < growth.high < _CERTAIN and growth.restarts < 3:
            yield Request.STAY_AWAKE

    def _look(self, backward: LiveBackward) -> Claims:
        evidence, growth = self.evidence, self._growth
        holdings = evidence.search()
        if not (large := _large(evidence, holdings)):
            holdings += holders.behind_hooks(evidence.sites, holdings)
            large = _large(evidence, holdings)
        dead = [hoard for hoard in large if is_dead(evidence, hoard)]
        found = dead or [hoard for hoard in large if _is_left_behind(hoard, backward)]
        name = found[0].holder.name if found else ""
        if name not in self._found:
            new = (
                claim_of(evidence, found, "step", holdings)
                if found
                else cycle(evidence, backward, holdings)
            )
            if new is None:
                return
            self._found[name] = new, growth.restarts
        claim, restarts = self._found[name]
        is_long = (found[0].span if found else growth.high) >= _CERTAIN - 8
        # A cycle that was followed all the way round is no guess, whenever a collection comes.
        is_closed = not found and claim.finding.kind != "create-graph"
        if found and not dead:
            self._retained = {op.start for _, op in found[0].members[:FEWEST]}
            suspicion = replace(claim, holds=lambda: not self._reused, proven=growth.is_growing)
            yield self.never(suspicion, Sight.GRAPHS)
        elif is_long or is_closed or growth.restarts > restarts:
            yield claim
        else:
            yield replace(claim, holds=lambda: True, proven=growth.is_growing)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A search makes so many objects that it would set off a collection, and free some cycles."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _large(evidence: Evidence, holdings: list[Holding]) -> list[RetainedGraphs]:
    large = [hoard for hoard in retained.find(evidence, holdings) if hoard.span >= FEWEST]
    return [hoard for hoard in retained.ranked(large)[:4] if not is_one_a_model(evidence, hoard)]


def _is_left_behind(hoard: RetainedGraphs, backward: LiveBackward) -> bool:
    """Each has had its backward, which retained it. Only a later one can show a use for that."""
    old = [op for _, op in hoard.members[: FEWEST // 2]]
    is_unused = all(op.reached and op.start not in backward.walk.nodes for op in old)
    return is_unused and not hoard.is_chain and not backward.record.creates_graph


def is_dead(evidence: Evidence, hoard: RetainedGraphs) -> bool:
    walk = graph.walk(hoard.tensors()[:1], 400, passively=True)
    leaves = [leaf for tensor in walk.leaves.values() if (leaf := evidence.leaf(tensor))]
    since = hoard.members[0][1].generation - (hoard.span // 2 if hoard.is_chain else 0)
    moved = any(leaf.updated_in > since and leaf.updates > 2 for leaf in leaves)
    link = retained.previous_link(evidence.log, hoard.newest) if hoard.is_chain else None
    if not walk.whole and not hoard.is_chain:  # The weights may lie beyond the walk.
        link = hoard.members[0][1]
    moved = moved or bool(link and link.reached and evidence.ledger.updates >= FEWEST)
    return moved or any(graph.is_in_state(node, "freed") for node in walk.nodes.values())


def is_one_a_model(evidence: Evidence, hoard: RetainedGraphs) -> bool:
    """Each of several models keeps its own last graph, which is not a graph for every step."""
    by_step = list({op.generation: op for _, op in hoard.members}.values())[-2:]
    models = [{x for x in leaves_above(evidence.log, op) if x.parameter} for op in by_step]
    return len(models) == 2 and all(models) and models[0].isdisjoint(models[1])
