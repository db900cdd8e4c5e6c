"""Graphs outlive their steps."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from torch import nn

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.words import size
from gradsan.runtime.check import Claims, Request, RuntimeCheck, covering, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import BackwardEnded, ForwardsPiled, JobStarted, LiveBackward
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries import graph_picture, retained, storing
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Lineage, leaves_above
from gradsan.runtime.queries.retained import RetainedGraphs
from gradsan.semantics import operations
from gradsan.source import places, syntax
from gradsan.source.sites import Place, Site

_FEWEST = 8  # Graphs of this many steps count if their number is still growing at the end.
_CERTAIN = 48
_LOOKS = (_FEWEST + 1, 14, 24, _CERTAIN, 100, 200, 400)
_MOST_LOOKS = 16
_SMALL = 10_000_000  # Bytes.
_DETACH = "store `.item()` of a number, or `.detach()` of a tensor"
_SHARED = (
    "this line also serves training, so leave it: put the call that does not train under "
    "`with torch.no_grad():`"
)


class _Growth:
    """Whether a count keeps reaching new highs at about the pace that it has shown."""

    def __init__(self) -> None:
        self.high = self.restarts = 0
        self._now = 0
        self._rises = [0, 0, 0, 0]

    def see(self, count: int) -> None:
        self._now += 1
        if count < self.high // 2:
            self.restarts += self.high >= _FEWEST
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
        self._looked_at = self._looks = 0
        self._found: dict[str, tuple[Claim, int]] = {}  # By holder, with the restarts until then.

    @listens
    def job_started(self, event: JobStarted) -> None:
        self._looked_at = self._looks = self._growth.restarts = 0
        self._found = {name: (claim, 0) for name, (claim, _) in self._found.items()}

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        backward = event.backward
        evidence, growth = self.evidence, self._growth
        if self._looks >= _MOST_LOOKS or not self.confirmed(evidence.log.generation, 1):
            return
        growth.see(max(len(evidence.log.attached), evidence.totals.longest_history))
        level = max((level for level in _LOOKS if level <= growth.high), default=0)
        if level > self._looked_at:
            self._looks += 1
            yield from self._look(backward)
        self._looked_at = level
        if growth.is_growing() and 3 < growth.high < _CERTAIN and growth.restarts < 3:
            yield Request.STAY_AWAKE

    def _look(self, backward: LiveBackward) -> Claims:
        evidence, growth = self.evidence, self._growth
        large = [
            hoard for hoard in retained.find(evidence, evidence.search()) if hoard.span >= _FEWEST
        ]
        found = [hoard for hoard in retained.ranked(large)[:4] if self._is_dead(hoard)]
        found = [hoard for hoard in found if not _is_one_a_model(evidence, hoard)]
        name = found[0].holder.name if found else ""
        if name not in self._found:
            retaining = backward.record.site if backward.record.retains else None
            new = (
                _claim(evidence, found, "step", retaining) if found else _cycle(evidence, backward)
            )
            if new is None:
                return
            self._found[name] = new, growth.restarts
        claim, restarts = self._found[name]
        if (found[0].span if found else growth.high) >= _CERTAIN - 8 or growth.restarts > restarts:
            yield claim
        else:
            yield replace(claim, holds=lambda: True, proven=growth.is_growing)

    def _is_dead(self, hoard: RetainedGraphs) -> bool:
        walk = graph.walk(hoard.tensors()[:1], 400, passively=True)
        leaves = [leaf for tensor in walk.leaves.values() if (leaf := self.evidence.leaf(tensor))]
        since = hoard.members[0][1].generation - (hoard.span // 2 if hoard.is_chain else 0)
        moved = any(leaf.updated_in > since and leaf.updates > 2 for leaf in leaves)
        link = retained.previous_link(self.evidence.log, hoard.newest) if hoard.is_chain else None
        moved = moved or bool(link and link.reached and self.evidence.ledger.updates >= _FEWEST)
        return moved or any(graph.is_in_state(node, "freed") for node in walk.nodes.values())


class Piles(RuntimeCheck):
    """Forward after forward is kept, and no backward ever comes for them."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._looks = 0
        self._longest: dict[Site, int] = {}  # By the site that adds to a pile, in forwards.

    @listens
    def piled(self, event: ForwardsPiled) -> Claims:
        evidence = self.evidence
        self._looks += 1
        if self._looks > _MOST_LOOKS:
            return
        holdings = evidence.search()
        modules = [h.value for h in holdings if issubclass(type(h.value), nn.Module)]
        # A recurrence is one long forward, unless the model was told that this is no training.
        evaluating = bool(modules) and not any(module.training for module in modules)
        candidates = retained.find(evidence, holdings)
        found = retained.ranked([hoard for hoard in candidates if self._is_pile(hoard, evaluating)])
        site = found[0].newest.site if found else None
        if site is None:
            return
        self._longest[site] = max(found[0].span, self._longest.get(site, 0))
        if self.confirmed(site, 1) and (claim := _claim(evidence, found, "forward")):
            stores = [(s, p) for h in found if (s := h.newest.site) and (p := h.store(evidence))]
            revise = partial(self._revised, stores, _dies_on_return(found[0]))
            claim = replace(claim, holds=lambda: not site.reached, revise=revise)
            yield Request.NEXT_BACKWARD
            yield self.never(claim, Sight.GRAPHS)

    def _revised(self, stores: list[tuple[Site, Place]], local: bool, finding: Finding) -> Finding:
        """By now it is known how large the pile grew, and what else its lines are used for."""
        site, store = stores[0]
        count = self._longest[site]
        if local and count < 2 * _FEWEST and count * finding.figures["bytes_per_step"] < _SMALL:
            notes = (*finding.notes, "they are few, and held by a function's own variable")
            finding = replace(finding, severity="note", notes=notes)
        needed = {place.line for made, place in stores if self._serves_training(made, place)}
        idle = (p for p in finding.related if p.role != "store" or p.line not in needed)
        finding = replace(finding, related=tuple(idle))
        if store.line in needed:
            return replace(finding, kind="shared-no-backward", help=(_SHARED,))
        if not self.evidence.is_loop_idle(store):
            return replace(finding, kind=finding.kind.removesuffix("-no-backward"), help=(_DETACH,))
        return finding

    def _serves_training(self, site: Site, store: Place) -> bool:
        beside = (call for call in site.calls if call.place.scope is store.scope)
        return self.evidence.uses.has(next(beside, site.outside_modules().calls[0]))

    def _is_pile(self, hoard: RetainedGraphs, evaluating: bool) -> bool:
        log = self.evidence.log
        ops = list({op: None for _, op in hoard.members if op.generation == log.generation})
        variable = hoard.holder.chain()[0]
        code = variable.frame and variable.frame.f_code
        local = code and variable.step in code.co_varnames + code.co_cellvars
        in_a_model = variable.frame and local and self.evidence.sites.role_of(variable.frame)
        if not ops or in_a_model or any(op.site and op.site.reached for op in ops):
            return False
        if (
            hoard.is_chain
            and ops[0].does in operations.ACCUMULATIONS
            and retained.previous_link(log, ops[0])
        ):
            while link := retained.previous_link(log, ops[0]):
                ops.insert(0, link)
            ops = [max(log.inputs(op), key=lambda parent: parent.tick) for op in ops[1:]]
        elif hoard.is_chain and evaluating:
            ops = [
                op for op in Lineage(log, ops[0]).parents if op.site is ops[0].site and op.grad_out
            ]
        site, hoard.span = Counter(op.site for op in ops).most_common(1)[0]
        alike = [op for op in ops if op.site is site]
        return hoard.span >= _FEWEST and (evaluating or not self._is_recurrent(alike))

    def _is_recurrent(self, ops: list[Op]) -> bool:
        """Whether each builds on the one before: then they are one long forward, not many."""
        older = Lineage(self.evidence.log, ops[-1], ops[len(ops) // 2].tick).parents
        return any(op.end > op.start and op.tick < ops[-3].tick for op in older)


def _dies_on_return(hoard: RetainedGraphs) -> bool:
    """Whether the holder is a function's own variable, and not one that it was given."""
    holder = hoard.holder
    code = holder.frame and holder.frame.f_code
    given = code.co_argcount + code.co_kwonlyargcount if code else 0
    return code is not None and holder.step in code.co_varnames[given:]


def _is_one_a_model(evidence: Evidence, hoard: RetainedGraphs) -> bool:
    """Each of several models keeps its own last graph, which is not a graph for every step."""
    by_step = list({op.generation: op for _, op in hoard.members}.values())[-2:]
    models = [{x for x in leaves_above(evidence.log, op) if x.parameter} for op in by_step]
    return len(models) == 2 and all(models) and models[0].isdisjoint(models[1])


def _claim(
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
    advice = _DETACH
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
        f"`{name}` keeps the graph of every {unit} alive: {size(cost.total)} more each {unit}",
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
    return Claim(finding, covers=_parts_of(evidence, walk))


def _parts_of(evidence: Evidence, walk: graph.Walk) -> set[Hashable]:
    ops = (evidence.op_of(number, node) for number, node in walk.nodes.items())
    leaves = list(filter(None, map(evidence.leaf, walk.leaves.values())))
    return {op.site for op in ops if op} | covering(leaves)


def _cycle(evidence: Evidence, backward: LiveBackward) -> Claim | None:
    """Graphs that nothing in the program can reach, and that stay alive all the same."""
    survivors: dict[Site | None, set[int]] = {}
    for block in list(evidence.log.blocks.values()):
        if block.attached is not None:
            survivors.setdefault(block.born.site, set()).add(block.attached)
    site = max(survivors, key=lambda site: len(survivors[site]), default=None)
    if site is None or len(survivors[site]) < _FEWEST:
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
    return Claim(finding, covers=_parts_of(evidence, walk))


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
