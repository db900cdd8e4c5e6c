"""The repair that fits an operation, what feeds it and its type, in the user's names."""

import re
from dataclasses import dataclass, field

from gradsan.rules.nan_grad.runtime import naming
from gradsan.rules.nan_grad.runtime.hazards import HAZARDS, Flaw, name_of
from gradsan.rules.nan_grad.runtime.origins import bad_values
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import Op
from gradsan.runtime.queries.evidence import Evidence
from gradsan.semantics import operations

HALF = "float16 ends at 65,504, and rounds `1e-8` to 0: compute this in float32"
_LOST_IN_HALF = "float16 would round that margin away, so `.float()` comes before it"
_LOST_BESIDE_ONE = "bfloat16 would round that margin away, so `.float()` comes before it"
_BFLOAT = re.compile(r"bfloat16|bf16|autocast")
_NO_GRADIENT = "a margin, {}, would leave confident mistakes with no gradient"
# By an operation and what feeds it, a form that has no singular point.
_STABLE = {
    ("log", "softmax"): f"take `log_softmax` of the scores in place of both steps; {_NO_GRADIENT}",
    ("log", "sigmoid"): "take `logsigmoid` of the scores in place of both steps, or give them to "
    f"`binary_cross_entropy_with_logits`; {_NO_GRADIENT}",
    ("log", "exp"): "take `logsumexp` of the exponents in place of these steps",
    **dict.fromkeys(
        [("sqrt", "square"), ("sqrt", "pow")],
        "add a margin under the root, {}; or, for an exact length, use `torch.linalg.vector_norm`, "
        "whose gradient at 0 is 0",
    ),
    **dict.fromkeys(
        [("div", "norm"), ("div", "linalg_norm"), ("div", "linalg_vector_norm")],
        "add a margin to it, {}; or, to scale vectors to length 1, use "
        "`torch.nn.functional.normalize`, which has one",
    ),
}


@dataclass(frozen=True)
class Remedy:
    advice: tuple[str, ...]
    figures: dict[str, int] = field(default_factory=dict)  # What an edit has to know.


def of_flaw(evidence: Evidence, op: Op, name: str, flaw: Flaw, half: bool = False) -> Remedy:
    """`name` is that of the hazard, which may lie within `op`."""
    is_own, slot = name == name_of(op), HAZARDS[name].slot
    feeder = _feeder(evidence.log, op, slot) if is_own else None
    half = half or any(each and each.values and each.values.half for each in (op, feeder))
    coarse = not half and flaw.is_beside_one and _may_be_bfloat(evidence)
    widens = "1e-" in flaw.code and (half or coarse)
    operand = (naming.variable(op, slot) if is_own else "") + ".float()" * widens
    code = f"`{flaw.code.format(operand).strip()}`"
    advice, figures = flaw.advice, {"narrow": 1} if widens else {}
    if flaw.kind == "singular" and feeder:
        # What is masked with -inf has that for a logarithm in any form.
        if not any(map(bad_values, evidence.log.inputs(feeder))):
            advice = _STABLE.get((name, name_of(feeder)), advice)
            figures |= {"saturated": 1} if _NO_GRADIENT in advice else {}
        if _is_root(feeder) and feeder.site and not flaw.is_beside_one:
            figures["rooted"] = 1
            advice = (
                f"add a margin, `{'.float() ' * widens}+ 1e-8`, under the root that gives it, at "
                f"{feeder.site.location()}: one outside would leave that root's slope infinite"
            )
    if flaw.stays_huge:
        figures["stays_huge"] = 1
    why = (_LOST_IN_HALF if half else _LOST_BESIDE_ONE,) if widens else (HALF,) * half
    return Remedy((advice.replace("{}", code), *why), figures)


def _feeder(log: Log, op: Op, slot: int) -> Op | None:
    """What computed that argument, before it was moved or summed."""
    inputs = log.inputs(op)
    if len(inputs) != op.tensors or not 0 <= slot < len(inputs):
        return None
    feeder = inputs[slot]
    while feeder.does in operations.MOVES and len(earlier := log.inputs(feeder)) == 1:
        feeder = earlier[0]
    return feeder


def _is_root(op: Op) -> bool:
    is_fraction = op.does == "pow" and 0 < (op.scalar or 0) < 1
    return op.grad_out and (op.does == "sqrt" or is_fraction)


def _may_be_bfloat(evidence: Evidence) -> bool:
    """No operation's record says so. To widen what is float32 already does no harm."""
    if any(account.dtype == "bfloat16" for account in evidence.accounts.all()):
        return True
    return any(_BFLOAT.search("".join(text.lines)) for text in evidence.sites.texts.known())


def of_missing(name: str, is_nan: bool, is_masked: bool) -> str:
    """For values that were not finite when the operation got them, in the variable `name`."""
    if not is_nan:
        return (
            "if the infinity is a mask, compute with finite values and put it in afterwards, with "
            "`masked_fill`, since 0 * inf is NaN; if not, mend what made it"
        )
    if is_masked:
        return (
            "mask before this operation, not only after it: select the valid entries first, or "
            f"give it `{name}.nan_to_num()` and keep the mask"
        )
    return (
        "if NaN marks missing values, select the valid entries before this operation, or give it "
        f"`{name}.nan_to_num()` and mask the result: a mask alone comes too late, since 0 * NaN is "
        "NaN; if there should be none, mend what made them"
    )
