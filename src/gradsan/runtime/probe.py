"""What a trial measures beside findings: its losses, and which parameters it trains."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from gradsan import torch_internals as internals
from gradsan.runtime.facts.registry import parameters_of

_MOST_LOSSES = 100_000
_STEPS_LOOKED_AT = 20  # Few enough for every trial to get there.


class Probe:
    def __init__(self, after_pass: Callable[[], None]) -> None:
        self.losses: list[float] = []
        self._trained: dict[int, torch.Tensor] = {}  # Held, so that no id comes twice.
        self._steps = 0
        engine = internals.engine()

        def run_backward(outputs: Any, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or internals.in_backward() or internals.in_transform():
                return engine(outputs, *args, **kwargs)
            self._note_loss(outputs[0] if outputs else None)
            result = engine(outputs, *args, **kwargs)
            after_pass()
            return result

        setattr(*internals.ENGINE, run_backward)
        register_optimizer_step_pre_hook(self._note_step)

    def _note_loss(self, loss: object) -> None:
        if isinstance(loss, torch.Tensor) and len(self.losses) < _MOST_LOSSES:
            with internals.unobserved():
                if loss.numel() == 1 and loss.is_floating_point() and internals.has_values(loss):
                    self.losses.append(loss.item())

    def _note_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if not torch.compiler.is_compiling() and self._steps < _STEPS_LOOKED_AT:
            self._steps += 1
            with internals.unobserved():
                fed = (tensor for tensor in parameters_of(optimizer) if tensor.grad is not None)
                self._trained.update((id(tensor), tensor) for tensor in fed)

    @property
    def trained(self) -> int:
        return len(self._trained)
