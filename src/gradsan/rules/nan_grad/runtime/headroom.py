"""Operations that were near an overflow when they were recorded, and may have drifted into one."""

import math

from gradsan.runtime.facts.records import Op
from gradsan.semantics import operations

_LARGEST_HALF, _LARGEST = 65504.0, 3.4e38
_NEAR = 16  # Training may well make a value so many times as large.


def headroom(op: Op) -> float | None:
    """By what factor its input had to grow for an overflow, if that is within reach. A result that
    stays within 1 is likely bound to, as the `exp` of a negative number is."""
    values = op.values
    if values is None or not op.grad_out:
        return None
    is_exponential = op.does in operations.EXPONENTIALS
    power = 2 if op.does == "square" else values.number or 0 if op.does == "pow" else 0
    if not (is_exponential or (values.half and (power > 1 or op.does in operations.PRODUCTS))):
        return None
    peak, limit = values.result.value, _LARGEST_HALF if values.half else _LARGEST
    if not 1 < peak <= limit:
        return None
    if is_exponential:
        factor = math.log(limit) / math.log(peak)
    else:
        factor = math.pow(limit / peak, 1 / max(power, 1))
    # In float16 an exponential overflows at 11, which is never far.
    return factor if factor <= _NEAR or (is_exponential and values.half) else None
