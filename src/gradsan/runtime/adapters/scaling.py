"""The steps that a GradScaler skips, counted asleep too."""

import functools
from collections import deque
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from torch.amp.grad_scaler import GradScaler
from torch.optim import Optimizer

from gradsan import torch_internals as internals
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.facts.events import ScalerSkipped
from gradsan.runtime.facts.peaks import Peak
from gradsan.runtime.facts.registry import ByIdentity

_SAMPLED = 7  # Asleep, one step in so many is looked at, until one is found to be skipped.
_ALARMING = 3  # Skips in a row. A scale that has just grown too large costs one.


@dataclass
class _Tally:
    steps: int = 0
    skips: int = 0  # In a row, up to the last step that has been heard of.
    unheard: deque[Peak] = field(default_factory=deque)


def install(hooks: Hooks) -> None:
    attention, original = hooks.attention, GradScaler.step
    tallies: ByIdentity[Optimizer, _Tally] = ByIdentity()

    def stepped(frame: FrameType, scaler: GradScaler, optimizer: Optimizer) -> None:
        if (tally := tallies.get(optimizer)) is None:
            tallies.put(optimizer, tally := _Tally())
        tally.steps += 1
        if attention.running and (attention.awake or tally.skips or not tally.steps % _SAMPLED):
            with attention.lock, internals.unobserved():
                tally.unheard.append(Peak(internals.overflow_flags(scaler, optimizer)).send())
                while tally.unheard and tally.unheard[0].is_known:
                    count(frame, optimizer, tally)

    def count(frame: FrameType, optimizer: Optimizer, tally: _Tally) -> None:
        before, tally.skips = tally.skips, tally.skips + 1 if tally.unheard.popleft().value else 0
        if before or tally.skips:
            record = hooks.facts.registry.record_of(optimizer, None, 0)
            site, always = hooks.facts.sites.capture(frame)[0], tally.steps - len(tally.unheard)
            hooks.emit(ScalerSkipped(record, site, tally.skips, tally.skips == always))
        if tally.skips == _ALARMING:
            attention.wake()

    hook = hooks.guarded(stepped)

    @functools.wraps(original)
    def step(self: GradScaler, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result = original(self, optimizer, *args, **kwargs)
        if self.is_enabled():
            hook(self, optimizer)
        return result

    hooks.patches.set(GradScaler, "step", step)
