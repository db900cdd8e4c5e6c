"""Recording the backward passes that the recorder is awake for."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.capture.attention import Attention
from gradsan.runtime.capture.recorder import Recorder
from gradsan.runtime.capture.schedule import EVERY_STEP, WINDOW_STEPS
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.coverage import Gap, Sight
from gradsan.runtime.facts.events import JobStarted, LiveBackward, NestedBackward
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.facts.records import GRAD, BackwardRecord, Job, Op
from gradsan.source.sites import Site

_FRESH_PASSES = 6


class Backwards:
    def __init__(self, attention: Attention, recorder: Recorder) -> None:
        self._attention, self._recorder = attention, recorder
        self._facts, self._log = recorder.facts, recorder.log
        self.recorded_steps = 0
        self._last_recorded_step = self._thread = self._novelties = 0
        self._since_novelty: Counter[Site | None] = Counter()
        self._job_sites: set[Site | None] = set()

    def read(
        self, record: BackwardRecord, outputs: Sequence[Any], args: Sequence[Any]
    ) -> LiveBackward:
        facts, log = self._facts, self._log
        self._attention.wants_next_pass = False
        if self._thread != (thread := threading.get_ident()):
            if self._thread:  # What one thread does to a gradient says nothing of another's.
                self._attention.interrupt()
            self._thread = thread
        roots = [output for output in outputs if isinstance(output, Tensor)]
        op = log.add(GRAD, record.site, "", True)
        record.tick, record.creates_graph = op.tick, bool(args[2])
        record.root = self._recorder.note_root(roots[0], op) if roots else None
        op.inputs = tuple(made.tick for root in roots if (made := log.producer(root)))
        op.grad_in, op.grad_out, op.tensors = True, record.creates_graph, len(roots)
        if log.clocked.end is not None and log.clocked.end < record.clock:
            hidden = self._recorder.note_gap(op, log.clocked.end, record.clock)
            record.root = record.root or hidden
        asked = tensors_in([args[3]])
        walk = self._walk(record, outputs, asked)
        record.whole = walk.whole and self._attention.unbroken
        record.consumers = walk.consumers
        backward = LiveBackward(record, op, walk, roots, asked)
        record.fresh = self._is_fresh(record)
        for given in tensors_in([args[0]]):
            if (block := log.find(given)) and block.gradient_of:
                facts.ledger.read(block.gradient_of)
        self._note_leaves(backward)
        record.leaves = tuple(backward.leaves)
        if self._starts_job(record):
            self._start_job(record)
        self._job_sites.add(record.site)
        log.keep_in_full(record)
        if facts.wanted != EVERY_STEP:
            facts.keep_template(record, walk)
        if record.step != self._last_recorded_step:
            self._last_recorded_step = record.step
            self.recorded_steps += 1
        return backward

    def _note_leaves(self, backward: LiveBackward) -> None:
        wanted, owners = set(map(id, backward.asked)), self._facts.registry.owners()
        for key, tensor in backward.walk.leaves.items():
            if (not wanted or key in wanted) and (
                block := self._log.block(tensor, backward.op, False)
            ):
                leaf = self._log.leaf(tensor, block)
                leaf.optimizer = owners.get(key, leaf.optimizer)
                backward.leaves[leaf] = tensor
                self._facts.ledger.before_pass(tensor, leaf)

    def _is_fresh(self, record: BackwardRecord) -> bool:
        if self._novelties != self._attention.novelties:
            self._novelties = self._attention.novelties
            self._since_novelty.clear()
        self._since_novelty[record.site] += 1
        return self._since_novelty[record.site] <= _FRESH_PASSES

    def _starts_job(self, record: BackwardRecord) -> bool:
        """After a stretch of training, a backward reaches only leaves that had no part in it, from
        a new line or for a new optimizer. A loop that makes its leaves anew has neither."""
        trained = record.step - max(self._facts.job.first_step, 1) >= WINDOW_STEPS
        old = any(leaf.passes or leaf.use_generations > 2 for leaf in record.leaves)
        if not trained or old or not record.leaves:
            return False
        waiting = any(leaf.optimizer and not leaf.optimizer.steps for leaf in record.leaves)
        return waiting or record.site not in self._job_sites

    def _start_job(self, record: BackwardRecord) -> None:
        facts = self._facts
        self._recorder.emit(JobStarted())
        facts.job = Job(record.step, min(leaf.made for leaf in record.leaves))
        facts.ledger.updates = 0
        facts.log.recorded_passes.clear()
        facts.steps.start_job()
        self._attention.schedule.start_job(record.step)
        self._job_sites.clear()

    def _walk(
        self, record: BackwardRecord, outputs: Sequence[Any], asked: list[Tensor]
    ) -> graph.Walk:
        facts, oldest = self._facts, 0
        nodes = [internals.node_of(tensor) for tensor in asked]
        if asked and all(nodes) and (previous := facts.pass_before(record)):
            # The engine stops at these too, and the history behind them may grow with each pass.
            oldest = min(previous.clock, *map(internals.sequence, nodes))
        walk = graph.walk(outputs, oldest=oldest)
        if not walk.whole:
            facts.ledger.forget()
            facts.coverage.miss(Gap.THREADS, record.step)
        self._note_use(walk)
        return walk

    def glimpse(self, outputs: Sequence[Any]) -> None:
        """A pass within another or under a transform is not checked, but it does use a graph."""
        walk = graph.walk(outputs)
        self._note_use(walk)
        leaves = list(filter(None, map(self._log.known_leaf, walk.leaves.values())))
        self._facts.coverage.miss(Gap.NESTED, self._facts.step, leaves)
        self._recorder.emit(NestedBackward(leaves))

    def _note_use(self, walk: graph.Walk) -> None:
        facts, uses = self._facts, self._facts.uses
        op: Op | None = None
        for number in walk.nodes:
            if op is None or not op.start <= number < op.end:
                op = self._log.maker_of_node(number, thoroughly=False)
                if op is not None and op.site is not None:
                    op.reached = True
                    uses.add(op.site)
        if not walk.whole or min(walk.nodes, default=math.inf) < self._log.clocked.forgotten:
            facts.coverage.miss(Gap.TOO_LARGE, facts.step)
        hidden = facts.coverage.hides(Sight.GRAPHS, facts.step)
        for key, users in () if hidden else walk.leaf_users.items():
            if key not in uses.unseen and not all(facts.op_of(n, walk.nodes[n]) for n in users):
                uses.unseen.add(key)
        if internals.MODULE_HOOK in {type(node).__name__ for node in walk.nodes.values()}:
            facts.tapped = self._log.tick

    def finish(self, backward: LiveBackward, result: Any) -> None:
        log, record, op = self._log, backward.record, backward.op
        end = log.clocked.end = internals.clock()
        if end > record.clock and record.creates_graph:
            log.add_nodes(op, record.clock, end)
        for leaf, tensor in backward.leaves.items():
            self._facts.ledger.after_pass(tensor, leaf, record)
        op.gradient, backward.returned = record.index, result or ()
        for tensor, gradient in zip(backward.asked, result or (), strict=False):
            if gradient is None and (made := log.maker(tensor)):  # Under `allow_unused`.
                missing = self._facts.missing_gradient = log.add(GRAD, record.site)
                missing.inputs, missing.grad_in = (made.tick,), True
                missing.leaves = tuple(filter(None, [log.known_leaf(tensor)]))
        for tensor in tensors_in([result]):
            if block := log.block(tensor, op, made=True):
                block.aliases[id(tensor)] = op
        log.generation += record.accumulates
        self._facts.totals.passed()
        self._attention.unbroken = True
