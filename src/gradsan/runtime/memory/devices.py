"""When to take a census of the devices, and which one to keep."""

from collections.abc import Callable

from gradsan.findings.model import OUT_OF_MEMORY, DeviceMemory, fullest
from gradsan.runtime.check import RuntimeCheck, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import (
    BackwardEnded,
    BackwardStarted,
    ForwardsPiled,
    OptimizerStep,
)
from gradsan.runtime.memory import allocator
from gradsan.runtime.memory.census import Census
from gradsan.runtime.queries.evidence import Evidence
from gradsan.runtime.queries.shortage import MOST_NODES, OutOfMemory

_GROWTH = 1.05  # A census reads every tensor, so it waits for a sign that has grown by this much.
_MANY_STORAGES = 5000


class DeviceMeter(RuntimeCheck):
    spans_jobs = True

    def __init__(self, evidence: Evidence, held: Callable[[], int]) -> None:
        """`held` gives the bytes that autograd holds."""
        super().__init__(evidence)
        self.fullest: tuple[DeviceMemory, ...] = ()
        self._held = held
        self._signs: dict[tuple[str, str], int] = {}  # By moment, the highest that had a census.
        self._weighed = 0, 0  # The age at the last sum of the storages' sizes, and that sum.

    @listens
    def _started(self, event: BackwardStarted) -> None:
        self._look("before-backward", event.backward.walk)

    @listens
    def _ended(self, event: BackwardEnded) -> None:
        self._look("after-backward", event.backward.walk)

    @listens
    def _stepped(self, event: OptimizerStep) -> None:
        self._look("after-update", graph.Walk())

    @listens
    def _piled(self, event: ForwardsPiled) -> None:
        self._look("forward", graph.Walk())

    @listens
    def _ran_out(self, event: OutOfMemory) -> None:
        shortage = event.shortage
        census = Census(self.evidence, shortage.holdings, shortage.current, shortage.most_nodes)
        self.fullest = fullest(census.devices(self.evidence.step, OUT_OF_MEMORY))

    def _look(self, moment: str, current: graph.Walk) -> None:
        if self._has_grown(moment):
            evidence = self.evidence
            census = Census(evidence, evidence.search(), current, MOST_NODES)
            self.fullest = fullest([*self.fullest, *census.devices(evidence.step, moment)])

    def _has_grown(self, moment: str) -> bool:
        evidence = self.evidence
        signs = {
            "autograd": self._held(),
            "storages": len(evidence.log.blocks),
            "optimizers": sum(r.steps > 0 for _, r in evidence.registry.optimizers.items()),
            **self._hidden_growth(),
        }
        for each in self.fullest:
            if figures := allocator.figures(each.device):
                signs[each.device] = figures.allocated
        highs = {(moment, name): self._signs.get((moment, name), 0) for name in signs}
        grown = any(signs[key[1]] > _GROWTH * high for key, high in highs.items())
        if grown:
            self._signs |= {key: max(high, signs[key[1]]) for key, high in highs.items()}
        return grown

    def _hidden_growth(self) -> dict[str, int]:
        """For what no other sign shows, a census is due whenever the steps have doubled. Beside
        a dataset of many tensors that is dear, so their sizes are summed first."""
        age, blocks = 1 << self.evidence.step.bit_length(), self.evidence.log.blocks
        if len(blocks) < _MANY_STORAGES:
            return {"age": age}
        if self._weighed[0] != age:
            storages = (block() for block in list(blocks.values()))
            self._weighed = age, sum(each.nbytes() for each in storages if each is not None)
        return {"bytes": self._weighed[1]}
