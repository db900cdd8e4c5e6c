"""Putting kept graphs into words."""

from __future__ import annotations

from collections.abc import Hashable

from gradsan.findings.claims import Claim
from gradsan.runtime.check import covering
from gradsan.runtime.facts import graph
from gradsan.runtime.queries import graph_picture, retained, storing
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.retained import RetainedGraphs
from gradsan.source.sites import Site

FEWEST = 8  # Graphs of this many steps count if their number is still growing at the end.
MOST_LOOKS = 16
DETACH = "store `.item()` of a number, or `.detach()` of a tensor"


def claim_of(
    evidence: Evidence, found: list[RetainedGraphs], unit: str, retaining: Site | None = None
) -> Claim | None:
    hoard, site = found[0], found[0].newest.site
    place = hoard.store(evidence)
    if place is None or site is None:
        return None
    tensors = [tensor for each in found for tensor in each.tensors()]
    walk = graph.walk(tensors, retained.MOST_NODES, passively=True)
    cost, name = retained.cost(evidence, walk, hoard.span), hoard.holder.name
    shown = graph.walk(hoard.tensors()[-3:], 4 * cost.nodes + 4, passively=True)
    advice = DETACH
    notes = [str(cost)]
    if unit == "forward":
        advice = f"run this loop under `with torch.no_grad():`, or {advice}"
    if retaining:
        notes.append("`retain_graph=True` keeps the saved values too: remove it with this change")
    if any(link.step.endswith("hooks") for link in hoard.members[-1][0].chain()):
        notes.append("a hook stores these: `.remove()` its handle when it is no longer needed")
    made = site.outside_modules()
    related = [
        None if hoard.is_chain or made.place.line == place.line else at(made, "has history", "made")
    ]
    for other in found[1:]:
        if also := other.store(evidence):
            related.append(also.location(f"so does `{other.holder.name}`", "store"))
    finding = evidence.finding(
        "warning",
        f"`{name}` keeps the graph of every {unit} alive: {cost.amount} more each {unit}",
        place,
        "chains each graph onto the last" if hoard.is_chain else "stores a tensor with its graph",
        related=[
            *related,
            *(at(pin, "each graph pins this leaf, with its gradient", "leaf") for pin in cost.pins),
            at(retaining, "keeps the graph", "retain"),
        ],
        within=site,
        kind=("chain" if hoard.is_chain else "container") + "-no-backward" * (unit == "forward"),
        names=(name,),
        figures=cost.figures | storing.parts_of(hoard.holder.holder if hoard.is_chain else None),
        help=(advice,),
        notes=tuple(notes),
        graph=graph_picture.of_walk(evidence, shown, dict.fromkeys(shown.roots, "kept")),
    )
    return Claim(finding, covers=parts_of(evidence, walk))


def parts_of(evidence: Evidence, walk: graph.Walk) -> set[Hashable]:
    ops = (evidence.op_of(number, node) for number, node in walk.nodes.items())
    leaves = list(filter(None, map(evidence.leaf, walk.leaves.values())))
    return {op.site for op in ops if op} | covering(leaves)
