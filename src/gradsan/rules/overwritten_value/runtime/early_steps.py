"""A step changes weights that a graph has saved, and PyTorch does not notice: fused optimizers,
FSDP and updates through `.data` all leave the version of a weight as it was."""

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.runtime.check import Claims, RuntimeCheck, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.events import BackwardStarted, LiveBackward
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries import graph_picture
from gradsan.runtime.queries.evidence import at
from gradsan.source.sites import Site


class EarlySteps(RuntimeCheck):
    @listens
    def started(self, event: BackwardStarted) -> Claims:
        backward, log, step = event.backward, self.evidence.log, self.evidence.last_step
        # One that names its inputs may not need the old weights.
        if step is None or step.site is None or backward.asked:
            return
        # A graph from before this line's last backward is stale, which is a fault of its own.
        alike = [p.tick for p in log.passes if p.site is backward.record.site]
        since = alike[-2] if len(alike) > 1 else 0
        for number, node in backward.walk.nodes.items():
            saver = log.maker_of_node(number, thoroughly=False) if number < step.start else None
            if since and saver and since < saver.tick < step.tick:
                saved = (
                    t for _, state, found in graph.saved(node) if state == "held" for t in found
                )
                if any(step in block.writes for block in filter(None, map(log.find, saved))):
                    if self.confirmed(step.site, 2):
                        yield Claim(self._finding(backward, number, step, step.site))
                    return

    def _finding(self, backward: LiveBackward, number: int, step: Op, site: Site) -> Finding:
        evidence, record = self.evidence, backward.record
        saver = evidence.op_of(number, backward.walk.nodes[number])
        weights = [leaf for leaf in saver.leaves if leaf.optimizer] if saver else []
        names = evidence.names(weights[:1]) if weights else ()
        forward = saver.site.outside_modules(record.site) if saver and saver.site else None
        return evidence.finding(
            "error",
            f"this update changes {listed(names) if names else 'weights'} while a graph still "
            "needs the old values, so the gradient is wrong",
            site,
            "overwrites them, and autograd is not told",
            related=[
                at(forward, "this forward saved the weights", "saved", record.step),
                at(record.site, "used the new ones, and raised nothing", "needed", record.step),
            ],
            kind="step",
            names=names,
            help=("run that backward before this update, or redo the forward after it",),
            graph=graph_picture.of_walk(evidence, backward.walk, {number: "overwritten"}),
        )
