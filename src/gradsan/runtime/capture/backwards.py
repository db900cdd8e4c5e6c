"""Recording the backward passes that the recorder is awake for."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.capture.recorder import tensors_in
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import GRAD, BackwardRecord, Op
from gradsan.runtime.facts.steps import Steps
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.lineage import Lineage
from gradsan.source.sites import Site

_LINEAGES = 6


class Backwards:
    def __init__(self, evidence: Evidence, steps: Steps) -> None:
        self._evidence, self._log, self._steps = evidence, evidence.log, steps
        self.recorded_steps = 0
        self._last_recorded_step = 0
        self._unbroken = True  # Awake ever since the last pass.
        self._thread = 0
        self._lineages: Counter[Site | None] = Counter()

    @property
    def steps(self) -> int:
        return self._steps.count

    def interrupt(self) -> None:
        """Things may happen, or may have happened, out of sight."""
        self._steps.catch_up()
        self._unbroken = not self._steps.passes and not self._log.tick
        self._log.clocked.end = None
        self._evidence.ledger.forget()

    def unseen_reads(self) -> None:
        """Compiled code ran, and may have read any gradient."""
        if self._log.recorded_passes:
            self._log.recorded_passes[-1].used = True

    def read(
        self, record: BackwardRecord, outputs: Sequence[Any], args: Sequence[Any]
    ) -> LiveBackward:
        evidence, log = self._evidence, self._log
        evidence.watch_next_pass = False
        if self._thread != (thread := threading.get_ident()):
            if self._thread:  # What one thread does to a gradient says nothing of another's.
                self.interrupt()
            self._thread = thread
        roots = [output for output in outputs if isinstance(output, Tensor)]
        op = log.add(GRAD, record.site, "", True)
        record.tick, record.creates_graph = op.tick, bool(args[2])
        record.root = evidence.recorder.note_root(roots[0], op) if roots else None
        op.inputs = tuple(made.tick for root in roots if (made := log.producer(root)))
        op.grad_in, op.grad_out, op.tensors = True, record.creates_graph, len(roots)
        if log.clocked.end is not None and log.clocked.end < record.clock:
            hidden = evidence.recorder.note_gap(op, log.clocked.end, record.clock)
            record.root = record.root or hidden
        asked = tensors_in([args[3]])
        walk = self._walk(record, outputs, asked)
        record.whole = walk.whole and self._unbroken
        record.consumers = walk.consumers
        backward = LiveBackward(record, op, walk, roots, asked)
        backward.lineage = self._lineage(record)
        for given in tensors_in([args[0]]):
            if (block := log.find(given)) and block.gradient_of:
                evidence.ledger.read(block.gradient_of)
        wanted = set(map(id, asked))
        owners = evidence.registry.owners()
        for key, tensor in walk.leaves.items():
            if (not wanted or key in wanted) and (block := log.block(tensor, op, made=False)):
                leaf = log.leaf(tensor, block)
                leaf.stepper = owners.get(key, leaf.stepper)
                backward.leaves[leaf] = tensor
                evidence.ledger.before_pass(tensor, leaf)
        record.leaves = tuple(backward.leaves)
        log.keep_in_full(record)
        if not evidence.record_all:
            evidence.keep_template(record, walk)
        if record.step != self._last_recorded_step:
            self._last_recorded_step = record.step
            self.recorded_steps += 1
        return backward

    def _lineage(self, record: BackwardRecord) -> Lineage | None:
        """Only for the first passes from a line after something new: the later ones repeat them."""
        self._lineages[record.site] += 1
        if record.root is None or self._lineages[record.site] > _LINEAGES:
            return None
        earlier = [p for p in self._log.passes if p.site is record.site and p is not record]
        return Lineage(self._log, record.root, earlier[-1].tick if earlier else 0)

    def look_afresh(self) -> None:
        self._lineages.clear()

    def _walk(
        self, record: BackwardRecord, outputs: Sequence[Any], asked: list[Tensor]
    ) -> graph.Walk:
        evidence, oldest = self._evidence, 0
        nodes = [internals.node_of(tensor) for tensor in asked]
        if asked and all(nodes) and (previous := evidence.pass_before(record)):
            # The engine stops at these too, and the history behind them may grow with each pass.
            oldest = min(previous.clock, *map(internals.sequence, nodes))
        walk = graph.walk(outputs, oldest=oldest)
        if not walk.whole:
            evidence.ledger.forget()
            evidence.results.unobserved["the gradients of graphs built by several threads"] = None
        self._note_use(walk)
        return walk

    def glimpse(self, outputs: Sequence[Any]) -> None:
        """A pass within another or under a transform is not checked, but it does use a graph."""
        self._note_use(graph.walk(outputs))

    def _note_use(self, walk: graph.Walk) -> None:
        evidence, uses = self._evidence, self._evidence.uses
        op: Op | None = None
        for number in walk.nodes:
            if op is None or not op.start <= number < op.end:
                op = self._log.maker_of_node(number, thoroughly=False)
                if op is not None and op.site is not None:
                    op.reached = True
                    uses.add(op.site)
        if not walk.whole or min(walk.nodes, default=math.inf) < self._log.clocked.forgotten:
            uses.whole = False
        for key, users in walk.leaf_users.items() if uses.whole else ():
            if key not in uses.unseen and not all(evidence.op_of(n, walk.nodes[n]) for n in users):
                uses.unseen.add(key)
        if internals.MODULE_HOOK in {type(node).__name__ for node in walk.nodes.values()}:
            evidence.recorder.taps_gradients = True

    def finish(self, backward: LiveBackward, result: Any) -> None:
        log, record, op = self._log, backward.record, backward.op
        end = log.clocked.end = internals.clock()
        if end > record.clock and record.creates_graph:
            log.add_nodes(op, record.clock, end)
        for leaf, tensor in backward.leaves.items():
            self._evidence.ledger.after_pass(tensor, leaf, record)
        op.gradient = record.index
        for tensor, gradient in zip(backward.asked, result or (), strict=False):
            if gradient is None and (made := log.maker(tensor)):  # Under `allow_unused`.
                missing = self._evidence.recorder.missing_gradient = log.add(GRAD, record.site)
                missing.inputs, missing.grad_in = (made.tick,), True
                missing.leaves = tuple(filter(None, [log.known_leaf(tensor)]))
        for tensor in tensors_in([result]):
            if block := log.block(tensor, op, made=True):
                block.aliases[id(tensor)] = op
        log.generation += record.accumulates
        self._evidence.recorder.totals.passed()
        self._unbroken = True
