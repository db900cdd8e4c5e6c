"""Noting the recorded operations whose results may not be finite, with what they were given."""

import math
from collections import deque
from typing import Any

import torch
from torch import Tensor

from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.peaks import Peak, in_doubt
from gradsan.runtime.facts.records import Argument, Op, Values
from gradsan.semantics import operations

_UNREAD = 4096  # Operations whose numbers are left on a device, in case they are asked for.
_FINITE = operations.FACTORIES - {"full", "full_like", "new_full"}  # Or not yet filled.
_SKIPPED = _FINITE | operations.VIEWS | operations.SIBLING_VIEWS | operations.DETACHES
# These touch a few elements of a tensor that may be huge, as a data set or a replay buffer is.
_PUTS = {"setitem", "index_put", "index_copy", "index_add"}


class Gauge:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._unread: deque[Op] = deque()

    def before(self, op: Op, args: tuple[Any, ...]) -> None:
        """What an operation overwrites cannot be read afterwards."""
        writes = op.in_place or (op.name.endswith("_") and not op.name.endswith("__"))
        if writes and op.does not in operations.FILLS and op.does not in _PUTS:
            if overwritten := in_doubt(tensors_in(args[:1])):
                op.overwritten = Peak(overwritten)

    def after(
        self, op: Op, args: tuple[Any, ...], made: list[Tensor], given: list[Tensor], wrote: bool
    ) -> None:
        """`made` is what it wrote to, or else what it returned."""
        overwritten, op.overwritten = op.overwritten, None
        if op.does in _SKIPPED:
            return
        put = 0.0
        if wrote and op.does in _PUTS:
            made, put = tensors_in(args[2:]), args[-1] if type(args[-1]) is float else 0.0
        # How large these were may later explain an overflow in a step that was slept through.
        half = bool(made) and made[0].dtype is torch.float16
        followed = half or op.does in operations.EXPONENTIALS
        if not (doubtful := made if followed else in_doubt(made)) and math.isfinite(put):
            return
        result = Peak(doubtful, put)
        if result.is_known and not result.is_bad and not followed:
            return
        arguments = []
        slots = {id(t): slot for slot, x in enumerate(args) for t in tensors_in([x])}
        for tensor in given:
            slot = slots.get(id(tensor), -1)
            if slot == 0 and wrote:
                peak = overwritten or Peak()
            elif op.does in operations.LOOKUPS and tensor.is_floating_point():
                peak = result
            else:
                peak = Peak([tensor])
            arguments.append(self._argument(op, slot, tensor, peak))
        number = next((x for x in args if type(x) in (int, float)), None)
        op.values = Values(result, tuple(arguments), number, half)
        if not result.is_known:
            self._unread.append(op)
            if len(self._unread) > _UNREAD:
                self._unread.popleft().values = None

    def _argument(self, op: Op, slot: int, tensor: Tensor, peak: Peak) -> Argument:
        block = self._log.find(tensor)
        writers = [block.born, *block.writes] if block else []
        sources = tuple(writer.tick for writer in writers if writer is not op)
        return Argument(slot, peak, sources, self._log.known_leaf(tensor), tensor.requires_grad)
