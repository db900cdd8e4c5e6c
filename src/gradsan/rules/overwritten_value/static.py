"""A value that was saved for backward changes before backward reads it."""

from gradsan.static.flow.facts import Backward, Facts, Step, Write, together
from gradsan.static.flow.values import Node, Storage
from gradsan.static.reporter import Reporter, out_of_place

_MASKING = ("mul", "clamp", "masked_fill")


def check(facts: Facts, report: Reporter) -> None:
    changes: dict[Storage, list[Write | Step]] = {}
    backwards = [*facts.backwards, *filter(None, [facts.assumed])]
    for write in facts.writes if backwards else ():
        if not write.when.context.guessed:
            changes.setdefault(write.storage, []).append(write)
    trained = {leaf: b.when.time for b in reversed(facts.backwards) for leaf in b.leaves}
    for step in facts.steps:
        for leaf in () if step.manual else step.leaves:
            if trained.get(leaf, step.when.time) < step.when.time:
                changes.setdefault(leaf.storage, []).append(step)
    for backward in backwards if changes else ():
        found = (
            (node, saved, change)
            for node in backward.certain
            for storage, saved in node.saved
            for change in changes.get(storage, ())
            if node.when.time < change.when.time < backward.when.time
            and together(node.when, change.when, backward.when)
            and not _is_mask_again(change, changes[storage], node)
        )
        first = min(found, key=lambda entry: entry[2].when.time, default=None)
        if first:
            _report(report, *first, backward, assumed=backward is facts.assumed)


def _is_mask_again(change: Write | Step, changes: list[Write | Step], saver: Node) -> bool:
    """A line that masks or clamps a value before each use may well change nothing again."""
    if isinstance(change, Step) or not change.tensor.untracked or change.op not in _MASKING:
        return False
    earlier = [other for other in changes if other.when.time < saver.when.time]
    return bool(earlier) and max(earlier, key=lambda c: c.when.time).when.at is change.when.at


def _report(
    report: Reporter,
    node: Node,
    saved: Node,
    change: Write | Step,
    backward: Backward,
    assumed: bool,
) -> None:
    name = report.name(saved)
    places = [
        (node.when, f"`{node.op}` saves it for backward"),
        None if assumed else (backward.when, "needs it as it was"),
    ]
    if isinstance(change, Step):
        report.add(
            "error",
            f"this step changes `{name}` between a forward and its backward",
            (change.when, "updates the weights in place"),
            *places,
            help="step after the last backward through these weights, or run that forward "
            "after the step; if that loss should not train them, detach its input",
            seen=backward.when,
        )
    elif change.tensor.untracked:
        report.add(
            "warning",
            f"`{name}` is changed behind autograd's back, so its gradient is silently wrong",
            (change.when, "writes to the same memory"),
            *places,
            help="write to a copy, or write after backward",
            seen=backward.when,
        )
    else:
        built = change.layer.made if change.layer else None
        report.add(
            "warning" if assumed else "error",  # The module may be meant for inference alone.
            f"`{name}` is overwritten, but backward needs its old value",
            (built, "this layer writes in place") if built else (change.when, "writes in place"),
            (change.when, "called here") if built else None,
            *places,
            help="`max_norm` rescales the weights at each look-up: use a `clone()` of them"
            if change.op == "renorm"
            else "write out of place, or to a `clone()`",
            seen=backward.when,
            fix=out_of_place(report, change),
        )
