"""Noticing a loss that is no longer finite, without making the host wait for a device."""

import math

import torch
from torch import Tensor

from gradsan import torch_internals as internals


class LossWatch:
    def __init__(self) -> None:
        self._in_flight: tuple[Tensor, torch.cuda.Event] | None = None

    def is_bad(self, loss: object) -> bool:
        """Whether this loss, or on CUDA an earlier one, is NaN or infinite."""
        if type(loss) is not Tensor or loss.numel() != 1 or not loss.is_floating_point():
            return False
        if not internals.has_values(loss):
            return False
        if loss.is_cpu:
            return not math.isfinite(loss.item())
        if not loss.is_cuda:
            return False
        bad = False
        if self._in_flight is not None:
            copy, arrived = self._in_flight
            if not arrived.query():  # type: ignore[no-untyped-call]
                return False
            bad = not math.isfinite(copy.item())
        copy = torch.empty(loss.shape, dtype=loss.dtype, device="cpu", pin_memory=True)
        copy.copy_(loss.detach(), non_blocking=True)
        self._in_flight = copy, torch.cuda.current_stream(loss.device).record_event()
        return bad
