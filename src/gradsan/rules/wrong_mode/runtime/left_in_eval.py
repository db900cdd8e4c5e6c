"""Training goes on in the eval mode that was meant for an evaluation."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field

from torch import nn

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Severity
from gradsan.runtime.check import REPEATS, Claims, RuntimeCheck, listens
from gradsan.runtime.facts.events import BackwardStarted, LayerRan, ModeChange, Update
from gradsan.runtime.facts.records import BackwardRecord, Op, OptimizerRecord
from gradsan.runtime.facts.registry import ByIdentity
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.source import syntax
from gradsan.source.sites import Site

_MOST_RUNS = 2000
_MOST_SWITCHES = 64


@dataclass(eq=False)
class _Switch:
    """A module's stay in eval mode."""

    site: Site
    module: weakref.ref[nn.Module]
    own: bool  # The user has made a call, and not only a library, as `from_pretrained` does.
    parts: set[int] = field(default_factory=set)  # The ids of its modules and parameters.
    first: Op | None = None  # The first dropout or BatchNorm after the latest call of `eval`.
    evaluation: Op | None = None  # The same after the first call.
    meant: bool = False  # Some call was followed by training at once.
    updates: int = 0

    def has(self, key: int) -> bool:
        waiting = [] if self.parts or (module := self.module()) is None else [module]
        while waiting:
            if id(part := waiting.pop()) not in self.parts:
                self.parts |= {id(part), *map(id, internals.own_parameters(part).values())}
                waiting += (child for _, child in internals.children(part))
        return key in self.parts


@dataclass(frozen=True)
class _Run:
    op: Op
    layer: int
    statistics: bool
    switch: _Switch | None  # None in training mode.
    opens: bool  # It was its switch's `first`, or in the same forward.


class LeftInEval(RuntimeCheck):
    """Eval mode is a choice where training follows the call at once, or where it is given to single
    layers. It is an oversight where an evaluation follows, and then nothing switches back."""

    spans_jobs = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._switches: dict[int, _Switch] = {}
        self._evaluations: dict[Site, Op] = {}  # What followed each `eval` when it was recorded.
        self._chosen: ByIdentity[nn.Module, bool] = ByIdentity()
        self._runs: dict[object, _Run] = {}  # Those that no backward has reached yet.
        self._reached: dict[_Run, BackwardRecord] = {}
        self._trained: set[tuple[Site | None, int, OptimizerRecord | None]] = set()

    @listens
    def switched(self, event: ModeChange) -> None:
        module, switches = event.module, self._switches
        switch = switches.get(id(module))
        if not internals.children(module) and not module.training:
            self._chosen.put(module, True)
        elif event.site is None or module.training:
            switches.pop(id(module), None)
        elif switch and switch.module() is module:
            switch.first, switch.own = None, switch.own or bool(_name_in(event.site))
        else:
            if len(switches) >= _MOST_SWITCHES:
                del switches[next(iter(switches))]
            switches[id(module)] = _Switch(
                event.site, weakref.ref(module), bool(_name_in(event.site))
            )
        if event.site and self.evidence.coverage.asleep and (switch := switches.get(id(module))):
            switch.first = self._evaluations.get(event.site)
            switch.evaluation = switch.evaluation or switch.first

    @listens
    def ran(self, event: LayerRan) -> None:
        op, layer, switch = event.op, id(event.module), None
        if not event.training:
            if event.module.training or self._chosen.get(event.module):
                return
            if (switch := self._switch_of(layer)) is None:
                return
            switch.first, switch.evaluation = switch.first or op, switch.evaluation or op
            if not switch.evaluation.recording and len(self._evaluations) < _MOST_RUNS:
                self._evaluations[switch.site] = switch.evaluation
        if op.recording and op.grad_in:
            if len(self._runs) >= _MOST_RUNS:
                self._runs.clear()
            opens = bool(switch and switch.first and _in_one_forward(switch.first, op))
            self._runs[op.site, layer] = _Run(op, layer, event.statistics, switch, opens)

    def _switch_of(self, layer: int) -> _Switch | None:
        """The oldest that still stands: a later call has changed nothing for this layer."""
        for switch in self._switches.values():
            module = switch.module()
            if module is not None and not module.training and switch.has(layer):
                return switch
        return None

    @listens
    def started(self, event: BackwardStarted) -> None:
        """A dropout that is off makes no node, so it goes by what it was given."""
        record, nodes, log = event.backward.record, event.backward.walk.nodes, self.evidence.log
        if len(self._reached) >= _MOST_RUNS:
            self._reached.clear()
        for key, run in list(self._runs.items()) if record.accumulates else ():
            near = [run.op] if run.op.in_graph else log.inputs(run.op)
            if any(op.in_graph and op.end - 1 in nodes for op in near):
                self._reached[self._runs.pop(key)] = record

    @listens
    def updated(self, event: Update) -> Claims:
        if not self._reached or not event.leaves:
            return
        applied = {record for leaf in event.leaves for record in leaf.pending}
        runs = [run for run, record in self._reached.items() if record in applied]
        optimizer, stays = event.leaves[0].optimizer, dict[_Switch, list[_Run]]()
        if len(self._trained) >= _MOST_RUNS:
            self._trained.clear()
        for run in runs:
            if run.switch is None:
                self._trained.add((run.op.site, run.layer, optimizer))
            else:
                stays.setdefault(run.switch, []).append(run)
            del self._reached[run]
        for switch, own in stays.items():
            if any(switch.has(leaf.key) for leaf in event.leaves):
                switch.meant |= switch.own and any(run.opens for run in own)
                switch.updates += 1
                if switch.updates == REPEATS and not switch.meant:
                    yield self._claim(switch, own, optimizer)

    def _claim(self, switch: _Switch, runs: list[_Run], optimizer: OptimizerRecord | None) -> Claim:
        changed = [r for r in runs if (r.op.site, r.layer, optimizer) in self._trained]
        runs = changed or runs
        forward, evaluation = runs[0].op.site, switch.evaluation and switch.evaluation.site
        assert forward is not None
        assert evaluation is not None
        if name := _name_in(switch.site):
            strayed = _is_under(evaluation, switch.site) and not _is_under(forward, switch.site)
        else:
            strayed = not switch.own and self._is_within_training(switch)
        severity: Severity = "warning" if changed or strayed else "note"
        effects = {
            "dropout is off": any(not run.statistics for run in runs),
            "BatchNorm keeps its old statistics": any(run.statistics for run in runs),
        }
        advice = f"call {f'`{name}.train()`' if name else 'its `train()`'} before training goes on"
        if kept := self._keeps_a_part(switch):
            advice += "; that also wakes the parts that you keep in eval mode, so switch them back"
        finding = self.evidence.finding(
            severity,
            f"{f'`{name}`' if name else 'the model'} is trained in eval mode, so "
            + " and ".join(effect for effect, holds in effects.items() if holds),
            switch.site,
            f"{'switches to' if name else 'leaves it in'} eval mode, and nothing switches back",
            related=[at(forward.outside_modules(), "trains in that mode", "forward")],
            kind="left-in-eval",
            names=(name,) if name else (),
            figures={"kept_in_eval": int(kept)},
            help=(advice,),
        )
        return Claim(finding)

    def _keeps_a_part(self, switch: _Switch) -> bool:
        """Whether a layer or a block of it was put in eval mode by a call of its own."""
        blocks = (key for key, other in self._switches.items() if other is not switch and other.own)
        return any(map(switch.has, (*blocks, *(id(layer) for layer, _ in self._chosen.items()))))

    def _is_within_training(self, switch: _Switch) -> bool:
        part, modules = switch.module(), self.evidence.registry.modules.items()
        wholes = (module for module, _ in modules if vars(module).get("training"))
        return any(child is part for whole in wholes for _, child in internals.children(whole))


def _name_in(site: Site) -> str:
    """The module, if this is the user's own call of `eval`."""
    call = site.place.node
    return syntax.spelled(syntax.receiver(call)) if syntax.called(call) in ("eval", "train") else ""


def _in_one_forward(first: Op, op: Op) -> bool:
    if not (first.site and op.site and first.recording and first.generation == op.generation):
        return False
    one, other = first.site.outside_modules(), op.site.outside_modules()
    return one.shared_depth(other) == len(one.calls) == len(other.calls)


def _is_under(site: Site, switch: Site) -> bool:
    """Whether it ran within the function that called `eval`."""
    return any(call.code is switch.calls[0].code for call in site.calls)
