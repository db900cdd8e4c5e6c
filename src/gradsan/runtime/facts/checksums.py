"""Noticing writes through `.data` and NumPy, which leave the version counter alone."""

import ctypes
import zlib

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.facts.records import Checksum, Op, StorageRecord

_LARGEST = 4_000_000  # Bytes.
_KEPT = 4


def checksum(tensor: Tensor) -> int:
    """Not through `.numpy()`, which would leave the storage unable to be resized."""
    values = tensor.detach().cpu().contiguous()
    return zlib.crc32(ctypes.string_at(values.data_ptr(), values.nbytes))


def take(op: Op, tensor: Tensor, block: StorageRecord) -> None:
    readable = internals.has_values(tensor) and not (tensor.is_conj() or tensor.is_neg())
    if readable and tensor.numel() > 1 and tensor.nbytes <= _LARGEST and not tensor.is_quantized:
        region = (int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride(), tensor.dtype)
        current = [p for p in block.prints if p.op.generation == op.generation]
        if len(current) < _KEPT:
            block.prints = (*current, Checksum(op, region, checksum(tensor)))


def changed(saved: Tensor, taken: Checksum) -> bool:
    """Whether `saved` covers the region of the checksum, and that region is different now."""
    offset, shape, strides, dtype = taken.region
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    span = sum((size - 1) * step for size, step in zip(saved.shape, saved.stride(), strict=True))
    first = saved.storage_offset()
    same = (first, tuple(saved.shape), saved.stride()) == (offset, shape, strides)
    covers = span + 1 == saved.numel() and first <= offset and last <= first + span
    if dtype != saved.dtype or not (same or covers):
        return False
    return checksum(saved.detach().as_strided(shape, strides, offset)) != taken.checksum
