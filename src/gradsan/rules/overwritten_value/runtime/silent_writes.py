"""A saved value is changed through `.data` or NumPy, of which PyTorch knows nothing."""

from __future__ import annotations

from torch import Tensor

from gradsan import torch_internals as internals
from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts import checksums, graph
from gradsan.runtime.facts.events import BackwardStarted, LiveBackward
from gradsan.runtime.facts.records import Checksum, Op, StorageRecord
from gradsan.runtime.queries import graph_picture
from gradsan.runtime.queries.evidence import at
from gradsan.source import places
from gradsan.source.sites import Place, Site

_SHARING = ("from_numpy", "as_tensor")


class SilentWrites(RuntimeCheck):
    @listens
    def started(self, event: BackwardStarted) -> Claims:
        backward = event.backward
        log = self.evidence.log
        if self.evidence.checksummed_in != log.generation or internals.is_overheard():
            return
        for number, node in backward.walk.nodes.items():
            for slot, _, tensors in graph.saved(node):
                # Batch norm saves its running statistics, and in training never reads them.
                for tensor in tensors if not slot.startswith("running_") else ():
                    block = log.find(tensor)
                    if block and block.prints and internals.has_values(tensor):
                        yield from self._compare(backward, number, tensor, block)

    def _compare(
        self, backward: LiveBackward, number: int, tensor: Tensor, block: StorageRecord
    ) -> Claims:
        evidence = self.evidence
        saver = evidence.log.maker_of_node(number)
        later = [p for p in block.prints if saver and p.op.tick >= saver.tick]
        taken = next((p for p in reversed(later) if checksums.changed(tensor, p)), None)
        if saver is None or taken is None or not checksums.changed(tensor, later[0]):
            return
        write = next((op for op in block.writes if op.tick > taken.op.tick), None)
        culprit = write or taken.op
        if culprit.site and culprit.own and (write or block.foreign):
            finding = self._finding(
                backward, number, saver, taken, culprit.site, write, block.born.site
            )
            yield Claim(finding)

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
            advice = "copy the array when it becomes a tensor: `torch.tensor(array)`"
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
