"""Backward reaches a graph that an earlier backward has used."""

from __future__ import annotations

import ast
import dataclasses
from dataclasses import dataclass

from gradsan.findings.model import Finding, Location
from gradsan.findings.words import listed
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.records import COMPILED, BackwardRecord, Leaf, Op
from gradsan.runtime.queries import graph_picture, storing
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at, doubts
from gradsan.semantics import operations
from gradsan.source import flow, places, syntax
from gradsan.source.sites import Place, Site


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

    def places(self) -> list[Location | None]:
        first, second = self.first, self.second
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
    ) -> Finding:
        crash = self.crash
        marks = dict.fromkeys(self.broken, "overwritten" if self.first.retains else "freed")
        edge = (seam.producer, seam.consumer, "reaches the old graph")
        if self.first.retains:
            note = "`retain_graph=True` only hides this: remove it when you make the change"
        return crash.finding(
            message,
            cause,
            label,
            [*related, *self.places()],
            within=within,
            kind=kind,
            names=(name,),
            figures=figures or {},
            help=(advice,),
            notes=(*filter(None, [note]), *doubts(seam.made)),
            graph=graph_picture.of_walk(crash.evidence, crash.walk, marks, edge, crash.holdings),
        )


_NOT_RETAIN = (
    "`retain_graph=True` is not the fix here: backward would go through old steps, with leaves "
    "that have been updated since"
)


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
        return _across_steps(reuse) if reuse else None
    if not crash.says("backward through the graph a second time"):
        return None
    walk = crash.walk
    # The failed pass has freed nodes too; and some, such as slice writes, don't show their state.
    walked = _walked_before(crash)
    freed = {number for number in walked if graph.is_in_state(walk.nodes[number], "freed")}
    reuse = _reuse_of(crash, freed or walked, retained=False)
    finding = reuse and (_across_steps(reuse) or _within_step(reuse))
    if finding:
        return finding
    return crash.unexplained("this backward reaches a graph that was already freed")


def _walked_before(crash: Crash) -> set[int]:
    passes = [p for p in crash.evidence.log.passes if p is not crash.record and not p.retains]
    before = {n for n in crash.walk.nodes if any(n in p.consumers for p in passes[-8:])}
    return before or {n for n in crash.walk.nodes if passes and n < passes[-1].clock}


def _across_steps(reuse: Reuse) -> Finding | None:
    seams = reuse.seams(by_time=True)
    for seam in seams[:50]:
        if seam.consumer != -1 and reuse.is_remade(seam):
            return _carried(reuse, seam)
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
    return _computed_once(reuse, seams[0])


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


def _carried(reuse: Reuse, seam: Seam) -> Finding:
    seam = _at_end_of_turn(reuse, seam)
    hop = flow.carrier(seam.site)
    place = hop.place if hop else seam.site.outside_modules(reuse.second.site).place
    name = hop.name if hop else places.result_name(place)
    step = reuse.crash.evidence.log.step_of_node(seam.producer) or reuse.first.step
    step = min(step, reuse.first.step)  # It may have been made after that step's backward.
    message = f"`{name}` carries the graph of step {step} into step {reuse.second.step}"
    related: list[Location | None] = []
    figures: dict[str, int] = {}
    statement = place.statement
    written = syntax.targets(statement)
    if seam.made.in_place and (not written or syntax.unsubscripted(written[0]) is not written[0]):
        kind, place = "buffer", seam.site.place
        label = f"this write chains onto the history that `{name}` already has"
        advice = (
            f"call `{name}.detach_()` before the first write of each step, or make `{name}` anew"
        )
        related.append(at(_birth_of(reuse.crash, seam.made), "made once, and reused", "made"))
    elif statement is not None and not written:
        kind, label = "collected", "what earlier steps put here is still in the loss"
        advice = f"empty `{name}` after each backward, or store `.detach()`ed values in it"
    else:
        kind, label = "carried", "keeps this step's history for the next step"
        # If the state is an entry of a dict or a list, `name` itself has no `.detach()`.
        own = (target for target in written if syntax.dotted(syntax.unsubscripted(target)) == name)
        state = next(map(ast.unparse, own), name)
        advice = (
            f"cut the history between steps with `{state} = {state}.detach()` (each tensor, if it "
            "is a tuple), or reset it"
        )
        if figures := _parts_of_state(reuse.crash, name, seam) if state == name else {}:
            advice = (
                f"cut the history between steps: `.detach()` each tensor in `{name}`, or reset it"
            )
        if _is_total(reuse.crash, seam):
            kind = "total"
            advice = f"call backward on this step's loss alone, and add its `.item()` to `{name}`"
        user = reuse.crash.op_of(seam.consumer)
        if user and user.site and user.site.place.statement is not statement:
            related.append(at(user.site, "builds on it", "used", reuse.second.step))
    return reuse.finding(
        seam, kind, name, message, place, label, related, advice, seam.site, _NOT_RETAIN, figures
    )


def _parts_of_state(crash: Crash, name: str, seam: Seam) -> dict[str, int]:
    """Going by the variable. One that has died with its function is known by what filled it."""
    step = "." + name.rpartition(".")[2] if "." in name else name
    holding = next((h for h in reversed(crash.holdings) if h.step == step), None)
    if holding is None and seam.made.name.startswith("lstm"):
        return {"tuple_items": 2}
    return storing.parts_of(holding)


def _is_total(crash: Crash, seam: Seam) -> bool:
    """A scalar sum that goes into the loss as it is. One that the loss computes with is state."""
    if seam.made.does != "add" or seam.made.shape:
        return False
    earlier, number, allowed = seam.producer, seam.consumer, {"add"}
    while number > earlier:  # Up to the root. Numbers from several threads could form a circle.
        if (op := crash.op_of(number)) and op.does not in allowed:
            return False
        earlier, number = number, crash.walk.consumers.get(number, -1)
        allowed = {"add", *operations.SCALINGS}
    return True


def _at_end_of_turn(reuse: Reuse, seam: Seam) -> Seam:
    """What the loop does below its backward call still belongs to the old step."""
    backward, walk = reuse.second.site, reuse.crash.walk
    while backward and (op := reuse.crash.op_of(seam.consumer)) and op.site:
        level = -1 - op.site.shared_depth(backward)
        if -level > min(len(op.site.calls), len(backward.calls)):
            break
        mine, theirs = op.site.calls[level], backward.calls[level]
        if mine.code is not theirs.code or mine.line <= theirs.line:
            break
        seam = Seam(seam.consumer, walk.consumers.get(seam.consumer, -1), op, op.site)
    return seam


def _birth_of(crash: Crash, write: Op) -> Site | None:
    blocks = list(crash.evidence.log.blocks.values())
    sites = (b.born.site for b in blocks if any(op.site is write.site for op in b.writes))
    return next(sites, None)


def _computed_once(reuse: Reuse, seam: Seam) -> Finding:
    crash, second = reuse.crash, reuse.second
    # Skip the frames of helpers that also run in every step: it is their call that runs once.
    fresh = (crash.op_of(n) for n in crash.walk.nodes if n >= reuse.first.clock)
    looping = {call.code for op in fresh if op and op.site for call in op.site.calls}
    own = len(seam.site.calls) - (seam.site.shared_depth(second.site) + 1 if second.site else 0)
    depth = next((i for i in range(own) if seam.site.calls[i].code not in looping), max(own, 0))
    site = seam.site.above(depth).outside_modules(second.site)
    hop = next((hop for hop in flow.hops(seam.site) if hop.shared), None)
    place = hop.place if hop else site.place
    name = hop.name if hop else places.result_name(place)
    leaves, names = reuse.leaves(seam), reuse.names(seam)
    trained = any(leaf.optimizer or leaf.updates for leaf in leaves)
    message = f"`{name}` is computed once, and every step's backward goes through that one graph"
    label = f"computed once from {listed(names)}, with history"
    if trained:
        advice = f"compute `{name}` anew in every step, so that it follows {listed(names)}"
        note = f"`retain_graph=True` is not the fix here: `{name}` would keep its first value"
    else:
        advice = f"nothing trains {listed(names)}: `.detach()` the result, or use `torch.no_grad()`"
        note = "`retain_graph=True` would only repeat this backward for nothing in every step"
    related = [at(leaf.site, "requires grad", "leaf") for leaf in leaves[:1] if not leaf.parameter]
    if user := crash.op_of(seam.consumer):
        related.append(at(user.site, "uses it in every step", "used", second.step))
    kind = "computed-once" if trained else "constant"
    figures = {"losses": 1} if user and user.does in operations.LOSSES else None  # That take it.
    return reuse.finding(
        seam, kind, name, message, place, label, related, advice, seam.site, note, figures
    )


def _within_step(reuse: Reuse) -> Finding | None:
    seams = reuse.seams(by_time=False)
    first, second, crash = reuse.first, reuse.second, reuse.crash
    if not seams or first.site is None or second.site is None:
        return None
    seam = seams[0]
    hops = flow.hops(seam.site)
    name = hops[-1].name if hops else places.result_name(seam.site.place)
    leaves = reuse.leaves(seam)
    applied = any(leaf.updated_in > seam.made.generation for leaf in leaves)
    discarded = bool(leaves) and not any(first in leaf.pending for leaf in leaves)
    made = at(seam.site.outside_modules(second.site), "both losses depend on this", "made")
    if first.accumulates and (applied or discarded or first.optimizers):
        # One of the passes has no use for the shared part: its gradients there are never applied.
        idle = second if applied else first
        number = seam.consumer if applied else first.consumers.get(seam.producer, -1)
        if (user := crash.op_of(number) if number >= 0 else None) and user.site and idle.site:
            site = user.site.outside_modules(seam.site)
            if name not in map(syntax.dotted, ast.walk(site.place.node or ast.AST())):
                name = places.argument_name(site.place) or name
            message = f"two backward passes go through `{name}`, and only one of them needs to"
            label = f"takes `{name}` with its history"
            advice = (
                f"pass `{name}.detach()` here: the backward at line {idle.site.place.line} is not "
                f"the one that trains {listed(reuse.names(seam))}"
            )
            note = (
                "`retain_graph=True` would hide this, at the price of a backward that nothing uses"
            )
            return reuse.finding(
                seam, "undetached", name, message, site.place, label, [made], advice, site, note
            )
    site = first.site
    message = f"this frees the graph of `{name}`, which a later backward needs"
    advice = "add the losses and call backward once, or pass `retain_graph=True` to this first call"
    if first.site is second.site or not first.accumulates:
        advice = "one forward serves several passes here, so this call needs `retain_graph=True`"
    finding = reuse.finding(
        seam, "two-passes", name, message, site.place, "frees the graph", [made], advice, site
    )
    return dataclasses.replace(finding, cause=dataclasses.replace(finding.cause, step=first.step))
