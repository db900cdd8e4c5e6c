"""The allocator's own figures. Reading them starts no device, resets no peak and never waits."""

from typing import NamedTuple

import torch


class Figures(NamedTuple):
    allocated: int
    reserved: int
    peak: int


def figures(device: str) -> Figures | None:
    """Only CUDA's allocator is asked. That of the CPU keeps no count."""
    if not device.startswith("cuda"):
        return None
    try:
        statistics = torch.cuda.memory_stats_as_nested_dict(device)
        allocated, reserved = (statistics[f"{x}_bytes"]["all"] for x in ("allocated", "reserved"))
        return Figures(allocated["current"], reserved["current"], allocated["peak"])
    except (KeyError, RuntimeError):  # CUDA has not started, or the allocator is a plug-in.
        return None
