"""From the evidence of one pass or update to the operation at fault, in words."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from gradsan.findings.model import Location
from gradsan.rules.nan_grad.runtime import naming, remedies
from gradsan.rules.nan_grad.runtime.hazards import HAZARDS, Flaw, name_of
from gradsan.rules.nan_grad.runtime.origins import Origin, bad_values, origin_of
from gradsan.rules.nan_grad.runtime.passes import Pass, Passage
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.peaks import Peak
from gradsan.runtime.facts.records import (
    COMPILED,
    CUSTOM,
    UNSEEN,
    Argument,
    BackwardRecord,
    Op,
    Values,
)
from gradsan.runtime.queries.evidence import Evidence, at
from gradsan.runtime.queries.lineage import Lineage
from gradsan.source.sites import Site

_HUGE = 1e15  # Its square is about to overflow.
_SMALLER = "lower the learning rate, or scale the inputs and the targets down"
WIDER = "compute it in float32, outside `autocast`, or scale its inputs down"
# A 0 in place of a NaN is harmless to these.
_TAKING_ZEROS = {"add", "sub", "mul", "mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"}
_BY_CONDITION = {"where", "masked_fill", "masked_select", "index", "mul"}


@dataclass(frozen=True)
class Blame:
    op: Op
    kind: str
    label: str
    advice: tuple[str, ...]
    related: tuple[Location | None, ...] = ()
    site: Site | None = None  # The line to change, if it is not the operation's own.
    diverged: bool = False  # Nothing is wrong but that the values have grown too large.
    by_scale: bool = False  # A smaller loss scale might mend it.
    given: Argument | None = None  # What was not finite already.
    figures: dict[str, int] = field(default_factory=dict)  # What an edit has to know.


def of_pass(evidence: Evidence, seen: Pass, culprit: Passage) -> Blame | None:
    """A node that makes a bad gradient is at fault only if its forward was sound."""
    op = culprit.op
    if op is None or (culprit.saved and (culprit.saved.is_bad or seen.loss.is_bad)):
        return None
    log = evidence.log
    tainted = () if culprit.saved else filter(bad_values, [op, *log.inputs(op)])
    if origin := next((origin_of(log, each) for each in tainted), None):
        blame = of_origin(evidence, origin)
    else:
        blame = _of_slope(evidence, op, culprit, seen.loss.value > _HUGE)
    mask = culprit.masked_by
    return _masked(log, blame, mask) if blame and mask and mask.site else blame


def of_origin(evidence: Evidence, origin: Origin) -> Blame | None:
    """Nothing, if it only got its values from weights that had gone bad before."""
    first, source = origin.first, origin.source
    if origin.given is None:
        return of_result(evidence, origin.op, origin.values)
    if first and first.leaf and first.leaf.updates and not _is_mask(evidence, first):
        return None
    if first and first.requires_grad and not first.leaf:  # It was computed out of sight.
        hidden = source and _hidden_before(evidence, source)
        return hidden and _unseen(hidden)
    return _of_given(origin, origin.given)


def of_update(
    evidence: Evidence, sound: BackwardRecord, step: Op | None, half: bool
) -> Blame | None:
    """The gradients of that pass were finite, and the weights are not after its update."""
    for op in evidence.log.since(sound.tick):
        if op.in_place and (op.gradient or op.leaves or op.detached):
            if (origin := origin_of(evidence.log, op)) and origin.given is None:
                return of_result(evidence, origin.op, origin.values)
    if step is None or step.tick < sound.tick:
        return None
    label = "backward gave finite gradients, and the weights are not finite after this step"
    advice = (
        "keep the weights in float32 and use `autocast`: in float16, an `eps` of 1e-8 and the "
        "square of a small gradient are 0"
        if half
        else "check the learning rate and the optimizer's `eps`, and what changes the gradients "
        "before the step"
    )
    return Blame(step, "update", label, (advice,), diverged=not half)


def _is_mask(evidence: Evidence, weight: Argument) -> bool:
    account = evidence.accounts.of(weight.leaf) if weight.leaf else None
    return not weight.peak.is_nan and bool(account and account.finite_until is None)


def _hidden_before(evidence: Evidence, source: Op) -> Op | None:
    ops = reversed(evidence.log.clocked.ops)
    earlier = (op for op in ops if op.tick <= source.tick and op.generation == source.generation)
    return next((op for op in earlier if op.name in (COMPILED, UNSEEN)), None)


def _unseen(op: Op) -> Blame:
    advice = "look there for a division, root, logarithm or exponential, and for NaN in its inputs"
    return Blame(op, "undefined", "NaN or infinity comes out of here", (advice,))


def _what(peak: Peak) -> str:
    return "NaN" if peak.is_nan else "infinity"


def _is_data(argument: Argument) -> bool:
    return argument.leaf is not None or not argument.requires_grad


def _of_given(origin: Origin, given: Argument) -> Blame:
    op, source = origin.op, origin.source
    weight = bool(given.leaf and given.leaf.parameter)
    entering = not weight and _is_data(given)
    name = naming.argument(op, given.slot, entering) or ("a weight" if weight else "an input")
    kind, label = "data", f"{name} already holds {_what(given.peak)} when it gets here"
    variable = naming.variable(op, given.slot, entering)
    advice = remedies.of_missing(variable, given.peak.is_nan, is_masked=False)
    is_mask = bool(source and source.values and source.values.number == -math.inf)
    # A `Categorical` takes its softmax by subtracting a `logsumexp`.
    normalises = "softmax" in op.name or "attention" in op.name
    normalises |= is_mask and op.does == "sub" and bool(op.via)
    if normalises and origin.values.result.is_nan and not given.peak.is_nan:
        row = f"a row of {name if name.startswith('`') else 'the scores'}"
        kind, label = "undefined", f"{row} is all -inf, as a full mask leaves it"
        label += "" if is_mask else ", or holds +inf"
        advice = (
            "if a whole row can rightly be masked, as for padding, mask with "
            f"`torch.finfo({variable + '.dtype' if variable else 'torch.float16'}).min` in place "
            "of -inf, or leave one position unmasked, and keep that row out of the loss; if not, "
            "the mask may be inverted"
        )
    elif source and "empty" in source.name:
        advice = "`empty` leaves memory as it was: fill it, or use `zeros`"
    seen = source.site if source and source.name != UNSEEN else None
    return Blame(
        op, kind, label, (advice,), (at(seen, "it comes from here", "origin"),), given=given
    )


def of_result(evidence: Evidence, op: Op, values: Values) -> Blame:
    """Its tensors were finite, and its result is not."""
    name, what = naming.operation(op), _what(values.result)
    if values.number is not None and not math.isfinite(values.number):
        advice = "check that number; to mask, use `masked_fill` or `where`, since 0 * inf is NaN"
        return Blame(op, "data", f"{name} is given the number {values.number}", (advice,))
    largest = max(values.arguments, key=lambda argument: argument.peak.value, default=None)
    huge = bool(largest and largest.peak.value > _HUGE)
    hazard = HAZARDS.get(name_of(op))
    flaw = hazard and (hazard.nan if values.result.is_nan else hazard.infinite)
    if name_of(op) == "pow" and not values.result.is_nan:
        flaw = flaw if op.does == "pow" and (values.number or 0) < 0 else None
    if flaw and not (huge and flaw.kind != "undefined"):
        return _of_flaw(evidence, op, name_of(op), flaw, values.half)
    if values.result.is_nan and not huge:
        half = (remedies.HALF,) * values.half
        advice = "look for an input that is empty, all zeros, fully masked or out of its range"
        return Blame(op, "undefined", f"{name} gives NaN for finite inputs", (advice, *half))
    subject = (largest and naming.argument(op, largest.slot)) or "an input"
    if values.half:
        label = f"{name} overflows float16: {subject} is too large"
        return Blame(op, "overflow", label, (WIDER,), diverged=True)
    if huge or name_of(op) == "pow":
        label = f"{name} overflows: {subject} is too large"
        return Blame(op, "overflow", label, (_SMALLER,), diverged=True)
    advice = "keep its inputs away from the edge of its domain, and from values that overflow"
    return Blame(op, "undefined", f"{name} gives {what} for finite inputs", (advice,))


def _of_flaw(evidence: Evidence, op: Op, name: str, flaw: Flaw, half: bool) -> Blame:
    remedy = remedies.of_flaw(evidence, op, name, flaw, half)
    label = f"{subject(op, name)} {flaw.text}"
    return Blame(op, flaw.kind, label, remedy.advice, figures=remedy.figures)


def subject(op: Op, name: str) -> str:
    """The argument that matters to the hazard of this name, which may lie within `op`."""
    hazard = HAZARDS[name]
    spelling = naming.argument(op, hazard.slot) if name == name_of(op) else ""
    if hazard.role == "the argument":
        return f"the argument {spelling} of `{name}`".replace("  ", " ", 1)
    return f"{hazard.role} {spelling or f'of `{name}`'}"


def _of_slope(evidence: Evidence, op: Op, culprit: Passage, huge_loss: bool) -> Blame:
    """Its forward was finite, and so was the gradient that it was given."""
    if op.name in (COMPILED, UNSEEN):
        return replace(_unseen(op), diverged=huge_loss, by_scale=True)
    if op.name == CUSTOM and op.site:
        depth = next((i + 1 for i, c in enumerate(op.site.calls) if c.role == "function"), 0)
        label = f"its `backward` gives {_what(culprit.made)} for a finite gradient"
        advice = "look in that `backward` for a division by 0, or a root or logarithm of 0"
        return Blame(op, "undefined", label, (advice,), site=op.site.above(depth), by_scale=True)
    huge = culprit.given.value > _HUGE
    hazard, name = HAZARDS.get(culprit.name), naming.operation(op)
    if hazard and hazard.slope and not huge and not (huge_loss and culprit.name == "pow"):
        blame = _of_flaw(evidence, op, culprit.name, hazard.slope, culprit.half)
    elif huge or huge_loss or (culprit.half and not culprit.made.is_nan):
        advice = "use a `GradScaler`, or bfloat16" if culprit.half else _SMALLER
        label = f"the gradient overflows{' float16' * culprit.half} in the backward of {name}"
        blame = Blame(op, "overflow", label, (advice,), diverged=True)
    else:
        label = f"its result is finite, but its backward gives {_what(culprit.made)}"
        advice = "keep its inputs away from points where it has no derivative, such as all zeros"
        blame = Blame(op, "undefined", label, (advice,))
    return replace(blame, by_scale=huge or culprit.half)


def _masked(log: Log, blame: Blame, mask: Op) -> Blame:
    """The program knows of the bad values, and hides them from the loss."""
    late = at(mask.site, "masks it too late: 0 * NaN is NaN", "mask")
    if blame.kind == "data":
        blame = replace(blame, kind="masked", related=(late, *blame.related))
        return _of_missing(log, blame, blame.given, mask) if blame.given else blame
    site = blame.op.site
    if mask.does != "where" or not (mask.site and site):
        return blame
    dropped = "the branch not taken gets a zero gradient, and 0 * inf is NaN"
    advice = (
        "make the input safe before the branch is computed: give it a harmless value where the "
        "branch is not taken, with an inner `torch.where` on the same condition, or `clamp` it to "
        "the range in which the branch is taken"
    )
    blame = replace(blame, kind="where", advice=(advice,))
    # A helper that is right within its domain is not at fault: its caller is.
    if any(call.place.scope is mask.site.place.scope for call in site.calls[1:]):
        origin = at(site, blame.label, "origin")
        return replace(blame, site=mask.site, label=dropped, related=(origin,))
    return replace(blame, related=(at(mask.site, dropped, "mask"),))


def _of_missing(log: Log, blame: Blame, given: Argument, mask: Op) -> Blame:
    """A mask that finds the NaN in the result, as `nansum` does, would count what replaced it."""
    op, operands = blame.op, naming.arguments(blame.op, _is_data(given))
    spoilt = Lineage(log, mask, op.tick - 1).below(op).intersection(log.inputs(mask))
    if not given.peak.is_nan:
        return blame
    if mask.does not in _BY_CONDITION or len(spoilt) > 1:
        advice = (
            "select the valid entries before this operation, by a mask that is made from its "
            "input: backward goes through those that are dropped afterwards"
        )
        return replace(blame, advice=(advice,))
    fits = op.does in _TAKING_ZEROS and not given.requires_grad and 0 <= given.slot < len(operands)
    advice = remedies.of_missing(naming.variable(op, given.slot, _is_data(given)), True, True)
    figures = {"operand_from_end": len(operands) - given.slot} if fits else {}
    return replace(blame, advice=(advice,), figures=figures)
