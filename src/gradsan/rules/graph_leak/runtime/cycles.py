"""Graphs that hold themselves."""

from __future__ import annotations

import ast

from gradsan.findings.claims import Claim
from gradsan.rules.graph_leak.runtime.claims import FEWEST, parts_of
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.queries import retained
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source import places, syntax
from gradsan.source.sites import Place, Site


def cycle(evidence: Evidence, backward: LiveBackward) -> Claim | None:
    """Graphs that nothing in the program can reach, and that stay alive all the same."""
    survivors: dict[Site | None, set[int]] = {}
    for block in list(evidence.log.blocks.values()):
        if block.attached is not None:
            survivors.setdefault(block.born.site, set()).add(block.attached)
    site = max(survivors, key=lambda site: len(survivors[site]), default=None)
    if site is None or len(survivors[site]) < FEWEST:
        return None
    fresh = (tensor.grad for leaf, tensor in backward.leaves.items() if leaf.passes == 1)
    gradients = [gradient for gradient in fresh if gradient is not None and gradient.requires_grad]
    if gradients and backward.record.site:
        site, kind = backward.record.site, "create-graph"
        place: Place | None = site.place
        label = "gives each new leaf a `.grad` whose graph points back at that leaf"
        advice = "take the gradient with `torch.autograd.grad(..., create_graph=True)`"
    else:
        place, kind = _store_on_context(site), "context"
        label = "the output holds its node, and now the node holds the output"
        advice = "save it with `save_for_backward`"
    if place is None:
        return None
    walk = graph.walk([*backward.roots, *gradients], retained.MOST_NODES, passively=True)
    cost = retained.cost(evidence, walk, 1)
    finding = evidence.finding(
        "warning",
        "a reference cycle keeps the graph of every step alive",
        place,
        label,
        within=site,
        kind=kind,
        figures=cost.figures,
        help=(advice,),
        notes=(str(cost),),
    )
    return Claim(finding, covers=parts_of(evidence, walk))


def _store_on_context(site: Site) -> Place | None:
    """`ctx.y = y` in a custom function, where `y` is the result made at `site`."""
    if site.calls[0].role != "function" or not site.calls[0].code.co_argcount:
        return None
    context, name = site.calls[0].code.co_varnames[0], places.result_name(site.place)
    for statement in syntax.statements(site.place.scope or ast.AST()):
        stored = [syntax.dotted(target) or "" for target in syntax.stored_in(statement)]
        used = {syntax.dotted(node) for node in ast.walk(statement)}
        if name in used and any(target.startswith(f"{context}.") for target in stored):
            return site.place.at(statement)
    return None
