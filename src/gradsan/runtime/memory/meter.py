"""What autograd holds, by source line. Going by storage sizes, it is the same on any device."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.model import Memory, MemoryItem, MemoryRow, MemorySample
from gradsan.runtime.check import RuntimeCheck, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import (
    BackwardEnded,
    BackwardStarted,
    ForwardsPiled,
)
from gradsan.runtime.memory.devices import DeviceMeter
from gradsan.runtime.memory.holdings import Held, Holdings, Kind
from gradsan.runtime.queries import holders
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.shortage import FEW_NODES, OutOfMemory
from gradsan.source.sites import Site

_SAMPLES_KEPT = 512


class MemoryMeter(RuntimeCheck):
    """Counts what each backward's graph holds, and what is left of earlier ones."""

    spans_jobs = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._held = Holdings()
        self._peak_bytes = self._peak_step = 0
        self._walked = 0  # The clock when the variables' graphs were last walked.
        self._timeline: dict[int, int] = {}
        self.devices = DeviceMeter(evidence, lambda: self._held.bytes)
        evidence.log.newly_attached = {}

    @listens
    def _started(self, event: BackwardStarted) -> None:
        self._add_graph(event.backward.walk)
        self._add_kept()
        self._held.sweep()

    @listens
    def _ended(self, event: BackwardEnded) -> None:
        """The peak of a step is taken as its saved values together with the gradients it made."""
        self._add_leaves(event.backward.walk.leaves.values())
        self._held.sweep(sparing=["saved"])
        self._sample()

    @listens
    def _piled(self, event: ForwardsPiled) -> None:
        self._look(self.evidence.search(), (), FEW_NODES)

    @listens
    def _ran_out(self, event: OutOfMemory) -> None:
        shortage = event.shortage
        self._look(shortage.holdings, shortage.in_use, shortage.most_nodes)

    def _look(self, found: list[holders.Holding], more: Iterable[Tensor], most_nodes: int) -> None:
        roots = [*(holding.value for holding in holders.tensors(found)), *more]
        self._add_graph(graph.walk(roots, most_nodes, passively=True))
        self._held.sweep()
        self._sample()

    def _add(self, tensor: Tensor, kind: Kind, what: str, site: Site | None) -> None:
        if internals.has_storage(tensor) and not tensor.is_nested:
            if not self._held.has(storage := tensor.untyped_storage()):
                label = f"{what} [{', '.join(map(str, tensor.shape))}]".strip()
                self._held.add(storage, kind, label, site)

    def _add_leaves(self, leaves: Iterable[Tensor]) -> None:
        for tensor in leaves:
            leaf = self.evidence.leaf(tensor)
            what = "parameter" if isinstance(tensor, torch.nn.Parameter) else "tensor"
            self._add(tensor, "leaf", what, leaf and leaf.site)
            if tensor.grad is not None:
                self._add(tensor.grad, "gradient", what, leaf and leaf.site)

    def _add_graph(self, walk: graph.Walk) -> None:
        """A value saved by several nodes is put down to the first of them."""
        self._add_leaves(walk.leaves.values())
        for number, node in reversed(walk.nodes.items()):
            for tensor in graph.held(node):
                block = self.evidence.log.find(tensor)
                if block and block.leaves and not any(x.trainable for x in block.leaves.values()):
                    continue  # A frozen weight would be in memory without autograd too.
                op = self.evidence.op_of(number, node)
                self._add(tensor, "saved", graph.operation(node), op and op.site)

    def _add_kept(self) -> None:
        """Results with history that no walk has met, as in a graph that gets no backward."""
        log = self.evidence.log
        blocks, log.newly_attached = log.newly_attached or {}, {}
        if len(log.attached) > 2 and not all(block.born.reached for block in blocks.values()):
            # Such graphs pile up. Only a walk finds the inputs and the masks that they have saved.
            roots = (holding.value for holding in holders.tensors(self.evidence.search()))
            new = (x for x in roots if (node := internals.node_of(x)) and self._is_new(node))
            self._add_graph(graph.walk(new, FEW_NODES, passively=True, oldest=self._walked))
            self._walked = internals.clock()
        for block in blocks.values():
            made, storage = block.born, block()
            if storage is not None and not made.reached and not self._held.has(storage):
                what = f"{made.name.strip('_')} {list(made.shape)}"
                self._held.add(storage, "saved", what, made.site)

    def _is_new(self, node: internals.Node) -> bool:
        return internals.sequence(node) >= self._walked

    def _sample(self) -> None:
        total, step = self._held.bytes, self.evidence.step
        self._timeline[step] = max(total, self._timeline.get(step, 0))
        if len(self._timeline) > _SAMPLES_KEPT:  # Thin the older samples, keeping the highs.
            old = list(self._timeline.items())
            pairs = zip(old[1:-1:2], old[2:-1:2], strict=False)
            self._timeline = dict([old[0], *(max(p, key=lambda s: s[1]) for p in pairs), old[-1]])
        if total > self._peak_bytes:
            self._peak_bytes, self._peak_step = total, step
            self._held.mark_peak()

    def summary(self, rank: int | None) -> Memory:
        lines: dict[object, list[Held]] = {}
        for held in self._held.at_peak():
            call = held.site and held.site.calls[0]
            lines.setdefault(call and (call.text, call.line), []).append(held)
        rows = sorted(map(_row, lines.values()), key=lambda row: -row.bytes)
        timeline = tuple(MemorySample(*sample) for sample in self._timeline.items())
        devices = tuple(replace(device, rank=rank) for device in self.devices.fullest)
        return Memory(self._peak_bytes, self._peak_step, tuple(rows), timeline, devices)


def _row(on_line: list[Held]) -> MemoryRow:
    alike: dict[tuple[Kind, str, str], list[int]] = {}
    for held in on_line:
        alike.setdefault((held.kind, held.what, held.device), []).append(held.bytes)
    items = [MemoryItem(*key, sum(sizes), len(sizes)) for key, sizes in alike.items()]
    site = on_line[0].site
    return MemoryRow(site and site.location(), tuple(sorted(items, key=lambda item: -item.bytes)))
