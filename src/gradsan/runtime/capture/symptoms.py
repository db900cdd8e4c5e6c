"""Signs of a changed loop that cost next to nothing to read, for a recorder that sleeps."""

import weakref
from collections.abc import Hashable

from torch import Tensor, UntypedStorage
from torch.optim import Optimizer

from gradsan import torch_internals as internals
from gradsan.runtime.facts import fuses
from gradsan.runtime.facts.registry import parameters_of

INTERVAL = 16  # Steps between two readings.
_MOST_STATES = 64


class _Habit:
    def __init__(self) -> None:
        self._states: set[Hashable] = set()
        self._since = 0

    def broken_by(self, state: Hashable, step: int) -> int:
        """If the state is a new one, for how many steps there has been no other new one."""
        if state in self._states or len(self._states) >= _MOST_STATES:
            return 0
        steady_for, self._since = (step - self._since) * bool(self._states), step
        self._states.add(state)
        return steady_for


class GradientHabit(_Habit):
    """How many of an optimizer's parameters have a gradient, and how often one is written to. A
    gradient that is no longer cleared stays one tensor, or its version grows at another pace."""

    _last: tuple[weakref.ref[UntypedStorage] | None, int] | None = None

    def read(self, optimizer: Optimizer, step: int) -> int:
        with internals.unobserved():
            held = (tensor.grad for tensor in parameters_of(optimizer) if internals.is_leaf(tensor))
            gradients = [gradient for gradient in held if gradient is not None]
            first = gradients[0] if gradients and internals.has_values(gradients[0]) else None
            storage = None if first is None else first.untyped_storage()
            version = 0 if first is None else internals.version(first)
        last, self._last = self._last, (None if storage is None else weakref.ref(storage), version)
        if last is None:
            return 0
        is_kept = last[0] is not None and storage is not None and last[0]() is storage
        return self.broken_by((len(gradients), version - last[1] if is_kept else None), step)


class GraphHabit(_Habit):
    """Whether a step's graph is still alive many steps later."""

    _marked: tuple[weakref.ref[object], int] | None = None

    def read(self, loss: object, step: int) -> int:
        marked = self._marked
        if type(loss) is not Tensor or (marked and step - marked[1] < INTERVAL // 2):
            return 0
        node = internals.node_of(loss)
        self._marked = None if node is None else (weakref.ref(fuses.fuse(node)), step)
        return self.broken_by(marked[0]() is not None, step) if marked else 0
