"""The events that a check for silent bugs can listen to. All come only while recording."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torch import Tensor, nn

from gradsan.runtime.evidence import Evidence
from gradsan.runtime.facts import Leaf, Op, Pass, Stepper
from gradsan.runtime.graph import Walk
from gradsan.runtime.lineage import Lineage
from gradsan.source.sites import Site

if TYPE_CHECKING:
    from gradsan.runtime.crash import Crash

REPEATS = 3  # Once may be set-up, and twice chance.


@dataclass
class Backward:
    """A recorded pass while it runs. It holds tensors and nodes, so a check must not keep it."""

    record: Pass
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


class Watcher:
    name = ""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._counts: Counter[Hashable] = Counter()

    def confirmed(self, key: Hashable, times: int = REPEATS) -> bool:
        """Count one sighting. True exactly once, when there have been enough."""
        if len(self._counts) > 10_000:
            self._counts.clear()
        self._counts[key] += 1
        return self._counts[key] == times

    def before_pass(self, backward: Backward) -> None:
        """Saved values are still there, and `.grad` is as the last pass left it."""

    def after_pass(self, backward: Backward) -> None:
        """The gradients have arrived."""

    def updating(self, leaves: Sequence[Leaf], op: Op) -> None:
        """These leaves' gradients were applied; the ledger still shows what they were made of."""

    def stepped(self, stepper: Stepper, parameters: list[Tensor], op: Op) -> None:
        """An optimizer has stepped."""

    def piling(self) -> None:
        """Many forwards have run with no backward."""

    def state_saved(self, module: nn.Module) -> None:
        """`state_dict` was called on this module, or on one that holds it."""

    def state_loaded(self, module: nn.Module, site: Site | None) -> None:
        """`load_state_dict` was called on this module."""

    def out_of_memory(self, crash: Crash) -> None:
        """The program died for lack of memory."""

    def finish(self) -> None:
        """The program has ended, and not by a crash."""
