"""The events that a check for silent bugs can listen to. All come only while recording."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from torch import Tensor, nn

from gradsan.runtime.facts.events import LiveBackward
from gradsan.runtime.facts.records import Leaf, Op, OptimizerRecord
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source.sites import Site

if TYPE_CHECKING:
    from gradsan.runtime.queries.crash import Crash

REPEATS = 3  # Once may be set-up, and twice chance.


class RuntimeCheck:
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

    def before_pass(self, backward: LiveBackward) -> None:
        """Saved values are still there, and `.grad` is as the last pass left it."""

    def after_pass(self, backward: LiveBackward) -> None:
        """The gradients have arrived."""

    def updating(self, leaves: Sequence[Leaf], op: Op) -> None:
        """These leaves' gradients were applied; the ledger still shows what they were made of."""

    def stepped(self, stepper: OptimizerRecord, parameters: list[Tensor], op: Op) -> None:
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
