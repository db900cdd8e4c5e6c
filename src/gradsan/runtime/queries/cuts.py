"""Putting a cut into words, and choosing among several."""

from collections.abc import Collection, Sequence

from gradsan.findings.model import Finding, Location, Severity
from gradsan.findings.words import listed
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.queries import graph_picture
from gradsan.runtime.queries.evidence import Evidence, at, doubts
from gradsan.runtime.queries.lineage import Cut, Lineage
from gradsan.semantics.cuts import in_words
from gradsan.source import syntax

NO_FLAG = "setting `requires_grad = True` on the loss only hides this: nothing would be trained"


def describe(cut: Cut) -> tuple[str, str]:
    """A label for the line, and what to change."""
    copies = cut.kind == "number" and syntax.called(cut.site.place.node).endswith("Tensor")
    return in_words("copy" if copies else cut.kind, cut.op.name.strip("_"))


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
    inside = at(cut.site, "so this has no history", "cut") if cut.kind == "no-grad" else None
    return evidence.finding(
        severity,
        message,
        cut.place,
        label,
        related=[inside, *related],
        within=cut.site,
        kind=cut.kind,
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
        help=("freeze only what should stay fixed, or unfreeze the rest before the forward",),
        notes=(NO_FLAG,),
        crash=crash,
    )
