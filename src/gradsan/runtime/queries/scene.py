"""Answering an edit's questions from the program's frames, the log and the failed graph."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any

from torch import Tensor, nn

from gradsan import torch_internals as internals
from gradsan.findings.model import Location
from gradsan.findings.scene import Cut, Kind, Scene, Value
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.records import COMPILED, UNSEEN, Op
from gradsan.runtime.facts.variables import variables
from gradsan.runtime.queries import contents, holders
from gradsan.runtime.queries.crash import Crash, crashes
from gradsan.runtime.queries.evidence import Evidence
from gradsan.semantics import operations
from gradsan.source.sites import Call, Site

_CONTAINERS: dict[type, Kind] = {tuple: "tuple", list: "list", dict: "dict"}
_SEVERAL = ("lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "multi_head_attention_forward")
_SAMPLED = 8  # Items at each end.
_ABSENT = object()


@contextlib.contextmanager
def scene_of(evidence: Evidence, error: BaseException | None) -> Iterator[Scene]:
    """It holds frames and graphs, and lets go of them even if something still refers to it."""
    scene = _Run(evidence, error)
    try:
        with internals.unobserved():
            yield scene
    finally:
        vars(scene).clear()


class _Run(Scene):
    def __init__(self, evidence: Evidence, error: BaseException | None) -> None:
        self._evidence = evidence
        self._crash = next(crashes(evidence, error), None) if error else None
        self._frames = (
            self._crash.user_frames if self._crash else holders.live_frames(evidence.sites)
        )
        self._spans: dict[Call, Location] = {}

    def variable(self, scope: Location, expression: ast.expr) -> Value | None:
        found = self._look_up(scope, expression)
        return None if found is _ABSENT else self._described(found)

    def _described(self, value: Any, depth: int = 2) -> Value:
        kind = type(value)
        if issubclass(kind, Tensor):
            is_weight = issubclass(kind, nn.Parameter) or (
                value.requires_grad and internals.is_leaf(value)
            )
            return Value("tensor", value.requires_grad, is_weight)
        inside = contents.items(value, _SAMPLED) if depth else ()
        items = tuple(self._described(item, depth - 1) for _, item in inside)
        # A named tuple is more than its items.
        return Value(_CONTAINERS.get(kind, "other"), items=items)

    def _look_up(self, scope: Location, node: ast.expr) -> object:
        match node:
            case ast.Name(name):
                return self._named(scope, name)
            case ast.Attribute(owner, name):
                parts = contents.parts(self._look_up(scope, owner), self._evidence.sites)
                return next((part for step, part in parts if step.lstrip(".") == name), _ABSENT)
            case ast.Subscript(owner, index):
                holder = self._look_up(scope, owner)
                if issubclass(type(holder), Tensor):
                    return holder
                key = (
                    index.value if isinstance(index, ast.Constant) else self._look_up(scope, index)
                )
                step = f"[{key!r}]" if type(key) in (str, int) else ""
                items = contents.items(holder, _SAMPLED**2)
                return next((item for at, item in items if at == step), _ABSENT)
        return _ABSENT

    def _named(self, scope: Location, name: str) -> object:
        texts = self._evidence.sites.texts
        frames = [f for f in self._frames if texts.text(f.f_code).path == scope.path]
        own = next((f for f in frames if _is_of(f, scope)), None)
        if own is not None:
            return variables(own).get(name, own.f_globals.get(name, _ABSENT))
        if scope.function:  # It has returned.
            return self._instance(scope.function) if name == "self" else _ABSENT
        main = vars(sys.modules["__main__"])
        is_main = Path(main.get("__file__") or "").as_posix().endswith(scope.path)
        return (frames[0].f_globals if frames else main if is_main else {}).get(name, _ABSENT)

    def _instance(self, method: str) -> object:
        owner = method.rpartition(".")[0]
        found = (holding.value for holding in self._holdings)
        return next(
            (x for x in found if any(c.__qualname__ == owner for c in type(x).__mro__)), _ABSENT
        )

    @cached_property
    def _holdings(self) -> list[holders.Holding]:
        if self._crash:
            return self._crash.holdings
        sites = self._evidence.sites
        return list(holders.search(sites, self._frames) if self._frames else holders.in_main(sites))

    @cached_property
    def _latest(self) -> dict[Site, Op]:
        ops = self._evidence.log.since(0)
        return {op.site: op for op in ops if op.site and op.name != UNSEEN}

    @cached_property
    def _by_line(self) -> dict[tuple[str, int], list[Site]]:
        found: dict[tuple[str, int], list[Site]] = {}
        for site in self._latest:
            for call in site.calls:
                found.setdefault((call.text.path, call.line), []).append(site)
        return found

    def _sites_near(self, place: Location) -> dict[Site, Op]:
        lines = range(place.line, _end(place)[0] + 1)
        sites = (site for line in lines for site in self._by_line.get((place.path, line), ()))
        return {site: self._latest[site] for site in sites}

    def _span(self, call: Call) -> Location:
        if call not in self._spans:
            self._spans[call] = call.place.location()
        return self._spans[call]

    def _calls_within(self, site: Site | None, place: Location) -> Iterator[Call]:
        for call in site.calls if site else ():
            near = call.text.path == place.path and place.line <= call.line <= (place.end_line or 0)
            if near and _holds(place, self._span(call)):
                yield call

    def _is_within(self, site: Site | None, *places: Location) -> bool:
        return any(next(self._calls_within(site, place), None) for place in places)

    def result(self, place: Location) -> Value | None:
        found = [
            op
            for site, op in self._sites_near(place).items()
            if op.own and op.name != COMPILED and site.calls[0] in self._calls_within(site, place)
            if _end(self._span(site.calls[0])) == _end(place)
        ]
        if not found:
            return None
        # In `a + b.exp()`, two calls end where the whole does.
        op = max(found, key=lambda op: op.tick)
        if op.does in operations.ESCAPES | operations.MEASURES:
            return Value("other")
        has_indices = op.does in operations.WITH_INDICES and op.shape and op.tensors == 1
        if op.does in (*_SEVERAL, *operations.SIBLING_VIEWS) or has_indices:
            return Value("other", op.grad_out)
        return Value("tensor", op.grad_out, operation=op.does)

    def callees(self, place: Location) -> list[Location]:
        found = {}
        for site in self._sites_near(place):
            for call in self._calls_within(site, place):
                depth = site.calls.index(call)
                if depth and _end(self._span(call)) == _end(place):
                    found[id(site.calls[depth - 1].code)] = self._span(site.calls[depth - 1])
        return list(found.values())

    def trains_through(self, place: Location) -> bool:
        is_early = not self._evidence.log.passes
        used = (
            site
            for site, op in self._sites_near(place).items()
            if site.reached or (is_early and op.in_graph)
        )
        return any(self._is_within(site, place) for site in used)

    def calls_backward(self, place: Location) -> bool:
        sites = {record.site for record in self._evidence.log.passes}
        return any(self._is_within(site, place) for site in sites)

    @cached_property
    def _makers(self) -> dict[int, Op]:
        """Of the nodes of the failed graph."""
        crash = self._crash
        numbers = crash.walk.nodes if crash and crash.record else ()
        return {n: op for n in numbers if crash and (op := crash.op_of(n))}

    def _nodes_at(self, *places: Location) -> set[int]:
        sites = {op.site for op in self._makers.values()}
        within = {site for site in sites if self._is_within(site, *places)}
        return {number for number, op in self._makers.items() if op.site in within}

    def runs(self, place: Location) -> int | None:
        record = self._crash and self._crash.record
        before = record and self._evidence.pass_before(record)
        if not before or not self._makers:
            return None
        ops = {self._makers[number] for number in self._nodes_at(place) if number >= before.clock}
        # A call of a library's module makes several operations at one site, often of one kind.
        return min(Counter((op.site, op.name) for op in ops).values(), default=0)

    def is_outdated(self, place: Location) -> bool:
        nodes = self._nodes_at(place)
        if self._crash is None or not nodes:
            return False
        made = max(self._makers[number].generation for number in nodes)
        leaves = map(self._evidence.leaf, self._crash.walk.leaves_below(nodes))
        return any(leaf and leaf.updated_in > made for leaf in leaves)

    def refutes(self, cuts: Sequence[Cut]) -> bool:
        crash = self._crash
        if crash is None or not self._makers or not crash.walk.whole:
            return False
        severed = {edge for cut in cuts for edge in self._edges(crash.walk, cut)}
        if not severed:
            return False
        nodes, leaves = _remains(crash.walk, severed)
        lost = [tensor for key, tensor in crash.walk.leaves.items() if key not in leaves]
        # Other ways may remain. But only a way into an earlier step is no part of this loss.
        own = (p for p in self._evidence.log.passes if crash.record and p.site is crash.record.site)
        start = max((p.clock for p in own if p is not crash.record), default=0)
        if min(self._nodes_at(*(cut.made for cut in cuts))) >= start:
            lost += crash.walk.leaves_below(number for _, number in severed)
        starves = any(self._needs_this_backward(crash, tensor) for tensor in lost)
        return not leaves or starves or any(self._is_spent(crash, number) for number in nodes)

    def _edges(self, walk: graph.Walk, cut: Cut) -> Iterator[tuple[int, int]]:
        """From a user to what it took. The root's user is -1."""
        made, everyone = self._nodes_at(cut.made), {-1, *walk.nodes}
        users = self._nodes_at(cut.used) if cut.used else everyone - self._nodes_at(*cut.spared)
        for user in users - made:
            yield from ((user, n) for n in walk.inputs.get(user, walk.roots) if n in made)

    def _needs_this_backward(self, crash: Crash, tensor: Tensor) -> bool:
        leaf, own = self._evidence.leaf(tensor), crash.record and crash.record.site
        if leaf is None or not (leaf.optimizer or leaf.updates):
            return False
        if leaf.optimizer:
            return not leaf.optimizer.follows - {own}
        return not any(p.site is not own and leaf in p.leaves for p in self._evidence.log.passes)

    def _is_spent(self, crash: Crash, number: int) -> bool:
        """The failed backward has freed nodes too, which were sound until then."""
        node = crash.walk.nodes[number]
        passes = self._evidence.log.recorded_passes
        earlier = (p for p in passes if p is not crash.record and not p.retains)
        freed = graph.is_in_state(node, "freed") and any(number in p.consumers for p in earlier)
        return freed or graph.is_in_state(node, "overwritten")


def _remains(walk: graph.Walk, severed: set[tuple[int, int]]) -> tuple[set[int], set[int]]:
    """The nodes that still lie between a root and a leaf, and those leaves."""
    inputs = {n: [x for x in walk.inputs[n] if (n, x) not in severed] for n in walk.nodes}
    roots = [root for root in walk.roots if (-1, root) not in severed]
    reached = graph.Walk(inputs=inputs).below(roots)
    leaves = {key for key, users in walk.leaf_users.items() if reached.intersection(users)}
    live = reached.intersection(n for users in walk.leaf_users.values() for n in users)
    for number in sorted(reached):
        if live.intersection(inputs[number]):
            live.add(number)
    return live, leaves


def _is_of(frame: FrameType, scope: Location) -> bool:
    return frame.f_code.co_qualname == (scope.function or "<module>")


def _holds(outer: Location, inner: Location) -> bool:
    starts = [(place.line, place.column or 0) for place in (outer, inner)]
    return starts[0] <= starts[1] and _end(inner) <= _end(outer)


def _end(place: Location) -> tuple[int, int]:
    return place.end_line or place.line, place.end_column or 0
