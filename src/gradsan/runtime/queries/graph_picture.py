"""The picture of a finding: the graph around what is wrong, grouped by line and step."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from gradsan.findings.model import Graph, GraphEdge, GraphGroup
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.records import UNSEEN, Op
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.lineage import Lineage
from gradsan.source.sites import Site

_MOST_GROUPS = 24
_MOST_LEAVES = 8


@dataclass
class _Group:
    site: Site | None
    step: int | None
    leaf: bool = False
    names: dict[str, None] = field(default_factory=dict)
    nodes: int = 0
    mark: str = ""


class _Builder:
    def __init__(self) -> None:
        self.groups: dict[Hashable, _Group] = {}
        self.edges: dict[tuple[Hashable, Hashable], str] = {}

    def add(self, site: Site | None, step: int | None, name: str, mark: str) -> Hashable:
        key = (site and (site.calls[0].text, site.calls[0].line), step)
        group = self.groups.setdefault(key, _Group(site, step))
        group.names[name] = None
        group.nodes += 1
        group.mark = group.mark or mark
        return key

    def add_leaf(self, site: Site | None, name: str) -> Hashable:
        key = ("leaf", site or name)
        self.groups.setdefault(key, _Group(site, None, leaf=True, nodes=1)).names[name] = None
        return key

    def link(self, source: Hashable, target: Hashable, mark: str = "") -> None:
        if source != target:
            self.edges[source, target] = self.edges.get((source, target)) or mark

    def build(self) -> Graph:
        """Keep the groups nearest to the marks."""
        near: dict[Hashable, list[Hashable]] = {}
        for source, target in self.edges:
            near.setdefault(source, []).append(target)
            near.setdefault(target, []).append(source)
        marked = [end for edge, mark in self.edges.items() if mark for end in edge]
        marked += [key for key, group in self.groups.items() if group.mark][:4]
        waiting = deque(marked or list(self.groups)[:1])
        kept: dict[Hashable, int] = {}
        while waiting and len(kept) < _MOST_GROUPS:
            if (key := waiting.popleft()) not in kept:
                kept[key] = len(kept)
                waiting += near.get(key, ())
        groups = []
        for key, number in kept.items():
            group = self.groups[key]
            names = list(group.names)[:: 1 if group.leaf else -1]
            label = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
            place = group.site.location() if group.site else None
            groups.append(
                GraphGroup(number, label, place, group.step, group.nodes, group.leaf, group.mark)
            )
        edges = tuple(
            GraphEdge(kept[source], kept[target], mark)
            for (source, target), mark in self.edges.items()
            if source in kept and target in kept
        )
        omitted = sum(group.nodes for key, group in self.groups.items() if key not in kept)
        return Graph(tuple(groups), edges, omitted)


def of_walk(
    evidence: Evidence,
    walk: graph.Walk,
    marks: Mapping[int, str],
    edge: tuple[int, int, str] | None = None,
    found: list[holders.Holding] | None = None,
) -> Graph:
    """`marks` is by node; `edge` is a producer, its consumer and a mark."""
    builder, keys = _Builder(), {}
    best = holders.by_identity(holders.tensors(evidence.search() if found is None else found))
    for number, node in walk.nodes.items():
        op, step = evidence.op_of(number, node), evidence.log.step_of_node(number)
        keys[number] = builder.add(
            op and op.site, step, graph.operation(node), marks.get(number, "")
        )
    for number, inputs in walk.inputs.items():
        for source in inputs:
            if source in keys:
                mark = edge[2] if edge and edge[:2] == (source, number) else ""
                builder.link(keys[source], keys[number], mark)
    for key, tensor in list(walk.leaves.items())[:_MOST_LEAVES]:
        leaf = evidence.leaf(tensor)
        group = builder.add_leaf(leaf and leaf.site, best[key].name if key in best else "a leaf")
        for number in walk.leaf_users.get(key, ()):
            builder.link(group, keys[number])
    return builder.build()


def of_lineage(lineage: Lineage, cut: Op, step: int | None) -> Graph:
    builder = _Builder()
    keys = {
        op: builder.add(op.site, step, op.name.strip("_"), "cut" if op is cut else "")
        for op in lineage.parents
        if op.name != UNSEEN or lineage.parents[op]
    }
    for op, key in keys.items():
        for parent in lineage.parents[op]:
            if parent in keys:
                builder.link(keys[parent], key, "cut" if parent is cut else "")
    return builder.build()
