"""Graphs that hold themselves, by a way through torch's C++ objects."""

from __future__ import annotations

import ast
import gc
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Location
from gradsan.rules.graph_leak.runtime import readers
from gradsan.rules.graph_leak.runtime.claims import FEWEST, parts_of
from gradsan.rules.graph_leak.runtime.hooks import REGISTERING, code_of
from gradsan.rules.graph_leak.runtime.packing import pack_hook
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries import contents, holders, retained, storing
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.holders import Holding
from gradsan.source import places, syntax
from gradsan.source.sites import Place, Site
from gradsan.torch_internals import Node, hooks

_TRIED = 64  # Tensors.


@dataclass
class Cycle:
    kind: str
    place: Place
    label: str
    help: str
    related: list[Location | None] = field(default_factory=list)


def cycle(evidence: Evidence, backward: LiveBackward, holdings: list[Holding]) -> Claim | None:
    """Graphs that nothing in the program can reach, and that stay alive all the same."""
    log = evidence.log
    survivors: dict[Site | None, set[int]] = {}
    reached = {id(log.find(holding.value)) for holding in holders.tensors(holdings)}
    for block in list(log.blocks.values()):
        if block.attached is not None and id(block) not in reached:
            survivors.setdefault(block.born.site, set()).add(block.attached)
    site = max(survivors, key=lambda site: len(survivors[site]), default=None)
    if site is None or len(survivors[site]) < FEWEST:
        return None
    fresh = (tensor.grad for leaf, tensor in backward.leaves.items() if leaf.passes == 1)
    gradients = [gradient for gradient in fresh if gradient is not None and gradient.requires_grad]
    if gradients and backward.record.site:
        label = "gives each new leaf a `grad` whose graph points back at that leaf"
        help = "take the gradient with `torch.autograd.grad(..., create_graph=True)`"
        found = Cycle("create-graph", backward.record.site.place, label, help)
        return claim_for(evidence, found, backward.record.site, [*backward.roots, *gradients], 1)
    lost = _unreachable(evidence, holdings)
    for made, tensors in lost.items():
        # The newest may only wait for their backward, so the oldest tells.
        if closed := _closed(evidence, made, tensors[0]):
            ops = list(filter(None, map(log.maker, tensors)))
            if len({op.generation for op in ops}) >= FEWEST - 1:
                alike = (x for at_site in lost.values() for x in at_site)
                roots = [y for x in alike for y in (x, *_attached_to(x))]
                return claim_for(evidence, closed, made, roots, _steps_of(evidence, ops))
    return None


def _steps_of(evidence: Evidence, ops: list[Op]) -> int:
    """Over how many steps they were made, counting the gap after the last."""
    first = {op.generation: op for op in reversed(ops)}.values()
    steps = sorted({step for op in first if (step := evidence.log.step_of_node(op.start))})
    gap = (steps[-1] - steps[0]) / (len(steps) - 1) if len(steps) > 1 else 1
    return round(len(first) * gap)


def claim_for(
    evidence: Evidence, found: Cycle, site: Site, roots: list[Tensor], span: int
) -> Claim:
    walk = graph.walk(roots, retained.MOST_NODES, passively=True)
    cost = retained.cost(evidence, walk, span, roots)
    finding = evidence.finding(
        "warning",
        f"a reference cycle keeps graphs alive: {cost.amount} more each step",
        found.place,
        found.label,
        related=found.related,
        within=site,
        kind=found.kind,
        figures=cost.figures,
        help=(found.help,),
        notes=(cost.told("step"),),
    )
    return Claim(finding, covers=parts_of(evidence, walk))


def live_tensors() -> list[Tensor]:
    """All that require grad. Listing the collector's objects is slow, but collects nothing."""
    return [x for x in gc.get_objects() if issubclass(type(x), Tensor) and x.requires_grad]


def _unreachable(evidence: Evidence, holdings: list[Holding]) -> dict[Site, list[Tensor]]:
    """Live tensors of a graph that no variable leads to, by the site that makes one step after
    step, oldest first."""
    log, known = evidence.log, {id(holding.value) for holding in holdings}
    made = [(op, x) for x in live_tensors() if id(x) not in known and (op := log.maker(x))]
    found: dict[Site, list[Tensor]] = {}
    for op, tensor in sorted(made, key=lambda pair: pair[0].tick):
        if op.site:
            found.setdefault(op.site, []).append(tensor)
    return dict(islice(((s, x) for s, x in found.items() if len(x) >= FEWEST), _TRIED))


def _closed(evidence: Evidence, site: Site, tensor: Tensor) -> Cycle | None:
    ways = (_by_context, _by_result, _by_attribute, _by_hook)
    return next((found for way in ways if (found := way(evidence, site, tensor))), None)


def _by_context(evidence: Evidence, site: Site, tensor: Tensor) -> Cycle | None:
    """`ctx.y = y` in a custom function, where `y` is its result."""
    call, fields = site.calls[0], getattr(internals.node_of(tensor), "__dict__", {})
    names = [name for name, value in fields.items() if _is_in(tensor, value)]
    if not names:
        return None
    stores = [
        store
        for store in places.stores_to(evidence.sites.texts, names[0])
        if not any(isinstance(x, ast.Name) and x.id == names[0] for x in syntax.targets(store.node))
    ]
    stores.sort(key=lambda store: store.scope is not call.place.scope)
    if not stores or getattr(stores[0].scope, "name", "") not in ("forward", "setup_context"):
        return None
    label = "the output holds its node, and now the node holds the output"
    found = Cycle("context", stores[0], label, "")
    match stores[0].node:
        case ast.Assign([ast.Attribute(ast.Name(context))], ast.Name(name) as value):
            found.help = f"save it with `{context}.save_for_backward({name})`"
            if fields[names[0]] is tensor:
                found.related = [stores[0].at(value).location("is the output", "tensor")]
                found.help += f"; if no second derivative is taken, `{name}.detach()` does too"
        case _:
            found.help = "save the output with the context's method for tensors, save_for_backward"
    return found


def _is_in(tensor: Tensor, value: object) -> bool:
    fields = value.values() if type(value) is dict else [value]
    return any(found is tensor for found in graph.tensors_in(fields))


def _by_result(evidence: Evidence, site: Site, tensor: Tensor) -> Cycle | None:
    node = internals.node_of(tensor)
    return None if node is None else by_packing(evidence, site, node)


def packs_itself(evidence: Evidence, node: Node) -> list[object]:
    """The unpack hooks of what it has saved that leads back to it."""
    return [
        unpack for data, unpack in hooks.packed(node) if _leads_to(evidence, data, unpack, node)
    ]


def by_packing(evidence: Evidence, site: Site, node: Node) -> Cycle | None:
    """A node saves its own result, and the pack hook hands that back with its history."""
    unpacks = packs_itself(evidence, node)
    if not unpacks and not hooks.hides_result(node):
        return None
    if (hook := pack_hook(evidence, site, unpacks[0] if unpacks else None)) is None:
        return None
    if not unpacks and not hook.returned:
        return None
    marks = [part.location("has history", "tensor") for part in hook.returned]
    name = ast.unparse(hook.returned[0].node or ast.AST()) if hook.returned else ""
    return Cycle(
        "pack-hook",
        hook.place,
        "packs a result, so that it and its node hold each other",
        f"pack `{name}.detach()`: autograd restores the history when it unpacks"
        if name
        else "have the pack hook detach the tensor: autograd restores the history when it unpacks",
        [*marks, at(site, "saves its result, and gets no backward that would free it", "made")],
    )


def _leads_to(evidence: Evidence, packed: object, unpack: object, node: Node) -> bool:
    if (code := code_of(unpack)) is None or not evidence.sites.is_user(code):
        return False
    found = islice(holders.below(evidence.sites, [Holding(packed, None, "")]), _TRIED)
    return any(internals.node_of(holding.value) is node for holding in holders.tensors(found))


def _attached_to(tensor: Tensor) -> list[Tensor]:
    return [x for x in graph.tensors_in(vars(tensor).values()) if internals.has_history(x)]


def _holds(value: Tensor, tensor: Tensor) -> bool:
    """Whether the graph of `value` has saved that tensor, or has it as a leaf."""
    walk = graph.walk([value], retained.MOST_NODES, passively=True)
    saved = (x for node in walk.nodes.values() for x in graph.held(node))
    return id(tensor) in walk.leaves or any(x is tensor for x in saved)


def _by_attribute(evidence: Evidence, site: Site, tensor: Tensor) -> Cycle | None:
    """`w.step = f(w)`."""
    for name, field_value in vars(tensor).items():
        for value in graph.tensors_in([field_value]):
            if internals.has_history(value) and _holds(value, tensor):
                holding = Holding(value, Holding(tensor, None, "[]"), f".{name}")
                if place := storing.storing_line(evidence, holding)[0]:
                    return _attribute_cycle(evidence, place, name)
    return None


def _attribute_cycle(evidence: Evidence, place: Place, name: str) -> Cycle:
    target = next((x for x in syntax.targets(place.node) if syntax.called(x) == name), None)
    removal = f"set `{ast.unparse(target)} = None`" if target else "clear the attribute"
    return Cycle(
        "attribute",
        place,
        "the tensor holds this value, whose graph holds the tensor",
        f"keep the value in a variable and not on the tensor, or {removal} after its last use",
        [use.location("is its last use", "last-use") for use in _last_use(evidence, place, name)],
    )


def _last_use(evidence: Evidence, place: Place, name: str) -> Iterator[Place]:
    """If all that read the attribute are later statements of the store's own block."""
    mentions = readers.mentions(readers.all_texts(evidence), [f".{name}"], place.text)
    reads = [x for x in mentions if readers.is_read(x)]
    block = place.text.parents.get(place.node or ast.AST())
    near = (
        x.line > place.line and x.text.parents.get(x.statement or ast.AST()) is block for x in reads
    )
    if reads and all(near):
        yield max(reads, key=lambda read: read.line)


def _by_hook(evidence: Evidence, site: Site, tensor: Tensor) -> Cycle | None:
    """`y.register_hook(lambda gradient: gradient * y)`."""
    for hook in (hook for _, table in hooks.of_tensor(tensor) for hook in table.values()):
        bound = [step for step, x in contents.parts(hook, evidence.sites) if _is_in(tensor, x)]
        code = code_of(hook)
        if not bound or code is None:
            continue
        text = evidence.sites.texts.text(code)
        calls = [x for x in places.calls_to(evidence.sites.texts, REGISTERING) if x.text is text]
        if call := min(calls, key=lambda x: abs(x.line - code.co_firstlineno), default=None):
            label = "the tensor holds this hook, which has bound the tensor"
            help = "let the hook use a detached copy of the tensor, made before it is registered"
            return Cycle("tensor-hook", call, label, help)
    return None
