"""FSDP: forward and backward work on tensors other than those that the optimizer has."""

from types import FrameType

from torch.optim import Optimizer

from gradsan import torch_internals as internals
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.registry import parameters_of


def install(hooks: Hooks) -> None:
    facts = hooks.facts

    def built(frame: FrameType, optimizer: Optimizer) -> None:
        if any(map(internals.is_sharded, parameters_of(optimizer))):
            facts.coverage.miss(Gap.SHARDED, facts.step, ())

    def look() -> None:
        if facts.coverage.has_met(Gap.SHARDED):
            held = (p for x, _ in facts.registry.optimizers.items() for p in parameters_of(x))
            leaves = map(facts.log.known_leaf, filter(internals.is_sharded, held))
            facts.coverage.miss(Gap.SHARDED, facts.step, filter(None, leaves))

    hooks.after(Optimizer, "__init__", built)
    hooks.at_each_step(look)
