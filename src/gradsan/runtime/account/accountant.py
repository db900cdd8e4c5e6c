"""The occasions for a look: a step, a backward, the freeing of a model, and the end."""

from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from torch import nn
from torch.compiler import is_compiling
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim import Optimizer

from gradsan.runtime.account.at_passes import AtPasses
from gradsan.runtime.account.at_steps import AtSteps
from gradsan.runtime.account.books import Books
from gradsan.runtime.account.looks import LastLook
from gradsan.runtime.account.readings import Reading
from gradsan.runtime.account.roster import Member, Roster
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.facts.accounts import PATIENCE, Sighting
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.facts.records import BackwardRecord, OptimizerRecord
from gradsan.runtime.queries.evidence import Evidence


class Accountant:
    def __init__(self, hooks: Hooks, evidence: Evidence) -> None:
        self._hooks, self._attention, self._steps = hooks, hooks.attention, evidence.steps
        self._books, self._roster = Books(hooks), Roster(evidence, self._freeing)
        self._at_steps = AtSteps(self._books, self._roster, evidence)
        self._at_passes = AtPasses(self._books, self._roster, evidence)
        self._novelties = 0  # At the last look at a pass.

    def install(self) -> None:
        for name in ("__init__", "__setstate__"):  # The second makes copies, and unpickles.
            self._hooks.after(nn.Module, name, self._changed)
        self._hooks.register(register_module_parameter_registration_hook, self._changed)

    def _changed(self, frame: FrameType, module: nn.Module, *_: object) -> None:
        self._roster.note_module(module)

    def before_step(
        self, optimizer: Optimizer, record: OptimizerRecord, closure: bool
    ) -> Callable[[Optimizer], None] | None:
        if not record.steps and not self._attention.awake:  # One is made for each step, perhaps.
            record.due = PATIENCE
            return None
        return self._books.quietly(self._at_steps.before, optimizer, record, closure)

    def before_pass(
        self, record: BackwardRecord, outputs: Sequence[Any], asked: object
    ) -> Callable[[Any], None] | None:
        at_passes, attention = self._at_passes, self._attention
        idle = at_passes.is_idle and self._novelties == attention.novelties
        if record.index < at_passes.due and (idle or not attention.awake):
            return None
        self._novelties = attention.novelties
        return self._books.quietly(self._at_passes.before, record, outputs, tensors_in([asked]))

    def _freeing(self, members: list[Member]) -> None:
        """A model that is local to a function is gone before the program ends."""
        if self._attention.running and not (is_compiling() or self._attention.thread.compiling):
            self._books.quietly(self._look_at_weights, members)

    def _look_at_weights(self, members: list[Member]) -> None:
        if fed := [member for member in members if member.account.fed]:
            weights = Reading([member.values for member in fed])
            self._books.waiting.append(
                LastLook(self._steps.count, [m.account for m in fed], weights)
            )

    def update(self, crash: bool = False) -> None:
        """Bring every account up to date. This may wait for the device."""
        self._books.quietly(self._update, crash)

    def _update(self, crash: bool) -> None:
        self._roster.refresh()
        self._at_passes.finish(self._steps.count + 1)
        self._look_at_weights(list(self._roster.members.values()))
        for member, tensor in self._roster.tensors():
            if not (member.account.looks or tensor.requires_grad):
                member.account.observe(Sighting(self._steps.count, "frozen"))
        self._books.enter_all(crash)
