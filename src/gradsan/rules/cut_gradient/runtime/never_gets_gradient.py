"""Tensors that are meant to be trained and never get a gradient, or only zeros."""

from __future__ import annotations

from dataclasses import replace

from gradsan.findings.claims import Claim
from gradsan.findings.model import Severity
from gradsan.findings.words import listed
from gradsan.runtime.check import Claims, RuntimeCheck, about, listens
from gradsan.runtime.facts import graph
from gradsan.runtime.facts.accounts import ParameterAccount
from gradsan.runtime.facts.coverage import Sight
from gradsan.runtime.facts.events import BackwardEnded, LiveBackward, OptimizerStep
from gradsan.runtime.facts.records import WRAP, Leaf, OptimizerRecord
from gradsan.runtime.queries import cuts, outcomes
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Cut, Lineage
from gradsan.semantics import operations
from gradsan.semantics.cuts import DELIBERATE
from gradsan.source import places
from gradsan.source.sites import Place

_ACCIDENTAL = ("copy", "number", "numpy", "data", "wrap")
_MOST_LISTED = 6  # More names than this are folded into patterns.
_NEW_GRAPH = "`requires_grad=True` after the cut starts a new graph; it does not mend this one"


class NeverGetsGradient(RuntimeCheck):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._lineage: Lineage | None = None  # Of the last pass.
        self._zeroed: set[Leaf] = set()  # So far reached only through a slope of zero.
        self._reached: set[Leaf] = set()  # By the last pass, and not only through such a slope.

    @listens
    def ended(self, event: BackwardEnded) -> Claims:
        backward = event.backward
        lineage = self._lineage = self.evidence.lineage(backward.record)
        flat = _behind_flat_nodes(backward) | backward.hollow
        self._reached = set(backward.leaves) - flat
        self._zeroed -= self._reached if backward.record.whole else set()
        self._zeroed |= {leaf for leaf in flat if leaf.passes == 1 and len(self._zeroed) < 10_000}
        if lineage and not any(leaf.optimizer for leaf in backward.leaves):
            # With no optimizer, it is asking for `.grad` that shows what is meant to be trained.
            leaves = {leaf: None for op in lineage.parents for leaf in op.leaves}
            asked = [x for x in leaves if not x.optimizer and (x.wanted or (x in flat and x.read))]
            yield from self._check(
                lineage, None, [leaf for leaf in asked if self._is_starved(leaf)]
            )

    @listens
    def stepped(self, event: OptimizerStep) -> Claims:
        optimizer, parameters, op = event.optimizer, event.parameters, event.op
        evidence, lineage = self.evidence, self._lineage
        leaves = {leaf: tensor for tensor in parameters if (leaf := evidence.leaf(tensor))}
        trainable = [leaf for leaf, tensor in leaves.items() if tensor.requires_grad]
        if lineage is None:
            return
        if len(trainable) < len(leaves):
            yield from self._check_flags(optimizer, leaves.keys() - trainable)
        if trainable:
            starved = [x for x in trainable if x not in self._reached and self._is_starved(x)]
            yield from self._check(lineage, optimizer, starved)
            return
        frozen = [leaf for leaf in cuts.frozen_leaves(lineage) if leaf in leaves]
        fed = [leaf for record in evidence.log.recorded_passes for leaf in record.leaves]
        if (
            frozen
            and not any(x.optimizer or x.parameter for x in fed)
            and self.confirmed(optimizer)
        ):
            where = at(op.site, "has nothing to apply", "step")
            finding = cuts.at_freeze(evidence, frozen, evidence.names(frozen), where, crash=False)
            yield self.never_for(frozen, finding, lambda: not optimizer.applied, Sight.GRADIENTS)

    def _check_flags(self, optimizer: OptimizerRecord, frozen: set[Leaf]) -> Claims:
        """`module.requires_grad = True` only adds an attribute, and unfreezes nothing."""
        evidence = self.evidence
        for module, _ in evidence.registry.modules.items():
            if vars(module).get("requires_grad") is not True or not self.confirmed(id(module), 1):
                continue
            leaves = [leaf for tensor in module.parameters() if (leaf := evidence.leaf(tensor))]
            ran = [
                place
                for place in places.stores_to(evidence.sites.texts, "requires_grad")
                if getattr(getattr(place.node, "value", None), "value", None) is True
                and evidence.lines.has_run(place)
            ]
            if leaves and frozen.issuperset(leaves) and len(ran) == 1:
                yield from self._report_flag(optimizer, leaves, ran[0])

    def _report_flag(self, optimizer: OptimizerRecord, leaves: list[Leaf], place: Place) -> Claims:
        evidence, module = self.evidence, places.subject_name(place).removesuffix(".requires_grad")
        names, passes = evidence.names(leaves), leaves[0].passes
        finding = evidence.finding(
            "warning",
            f"this does not unfreeze {listed(names)}",
            place,
            "on a module, this only adds an attribute",
            related=[
                at(leaves[0].frozen, "froze them", "freeze"),
                at(optimizer.site, "is meant to train them", "optimizer"),
            ],
            kind="module-flag",
            names=names,
            help=(f"call `{module}.requires_grad_(True)`",),
        )
        yield self.never_for(leaves, finding, lambda: leaves[0].passes == passes, Sight.GRADIENTS)

    def _is_starved(self, leaf: Leaf) -> bool:
        account = self.evidence.accounts.of(leaf)
        zeroed = leaf in self._zeroed and not (account and account.pushed)
        return zeroed or not (leaf.passes or leaf.updates) or bool(self._lapsed(leaf))

    def _lapsed(self, leaf: Leaf) -> ParameterAccount | None:
        """Its account, if that says that it once trained and now has nothing to train on."""
        account = self.evidence.accounts.of(leaf)
        starved = account and account.state in ("no-gradient", "zero-gradient")
        return account if starved and account and account.trained_until else None

    def _check(
        self, lineage: Lineage, optimizer: OptimizerRecord | None, starved: list[Leaf]
    ) -> Claims:
        evidence = self.evidence
        found = [cut for cut in lineage.cuts() if cut.is_own][:200] if starved else []
        in_series = [c for c in found[:8] if not _is_beside(lineage, c, optimizer)]
        cut = cuts.first_cut_of([*in_series, *found], starved)
        if cut is None or not self.confirmed((cut.place.line, optimizer), 2):
            return
        behind = {
            x for other in found if other.place.line == cut.place.line for x in other.sources()
        }
        leaves = [leaf for leaf in starved if leaf in behind]
        names = evidence.names(leaves)
        got = "only zeros as a gradient" if leaves[0] in self._zeroed else "no gradient in any step"
        if lapsed := self._lapsed(leaves[0]):
            got = "only zeros as a gradient" if lapsed.state == "zero-gradient" else "no gradient"
            got += f" since step {lapsed.since:,}"
        related = [at(optimizer and optimizer.site, "is meant to train them", "optimizer")]
        notes = [_NEW_GRAPH] * _is_papered_over(lineage, cut)
        # Behind an explicit stop, a part is frozen on purpose if its weights were loaded or copied,
        # if it runs beside the trained part, as a target does, or if it has had its turn.
        frozen = all(leaf.copied for leaf in leaves) or _is_beside(lineage, cut, optimizer)
        intended = cut.kind in DELIBERATE and (not optimizer or frozen or bool(lapsed))
        severity: Severity = "note" if intended else "warning"
        accounts = list(filter(None, map(evidence.accounts.of, leaves)))
        many = len(accounts) == len(leaves) > _MOST_LISTED
        subject = outcomes.named(evidence, accounts) if many else listed(names)
        message = f"{subject} get{'s' * (len(names) == 1)} {got}"
        finding = cuts.at_cut(evidence, severity, message, cut, lineage, related, names, notes)
        claim = Claim(finding, about(leaves), {*leaves, *(op.site for op in lineage.parents)})
        if optimizer and not optimizer.applied and cut.kind in _ACCIDENTAL:
            yield claim  # Nothing at all is being trained.
        else:
            yield self.never(
                replace(claim, holds=lambda: any(map(self._is_starved, leaves))), Sight.GRADIENTS
            )


def _is_beside(lineage: Lineage, cut: Cut, optimizer: OptimizerRecord | None) -> bool:
    """Whether the cut part neither feeds a trained layer nor is fed by one."""
    near = (*lineage.above(cut.op), *lineage.below(cut.op))
    in_series = any(leaf.passes for op in near for leaf in op.leaves)
    return bool(optimizer and optimizer.applied) and not in_series


def _is_papered_over(lineage: Lineage, cut: Cut) -> bool:
    after = [op for op in lineage.parents if op.tick >= cut.op.tick and not op.in_graph]
    return any(
        op.name == WRAP or (op.grad_out and (op is cut.op or not op.grad_in)) for op in after
    )


def _behind_flat_nodes(backward: LiveBackward) -> set[Leaf]:
    walk = backward.walk
    flat = {number for number, node in walk.nodes.items() if graph.does(node) in operations.FLAT}
    if not flat:
        return set()
    live = set(walk.roots) - flat
    for number in walk.nodes:
        if number in live:
            live.update(child for child in walk.inputs[number] if child not in flat)
    users = walk.leaf_users
    return {leaf for leaf in backward.leaves if live.isdisjoint(users.get(leaf.key, live))}
