"""Putting kept graphs into words."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from itertools import combinations

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Location
from gradsan.rules.graph_leak.runtime import advice, entries, readers
from gradsan.rules.graph_leak.runtime.hooks import hook_of
from gradsan.runtime.check import covering
from gradsan.runtime.facts import graph
from gradsan.runtime.queries import contents, graph_picture, retained, storing
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.holders import Holding
from gradsan.runtime.queries.retained import RetainedGraphs
from gradsan.source.sites import Place, Site

FEWEST = 8  # Graphs of this many steps count if their number is still growing at the end.
MOST_LOOKS = 16
_PART_LABELS = dict.fromkeys(("tensor", "any"), "has history")
_CAUSE_LABELS = {
    "chain": "chains each graph onto the last",
    "state": "carries each step's graph into the next",
    "weights": "chains each update onto the last",
}


def claim_of(
    evidence: Evidence, found: list[RetainedGraphs], unit: str, holdings: list[Holding]
) -> Claim | None:
    """`unit` is "step", or "forward" for graphs that get no backward."""
    hoard, site = found[0], found[0].newest.site
    place = hoard.store(evidence)
    if place is None or site is None:
        return None
    stores = [(each, store) for each in found if (store := each.store(evidence))]
    tensors = [tensor for each in found for tensor in each.tensors()]
    walk = graph.walk(tensors, retained.MOST_NODES, passively=True)
    span, gap = retained.pace(evidence, hoard, walk) if unit == "step" else (hoard.span, 1)
    stored = (tensor for each in found if not each.is_chain for tensor in each.tensors())
    cost, name = retained.cost(evidence, walk, span, stored), storing.code_name(hoard.holder)
    shown = graph.walk(hoard.tensors()[-3:], 4 * cost.nodes + 4, passively=True)
    kind = _kind(evidence, stores, unit)
    is_detachable = kind not in ("state", "weights", "container-in-loss")
    parts = [entries.parts(evidence, *store) if is_detachable else [] for store in stores]
    if any(part.node is place.node for part in parts[0]):
        place = place.at(place.statement or parts[0][0].node)
    hook = hook_of(evidence, place, holdings)
    related = _marks(stores, parts)
    if not hoard.is_chain and (made := site.outside_modules()).place.line != place.line:
        related.append(at(made, "computes it", "made"))
    for other, store in stores[1:]:
        if store.statement is not place.statement:
            related.append(store.location(f"so does `{storing.code_name(other.holder)}`", "store"))
    if hook and hook.registration:
        again = f", of which {hook.copies} copies are now in place" * (hook.copies > 1)
        related.append(hook.registration.location(f"registers the hook{again}", "hook"))
    related += (
        at(pin, "each graph pins this leaf, with its gradient", "leaf") for pin in cost.pins
    )
    which = f"every {unit}" if gap < 2 else f"one step in {gap}"
    figures = {"graphs": span, "bytes_so_far": span * cost.total}
    cost, each = cost.spread(gap), unit + ", on average" * (gap > 1)
    notes = [*_entry(hoard), cost.told(unit)]
    if retaining := _needless_retain(evidence, kind) if unit == "step" else None:
        related.append(at(retaining, "keeps the graph", "retain"))
        notes.append("`retain_graph=True` keeps the saved values too: remove it with this change")
    elif kind == "state" and evidence.log.passes:
        related.append(at(evidence.log.passes[-1].site, "goes through all of them", "needed"))
    figures |= cost.figures
    finding = evidence.finding(
        "warning",
        f"`{name}` keeps the graph of {which} alive: {cost.amount} more each {each}",
        place,
        _CAUSE_LABELS.get(kind.removesuffix("-no-backward"), "stores a tensor with its graph"),
        related=related,
        within=site,
        kind=kind,
        names=(name,),
        figures=figures | storing.parts_of(hoard.holder.holder if hoard.is_chain else None),
        help=(
            advice.NO_GRAD * (unit == "forward") + advice.of(kind, hoard, place, parts[0], hook),
        ),
        notes=tuple(notes),
        graph=graph_picture.of_walk(evidence, shown, dict.fromkeys(shown.roots, "kept")),
    )
    return Claim(finding, covers=parts_of(evidence, walk))


def _kind(evidence: Evidence, stores: list[tuple[RetainedGraphs, Place]], unit: str) -> str:
    hoard = stores[0][0]
    kind = "chain" if hoard.is_chain else "container"
    if unit == "forward":
        return f"{kind}-no-backward"
    if hoard.is_state:
        last = evidence.log.recorded_passes[-1] if evidence.log.recorded_passes else None
        is_asked_for = last is not None and not last.accumulates and not last.leaves
        return "weights" if is_asked_for or hoard.holder.value.retains_grad else "state"
    needed = any(each.is_state or _may_feed_a_loss(evidence, each, at) for each, at in stores)
    return "container-in-loss" if needed else kind


def _may_feed_a_loss(evidence: Evidence, hoard: RetainedGraphs, store: Place) -> bool:
    """Not if no backward goes through what it holds, or only before that is put there."""
    if hoard.is_chain or not any(op.reached for _, op in hoard.members):
        return False
    passes = evidence.log.recorded_passes
    nodes = filter(None, map(internals.node_of, hoard.tensors()))
    if len({record.site for record in passes}) == 1:
        if passes[-1].consumers.keys().isdisjoint(map(internals.sequence, nodes)):
            return False
    held = storing.code_name(hoard.holder)
    names = {re.sub(r"\[.*?\]", "", held), advice.receiver(store)}
    return readers.may_feed_a_loss(evidence, names, store.text)


def _marks(
    stores: list[tuple[RetainedGraphs, Place]], parts: list[list[entries.Part]]
) -> list[Location | None]:
    """The edit goes by these, so a store that cannot be marked leaves all of them unmarked."""
    by_statement: dict[object, tuple[Place, list[entries.Part]]] = {}
    for (_, store), own in zip(stores, parts, strict=True):
        by_statement.setdefault(store.node, (store, own))
    if not all(own for _, own in by_statement.values()):
        return []
    return [
        store.at(part.node).location(_PART_LABELS.get(part.form, "holds such tensors"), part.form)
        for store, own in by_statement.values()
        for part in own
    ]


def _entry(hoard: RetainedGraphs) -> Iterable[str]:
    """Where in the container's items the history is, if they are more than tensors."""
    depth, newest = len(hoard.holder.chain()), hoard.members[-1][0].chain()
    if len(newest) - depth > 1:
        inside = [h for h, _ in hoard.members if h.chain()[depth] is newest[depth]]
        names = list(dict.fromkeys(f"`{storing.entry_name(hoard.holder, h)}`" for h in inside))
        bound = [x.step for x in newest[depth:] if x.step.startswith(contents.CLOSURE)]
        if bound:
            variable = bound[0].removeprefix(contents.CLOSURE)
            yield f"the history is in `{variable}`, which the function {names[-1]} has bound"
        else:
            yield f"the history is in {', '.join(names[:3])}{' and more' * (len(names) > 3)}"


def _needless_retain(evidence: Evidence, kind: str) -> Site | None:
    """The last backward, if it retains a graph that no other pass goes through but for the leak."""
    last = evidence.log.passes[-1] if evidence.log.passes else None
    if last is None or not last.retains or last.creates_graph:
        return None
    walked = (record.consumers.keys() for record in evidence.log.recorded_passes)
    shared = any(not one.isdisjoint(other) for one, other in combinations(walked, 2))
    return last.site if kind in ("state", "weights") or not shared else None


def parts_of(evidence: Evidence, walk: graph.Walk) -> set[Hashable]:
    ops = (evidence.op_of(number, node) for number, node in walk.nodes.items())
    leaves = list(filter(None, map(evidence.leaf, walk.leaves.values())))
    return {op.site for op in ops if op} | covering(leaves)
