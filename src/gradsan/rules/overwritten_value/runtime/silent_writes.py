"""A saved value is changed through `.data` or NumPy, of which PyTorch knows nothing."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts import checksums, graph
from gradsan.runtime.facts.events import BackwardStarted, Ended, LiveBackward, Looked
from gradsan.runtime.facts.peaks import Peak
from gradsan.runtime.facts.records import Checksum, Op, StorageRecord
from gradsan.runtime.queries import graph_picture
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.source import places
from gradsan.source.sites import Place, Site

_SHARING = ("from_numpy", "as_tensor")


@dataclass
class _Comparison:
    """Of one saved value with its checksums. A device answers only after the graph is gone."""

    since_saved: Peak
    # The change since each checksum, the latest first, with what to say if the write came then.
    since: list[tuple[Peak, Finding | None]] = field(default_factory=list)

    @property
    def is_known(self) -> bool:
        return all(change.is_known for change, _ in self.since)

    def verdict(self) -> Finding | None:
        changed = (finding for change, finding in self.since if change.value)
        return next(changed) if self.since_saved.value else None


def _is_none(change: Peak) -> bool:
    return change.is_known and not change.value


def _write_after(block: StorageRecord, taken: Checksum) -> Op | None:
    return next((op for op in block.writes if op.tick > taken.op.tick), None)


class SilentWrites(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._unjudged: deque[_Comparison] = deque()

    @listens
    def started(self, event: BackwardStarted) -> Claims:
        evidence = self.evidence
        if evidence.checksummed_in == evidence.log.generation and not internals.is_overheard():
            self._compare_all(event.backward)
        yield from self._judge()

    def _compare_all(self, backward: LiveBackward) -> None:
        for number, node in backward.walk.nodes.items():
            for slot, _, tensors in graph.saved(node):
                # Batch norm saves its running statistics, and in training never reads them.
                for tensor in tensors if not slot.startswith("running_") else ():
                    block = self.evidence.log.find(tensor)
                    if block and block.prints and internals.has_values(tensor):
                        self._compare(backward, number, tensor, block)

    @listens
    def looked(self, event: Looked) -> Claims:
        yield from self._judge(wait=event.final)

    @listens
    def finished(self, event: Ended) -> Claims:
        yield from self._judge(wait=True)

    def _judge(self, wait: bool = False) -> Claims:
        while self._unjudged and (wait or self._unjudged[0].is_known):
            if finding := self._unjudged.popleft().verdict():
                yield Claim(finding)

    def _compare(
        self, backward: LiveBackward, number: int, tensor: Tensor, block: StorageRecord
    ) -> None:
        saver = self.evidence.log.maker_of_node(number)
        later = [p for p in block.prints if saver and p.op.tick >= saver.tick]
        if saver is None or not later or not (block.foreign or _write_after(block, later[0])):
            return
        if _is_none(first := checksums.change(tensor, later[0])):
            return
        comparison = _Comparison(first)
        for taken in reversed(later):
            change = first if taken is later[0] else checksums.change(tensor, taken)
            write, finding = _write_after(block, taken), None
            culprit = write or taken.op
            if not _is_none(change) and culprit.site and culprit.own and (write or block.foreign):
                finding = self._finding(
                    backward, number, saver, taken, culprit.site, write, block.born.site
                )
            comparison.since.append((change, finding))
        self._unjudged.append(comparison)

    def _only_sharing_line(self) -> Place | None:
        """The mode does not see these calls, so one in a helper is known only by being alone."""
        evidence = self.evidence
        ran = [
            place
            for place in places.calls_to(evidence.sites.texts, _SHARING)
            if evidence.lines.has_run(place)
        ]
        return ran[0] if len({place.statement for place in ran}) == 1 else None

    def _finding(
        self,
        backward: LiveBackward,
        number: int,
        saver: Op,
        taken: Checksum,
        site: Site,
        write: Op | None,
        born: Site | None,
    ) -> Finding:
        operation, step = graph.operation(backward.walk.nodes[number]), backward.record.step
        name, place = places.subject_name(site.place), site.place
        if write:
            kind, label = "data", "changes it behind autograd's back"
            advice = "write out of place, or to a `.clone()`, or after backward"
        elif taken.op is saver:
            kind, label = "numpy-input", "this input shares its memory with a NumPy array"
            advice = "copy the array when it becomes a tensor, as `torch.tensor` does"
            place = places.last_call(born or site, _SHARING) or self._only_sharing_line() or place
        else:
            kind, label = "numpy", "this array shares the tensor's memory, and is then written to"
            advice = "take a copy: `.numpy().copy()`"
        through = "`.data`" if write else "NumPy"
        return self.evidence.finding(
            "error",
            f"`{name}` is changed through {through} after `{operation}` saved it, so the gradient "
            "is wrong",
            place,
            label,
            within=site,
            related=[
                at(saver.site, f"`{operation}` saved it for backward", "saved", step),
                at(
                    backward.record.site,
                    "used the changed value, and raised nothing",
                    "needed",
                    step,
                ),
            ],
            kind=kind,
            names=(name,),
            help=(advice,),
            graph=graph_picture.of_walk(self.evidence, backward.walk, {number: "overwritten"}),
        )
