"""The variables and containers that keep graphs alive, and what those graphs cost."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.words import counted, size
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import UNSEEN, Op
from gradsan.runtime.queries import holders, storing
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.holders import Holding
from gradsan.source import flow
from gradsan.source.sites import Place, Site
from gradsan.torch_internals import hooks

MOST_NODES = 4000
_NODE_BYTES = 600  # About what a node adds to the resident memory, in a chain of small ones.
_PARTS = {
    "saved": "saved values",
    "stored": "stored tensors",
    "leaves": "pinned leaves",
    "gradients": "their gradients",
}


@dataclass
class RetainedGraphs:
    """A container of tensors with history, or one tensor whose history is a chain of steps."""

    holder: Holding
    is_chain: bool = False
    members: list[tuple[Holding, Op]] = field(default_factory=list)  # Oldest first.
    span: int = 0  # How many steps, or forwards, the graphs come from.

    @property
    def newest(self) -> Op:
        return self.members[-1][1]

    def tensors(self) -> list[Tensor]:
        return [holding.value for holding, _ in self.members]

    @property
    def is_state(self) -> bool:
        """A chain that the loss is computed from, as against a total that is only shown."""
        return self.is_chain and bool(self.newest.site and self.newest.site.reached)

    def store(self, evidence: Evidence) -> Place | None:
        site = self.newest.site
        if not self.is_chain:
            return storing.storing_line(evidence, self.members[-1][0])[0]
        if site is None:
            return None
        if site.outside_modules() is not site or evidence.uses.has(site.calls[0]):
            # A layer only computes the state, and some caller carries it on.
            carrier = flow.carrier(flow.hops(site), site)
            names = {link.step.lstrip(".") for link in self.holder.chain()}
            if carrier and carrier.name.rpartition(".")[2] in names:
                return carrier.place
        return site.place if self.newest.own else None


def find(evidence: Evidence, holdings: list[Holding]) -> list[RetainedGraphs]:
    log = evidence.log
    members = [
        (holding, op)
        for holding in holders.tensors(holdings)
        if internals.has_history(holding.value) and not _is_bounded(holding)
        if (op := log.producer(holding.value)) and op.site
    ]
    containers: dict[Holding, RetainedGraphs] = {}
    chains: dict[Op, RetainedGraphs] = {}
    for holding, op in sorted(members, key=lambda member: member[1].tick):
        chains.setdefault(op, RetainedGraphs(holding, True, [(holding, op)], op.links + 1))
        for link in holding.chain()[:-1]:
            containers.setdefault(link, RetainedGraphs(link)).members.append((holding, op))
    for hoard in containers.values():
        hoard.span = len({_age(log, holding.value, op) for holding, op in hoard.members})
    return [*containers.values(), *_owners(log, list(chains.values()))]


def _owners(log: Log, chains: list[RetainedGraphs]) -> list[RetainedGraphs]:
    """A chain belongs to the variable that takes it into the next step; others only hang on."""
    long = [hoard for hoard in chains if hoard.span > 2]
    latest = {hoard.newest.site: hoard.newest for hoard in long}
    carrying = {site for site, op in latest.items() if site in _carried_into(log, op)}
    feeding = [hoard for hoard in chains if previous_link(log, hoard.newest)]
    if owners := [hoard for hoard in long if hoard.newest.site in carrying]:
        return owners + [hoard for hoard in feeding if hoard.span <= 2]
    return feeding if any(hoard.span > 2 for hoard in feeding) else chains


def _carried_into(log: Log, op: Op) -> set[Site | None]:
    """What made the values by which its history leaves its own step."""
    sites, seen, waiting = set(), {op}, [op]
    while waiting and len(seen) < MOST_NODES:
        for parent in log.inputs(waiting.pop()):
            if parent.links and parent not in seen:
                seen.add(parent)
                if parent.generation == op.generation:
                    waiting.append(parent)
                else:
                    sites.add(parent.site)
    return sites


def _age(log: Log, tensor: Tensor, op: Op) -> object:
    """The same for tensors of one step. One made out of sight may be first met steps later."""
    node = internals.node_of(tensor) if op.name == UNSEEN else None
    return op.generation if node is None else (log.pass_after(internals.sequence(node)),)


def ranked(hoards: list[RetainedGraphs]) -> list[RetainedGraphs]:
    """Each tensor's most telling holder, largest first: the innermost that has most of the span."""
    widest = max((hoard.span for hoard in hoards), default=0)
    wide = [hoard for hoard in hoards if hoard.span >= 0.75 * widest]
    wide.sort(key=lambda hoard: (-len(hoard.holder.chain()) - hoard.is_chain, hoard.newest.tick))
    covered: set[int] = set()
    distinct = []
    for hoard in wide:
        if covered.isdisjoint(map(id, hoard.tensors())):
            distinct.append(hoard)
        covered.update(map(id, hoard.tensors()))
    return distinct


def previous_link(log: Log, op: Op) -> Op | None:
    """The operation's own result of the time before, if it is computed from that."""
    own = [x for x in log.inputs(op) if x.site is op.site and x.name != UNSEEN]
    return max(own, key=lambda parent: parent.tick, default=None)


def _is_bounded(holding: Holding) -> bool:
    limits = (link.value.maxlen for link in holding.chain() if type(link.value) is deque)
    return any(limit is not None and limit <= 1000 for limit in limits)


@dataclass
class Cost:
    """What the graphs gain in a step, by part and by device."""

    parts: dict[str, int]
    devices: dict[str, int]
    nodes: int
    pins: list[Site]  # Where the pinned leaves are made.
    partial: bool  # One graph is larger than the part that was walked.

    @property
    def total(self) -> int:
        return sum(self.parts.values())

    @property
    def amount(self) -> str:
        return "at least " * self.partial + size(self.total)

    @property
    def figures(self) -> dict[str, int]:
        return {
            "bytes_per_step": self.total,
            "nodes_per_step": self.nodes,
            **{f"{part}_bytes_per_step": count for part, count in self.parts.items()},
            **{f"bytes_per_step_on_{device}": count for device, count in self.devices.items()},
        }

    def spread(self, steps: int) -> Cost:
        parts, devices = ({k: n // steps for k, n in x.items()} for x in (self.parts, self.devices))
        return Cost(parts, devices, round(self.nodes / steps), self.pins, self.partial)

    def told(self, unit: str) -> str:
        """Every size in it is for one `unit`."""
        shares = [f"{size(n)} of {_PARTS[p]}" for p, n in self.parts.items() if n and p in _PARTS]
        shares.append(f"{counted(self.nodes, 'node')} (about {size(self.parts['nodes'])})")
        where = ", ".join(f"{size(count)} on {device}" for device, count in self.devices.items())
        return f"each {unit} adds {'at least ' * self.partial}{', '.join(shares)}: that is {where}"


def pace(evidence: Evidence, hoard: RetainedGraphs, walk: graph.Walk) -> tuple[int, int]:
    """How many steps have added to it, and one in how many does. A step may have several passes."""
    made: Iterable[Op | None] = (op for _, op in hoard.members)
    if hoard.is_chain:
        made = map(evidence.log.maker_of_node, walk.nodes)
    by_site: dict[Site | None, set[int | None]] = {}
    for op in made:
        if op and op.in_graph and (not hoard.is_chain or op.site is hoard.newest.site):
            by_site.setdefault(op.site, set()).add(evidence.log.step_of_node(op.start))
    steps = max(by_site.values(), key=len, default=set())
    known = sorted(step for step in steps if step is not None)
    if len(known) < max(3, hoard.span // 4) or any(op.name == UNSEEN for _, op in hoard.members):
        return hoard.span, 1
    gap = round((known[-1] - known[0]) / (len(known) - 1))
    return hoard.span if hoard.is_chain else min(hoard.span, len(steps)), gap


def cost(evidence: Evidence, walk: graph.Walk, span: int, stored: Iterable[Tensor] = ()) -> Cost:
    """Storages that are older than the graphs, such as the weights and the data, don't count."""
    ops = [op for number, node in walk.nodes.items() if (op := evidence.op_of(number, node))]
    steps = (
        span if walk.whole else max(1, len({op.generation for op in ops}) - 1, len(walk.roots) // 2)
    )
    if partial := not walk.whole and _is_within_one_step(evidence.log, walk):
        steps = 1
    found: list[tuple[str, Tensor]] = []
    pins: dict[Site, None] = {}
    for tensor in walk.leaves.values():
        leaf = evidence.leaf(tensor)
        pinned = leaf and leaf.passes <= 1 and not leaf.optimizer and not leaf.parameter
        found.append(("leaves" if pinned else "shared", tensor))
        if pinned and leaf and leaf.site:
            pins[leaf.site] = None
        if pinned and tensor.grad is not None:
            found.append(("gradients", tensor.grad))
    found += _saved_anew(walk, steps)
    walked = set(walk.nodes.values())
    found += (("stored", tensor) for tensor in stored if internals.node_of(tensor) in walked)
    storages: dict[int, tuple[str, str, int]] = {}
    for part, tensor in _made_since(evidence.log, found, ops):
        storage = tensor.untyped_storage()
        storages.setdefault(id(storage), (part, str(tensor.device), storage.nbytes()))
    parts = Counter({**dict.fromkeys(_PARTS, 0), "nodes": _NODE_BYTES * len(walk.nodes)})
    devices = Counter({"cpu": parts["nodes"]})
    for part, device, count in storages.values():
        if part != "shared":
            parts[part] += count
            devices[device] += count
    return Cost(
        {part: count // steps for part, count in parts.items()},
        {device: count // steps for device, count in devices.items()},
        round(len(walk.nodes) / steps),
        list(pins)[:2],
        partial,
    )


def _made_since(
    log: Log, found: list[tuple[str, Tensor]], ops: list[Op]
) -> list[tuple[str, Tensor]]:
    """The first graph's input is older than it, but comes from a line that goes on making them."""
    first = min(ops, key=lambda op: op.tick, default=None)
    blocks = [(part, x, log.find(x)) for part, x in found if internals.has_storage(x)]
    if first is None:
        return [(part, tensor) for part, tensor, _ in blocks]
    makers = {block.born.site for *_, block in blocks if block and block.born.tick >= first.tick}
    return [
        (part, tensor)
        for part, tensor, block in blocks
        if not block or (block.born.site in makers and block.born.generation >= first.generation)
    ]


def _is_within_one_step(log: Log, walk: graph.Walk) -> bool:
    return log.pass_after(min(walk.nodes)) == log.pass_after(max(walk.nodes)) < len(log.passes)


def _saved_anew(walk: graph.Walk, steps: int) -> list[tuple[str, Tensor]]:
    """Not what each of the graphs saves, from the oldest to the newest."""
    savers: dict[int, tuple[Tensor, list[int]]] = {}  # By storage, their positions in the walk.
    for position, node in enumerate(walk.nodes.values()):
        for tensor in (*graph.held(node), *graph.tensors_in(x for x, _ in hooks.packed(node))):
            if internals.has_storage(tensor):
                savers.setdefault(id(tensor.untyped_storage()), (tensor, []))[1].append(position)
    return [
        ("saved", tensor)
        for tensor, users in savers.values()
        if steps == 1 or len(users) < steps - 1 or users[-1] - users[0] < len(walk.nodes) // 2
    ]
