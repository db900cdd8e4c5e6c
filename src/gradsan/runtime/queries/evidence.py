"""Everything that a check may consult, and the few things it may do."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, final

from torch import Tensor

from gradsan.findings.model import Finding, Location, Severity
from gradsan.runtime.capture.new_lines import NewLines
from gradsan.runtime.capture.recorder import Recorder
from gradsan.runtime.facts.graph import Walk
from gradsan.runtime.facts.ledger import Ledger
from gradsan.runtime.facts.log import CAPACITY, Log, in_node_order, maker_among
from gradsan.runtime.facts.records import COMPILED, UNSEEN, BackwardRecord, Leaf, Op
from gradsan.runtime.facts.registry import Registry
from gradsan.runtime.facts.uses import Uses
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.holders import Holding
from gradsan.runtime.results import Results
from gradsan.source import places
from gradsan.source.sites import Place, Site, Sites
from gradsan.torch_internals import Node

_TEMPLATES_KEPT = 16
RECORD_ALL = "the recorder may have slept through that step; `--record all` keeps it awake"


@final
@dataclass
class Template:
    """The last recorded forward before a backward call. A loop repeats itself, so it tells which
    line made a node while the recorder slept."""

    clock: int
    ops: list[Op]
    makers: list[Op]  # Those of them that made nodes.
    kinds: dict[int, type]


@dataclass
class Evidence:
    sites: Sites
    log: Log
    ledger: Ledger
    recorder: Recorder
    registry: Registry
    lines: NewLines
    results: Results
    record_all: bool
    uses: Uses = field(default_factory=Uses)
    templates: dict[Site | None, Template] = field(default_factory=dict)
    explained: set[Site] = field(default_factory=set)  # Their waste is part of another finding.
    slept: bool = False
    held: bool = False  # A check wants the recorder to stay awake for another step.
    watch_next_pass: bool = False
    failed_pass: BackwardRecord | None = None

    @property
    def step(self) -> int:
        return self.log.passes[-1].step if self.log.passes else 0

    @property
    def why_unseen(self) -> str:
        """Why the recorder knows nothing of something that happened."""
        if self.slept:
            return RECORD_ALL
        long_ago = f", or over {CAPACITY:,} operations earlier" * (self.log.tick > CAPACITY)
        return f"it happened in code that gradsan cannot see{long_ago}"

    def pass_before(self, record: BackwardRecord) -> BackwardRecord | None:
        return next((p for p in reversed(self.log.passes) if p.index < record.index), None)

    def keep_template(self, record: BackwardRecord, walk: Walk) -> None:
        previous = self.pass_before(record)
        if previous and record.whole:
            if len(self.templates) >= _TEMPLATES_KEPT:
                self.templates.pop(next(iter(self.templates)))
            kinds = {number: type(node) for number, node in walk.nodes.items()}
            ops = list(self.log.since(previous.tick))
            self.templates[record.site] = Template(previous.clock, ops, in_node_order(ops), kinds)

    def template_of(self, number: int) -> tuple[Template, int] | None:
        """The template for the forward that made a node, and the number of its counterpart."""
        passes = self.log.passes
        index = self.log.pass_after(number)
        template = self.templates.get(passes[index].site) if 0 < index < len(passes) else None
        return template and (template, template.clock + number - passes[index - 1].clock)

    def op_of(self, number: int, node: Node) -> Op | None:
        """The operation that made a node, or that made its counterpart in an earlier step."""
        op = self.log.maker_of_node(number)
        if op is None and (found := self.template_of(number)):
            template, twin = found
            if template.kinds.get(twin) is type(node):
                op = maker_among(template.makers, twin)
        return op if op and op.site else None

    def is_loop_idle(self, place: Place) -> bool:
        """Whether all of the loop around `place`, if any, has run and served no backward."""
        loop = place.enclosing(ast.For, ast.While)
        if not isinstance(loop, ast.stmt):
            return True
        calling = {node.lineno for node in ast.walk(loop) if isinstance(node, ast.Call)}
        ran = all(self.lines.has_run(place.text.lines, line) for line in calling)
        return ran and not self.uses.any_in(place, loop)

    def search(self, frames: list[FrameType] | None = None) -> list[Holding]:
        return list(holders.search(self.sites, frames or holders.live_frames(self.sites)))

    def names(self, leaves: Iterable[Leaf], found: list[Holding] | None = None) -> tuple[str, ...]:
        best = holders.by_identity(holders.tensors(self.search() if found is None else found))
        names = []
        for leaf in leaves:
            if leaf.alive and leaf.key in best:
                names.append(best[leaf.key].name)
            elif leaf.site:
                names.append(places.result_name(leaf.site.place))
        return tuple(dict.fromkeys(names)) or ("a tensor",)

    def explain_graph(self, walk: Walk) -> None:
        """A finding covers this graph, so its waste needs no note of its own."""
        ops = (self.op_of(number, node) for number, node in walk.nodes.items())
        leaves = map(self.leaf, walk.leaves.values())
        self.explained.update(x.site for x in (*ops, *leaves) if x and x.site)

    def leaf(self, tensor: Tensor) -> Leaf | None:
        return self.log.known_leaf(tensor)

    def finding(
        self,
        rule: str,
        severity: Severity,
        message: str,
        cause: Site | Place,
        label: str,
        *,
        related: Sequence[Location | None] = (),
        within: Site | None = None,
        **details: Any,
    ) -> Finding:
        """`within` is a site whose calls lead to `cause`, when that is a place of its own."""
        site = cause if isinstance(cause, Site) else within
        place = cause.place if isinstance(cause, Site) else cause
        calls = list(site.calls) if site else []
        depth = next((i for i, c in enumerate(calls) if c.place.scope is place.scope), len(calls))
        here = place.location(label, "cause")
        callers = {
            (call.text, call.line): call.place.location() for call in calls[depth + 1 :]
        }.values()
        others = list(dict.fromkeys(place for place in related if place and not _same(place, here)))
        shown = {(place.path, place.line) for place in (here, *others)}
        details.setdefault("step", self.step or None)
        return Finding(
            rule,
            severity,
            message,
            here,
            tuple(others),
            tuple(c for c in callers if (c.path, c.line) not in shown)[:6],
            **details,
        )


def _same(first: Location, second: Location) -> bool:
    blank = {"label": "", "role": "", "step": None, "function": ""}
    return dataclasses.replace(first, **blank) == dataclasses.replace(second, **blank)  # type: ignore[arg-type]


def at(site: Site | None, label: str, role: str, step: int | None = None) -> Location | None:
    return site.location(label, role, step) if site else None


def doubts(*ops: Op | None) -> tuple[str, ...]:
    """What to tell the user when a line is known only roughly."""
    names = {op.name for op in ops if op}
    if COMPILED in names:
        return (
            "compiled code hides the exact line; run once with TORCH_COMPILE_DISABLE=1 to see it",
        )
    if UNSEEN in names:
        return (
            "this happened out of the recorder's sight, at or before the line shown; if that is "
            "TorchScript, run once with PYTORCH_JIT=0",
        )
    return ()
