"""Bringing a few numbers from a device to the host, which goes on meanwhile."""

import torch
from torch import Tensor


class Arrivals:
    """Copies that are on their way. From an accelerator other than CUDA, a copy waits."""

    __slots__ = ("_events",)

    def __init__(self) -> None:
        self._events: list[torch.cuda.Event] = []

    def send(self, *tensors: Tensor) -> list[Tensor]:
        """They are on one device. The copies mean nothing until they have arrived."""
        first = tensors[0]
        copies = [tensor.to("cpu", non_blocking=first.is_cuda) for tensor in tensors]
        if first.is_cuda:
            self._events.append(torch.cuda.current_stream(first.device).record_event())
        return copies

    @property
    def are_complete(self) -> bool:
        """While a CUDA graph is being captured, asking an event would make the capture fail."""
        if self._events and not torch.cuda.is_current_stream_capturing():
            self._events = [e for e in self._events if not e.query()]  # type: ignore[no-untyped-call]
        return not self._events

    def wait(self) -> None:
        """For these copies only. Unlike `.item()`, `set_sync_debug_mode` lets this pass."""
        while self._events:
            self._events.pop().synchronize()
