"""Crashes for want of a graph or a gradient."""

from __future__ import annotations

import ast

from torch import Tensor

from gradsan.findings.model import Finding
from gradsan.findings.words import listed
from gradsan.rules.cut_gradient.runtime import constants
from gradsan.rules.cut_gradient.runtime.frozen_inputs import partly_frozen
from gradsan.runtime.facts.records import UNSEEN, Leaf, Op
from gradsan.runtime.queries import copies, cuts, holders, missing_gradient
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import at
from gradsan.runtime.queries.lineage import Cut, Lineage
from gradsan.source import places, syntax


def diagnose(crash: Crash) -> Finding | None:
    if crash.says("does not require grad and does not have a grad_fn"):
        return _no_graph(crash)
    log = crash.evidence.log
    if crash.says("differentiated Tensors does not require grad"):
        tensor = next((t for t in crash.wanted if not t.requires_grad), None)
        if tensor is not None:
            return partly_frozen(crash) or _never_asked(
                crash, crash.name(tensor), log.maker(tensor), log.known_leaf(tensor)
            )
    if crash.says("cannot register a hook on a tensor that", "can't retain_grad on Tensor that"):
        return _untapped(crash)
    if unreached := missing_gradient.unreached_inputs(crash):
        tensor, root = unreached[0], log.producer(crash.roots[0])
        note = "`allow_unused=True` would only give None"
        return _unreached(
            crash, crash.name(tensor), log.known_leaf(tensor), log.maker(tensor), root, note
        )
    if (subject := missing_gradient.subject(crash)) is None:
        return None
    if not subject.requires_grad:
        return _never_asked(crash, subject.name, subject.made, subject.leaf)
    last = log.passes[-1] if log.passes else None
    if last is None or (subject.leaf and subject.leaf.last_pass == last.index):
        return None  # It is a matter of timing, not of a cut.
    note = "`allow_unused=True` turned that into a None; it is no fix" * subject.allowed_unused
    return _unreached(crash, subject.name, subject.leaf, subject.made, last.root, note)


def _no_graph(crash: Crash) -> Finding:
    evidence, root = crash.evidence, missing_gradient.graphless_root(crash)
    known = crash.roots and (crash.holding(crash.roots[0]) or (root and root.own))
    loss = crash.name(crash.roots[0]) if known else "loss"
    here = crash.here("finds no graph", "backward")
    if root is None or (root.name == UNSEEN and not evidence.log.escapes):
        suspect = constants.suspected_constant(crash, loss) if evidence.slept else None
        return suspect or crash.unexplained(f"`{loss}` has no graph")
    lineage = Lineage(evidence.log, root)
    # Cuts of what an optimizer trains come first; but with gradients off, no other cut matters.
    found = lineage.cuts()[:200]
    trained = [cut for cut in found if any(leaf.optimizer for leaf in cut.sources())]
    frozen = cuts.frozen_leaves(lineage)
    earlier = [p for p in evidence.log.recorded_passes if p.site is crash.site and p.leaves]
    if earlier and set(earlier[-1].leaves).intersection(frozen):  # This line used to train them.
        found = trained = []
    if not root.recording:
        trained = [cut for cut in found if cut.kind == "no-grad"] or [
            Cut(root, "no-grad", evidence.log)
        ]
    if trained or (found and not (frozen and frozen[0].optimizer)):
        cut = (trained or found)[0]
        names = evidence.names(cut.sources(), crash.holdings) if cut.sources() else ()
        message = f"`{loss}` has no graph" + (
            f": it is cut off from {listed(names)}" if names else ""
        )
        alike = [c for c in found if c.kind == cut.kind != "no-grad" and c.site is not cut.site]
        others = [at(other.site, "so does this", "cut") for other in alike[:3]]
        return cuts.at_cut(
            evidence, "error", message, cut, lineage, [*others, here], names, [cuts.NO_FLAG], True
        )
    makers = (evidence.log.maker(tensor) for tensor in _meant_to_be_trained(crash))
    made = next((op for op in makers if op in lineage.parents), None)
    if frozen and (made is None or frozen[0].optimizer):  # Else the model is meant to stay fixed.
        return cuts.at_freeze(
            evidence, frozen, evidence.names(frozen, crash.holdings), here, crash=True
        )
    if made is None and (finding := constants.constant_loss(crash, lineage, loss, bool(earlier))):
        return finding
    name = places.result_name(made.site.place) if made and made.site else loss
    return _never_asked(crash, name, made, None)


def _untapped(crash: Crash) -> Finding | None:
    """A gradient is to be watched where none flows."""
    tensor = next((t for t in crash.operands if not t.requires_grad), None)
    if tensor is None:
        return None
    evidence, name = crash.evidence, crash.name(tensor)
    if made := evidence.log.producer(tensor):
        lineage, here = Lineage(evidence.log, made), crash.here("asks for its gradient")
        found = lineage.cuts() if made.recording else [Cut(made, "no-grad", evidence.log)]
        if found:
            message = f"`{name}` has no graph, so it has no gradient to watch"
            return cuts.at_cut(evidence, "error", message, found[0], lineage, [here], (), [], True)
    return _never_asked(crash, name, made, evidence.leaf(tensor))


def _meant_to_be_trained(crash: Crash) -> list[Tensor]:
    """Those that backward was asked about, that an optimizer has, or whose `.grad` is mentioned."""
    owners = crash.evidence.registry.owners()
    nodes = crash.site.place.text.parents
    asked = {
        syntax.called(n.value) for n in nodes if isinstance(n, ast.Attribute) and n.attr == "grad"
    }
    found = holders.tensors(crash.holdings)
    return crash.wanted + [h.value for h in found if id(h.value) in owners or h.last_name in asked]


def _never_asked(crash: Crash, name: str, made: Op | None, leaf: Leaf | None) -> Finding:
    here = crash.here("needs its gradient")
    if leaf and leaf.frozen:
        return cuts.at_freeze(crash.evidence, [leaf], (name,), here, crash=True)
    known = made and made.name != UNSEEN and made.site
    return crash.finding(
        f"`{name}` does not require grad, so no gradient is computed",
        known or crash.site,
        "made without `requires_grad`" if known else "needs a gradient",
        [here],
        kind="never-asked",
        names=(name,),
        help=(
            "call `.requires_grad_()` on the tensor to be differentiated, before the forward "
            "uses it",
        ),
        notes=(cuts.NO_FLAG,) * crash.says("grad_fn"),
    )


def _unreached(
    crash: Crash, name: str, leaf: Leaf | None, made: Op | None, root: Op | None, note: str
) -> Finding:
    evidence, here = crash.evidence, crash.here("needs its gradient")
    message, notes = f"no gradient reaches `{name}`", [note] if note else []
    if root is None:
        return crash.unexplained(message)
    lineage = Lineage(evidence.log, root)
    found = lineage.cuts()
    cut = cuts.first_cut_of(found, [leaf]) if leaf else None
    cut = cut or next((c for c in found[:50] if not leaf and made in lineage.above(c.op)), None)
    if cut:
        return cuts.at_cut(evidence, "error", message, cut, lineage, [here], (name,), notes, True)
    loss = at(root.site, "the loss", "loss")
    if leaf and (copy := copies.standing_in(evidence.log).get(leaf)) and copy.site:
        label, advice = cuts.COPIED
        related = [loss, here]
        return crash.finding(
            message, copy.site, label, related, kind="copied", names=(name,), help=(advice,)
        )
    late = made and made.name.startswith("requires_grad") and made.tick > root.tick
    site = (leaf.site if leaf else made and made.site) or crash.site
    label, advice = (
        f"{cuts.loss_name(root)} is not computed from this tensor",
        "use this very tensor in the forward",
    )
    if late:
        label, advice = "asks for gradients only after the forward", "move this before the forward"
    return crash.finding(
        message,
        site,
        label,
        [loss, here],
        kind="too-late" if late else "unused",
        names=(name,),
        help=(advice,),
        notes=tuple(notes),
    )
