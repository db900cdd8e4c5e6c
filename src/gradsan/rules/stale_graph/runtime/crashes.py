"""Backward reaches a graph that an earlier backward has used."""

from __future__ import annotations

import ast

from gradsan.findings.model import Finding
from gradsan.rules.stale_graph.runtime.carried import carried
from gradsan.rules.stale_graph.runtime.once import computed_once
from gradsan.rules.stale_graph.runtime.reuse import Reuse
from gradsan.rules.stale_graph.runtime.within_step import within_step
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.records import BackwardRecord
from gradsan.runtime.queries.crash import Crash
from gradsan.source import syntax


def _reuse_of(crash: Crash, broken: set[int], retained: bool) -> Reuse | None:
    second = crash.record
    if second is None or not broken:
        return None
    newest = max(broken)
    earlier = [p for p in crash.evidence.log.passes if p is not second and p.clock > newest]
    earlier = [p for p in earlier if p.retains == retained]
    first = next((p for p in earlier if newest in p.consumers), None)
    first = first or next((p for p in earlier if not p.consumers), None)
    return first and Reuse(crash, first, second, broken)


def diagnose(crash: Crash) -> Finding | None:
    if crash.says("modified by an inplace operation"):  # What `retain_graph=True` turns it into.
        nodes = crash.walk.nodes
        broken = {n for n, node in nodes.items() if graph.is_in_state(node, "overwritten")}
        reuse = _reuse_of(crash, broken, retained=True)
        return _across_steps(reuse) if reuse else _kept_past_update(crash, broken)
    if not crash.says("backward through the graph a second time"):
        return None
    walk = crash.walk
    # The failed pass has freed nodes too; and some, such as slice writes, don't show their state.
    walked = _walked_before(crash)
    freed = {number for number in walked if graph.is_in_state(walk.nodes[number], "freed")}
    reuse = _reuse_of(crash, freed or walked, retained=False)
    finding = reuse and (_across_steps(reuse) or within_step(reuse))
    if finding:
        return finding
    return crash.unexplained("this backward reaches a graph that was already freed")


def _kept_past_update(crash: Crash, broken: set[int]) -> Finding | None:
    """As in a queue of keys: no backward has used the old graph, but its weights have moved on."""
    second = crash.record
    if second is None or not broken:
        return None
    earlier = [p for p in crash.evidence.log.passes if p is not second and p.site is second.site]
    if not earlier or earlier[-1].clock <= max(broken):
        return None
    return _carried_over(Reuse(crash, earlier[-1], second, broken, used=False))


def _carried_over(reuse: Reuse) -> Finding | None:
    seams = reuse.seams(by_time=True)[:50]
    remade = (seam for seam in seams if seam.consumer != -1 and reuse.is_remade(seam))
    return next((carried(reuse, seam, seams) for seam in remade), None)


def _walked_before(crash: Crash) -> set[int]:
    passes = [p for p in crash.evidence.log.passes if p is not crash.record and not p.retains]
    before = {n for n in crash.walk.nodes if any(n in p.consumers for p in passes[-8:])}
    return before or {n for n in crash.walk.nodes if passes and n < passes[-1].clock}


def _across_steps(reuse: Reuse) -> Finding | None:
    if finding := _carried_over(reuse):
        return finding
    seams = reuse.seams(by_time=True)
    if not seams or reuse.first.site is not reuse.second.site:
        return None
    leaves, stepped = [x for seam in seams[:8] for x in reuse.leaves(seam)], reuse.first.optimizers
    others = [leaf for leaf in leaves if leaf.optimizer and leaf.optimizer not in stepped]
    turns = stepped and any(leaf.wiped for leaf in others)  # A loop over optimizers.
    draws_on_leaves = any(
        users[0] >= reuse.first.clock for users in reuse.crash.walk.leaf_users.values()
    )
    if turns or not (stepped or draws_on_leaves or _repeats_one_loss(reuse.second)):
        return None
    return computed_once(reuse, seams[0])


def _repeats_one_loss(record: BackwardRecord) -> bool:
    """As against a loop over the rows of a Jacobian, which does need the graph to be retained."""
    if not record.accumulates or record.site is None:
        return False
    place = record.site.place
    loop = place.enclosing(ast.For)
    counters = {syntax.dotted(name) for name in syntax.flattened(loop.target)} if loop else set()
    call = place.node
    named = {syntax.dotted(node) for node in ast.walk(call or ast.AST())}
    return not (counters & named or getattr(call, "args", None) or getattr(call, "keywords", None))
