"""Whether values are finite, measured so that the host need not wait for a device."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any, final

import torch
from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.facts.arrivals import Arrivals

_WHOLE = frozenset({torch.bool, torch.int64, torch.int32, torch.uint8})
_USUAL = frozenset({torch.float32, torch.float64})
_FEW = 32  # Elements, which Python sums in less time than it takes to start an operation.


def in_doubt(tensors: Iterable[Tensor | None]) -> list[Tensor]:
    """Those that may hold NaN or infinity: on the host it takes one sum to tell, and on a device
    it is not asked."""
    doubtful = []
    for each in tensors:
        if each is None or each.dtype in _WHOLE:
            continue
        if each.dtype in _USUAL and each.is_cpu and internals.has_values(each):  # Most calls.
            if 0 < each.numel() <= _FEW and math.isfinite(_total(each.tolist(), each.dim())):
                continue
            readable: Iterable[Tensor] = (each.detach() if each.requires_grad else each,)
        else:
            readable = _readable((each,))
        for tensor in readable:
            if not tensor.is_cpu or tensor.sum().item() * 0 != 0:
                doubtful.append(tensor)
    return doubtful


def _total(values: Any, depth: int) -> float:
    for _ in range(depth - 1):
        values = itertools.chain.from_iterable(values)
    return sum(values) if depth else values


def _readable(tensors: Iterable[Tensor | None]) -> Iterable[Tensor]:
    for each in tensors:
        plain = each is None or (type(each) is Tensor and not each.is_sparse)
        tensor = each if plain or each is None else internals.local_values(each)
        if tensor is not None and (tensor.is_floating_point() or tensor.is_complex()):
            if internals.has_values(tensor) and tensor.numel():
                yield internals.for_arithmetic(tensor)


def _greatest(values: list[float]) -> float:
    return math.nan if any(map(math.isnan, values)) else max(values)


@final
class Peak:
    """The greatest magnitude in some tensors, or NaN if they hold one. It keeps none of them."""

    __slots__ = ("_arrivals", "_parts", "_value")

    def __init__(self, tensors: Iterable[Tensor | None] = (), number: float = 0.0) -> None:
        self._value = abs(number)
        self._parts = [torch.linalg.vector_norm(t, math.inf) for t in _readable(tensors)]
        self._arrivals: Arrivals | None = None
        if all(part.is_cpu for part in self._parts):
            self._collect()

    @staticmethod
    def of_all(peaks: Iterable[Peak]) -> Peak:
        whole = Peak()
        for peak in peaks:
            whole._parts += peak._parts
            whole._value = _greatest([whole._value, peak._value])
        return whole

    def send(self) -> Peak:
        """Start copying it to the host."""
        if self._parts and self._arrivals is None:
            parts, self._parts, self._arrivals = self._parts, [], Arrivals()
            for device in {part.device for part in parts}:
                peak = torch.stack([part for part in parts if part.device == device]).amax()
                self._parts += self._arrivals.send(peak)
        return self

    @property
    def is_known(self) -> bool:
        """Whether it can be read without waiting."""
        return self._arrivals.are_complete if self._arrivals else not self._parts

    @property
    def value(self) -> float:
        """This waits, unless it is known."""
        if arrivals := self.send()._arrivals:
            arrivals.wait()
            self._collect()
        return self._value

    def _collect(self) -> None:
        self._value = _greatest([self._value, *(part.item() for part in self._parts)])
        self._parts, self._arrivals = [], None

    @property
    def is_bad(self) -> bool:
        return not math.isfinite(self.value)

    @property
    def is_nan(self) -> bool:
        return math.isnan(self.value)


@final
class Latest:
    """A magnitude that is measured in step after step. On a device the answer is an earlier one."""

    __slots__ = ("_next", "_value")

    def __init__(self) -> None:
        self._next: Peak | None = None
        self._value = 0.0

    def of(self, tensor: Tensor) -> float:
        """It is 0 until the first has arrived."""
        self._receive()
        if self._next is None:
            self._next = Peak([tensor]).send()
            self._receive()
        return self._value

    def _receive(self) -> None:
        if self._next and self._next.is_known:
            self._value, self._next = self._next.value, None
