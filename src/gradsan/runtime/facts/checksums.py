"""Noticing writes through `.data` and NumPy, which leave the version counter alone."""

import torch
from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.facts.peaks import Peak
from gradsan.runtime.facts.records import Checksum, Op, StorageRecord

_LARGEST = 4_000_000  # Bytes.
_KEPT = 4
_STIR = 1_000_003  # Added to each piece, so that a run of zeros counts too.


def checksum(tensor: Tensor) -> int | Tensor:
    """The same on every device. There it stays a tensor, so that the host need not wait."""
    values = tensor.detach().resolve_conj().resolve_neg().contiguous()
    piece = torch.int16 if values.element_size() > 1 else torch.uint8
    pieces = values.as_strided((values.numel(),), (1,)).view(piece)
    # Running sums notice values that change places, and their squares changes that would cancel.
    running = pieces.int().add_(_STIR).cumsum_(0, dtype=torch.int32)
    total = running.square_().sum(dtype=torch.int32)
    return int(total) if total.is_cpu else total


def difference(first: int | Tensor, second: int | Tensor) -> Peak:
    """It is 0 for equal checksums, and on its way to the host if one is not there."""
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        second = second.to(first.device)
    differs = first != second
    return Peak([differs.float()]).send() if isinstance(differs, Tensor) else Peak(number=differs)


def take(op: Op, tensor: Tensor, block: StorageRecord) -> None:
    readable = internals.has_values(tensor) and not (tensor.is_conj() or tensor.is_neg())
    if readable and tensor.numel() > 1 and tensor.nbytes <= _LARGEST and not tensor.is_quantized:
        region = (int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride(), tensor.dtype)
        current = [p for p in block.prints if p.op.generation == op.generation]
        if len(current) < _KEPT:
            block.prints = (*current, Checksum(op, region, checksum(tensor)))


def change(saved: Tensor, taken: Checksum) -> Peak:
    """It is 0 unless `saved` covers the checksum's region, and that region is different now."""
    offset, shape, strides, dtype = taken.region
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    span = sum((size - 1) * step for size, step in zip(saved.shape, saved.stride(), strict=True))
    first = saved.storage_offset()
    same = (first, tuple(saved.shape), saved.stride()) == (offset, shape, strides)
    covers = span + 1 == saved.numel() and first <= offset and last <= first + span
    if dtype != saved.dtype or not (same or covers):
        return Peak()
    return difference(checksum(saved.detach().as_strided(shape, strides, offset)), taken.checksum)
