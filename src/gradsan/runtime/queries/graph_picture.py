"""The picture of a finding: the graph around what is wrong, grouped by line, call and step."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from gradsan.findings.model import Graph, GraphEdge, GraphGroup
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.records import UNSEEN, Op
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.lineage import Lineage
from gradsan.source.sites import Site

_MOST_GROUPS = 24
_MOST_LEAVES = 8
_MOST_TURNS = 3  # A module that a loop calls more often is drawn once.


@dataclass
class _Group:
    site: Site | None
    step: int | None
    leaf: bool = False
    names: dict[str, None] = field(default_factory=dict)
    nodes: int = 0
    mark: str = ""


def _line(site: Site | None) -> Hashable:
    return site and (site.calls[0].text, site.calls[0].line)


def _boxes(made: Iterable[tuple[Site | None, int | None]]) -> list[Hashable]:
    """The group of each node, given where and in which step they were made, oldest first."""
    turns: Counter[Hashable] = Counter()
    this_turn: dict[Hashable, set[Site]] = {}
    boxes, previous = [], None
    for site, step in made:
        calls = site.calls if site else ()
        call = (_line(site), step, tuple((outer.code, outer.offset) for outer in calls[1:]))
        if site and site is not previous and any(each.role == "model" for each in calls):
            seen = this_turn.setdefault(call, set())
            if site in seen:
                turns[call] += 1
                seen.clear()
            seen.add(site)
        previous = site or previous
        boxes.append((call, turns[call]))
    return [(call, turn if turns[call] < _MOST_TURNS else 0) for call, turn in boxes]


class _Builder:
    def __init__(self) -> None:
        self.groups: dict[Hashable, _Group] = {}
        self.edges: dict[tuple[Hashable, Hashable], str] = {}

    def add(self, key: Hashable, site: Site | None, step: int | None, name: str, mark: str) -> None:
        group = self.groups.setdefault(key, _Group(site, step))
        group.names[name] = None
        group.nodes += 1
        group.mark = group.mark or mark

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
        groups, drawn = [], [self.groups[key] for key in kept]
        for key, number in kept.items():
            group = self.groups[key]
            names = list(group.names)[:: 1 if group.leaf else -1]
            label = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
            place = group.site.location(_caller(group, drawn)) if group.site else None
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


def _caller(group: _Group, drawn: Iterable[_Group]) -> str:
    """What tells a group from the others of its line and step, if they have other callers."""
    site, alike = group.site, (_line(group.site), group.step)
    others = (g.site for g in drawn if g.site and not g.leaf and (_line(g.site), g.step) == alike)
    if not site or group.leaf:
        return ""
    depth = max(len(site.calls) - site.shared_depth(other) - 1 for other in others)
    place = site.above(max(depth, 0)).location()
    return f"called from {replace(place, path=PurePath(place.path).name)}" if depth > 0 else ""


def of_walk(
    evidence: Evidence,
    walk: graph.Walk,
    marks: Mapping[int, str],
    edge: tuple[int, int, str] | None = None,
    found: list[holders.Holding] | None = None,
) -> Graph:
    """`marks` is by node; `edge` is a producer, its consumer and a mark."""
    builder = _Builder()
    best = holders.by_identity(holders.tensors(evidence.search() if found is None else found))
    made = {}
    for number in sorted(walk.nodes):
        op = evidence.op_of(number, walk.nodes[number])
        made[number] = (op and op.site, evidence.log.step_of_node(number))
    keys = dict(zip(made, _boxes(made.values()), strict=True))
    for number, node in walk.nodes.items():
        builder.add(keys[number], *made[number], graph.operation(node), marks.get(number, ""))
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
    ops = [op for op in lineage.parents if op.name != UNSEEN or lineage.parents[op]]
    in_order = sorted(ops, key=lambda op: op.tick)
    keys = dict(zip(in_order, _boxes((op.site, step) for op in in_order), strict=True))
    for op in ops:
        builder.add(keys[op], op.site, step, op.name.strip("_"), "cut" if op is cut else "")
        for parent in lineage.parents[op]:
            if parent in keys:
                builder.link(keys[parent], keys[op], "cut" if parent is cut else "")
    return builder.build()
