"""Recording the backward passes that the recorder is awake for."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.capture.attention import Attention
from gradsan.runtime.capture.recorder import Recorder
from gradsan.runtime.capture.schedule import EVERY_STEP, WINDOW_STEPS
from gradsan.runtime.facts import graph, numbering, reach, stand_ins
from gradsan.runtime.facts.coverage import Gap, Sight
from gradsan.runtime.facts.events import (
    JobStarted,
    LiveBackward,
    NestedBackward,
    RerunEnded,
    RerunStarted,
)
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.facts.records import GRAD, BackwardRecord, Job, Leaf, Op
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
        self._running: dict[int, LiveBackward] = {}  # By thread.

    def read(
        self, record: BackwardRecord, outputs: Sequence[Any], args: Sequence[Any]
    ) -> LiveBackward:
        facts, log = self._facts, self._log
        self._attention.wants_next_pass = False
        if self._thread != (thread := threading.get_ident()):
            if self._thread:  # What one thread does to a gradient says nothing of another's.
                self._attention.interrupt()
            self._thread = thread
        if record.accumulates:
            log.note_trainer()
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
        self._note_deferred(backward)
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
        self._running[thread] = backward
        backward.cleanups.append(partial(self._running.pop, thread, None))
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

    def _note_deferred(self, backward: LiveBackward) -> None:
        """Where one node stands for many operations, or one leaf for many parameters, the graph
        says too little."""
        record, previous = backward.record, self._facts.pass_before(backward.record)
        merged = self._log.has_stand_ins or self._log.deferred > (previous.tick if previous else 0)
        if record.root is None or not merged:
            return
        if (reached := reach.reached_from(self._log, record.root)) is None:
            return
        for op in reached:
            if op.deferred and op.site:
                op.reached = True
                self._facts.uses.add(op.site)
        if self._attention.unbroken:
            fed = (op.leaves for op in reached if reach.passes_gradient(op))
            backward.hollow = set(backward.leaves).difference(*fed)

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

    def _graph(self, outputs: Sequence[Any], oldest: int = -1) -> graph.Walk:
        walk = graph.walk(outputs, oldest=oldest)
        if self._log.has_stand_ins:
            stand_ins.replace_leaves(walk)
        return walk

    def _walk(
        self, record: BackwardRecord, outputs: Sequence[Any], asked: list[Tensor]
    ) -> graph.Walk:
        facts, oldest = self._facts, -1
        if numbering.may_be_foreign():
            since = previous.clock if (previous := facts.pass_before(record)) else 0
            roots = (tensor.grad_fn for tensor in tensors_in(outputs))
            self._log.note_foreign(numbering.adopt(roots, since))
        nodes = [internals.node_of(tensor) for tensor in asked]
        if asked and all(nodes) and (previous := facts.pass_before(record)):
            # The engine stops at these too, and the history behind them may grow with each pass.
            oldest = min(previous.clock, *map(numbering.number_of, nodes))
        walk = self._graph(outputs, oldest)
        if not walk.whole:
            facts.ledger.forget()
            facts.coverage.miss(Gap.THREADS, record.step)
        self._note_use(walk)
        return walk

    def glimpse(self, outputs: Sequence[Any]) -> RerunStarted | None:
        """A pass within another or under a transform. If a node of a recorded pass runs it, as a
        reentrant checkpoint does, it is a part of that. Any other is not checked."""
        walk, node = self._graph(outputs), internals.running_node()
        self._note_use(walk)
        leaves = {x: t for t in walk.leaves.values() if (x := self._log.known_leaf(t))}
        number = -1 if node is None or internals.in_transform() else numbering.number_of(node)
        outer = next((b for b in self._running.values() if b.walk.nodes.get(number) is node), None)
        if outer is None or number < 0 or not outer.record.accumulates or outer.asked:
            self._facts.coverage.miss(Gap.NESTED, self._facts.step, leaves)
            self._recorder.emit(NestedBackward(list(leaves)))
            return None
        for leaf, tensor in leaves.items():
            if leaf.made < outer.record.tick and (leaf.parameter or leaf.optimizer or leaf.ran):
                self._join(outer, number, leaf, tensor)
        inner = LiveBackward(outer.record, outer.op, walk, tensors_in(outputs), [], leaves)
        self._recorder.emit(started := RerunStarted(inner, number))
        return started

    def _join(self, outer: LiveBackward, node: int, leaf: Leaf, tensor: Tensor) -> None:
        users = outer.walk.leaf_users.setdefault(leaf.key, [])
        users[:] = sorted({*users, node}, reverse=True)
        outer.hollow.discard(leaf)
        if leaf not in outer.leaves:
            outer.leaves[leaf] = outer.walk.leaves[leaf.key] = tensor
            outer.record.leaves += (leaf,)
            self._facts.ledger.before_pass(tensor, leaf)

    def finish_rerun(self, started: RerunStarted) -> None:
        self._recorder.emit(RerunEnded(started.backward, started.node))
        started.backward.release()

    def _note_use(self, walk: graph.Walk) -> None:
        facts, uses = self._facts, self._facts.uses
        op: Op | None = None
        for number in walk.nodes:
            if op is None or op.deferred or not op.start <= number < op.end or number % 1:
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

    def _tag_nodes(self, backward: LiveBackward, gradients: list[Tensor]) -> None:
        """A device's backward runs on a thread of its own, and makes its nodes there."""
        on_host = all(gradient.is_cpu for gradient in gradients)
        if not on_host or self._log.clocked.helps:
            old = set(backward.walk.nodes.values())
            old.update([child for node in old for child, _ in node.next_functions])
            roots = (gradient.grad_fn for gradient in gradients)
            thread = threading.get_ident() if on_host else None
            numbering.tag(roots, backward.op, lambda node: node not in old, thread)

    def finish(self, backward: LiveBackward, result: Any) -> None:
        log, record, op = self._log, backward.record, backward.op
        end = log.clocked.end = internals.clock()
        if end > record.clock and record.creates_graph:
            log.add_nodes(op, record.clock, end)
        if record.creates_graph:
            self._tag_nodes(backward, tensors_in([result]))
        if record.accumulates and backward.hollow:
            unfed = {leaf for leaf in backward.hollow if backward.leaves[leaf].grad is None}
            backward.hollow -= unfed
            backward.leaves = {x: t for x, t in backward.leaves.items() if x not in unfed}
            record.leaves = tuple(backward.leaves)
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
