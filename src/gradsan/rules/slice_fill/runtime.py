"""A buffer filled slice by slice, whose whole gradient backward copies once for each slice."""

from collections import Counter

from gradsan.findings.claims import Claim
from gradsan.findings.words import size
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts.events import BackwardStarted, LiveBackward
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries.evidence import at
from gradsan.source import places

_FEWEST_WRITES = 24
_LEAST_COPIED = 100_000  # Bytes a backward.


class SliceFills(RuntimeCheck):
    @listens
    def started(self, event: BackwardStarted) -> Claims:
        backward = event.backward
        walk, log = backward.walk, self.evidence.log
        kinds = ("CopySlices", "IndexPutBackward0")
        lengths: Counter[int] = Counter()  # How many writes to one buffer end in each node.
        for number, node in reversed(walk.nodes.items()):
            if type(node).__name__ in kinds:
                lengths[number] = 1 + lengths.pop((walk.inputs[number] or [-1])[0], 0)
        for number, writes in lengths.items():
            op = log.maker_of_node(number)
            if writes >= _FEWEST_WRITES and op and op.own and self.confirmed(op.site, 1):
                yield from self._report(backward, op, writes)

    def _report(self, backward: LiveBackward, op: Op, writes: int) -> Claims:
        copied = writes * op.nbytes
        if op.site is None or copied < _LEAST_COPIED:
            return
        name = places.subject_name(op.site.place)
        yield Claim(
            self.evidence.finding(
                "note",
                f"`{name}` is filled in {writes:,} slices, so each backward copies {size(copied)} "
                f"for a buffer of {size(op.nbytes)}",
                op.site,
                "backward copies the whole buffer's gradient for each write",
                related=[at(backward.record.site, "pays for it", "backward")],
                kind="slices",
                names=(name,),
                figures={"writes": writes, "bytes_per_step": copied},
                help=("append the parts to a list, and `torch.stack` it once after the loop",),
            )
        )
