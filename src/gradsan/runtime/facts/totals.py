"""Running totals over the recorded operations, which outlast the bounded log."""

import math
from collections import deque
from dataclasses import dataclass

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import UNSEEN, Op
from gradsan.source.sites import Site

_FIRST_PILE = 10
_LONGEST_RECIPE = 16
_MOST_SITES = 5000
_FROM_DATA = (UNSEEN, "tensor", "as_tensor")


@dataclass(slots=True)
class Tally:
    calls: int = 0
    bytes: int = 0
    leaf: int = 0  # For a forward, the first parameter that it uses.


class Totals:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.host_copies: dict[tuple[Site, str], Tally] = {}  # By maker and device.
        self.forwards: dict[Site, Tally] = {}  # Layers run at sites that no backward had reached.
        self.most_uses = 0  # Of one leaf, at such sites, since the last backward pass.
        self.piling = False  # That number has just doubled again.
        self._pile = _FIRST_PILE
        self._history = 0
        self._histories = deque([0], maxlen=4)  # Before each of the last few passes.

    @property
    def longest_history(self) -> int:
        """The most generations that the history of a recent tensor spans."""
        return max(self._histories)

    def made_nodes(self, op: Op, operand: Tensor | None) -> None:
        if op.links > self._history:
            self._history = op.links
        for leaf in op.leaves:
            if leaf.use_pass != op.generation:
                leaf.uses, leaf.use_pass = 0, op.generation
            leaf.uses += 1
        if not op.leaves or op.site is None or op.site.reached or operand is None:
            return
        # Autocast's casts make nodes with gradients off, and a checkpoint runs its forward again.
        if not op.recording or internals.in_backward():
            return
        leaf = op.leaves[-1]
        self.most_uses = max(self.most_uses, leaf.uses)
        if self.most_uses >= self._pile:
            self._pile, self.piling = 2 * self._pile, True
        if (
            op.own
            and op.via == internals.MODULE_CALL
            and leaf.parameter
            and len(self.forwards) < _MOST_SITES
        ):
            tally = self.forwards.setdefault(op.site, Tally(leaf=leaf.key))
            tally.calls += tally.leaf == leaf.key  # A container runs several layers at one site.
            tally.bytes += math.prod(op.shape) * operand.element_size()

    def passed(self) -> None:
        self._histories.append(self._history)
        self.most_uses, self._pile, self._history = 0, _FIRST_PILE, 0

    def moved(self, op: Op, source: Tensor, result: Tensor) -> None:
        """Count a copy to a device, if what is copied was just made out of nothing."""
        if not source.is_cpu or result.is_cpu:
            return
        ops = self._log.inputs(op)
        for current in ops:
            ops += self._log.inputs(current)
            older = current.generation != op.generation or current.name in _FROM_DATA
            if (
                older
                or current.leaves
                or not current.own
                or current.via == "__next__"
                or len(ops) > _LONGEST_RECIPE
            ):
                return
        if ops and (made := ops[0]).site:
            tally = self.host_copies.setdefault((made.site, str(result.device)), Tally())
            tally.calls += 1
            tally.bytes += source.nbytes
