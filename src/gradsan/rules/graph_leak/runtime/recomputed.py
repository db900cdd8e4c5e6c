"""A checkpoint's second forward gets no backward, so a node that holds itself is never freed."""

from __future__ import annotations

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.rules.graph_leak.runtime import cycles
from gradsan.rules.graph_leak.runtime.claims import FEWEST
from gradsan.runtime.check import Claims, Request, RuntimeCheck, listens
from gradsan.runtime.facts.events import BackwardEnded, BackwardStarted
from gradsan.runtime.queries.evidence import Evidence
from gradsan.source.sites import Site
from gradsan.torch_internals import hooks


class Recomputed(RuntimeCheck):
    """That forward is not recorded. But the first shows the same cycle until its backward."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._suspect: tuple[cycles.Cycle, Site] | None = None
        self._start: tuple[int, int] | None = None  # A step, and how many were left by its end.

    @listens
    def started(self, event: BackwardStarted) -> None:
        evidence = self.evidence
        if not any(evidence.checkpoints.items()) or not self.confirmed("checkpoints", 1):
            return
        for number, node in event.backward.walk.nodes.items():
            if not cycles.packs_itself(evidence, node) and not hooks.hides_result(node):
                continue
            op = evidence.op_of(number, node)
            if op and op.site and (found := cycles.by_packing(evidence, op.site, node)):
                self._suspect = found, op.site
                return

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        if self._suspect is None:
            return
        step = event.backward.record.step
        self._start = first, _ = self._start or (step, len(self._left()))
        if step - first < FEWEST:
            yield Request.STAY_AWAKE
            return
        suspect, self._suspect = self._suspect, None
        if len(left := self._left()) - self._start[1] >= FEWEST:
            yield cycles.claim_for(self.evidence, *suspect, left[self._start[1] :], step - first)

    def _left(self) -> list[Tensor]:
        """The tensors that their own nodes hold, and that the recorder has not seen being made."""
        evidence = self.evidence
        unseen = (x for x in cycles.live_tensors() if evidence.log.find(x) is None)
        nodes = [(node, x) for x in unseen if (node := internals.node_of(x))]
        nodes.sort(key=lambda pair: internals.sequence(pair[0]))
        return [x for n, x in nodes if cycles.packs_itself(evidence, n) or hooks.hides_result(n)]
