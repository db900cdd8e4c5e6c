"""A gradient that was applied is applied again, or one optimizer applies another's leftovers."""

from math import inf

from gradsan.findings.claims import Claim
from gradsan.findings.words import listed
from gradsan.runtime.check import Claims, RuntimeCheck, about, covering, listens
from gradsan.runtime.facts.events import BackwardEnded, BackwardStarted, ScalerSkipped, Update
from gradsan.runtime.facts.peaks import Peak
from gradsan.runtime.facts.records import BackwardRecord, Leaf, Op, OptimizerRecord
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.semantics import operations


def _is_for_inputs(record: BackwardRecord, training: BackwardRecord) -> bool:
    inputs = [leaf for leaf in record.leaves if leaf not in training.leaves]
    whole_model = set(training.leaves) <= set(record.leaves)
    return whole_model and bool(inputs) and all(x.read and not x.parameter for x in inputs)


def _clearing(leaf: Leaf, names: tuple[str, ...]) -> str:
    clear = "call `zero_grad()` on their optimizer"
    if leaf.optimizer is None:
        clear = f"write `{names[0]}.grad = None`" + ", and so for the others," * (len(names) > 1)
    return (
        f"{clear} before this backward; or, if several backward calls feed one update, right after "
        "that update and under the same condition"
    )


def _against_leftover(leaf: Leaf, stray: BackwardRecord) -> str:
    where = f" at {stray.site.location()}" if stray.site else ""
    keep_off = f"give the backward{where} only the tensors that it is meant for, as `inputs=`"
    if sum(each.site is leaf.pending[-1].site for each in leaf.pending) > 1:
        return f"{keep_off}; clearing here would also drop what this backward has accumulated"
    return (
        "call `zero_grad()` on their optimizer before this backward; or, if they are to "
        f"accumulate over several batches, {keep_off}"
    )


class UnclearedGradients(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._first_uses: dict[int, dict[Leaf, int]] = {}  # By pass, each leaf's oldest node.
        self._told: set[Leaf] = set()
        self._skipped: OptimizerRecord | None = None  # By a loss scaler, since the last pass.

    @listens
    def ended(self, event: BackwardEnded) -> None:
        backward = event.backward
        users = backward.walk.leaf_users
        uses = {leaf: users[leaf.key][-1] for leaf in backward.leaves if leaf.key in users}
        self._first_uses[backward.record.index] = uses
        if len(self._first_uses) > 8:
            del self._first_uses[next(iter(self._first_uses))]

    @listens
    def skipped(self, event: ScalerSkipped) -> None:
        self._skipped = event.optimizer if event.skips else None

    @listens
    def started(self, event: BackwardStarted) -> Claims:
        """A gradient that a loss scaler has refused spoils every later one that is added to it."""
        backward, skipped, self._skipped = event.backward, self._skipped, None
        held = {x: t.grad for x, t in backward.leaves.items() if skipped and x.optimizer is skipped}
        leaves = [
            leaf for leaf, gradient in held.items() if leaf.pending and Peak([gradient]).is_bad
        ]
        if leaves and skipped and (site := backward.record.site) and self.confirmed(skipped):
            names = self.evidence.names(leaves)
            finding = self.evidence.finding(
                "warning",
                f"the gradient of {listed(names)} is not cleared, so after one overflow the loss "
                "scaler skips every step",
                site,
                "adds to a gradient that is NaN or infinite",
                related=[at(skipped.site, "their optimizer", "optimizer")],
                kind="reapplied",
                names=names,
                help=(_clearing(leaves[0], names),),
            )
            yield Claim(finding, about(leaves), covering(list(held)))

    @listens
    def updated(self, event: Update) -> Claims:
        op = event.op
        leaves = [leaf for leaf in event.leaves if len(leaf.pending) > 1 and leaf not in self._told]
        if again := [leaf for leaf in leaves if leaf.reapplied]:
            yield from self._report(again, op, None)
            return
        alike: dict[tuple[BackwardRecord, ...], list[Leaf]] = {}
        for leaf in leaves:
            alike.setdefault(tuple(leaf.pending), []).append(leaf)
        for group in alike.values():
            if stray := self._leftover(group[-1]) or self._leftover(group[0]):
                yield from self._report(group, op, stray)

    def _leftover(self, leaf: Leaf) -> BackwardRecord | None:
        """A pass that was made for something else, and only had to go through this leaf's layer."""
        *earlier, own = leaf.pending
        # One attack step may be meant to count, as in FGM; the steps of an inner loop are not.
        attacks = [p for p in earlier if p.site is not own.site and _is_for_inputs(p, own)]
        if len(attacks) > 1 and not any(not x.parameter and x.read for x in own.leaves):
            ancestors = Lineage(self.evidence.log, own.root).parents if own.root else ()
            if any(op.gradient >= attacks[0].index for op in ancestors):
                return attacks[0]
        return next((p for p in earlier if self._is_for_another(p, own, leaf)), None)

    def _is_for_another(self, record: BackwardRecord, own: BackwardRecord, leaf: Leaf) -> bool:
        others = {optimizer for optimizer in record.optimizers if optimizer}
        if not others or leaf.optimizer in others or others.intersection(own.optimizers):
            return False
        uses = self._first_uses.get(record.index, {})
        theirs = [use for other, use in uses.items() if other.optimizer in others]
        alike = own.root and record.root and own.root.site is record.root.site
        accumulating = alike and set(own.leaves) >= set(uses)
        serves_more = any(x.optimizer not in (None, leaf.optimizer, *others) for x in own.leaves)
        mutual = any(x.optimizer in others for x in own.leaves)
        downstream = min(theirs, default=inf) < uses.get(leaf, -1)
        if not (downstream or mutual) or accumulating or serves_more:
            return False
        # Two supervised losses may both be meant for a shared trunk. An adversary's loss is not:
        # it is a bare score, or the adversary's output comes back in this layer's own loss.
        supervised = record.root and record.root.does in operations.LOSSES
        ancestors = Lineage(self.evidence.log, own.root).parents if own.root else ()
        return not supervised or any(x.optimizer in others for op in ancestors for x in op.leaves)

    def _report(self, leaves: list[Leaf], op: Op, stray: BackwardRecord | None) -> Claims:
        evidence, last = self.evidence, leaves[0].pending[-1]
        once_a_pass = self.confirmed((last.index, stray is None), 1)
        if last.site is None or not once_a_pass or not self.confirmed((last.site, stray is None)):
            return
        names = evidence.names(leaves)
        self._told.update(leaves)
        related = [at(op.site, "applies the sum", "step", last.step)]
        message = (
            f"the gradient of {listed(names)} is not cleared, so each update repeats earlier ones"
        )
        label = "adds to a gradient that was already applied"
        advice = _against_leftover(leaves[0], stray) if stray else _clearing(leaves[0], names)
        if stray:
            message = (
                f"the update of {listed(names)} includes the gradient of a loss that was not "
                "meant for them"
            )
            label = "adds to what that other backward left"
            related.insert(0, at(stray.site, "leaves a gradient on them", "stray", stray.step))
        elif wiped := leaves[0].wiped:
            related.append(at(wiped, "clears it, but not in every step", "wipe"))
        related.append(
            at(leaves[0].optimizer and leaves[0].optimizer.site, "their optimizer", "optimizer")
        )
        yield Claim(
            evidence.finding(
                "warning",
                message,
                last.site,
                label,
                related=related,
                kind="leftover" if stray else "reapplied",
                names=names,
                help=(advice,),
            ),
            about(leaves),
            covering(leaves),
        )
