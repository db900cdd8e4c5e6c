"""A gradient that nothing reads."""

from dataclasses import dataclass, field

from gradsan.findings.claims import Claim
from gradsan.findings.names import is_inside, owner
from gradsan.findings.words import listed, size
from gradsan.runtime.check import REPEATS, Claims, RuntimeCheck, about, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import BackwardEnded, Ended
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.source.sites import Site

_SMALLEST = 64  # Bytes a pass. Below that it is a scalar that starts a sum, and costs nothing.


@dataclass
class _Unread:
    backward: Site | None
    leaves: list[Leaf] = field(default_factory=list)
    names: tuple[str, ...] = ()
    passes: int = 0
    bytes: int = 0
    cause: Site | None = None
    kind: str = "tensor"


def _is_needed(leaf: Leaf) -> bool:
    """Copying weights into a target network is no use of its gradient."""
    return bool(leaf.read or leaf.optimizer or leaf.updates > leaf.assigned)


def _own_call(site: Site, trained: list[Leaf]) -> Site:
    """A helper that builds the trained model too is not what should change."""
    theirs = [call for leaf in trained if leaf.site for call in leaf.site.calls]
    own = (i for i, call in enumerate(site.calls) if not any(map(call.same, theirs)))
    return site.above(next(own, 0))


class NeedlessGradients(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._unread: dict[Site, _Unread] = {}
        self._parameters: Site | None = None  # All parameters share one finding.

    @listens
    def ended(self, event: BackwardEnded) -> None:
        backward = event.backward
        record = backward.record
        if any(
            graph.operation(node) == "checkpoint_function" for node in backward.walk.nodes.values()
        ):
            return  # Reentrant checkpointing needs an input that requires grad.
        current: dict[Site, list[Leaf]] = {}
        for leaf in backward.leaves:
            if leaf.site and not _is_needed(leaf):
                if leaf.parameter and leaf.passes > 1:
                    self._parameters = self._parameters or leaf.site
                    current.setdefault(self._parameters, []).append(leaf)
                elif leaf.own and not leaf.parameter:
                    current.setdefault(leaf.site, []).append(leaf)
        for site, leaves in current.items():
            if site not in self._unread and len(self._unread) >= 100:
                continue
            unread = self._unread.setdefault(site, _Unread(record.site))
            unread.passes += 1
            if unread.passes == REPEATS:
                found = self.evidence.search()
                unread.leaves, unread.names = leaves, self.evidence.names(leaves, found)
                unread.bytes = sum(leaf.nbytes for leaf in leaves)
                if leaves[0].parameter:
                    trained = [leaf for leaf in backward.leaves if leaf.optimizer or leaf.updates]
                    unread.cause = _own_call(site, trained)
                    # Freezing the module that has them all might stop some training too.
                    module = owner(unread.names)
                    mixed = any(is_inside(n, module) for n in self.evidence.names(trained, found))
                    unread.kind = "part" if mixed else "parameter"

    @listens
    def finished(self, event: Ended) -> Claims:
        for site, unread in self._unread.items() if self.evidence.ledger.updates else ():
            if unread.passes > REPEATS and unread.bytes >= _SMALLEST:
                yield self._claim(site, unread)

    def _claim(self, site: Site, unread: _Unread) -> Claim:
        advice = "drop `requires_grad` here: gradients for the weights do not need it"
        label = "makes it require grad"
        if unread.leaves[0].parameter:
            advice = (
                "freeze them with `.requires_grad_(False)`, or, if no gradient has to pass through "
                "them, call them under `torch.no_grad()`; if they are meant to learn, give them to "
                "the optimizer"
            )
            label = "they require grad, and no optimizer has them"
        finding = self.evidence.finding(
            "note",
            f"nothing reads the gradient of {listed(unread.names)}: {size(unread.bytes)} "
            "a backward",
            unread.cause or site,
            label,
            related=[at(unread.backward, "computes and stores it", "backward")],
            kind=unread.kind,
            names=unread.names,
            figures={"bytes_per_step": unread.bytes},
            help=(advice,),
            step=None,
        )

        def holds() -> bool:
            return not any(_is_needed(leaf) or self.moved_unseen(leaf) for leaf in unread.leaves)

        return self.never(
            Claim(finding, about(unread.leaves), time=-unread.bytes, holds=holds), Sight.UPDATES
        )
