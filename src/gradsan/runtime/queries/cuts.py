"""Putting a cut into words, and choosing among several."""

from collections.abc import Collection, Sequence

from gradsan.findings.model import Finding, Location, Severity
from gradsan.findings.words import listed
from gradsan.runtime.facts.records import Leaf
from gradsan.runtime.queries import graph_picture
from gradsan.runtime.queries.evidence import Evidence, at, doubts
from gradsan.runtime.queries.lineage import Cut, Lineage
from gradsan.source import syntax

NO_FLAG = "setting `requires_grad = True` on the loss only hides this: nothing would be trained"
_WORDS = {
    "alias-write": (
        "writes into a detached alias, so the values arrive without their history",
        "write into the tensor itself; call `.detach_()` on it first if it is reused",
    ),
    "wrap": (
        "makes a new leaf from the values, and drops their history",
        "use the tensor as it is; to run a module with it, use `torch.func.functional_call`",
    ),
    "number": (
        "turns it into a Python number, which has no history",
        "keep the loss in tensors and torch's functions; take numbers only for logging",
    ),
    "copy": (
        "copies the values, and not their history",
        "join tensors with `torch.stack` or `torch.cat`, or use the tensor as it is",
    ),
    "numpy": (
        "hands it to NumPy, which autograd cannot follow",
        "do this computation with torch's functions, or wrap it in a `torch.autograd.Function`",
    ),
    "data": ("`.data` drops the history", "remove `.data`"),
    "state-dict": (
        "`state_dict()` gives detached tensors",
        "take them from `dict(module.named_parameters())`",
    ),
    "no-create-graph": (
        "these gradients have no history of their own",
        "pass `create_graph=True` here",
    ),
    "flat": (
        "`{name}` has a slope of zero everywhere",
        "use a smooth stand-in, or pass the gradient straight through: `x + (x.{name}() - "
        "x).detach()`",
    ),
    "discrete": (
        "`{name}` gives a result with no gradient",
        "use a soft form in the loss, such as `softmax` for `argmax` or `sigmoid` for a comparison",
    ),
    "index": (
        "`{name}` only picks positions, and that choice has no gradient",
        "weight the choices with `softmax`, or pass the gradient straight through",
    ),
    "sample": ("`sample()` has no gradient", "use `rsample()`, or train through `log_prob`"),
    "detach": ("detaches it", "remove `.detach()` here, or freeze what is not to be trained"),
    "no-grad": (
        "switches gradients off",
        "run this part with gradients on, or freeze what is not to be trained",
    ),
}


def describe(cut: Cut) -> tuple[str, str]:
    """A label for the line, and what to change."""
    copies = cut.kind == "number" and syntax.called(cut.site.place.node).endswith("Tensor")
    label, advice = _WORDS["copy" if copies else cut.kind]
    name = cut.op.name.strip("_")
    return label.format(name=name), advice.format(name=name)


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
