"""torch.compile. Its graphs are read and not run; the code between them is recorded as any other.

Our mode leaves the stack while guards are checked, while the compiler works and while a graph runs,
so that the program is compiled as it would be without us.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from types import FrameType, ModuleType
from typing import Any

import torch
from torch import fx

from gradsan import torch_internals as internals
from gradsan.runtime.adapters import blueprints
from gradsan.runtime.adapters.blueprints import Source
from gradsan.runtime.adapters.exemptions import exempt_our_code
from gradsan.runtime.adapters.graphs import Graph
from gradsan.runtime.adapters.reruns import Rerun, can_rerun
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.events import LiveBackward, OptimizerStep
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.facts.records import COMPILED, Built, Op
from gradsan.runtime.facts.registry import parameters_of
from gradsan.runtime.process.imports import when_imported
from gradsan.source.sites import Call
from gradsan.source.texts import Owner
from gradsan.torch_internals import dynamo

_PAUSES = "compile", "guards"
_MOST_RERUNS_KEPT = 256


class Compiler:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks, self._attention, self._facts = hooks, hooks.attention, hooks.facts
        self._sees_between = False  # The mode may be on between graphs.
        self._sources: dict[fx.Node, Source] = {}  # Of the frame that is being compiled.
        self._calls: dict[dynamo.Stop, Call] = {}
        self._is_users = False
        self._reruns: dict[int, Rerun] = {}  # By the number of the graph's node.

    def install(self) -> None:
        self._hooks.patches.on_undo(when_imported(internals.DYNAMO, self._watch_switch))
        self._hooks.patches.on_undo(when_imported(dynamo.CONVERTER, self._watch_graphs))
        self._hooks.at_each_pass(self._before_pass)

    def _watch_switch(self, module: ModuleType) -> None:
        try:
            exempt_our_code()
            for code in self._hooks.renamed_codes:
                internals.never_compile(code)
            self._hooks.patches.set(*internals.compile_patch(module, self._switched))
        except Exception as error:
            self._attention.complain("stepping aside for torch.compile", error)

    def _watch_graphs(self, module: ModuleType) -> None:
        try:
            for patch in dynamo.patches():
                self._hooks.patches.set(*patch)
            self._sees_between, stop = dynamo.listen(self)
            self._hooks.patches.on_undo(stop)
        except Exception as error:
            self._attention.complain("the view into compiled code", error)

    def _switched(self, compiling: bool, frame: FrameType) -> None:
        attention, entered = self._attention, self._attention.thread.compiling
        try:
            if compiling and entered is None and frame.f_code.co_name != "__enter__":
                attention.thread.compiling = id(frame), internals.clock()
                attention.compiling_threads += 1
                attention.resting = False
                attention.lines.pause()
                if not self._sees_between:
                    attention.modes.pause("compile")
            elif entered is not None and entered[0] == id(frame):
                attention.thread.compiling = None
                attention.compiling_threads -= 1
                if not self._sees_between:
                    self._miss(frame, max(entered[1], self._facts.log.clocked.end or 0))
                self.step_back(*_PAUSES)
                attention.lines.resume()
                attention.follow_schedule()
        except Exception as error:
            attention.fail(error)

    def _miss(self, frame: FrameType, start: int) -> None:
        facts = self._facts
        facts.coverage.miss(Gap.COMPILED, facts.step + 1)
        if self._attention.awake:
            self._hooks.recorder.note_hidden(COMPILED, frame, start)
            if facts.log.recorded_passes:  # It may have read any gradient.
                facts.log.recorded_passes[-1].used = True

    def step_aside(self, reason: str) -> None:
        modes = self._attention.modes
        if modes.thread.on or reason == "compiler":
            modes.pause(reason)

    def step_back(self, *reasons: str) -> None:
        modes = self._attention.modes
        if "compiler" in reasons:
            self._sources.clear()
        for reason in modes.thread.paused.intersection(reasons):
            modes.resume(reason)

    def _quietly(self, work: Callable[..., Any], *args: Any) -> Any:
        try:
            with self._attention.lock, internals.unobserved():
                return work(*args)
        except Exception as error:
            self._attention.fail(error)
            return None

    def traced(self, node: fx.Node, stops: list[dynamo.Stop]) -> None:
        if source := self._quietly(self._source, stops):
            self._sources[node], self._facts.last_traced = source, source.calls

    def _source(self, stops: list[dynamo.Stop]) -> Source:
        sites = self._facts.sites
        users = [stop for stop in stops if sites.is_user(stop[0])]
        inner = [code for code, *_ in stops[: stops.index(users[0]) if users else None]]
        via = inner[-1].co_name if inner else ""
        self._is_users = bool(users) and users[-1] is stops[-1]
        for stop in set(users) - self._calls.keys():
            self._calls[stop] = sites.traced(*stop)
            self._facts.lines.unseen[stop[0]] = set()  # No one is told when these lines run.
        calls = tuple(self._calls[stop] for stop in users)
        return Source(
            calls,
            internals.MODULE_CALL if via in ("forward", "_call_impl") else via,
            all(sites.texts.owner(code.co_filename) is not Owner.FRAMEWORK for code in inner),
            any(code.co_name == "forward" for code in inner) or any(c.role for c in calls),
            torch.is_grad_enabled(),
        )

    def read(self, module: fx.GraphModule) -> Graph | None:
        """A new graph stands for lines that run for the first time."""
        self._attention.wake_for_new_model()
        plan = self._quietly(blueprints.read, module, self._sources)
        if plan is None or not plan.steps:
            return None
        plan.is_users = self._is_users
        return Graph(plan)

    def refused(self, reading: Graph | None, arguments: Sequence[object]) -> None:
        """A backend runs the backward too, and so meets autograd's errors before any step does."""
        if reading and self._attention.running:
            reading.plan.is_users = False  # The frame has not begun.
            if ops := self._quietly(self._enter, reading, sys._getframe(), arguments):
                self._facts.clashes = [(ops[a], ops[b]) for a, b in reading.plan.clashes]
                for _, write in reading.plan.clashes:
                    ops[write].module = self._writer(reading.plan.steps[write].layer)

    def _writer(self, layer: type | None) -> Built | None:
        """A graph knows only a module's class, which is enough if one line builds such writers."""
        modules = self._facts.registry.modules.items()
        sites = {at for x, at in modules if type(x) is layer and vars(x).get("inplace")}
        lines = {(site.calls[0].text, site.calls[0].line): site for site in sites}
        return Built(layer.__name__, *lines.values()) if layer and len(lines) == 1 else None

    def run(self, reading: Graph | None, graph: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        __tracebackhide__ = True
        attention = self._attention
        if not (attention.awake or attention.modes.thread.on):
            return graph(*args)
        frame, seen = sys._getframe(1), attention.awake and not internals.in_transform()
        attention.modes.pause("graph")
        try:
            ops = seen and reading and self._quietly(self._enter, reading, frame, args)
            versions = seen and not ops and self._quietly(self._versions)
            start = internals.clock()
            results = graph(*args)
            if reading and ops:
                self._quietly(self._leave, reading, ops, frame, start, args, results)
            elif seen:
                self._quietly(self._note_unread, reading, frame, start, args, versions or {})
            return results
        finally:
            self.step_back("graph", "guards")

    def _note_unread(
        self,
        graph: Graph | None,
        frame: FrameType,
        start: int,
        args: Sequence[object],
        versions: dict[int, int],
    ) -> None:
        """The hooks of a compiled optimizer do not run, so its step shows only in the weights."""
        facts, recorder = self._facts, self._hooks.recorder
        blocks = filter(None, map(facts.log.find, tensors_in(args)))
        gradients = [block.gradient_of for block in blocks if block.gradient_of]
        if not gradients:
            self._miss(frame, start)
            return
        caller = recorder.note_hidden(COMPILED, frame, start).site
        site = graph.last_under(caller) if graph else None
        for leaf in gradients:
            facts.ledger.read(leaf)
        changed = {key for key, now in self._versions().items() if now != versions.get(key)}
        for optimizer, record in facts.registry.optimizers.items():
            if not changed.isdisjoint(map(id, held := parameters_of(optimizer))):
                op = recorder.note_step(record, held, frame, site)
                recorder.emit(OptimizerStep(record, held, op))

    def _versions(self) -> dict[int, int]:
        return {id(tensor): internals.version(tensor) for tensor in self._facts.registry.held()}

    def _enter(self, graph: Graph, frame: FrameType, args: Sequence[object]) -> list[Op]:
        """Not one that takes gradients: that is an update."""
        log = self._facts.log
        if any((block := log.find(tensor)) and block.gradient_of for tensor in tensors_in(args)):
            return []
        return graph.enter(self._hooks.recorder, self._facts.sites.capture(frame)[0], args)

    def _leave(
        self,
        graph: Graph,
        ops: list[Op],
        frame: FrameType,
        start: int,
        args: Sequence[object],
        results: Sequence[object],
    ) -> None:
        recorder = self._hooks.recorder
        whole = recorder.note_hidden(COMPILED, frame, start)
        whole.site = graph.call_under(whole.site)
        whole.inputs = tuple(ops[step].tick for step in graph.plan.outputs if step is not None)
        graph.leave(recorder, ops, args, results)
        if can_rerun(graph, args):
            rerun = Rerun(recorder, graph, ops, args)
            if rerun.after_forward(args, results):
                nodes = (internals.node_of(t) for t in tensors_in(results) if t.requires_grad)
                for node in nodes:
                    if type(node).__name__ == dynamo.NODE and internals.sequence(node) >= start:
                        self._reruns[internals.sequence(node)] = rerun
        while len(self._reruns) > _MOST_RERUNS_KEPT:
            del self._reruns[next(iter(self._reruns))]

    def _before_pass(self, backward: LiveBackward) -> None:
        nodes = backward.walk.nodes
        for number in () if internals.compiles_backward() else self._reruns.keys() & nodes.keys():
            if type(nodes[number]).__name__ == dynamo.NODE:
                self._reruns.pop(number).watch(backward, nodes[number], self._guard)

    def _guard(self, hook: Callable[..., None]) -> Callable[..., None]:
        return functools.partial(internals.uncompiled, self._quietly, hook)
