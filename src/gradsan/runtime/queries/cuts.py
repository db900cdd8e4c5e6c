"""Putting a cut into words, and choosing among several."""

from collections.abc import Collection, Sequence

from gradsan.findings.model import Finding, Location, Severity
from gradsan.findings.words import listed
from gradsan.runtime.facts.records import Leaf, Op
from gradsan.runtime.queries import graph_picture
from gradsan.runtime.queries.evidence import Evidence, at, doubts
from gradsan.runtime.queries.lineage import Cut, Lineage
from gradsan.semantics import operations
from gradsan.semantics.cuts import in_words
from gradsan.source import places, straight_through, syntax

NO_FLAG = "setting `requires_grad = True` on the loss only hides this: nothing would be trained"
COPIED = (
    "copies the weights, so the gradient stops at the copy",
    "to differentiate through the copy, run the model with `torch.func.functional_call` on tensors "
    "computed from its own `.named_parameters()`; if only the copy is to be trained, give the "
    "optimizer that",
)
_RECOMPUTE = (
    "what is kept for later steps cannot keep its history: to train this part, store the inputs "
    "instead, and compute the value from them in the step that uses it; if not, freeze it"
)


def describe(cut: Cut) -> tuple[str, str]:
    """A label for the line, and what to change."""
    node, operation = cut.site.place.node, cut.op.name.strip("_")
    if estimate := _estimate(cut):
        return in_words("straight-through", operation, *estimate)
    copies = cut.kind == "number" and syntax.called(node).endswith("Tensor")
    subject = "" if cut.op.via else syntax.operand(node)
    return in_words("copy" if copies else cut.kind, operation, subject)


def _estimate(cut: Cut) -> straight_through.Estimate | None:
    return straight_through.around(cut.site.place.node, cut.site.place.statement)


def _fills_a_memory(cut: Cut, lineage: Lineage) -> bool:
    """It joins the value to what an earlier step made under the same `no_grad`. With gradients on,
    the next backward would reach a freed graph."""
    if cut.kind != "no-grad" or cut.op.does not in operations.MOVES:
        return False

    def is_alike(op: Op) -> bool:
        return not op.recording and op.switch is cut.op.switch

    taken = (x for op in lineage.above(cut.op) if is_alike(op) for x in cut.log.inputs(op))
    return any(is_alike(op) and op.generation < cut.op.generation for op in taken)


def loss_name(root: Op) -> str:
    """For a sentence: the variable that a backward starts from."""
    name = places.result_name(root.site.place) if root.site and root.own else ""
    return f"`{name}`" if syntax.is_variable(name) else "the loss"


def first_cut_of(cuts: Sequence[Cut], leaves: Collection[Leaf]) -> Cut | None:
    wanted = set(leaves)
    return next((cut for cut in cuts[:200] if wanted.intersection(cut.sources())), None)


def at_cut(
    evidence: Evidence,
    severity: Severity,
    message: str,
    cut: Cut,
    lineage: Lineage,
    related: Sequence[Location | None],
    names: tuple[str, ...],
    notes: Sequence[str] = (),
    crash: bool = False,
) -> Finding:
    label, advice = describe(cut)
    kind = "straight-through" if _estimate(cut) else cut.kind
    if _fills_a_memory(cut, lineage):
        kind, advice = "memory", _RECOMPUTE
    inside = at(cut.site, "so this has no history", "cut") if cut.kind == "no-grad" else None
    return evidence.finding(
        severity,
        message,
        cut.place,
        label,
        related=[inside, *related],
        within=cut.site,
        kind=kind,
        names=names,
        help=(advice,),
        notes=(*notes, *doubts(cut.op)),
        crash=crash,
        graph=graph_picture.of_lineage(lineage, cut.op, evidence.step or None),
    )


def frozen_leaves(lineage: Lineage) -> list[Leaf]:
    """The frozen leaves above the loss, those that an optimizer has first."""
    leaves = {x: None for op in lineage.parents for x in op.leaves if x.site and not x.trainable}
    return sorted(leaves, key=lambda leaf: (not leaf.optimizer, not leaf.frozen))


def at_freeze(
    evidence: Evidence,
    leaves: list[Leaf],
    names: tuple[str, ...],
    where: Location | None,
    crash: bool,
) -> Finding:
    site = leaves[0].frozen or leaves[0].site
    assert site is not None
    return evidence.finding(
        "error" if crash else "warning",
        f"this freezes {listed(names)}, and leaves nothing to train"
        if len(leaves) > 1
        else f"{listed(names)} is frozen, so it gets no gradient",
        site,
        "switches `requires_grad` off" if leaves[0].frozen else "makes them, already frozen",
        related=[where],
        kind="frozen",
        names=names,
        help=(
            "if they are to be trained, unfreeze them before the forward; if they are frozen on "
            "purpose, call `.requires_grad_()` on the tensor whose gradient is wanted instead",
        ),
        notes=(NO_FLAG,),
        crash=crash,
    )
