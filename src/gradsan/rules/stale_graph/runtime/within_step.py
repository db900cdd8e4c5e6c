"""Two backward passes of one step share a graph."""

from __future__ import annotations

import ast
import dataclasses
from dataclasses import dataclass

from gradsan.findings.model import Finding
from gradsan.rules.stale_graph.runtime.reuse import Reuse, Seam
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.queries.evidence import at
from gradsan.source import entries, flow, places, syntax
from gradsan.source.following import Hop
from gradsan.source.sites import Place, Site


@dataclass
class _Shared:
    reuse: Reuse
    seams: list[Seam]
    first: Site
    second: Site

    def __post_init__(self) -> None:
        self.crash, self.seam = self.reuse.crash, self.seams[0]
        self.leaves = self.reuse.leaves(self.seam)
        self.hops = [hop for hop in self.reuse.hops(self.seam) if not hop.passed]
        last = self.hops[-1] if self.hops else None
        self.name = last.entry if last else places.result_name(self.seam.site.place)
        forward = self.seam.site.outside_modules(self.second)
        self.made = at(forward, "both losses depend on this", "made")

    def finding(
        self, kind: str, message: str, site: Site, label: str, advice: str, note: str = ""
    ) -> Finding:
        return self.reuse.finding(
            self.seam, kind, self.name, message, site.place, label, [self.made], advice, site, note
        )


def within_step(reuse: Reuse) -> Finding | None:
    seams, first = reuse.seams(by_time=False), reuse.first
    if not seams or first.site is None or reuse.second.site is None:
        return None
    shared = _Shared(reuse, seams, first.site, reuse.second.site)
    leaves = shared.leaves
    applied = [leaf for leaf in leaves if leaf.updated_in > shared.seam.made.generation]
    discarded = bool(leaves) and not any(first in leaf.pending for leaf in leaves)
    if applied:
        finding = _undetached(shared, applied) if first.accumulates else None
        return finding or _updated(shared, applied)
    if first.accumulates and (discarded or first.optimizers):
        if finding := _undetached(shared, applied):
            return finding
    return _two_passes(shared, discarded) if discarded or not _repeats(reuse) else _twice(shared)


def _undetached(shared: _Shared, applied: list[Leaf]) -> Finding | None:
    """One of the passes has no use for the shared part: its gradients there are never applied."""
    reuse, crash, seam = shared.reuse, shared.crash, shared.seam
    if applied:
        idle, number = shared.second, seam.consumer
        trains = _reaches_more(shared)
    else:
        idle, number = shared.first, reuse.first.consumers.get(seam.producer, -1)
        trains = not reuse.first.leaves or not set(shared.leaves).issuperset(reuse.first.leaves)
    user = crash.op_of(number) if number >= 0 else None
    if user is None or user.site is None or not trains:
        return None
    site = user.site.outside_modules(seam.site)
    operand = _operand(site, shared.hops)
    shared.name = operand or shared.name
    taken = f"pass `{operand}.detach()` here" if operand else "`.detach()` it here"
    kind = "undetached"
    if _is_advanced(site.place, operand, seam.site):
        kind, taken = "undetached-start", f"put `{operand} = {operand}.detach()` before this loop"
    return shared.finding(
        kind,
        f"two backward passes go through `{shared.name}`, and only one of them needs to",
        site,
        f"takes `{shared.name}` with its history",
        f"{taken}: the backward at line {idle.place.line} does not train what computed it",
        "`retain_graph=True` would only change the error, since those weights have been updated"
        if applied
        else "`retain_graph=True` would hide this, at the price of a backward that nothing uses",
    )


def _is_advanced(use: Place, name: str, made: Site) -> bool:
    """Whether a loop only starts from the shared value, and then gives its name to others."""
    loop = use.enclosing(ast.For, ast.While)
    if loop is None or any(loop in call.place.ancestors() for call in made.calls):
        return False
    body = syntax.statements(loop)
    later = (s for s in body if s.lineno >= (use.statement or loop).lineno)
    return any(name in map(ast.unparse, syntax.stored_in(statement)) for statement in later)


def _reaches_more(shared: _Shared) -> bool:
    """Whether the second pass has weights of its own to train, and none in the shared part."""
    crash, walk = shared.crash, shared.crash.walk
    old = walk.below(seam.producer for seam in shared.seams)
    crash.evidence.note_owners()
    stepped = {x.optimizer for x in shared.leaves if x.updated_in > shared.seam.made.generation}
    own = [crash.evidence.leaf(walk.leaves[k]) for k, by in walk.leaf_users.items() if {*by} - old]
    waiting = {x.optimizer for x in shared.leaves} - {None, *stepped}
    others = {leaf.optimizer for leaf in own if leaf} - stepped
    return bool(own) and (not waiting or bool(others - waiting - {None}))


def _operand(site: Site, hops: list[Hop]) -> str:
    """What the expression at `site` calls the shared value."""
    place = site.place
    nodes = [node for node in ast.walk(place.node or ast.AST()) if entries.path_of(node)]
    written = set(map(ast.unparse, nodes))
    if known := written & flow.aliases(site, {hop.entry for hop in hops if hop.exact}):
        return min(known)
    call = place.node
    given = [*call.args, syntax.receiver(call)] if isinstance(call, ast.Call) else []
    paths = [ast.unparse(node) for node in given if node and entries.path_of(node)]
    named = [path for path in paths if any(path.startswith(f"{hop.name}[") for hop in hops)]
    return next(iter(named), "") or places.argument_name(place)


def _updated(shared: _Shared, applied: list[Leaf]) -> Finding:
    site = shared.second.beside(shared.first)
    if (user := shared.crash.op_of(shared.seam.consumer)) and user.site:
        site = user.site.outside_modules(shared.seam.site)
    line = shared.made.line if shared.made else site.place.line
    advice = (
        f"run the forward of line {line} again after the update, and compute the second loss from "
        "its result"
    )
    if len(applied) < len(shared.leaves):
        advice += (
            "; `.detach()` the first one's input, if that comes from a model it does not train"
        )
    return shared.finding(
        "updated",
        f"the graph of `{shared.name}` is needed again after a backward and an update",
        site,
        "needs the forward from before the update",
        advice,
        "`retain_graph=True` would only change the error, or give the gradient of the old weights",
    )


def _repeats(reuse: Reuse) -> bool:
    """Whether the second pass would add the gradient of the first one's loss once more."""
    first, crash = reuse.first, reuse.crash
    roots = {number for number, user in first.consumers.items() if user == -1}
    scalar = first.root is not None and not first.root.shape
    adds = first.accumulates and reuse.second.accumulates and not crash.wanted
    return adds and scalar and bool(roots) and roots <= crash.walk.nodes.keys()


def _twice(shared: _Shared) -> Finding:
    earlier = shared.first.beside(shared.second)
    shared.made = shared.made and dataclasses.replace(shared.made, label="computed once")
    finding = shared.finding(
        "twice",
        f"backward goes through all of `{shared.name}` twice",
        shared.second.beside(shared.first),
        "the second time",
        f"call backward only once for this loss: remove the call at line {earlier.place.line}"
        + ", or this one" * (shared.seam.consumer == -1),
        "`retain_graph=True` is not the fix here: it would count that gradient twice",
    )
    if earlier.calls == shared.first.calls:  # It is shown already.
        return finding
    related = earlier.location("the first time", "first"), *finding.related
    return dataclasses.replace(finding, related=related)


def _two_passes(shared: _Shared, discarded: bool) -> Finding:
    first, second = shared.reuse.first, shared.reuse.second
    advice = "one forward serves several passes here, so this call needs `retain_graph=True`"
    if first.site is not second.site and first.accumulates and second.accumulates and not discarded:
        advice = (
            "add the losses and call backward once; if their gradients are needed apart, pass "
            "`retain_graph=True` to this call"
        )
    message = f"this frees the graph of `{shared.name}`, which a later backward needs"
    finding = shared.finding("two-passes", message, shared.first, "frees the graph", advice)
    return dataclasses.replace(finding, cause=dataclasses.replace(finding.cause, step=first.step))
