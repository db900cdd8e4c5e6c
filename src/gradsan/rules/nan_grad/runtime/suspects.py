"""A guess at the cause, for weights or gradients that went bad out of the recorder's sight."""

import ast
from collections.abc import Container, Sequence

from gradsan.findings.model import Finding, Location
from gradsan.rules.nan_grad.runtime import blame, naming, remedies
from gradsan.rules.nan_grad.runtime.hazards import HAZARDS, is_harmless_power, name_of
from gradsan.rules.nan_grad.runtime.headroom import headroom
from gradsan.rules.nan_grad.runtime.origins import bad_values, is_made, is_placed
from gradsan.rules.nan_grad.runtime.remedies import Remedy
from gradsan.runtime.facts.coverage import Gap
from gradsan.runtime.facts.log import Log
from gradsan.runtime.facts.records import COMPILED, BackwardRecord, Op
from gradsan.runtime.queries.evidence import Evidence, at, doubts
from gradsan.runtime.queries.lineage import Lineage
from gradsan.semantics import operations
from gradsan.source.sites import Site

_SHOWN = 4
_ORDER = list(HAZARDS)
_BOUNDS = {"clamp", "clamp_min", "clamp_max", "softplus", "maximum"}
_CEILINGS = operations.SATURATES - {"relu", "clamp_min", "threshold", "hardshrink", "softshrink"}
_DATA = "check the data for NaN, and try a lower learning rate"


def guess(
    evidence: Evidence,
    message: str,
    passes: Sequence[BackwardRecord],
    within: Container[Site | None] | None,
    notes: tuple[str, ...],
    fallback: Site | None,
    crash: Location | None = None,
) -> Finding | None:
    """A loop repeats itself, so the operations of recorded `passes` are those of the unseen one.
    `within` holds the sites that may have made it, where that is known."""
    log = evidence.log
    ops = {op: None for record in passes if record.root for op in Lineage(log, record.root).parents}
    ranked = [(rank, op) for op in ops if op.site and (rank := _rank(log, op))]
    ranked.sort(key=lambda pair: (within is not None and pair[1].site not in within, pair[0]))
    found: dict[Site | None, tuple[str, Remedy]] = {}
    for _, op in ranked:
        if op.site not in found and len(found) < _SHOWN:
            found[op.site] = _words(evidence, op)
    if not found:
        unknown = "no operation that was recorded before this is a suspect"
        found[passes[-1].site if passes else fallback] = unknown, Remedy((_DATA,))
    (site, (label, remedy)), *others = found.items()
    # What has a guard, or was measured far from an overflow, is hardly a rival.
    likely = [op for (tier, *_), op in ranked if tier < 1 or (tier < 2 and not op.values)]
    is_sole = [op.site for op in likely[:1]] == [site] and len({op.site for op in likely}) == 1
    compiled = Op(0, COMPILED, None) if evidence.coverage.has_met(Gap.COMPILED) else None
    return site and evidence.finding(
        "error" if crash else "warning",
        message,
        site,
        label,
        related=[*(at(other, words[0], "suspect") for other, words in others), crash],
        crash=crash is not None,
        kind="suspects",
        figures=remedy.figures | ({} if is_sole else {"rivals": len(others)}),
        help=remedy.advice,
        notes=(*notes, *doubts(compiled)),
    )


def next_move(evidence: Evidence, first: int, last: int) -> str:
    """For something that went wrong between these steps."""
    if first in evidence.wanted and last in evidence.wanted:
        return "this is a guess: the first bad value was made where gradsan cannot see"
    command = evidence.command("run", "--record", f"{max(first - 1, 1)}:{last + 1}")
    return (
        f"this is a guess: the first bad value was not seen being made. {command} watches every "
        "operation of those steps"
    )


def _rank(log: Log, op: Op) -> tuple[int, float, int] | None:
    """Data that is known to be bad in places comes first, then what was near an overflow. What
    has a guard comes last."""
    name = name_of(op)
    values = bad_values(op)
    if values and is_made(values):
        if values.result.is_nan or name in HAZARDS:
            return 0, 0, op.tick
    if (factor := headroom(op)) and not _is_bounded(log, op):
        return 0, factor, op.tick
    if "softmax" in name and any(map(bad_values, log.inputs(op))):
        return 1, len(_ORDER), op.tick
    if name not in HAZARDS or op.name == "__rpow__":
        return None
    if name in ("div", "pow") and op.tensors < 2:
        if name == "div" or op.scalar is None or is_harmless_power(op.scalar):
            return None
    return 1 + _is_guarded(log, op, name), _ORDER.index(name), op.tick


def _is_bounded(log: Log, op: Op) -> bool:
    inputs = log.inputs(op)
    while len(inputs) == 1 and inputs[0].does in operations.MOVES | operations.CONVERSIONS:
        inputs = log.inputs(inputs[0])
    return op.tensors == len(inputs) == 1 and inputs[0].does in _CEILINGS


def _is_guarded(log: Log, op: Op, name: str) -> bool:
    """Whether its argument has a margin or a bound. A clamp to 0 or to ±1 is none."""
    inputs = log.inputs(op)[-1:] if name == "div" else log.inputs(op)[:1]
    while inputs and (inputs[0].does in operations.MOVES or name_of(inputs[0]) == "sqrt"):
        inputs = log.inputs(inputs[0])[:1]
    if not inputs or name in operations.POLES_AT_ONE:
        return False
    guard = inputs[0]
    call = guard.site.place.node if guard.site else None
    if guard.does in _BOUNDS and isinstance(call, ast.Call):
        bounds = [*call.args, *(keyword.value for keyword in call.keywords)]
        return not any(isinstance(bound, ast.Constant) and bound.value == 0 for bound in bounds)
    return guard.does == "add" and guard.tensors == 1


def _words(evidence: Evidence, op: Op) -> tuple[str, Remedy]:
    label, remedy = _suspicion(evidence, op)
    first, *rest = remedy.advice
    return f"a suspect: {label}", Remedy((f"should that be it: {first}", *rest), remedy.figures)


def _suspicion(evidence: Evidence, op: Op) -> tuple[str, Remedy]:
    name = name_of(op)
    values = bad_values(op)
    if values and is_placed(op, values):
        return "some of these values are NaN", Remedy(("replace them or leave them out",))
    if values and is_made(values):
        found = blame.of_result(evidence, op, values)
        return f"in places, {found.label}", Remedy(found.advice, found.figures)
    if op.values and (factor := headroom(op)):
        overflows = f"{naming.operation(op)} overflows{' float16' * op.values.half}"
        label = f"{overflows} once its input is {factor:,.1f} times what was recorded"
        flaw = HAZARDS[name].infinite if name in operations.EXPONENTIALS else None
        return label, remedies.of_flaw(evidence, op, name, flaw) if flaw else Remedy((blame.WIDER,))
    if name in HAZARDS and (flaw := HAZARDS[name].likeliest):
        label = f"perhaps {blame.subject(op, name)} {flaw.text}"
        return label, remedies.of_flaw(evidence, op, name, flaw)
    return "perhaps a row is masked in full", Remedy(("leave one position of each row unmasked",))
