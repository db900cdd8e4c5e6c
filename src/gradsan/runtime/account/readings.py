"""A few numbers about each of many tensors, without making the host wait for a device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.facts.arrivals import Arrivals

_SAMPLED = 64  # Elements of a tensor.
_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


@dataclass(slots=True)
class Measure:
    sample: list[float]
    norm: float
    peak: float  # Zero or not finite only if the tensor is. The norm underflows, and overflows.
    checksum: int  # A sample misses the few rows of an embedding that a step changes.

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.peak)


def gradient_of(tensor: Tensor) -> Tensor | None:
    return tensor.grad if internals.is_leaf(tensor) else None


def flat(tensor: Tensor | None) -> Tensor | None:
    """The real numbers that this process has of it, in the order of memory, if they can be read."""
    values = None if tensor is None else internals.local_values(tensor)
    if values is None or not values.numel():
        return None
    if values.is_floating_point() and values.is_contiguous() and not values.is_neg():
        return values.view(-1)
    if values.is_complex():
        values = torch.view_as_real(values.resolve_conj())
    if not values.is_contiguous():
        values = values.permute(sorted(range(values.dim()), key=values.stride, reverse=True))
    return values.resolve_neg().reshape(-1).contiguous() if values.is_floating_point() else None


class Reading:
    """It keeps none of the tensors. On CUDA its numbers arrive later."""

    def __init__(self, tensors: Sequence[Tensor | None], checksums: bool = False) -> None:
        self.count = len(tensors)
        self._parts: list[tuple[list[int], list[int], list[Tensor]]] = []
        self._arrivals = Arrivals()
        self._measures: list[Measure | None] | None = None
        groups: dict[object, dict[int, Tensor]] = {}
        with internals.no_autocast():
            for position, values in enumerate(map(flat, tensors)):
                if values is not None:
                    groups.setdefault((values.device, values.dtype), {})[position] = values
            for group in groups.values():
                self._start(group, checksums)

    def _start(self, group: dict[int, Tensor], checksums: bool) -> None:
        tensors = list(group.values())
        first, sizes = tensors[0], [min(_SAMPLED, t.numel()) for t in tensors]
        samples = [
            t.as_strided((size,), (max(1, (t.numel() - 1) // (_SAMPLED - 1)),))
            for t, size in zip(tensors, sizes, strict=True)
        ]
        norms = peaks = internals.norms(tensors, 2)
        if not first.is_cpu or not all(0 < norm < math.inf for norm in norms.tolist()):
            peaks = internals.norms(tensors, math.inf)
        numbers = [torch.cat(samples), norms, peaks]
        if checksums:
            bits = _BITS[first.element_size()]
            numbers.append(torch.stack([t.view(bits).sum(dtype=bits) for t in tensors]))
        if first.is_cuda:
            numbers = self._arrivals.send(*numbers)
        self._parts.append((list(group), sizes, numbers))

    @property
    def has_arrived(self) -> bool:
        return self._arrivals.are_complete

    def __getitem__(self, position: int) -> Measure | None:
        """This waits, unless it has arrived."""
        if self._measures is None:
            self._arrivals.wait()
            self._measures = [None] * self.count
            for positions, sizes, numbers in self._parts:
                samples, norms, peaks, *sums = (each.tolist() for each in numbers)
                end = 0
                for index, (place, size) in enumerate(zip(positions, sizes, strict=True)):
                    end += size
                    checksum = sums[0][index] if sums else 0
                    sample = samples[end - size : end]
                    self._measures[place] = Measure(sample, norms[index], peaks[index], checksum)
            self._parts.clear()
        return self._measures[position]
