"""What a trial measures beside findings: its losses, and the gradients that its steps apply."""

from collections.abc import Callable
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

from gradsan import torch_internals as internals
from gradsan.runtime.facts.registry import parameters_of

_MOST_LOSSES = 100_000
_LEADING_BITS = 4  # So each step up to 16 is looked at, and then eight in every doubling.


class Probe:
    def __init__(self, after_pass: Callable[[], None]) -> None:
        self.losses: list[float] = []
        self.gradients: list[dict[str, tuple[float, ...]]] = []  # Norms, by optimizer and step.
        self._optimizers: WeakKeyDictionary[Optimizer, tuple[int, count[int]]] = WeakKeyDictionary()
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

    def _note_step(self, optimizer: Optimizer, *_: object) -> None:
        if torch.compiler.is_compiling():
            return
        if optimizer not in self._optimizers:
            self._optimizers[optimizer] = len(self.gradients), count(1)
            self.gradients.append({})
        number, steps = self._optimizers[optimizer]
        step = next(steps)
        if len(f"{step:b}".rstrip("0")) <= _LEADING_BITS:
            with internals.unobserved():
                norms = [norm(parameter.grad) for parameter in parameters_of(optimizer)]
            # A patch may list the parameters in another order, or leave out idle ones.
            self.gradients[number][str(step)] = tuple(sorted(filter(None, norms)))


def norm(gradient: torch.Tensor | None) -> float:
    """Zero if there is none or it cannot be read, and -1 if it is not finite."""
    values = None if gradient is None else internals.local_values(gradient)
    return 0.0 if values is None else internals.norms([values], 2).abs().nan_to_num(-1, -1).item()
