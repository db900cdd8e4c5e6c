"""Forwards that run on threads of their own, as `DataParallel`'s replicas do."""

import functools
import threading
import weakref
from types import FrameType
from typing import Any

from torch import Tensor, nn

from gradsan import torch_internals as internals
from gradsan.runtime.capture.hooks import Hooks
from gradsan.runtime.facts import stand_ins


def install(hooks: Hooks) -> None:
    attention, start, copy = hooks.attention, threading.Thread.run, nn.DataParallel.replicate
    join = hooks.guarded(lambda frame: attention.modes.settle())

    @functools.wraps(start)
    def run(self: threading.Thread) -> None:
        """Torch keeps a stack of modes for each thread, and a new one's is empty. A daemon loads
        data or writes logs, at a pace that must not decide when the recorder sleeps."""
        __tracebackhide__ = True
        if attention.awake and not self.daemon:
            join()
        start(self)

    def replicated(frame: FrameType, module: nn.Module, replicas: list[nn.Module]) -> None:
        hooks.facts.log.has_stand_ins = True
        for replica in replicas:
            for part, twin in zip(module.modules(), replica.modules(), strict=False):
                for name in internals.own_parameters(part):
                    if type(tensor := vars(twin).get(name)) is Tensor:
                        stand_ins.mark(tensor, functools.partial(_own, weakref.ref(part), name))

    mark = hooks.guarded(replicated)

    @functools.wraps(copy)
    def replicate(self: Any, module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        replicas = copy(self, module, *args, **kwargs)
        if attention.awake:
            mark(module, replicas)
        return replicas

    hooks.patches.set(threading.Thread, "run", run)
    hooks.patches.set(nn.DataParallel, "replicate", replicate)


def _own(reference: weakref.ref[nn.Module], name: str) -> Tensor | None:
    module = reference()
    return None if module is None else internals.parameter_of(module, name)
