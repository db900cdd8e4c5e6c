"""Events."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from gradsan.runtime.facts.graph import Walk
from gradsan.runtime.facts.records import BackwardRecord, Leaf, Op
from gradsan.runtime.queries.lineage import Lineage


@dataclass
class LiveBackward:
    """A recorded pass while it runs. It holds tensors and nodes, so a check must not keep it."""

    record: BackwardRecord
    op: Op
    walk: Walk
    roots: list[Tensor]
    asked: list[Tensor]  # Those whose gradients are wanted, if it names any.
    leaves: dict[Leaf, Tensor] = field(default_factory=dict)
    lineage: Lineage | None = None  # Of the loss within this step, in a window's first passes.
    cleanups: list[Callable[[], object]] = field(default_factory=list)

    def release(self) -> None:
        while self.cleanups:
            self.cleanups.pop()()
        self.walk, self.roots, self.asked, self.leaves = Walk(), [], [], {}
