"""A crash at a value that is not finite, met in the forward before it could reach a weight."""

import ast

from gradsan.findings.model import Finding
from gradsan.rules.nan_grad.runtime import blame, naming, suspects
from gradsan.rules.nan_grad.runtime.giving_up import tests_finiteness
from gradsan.rules.nan_grad.runtime.origins import bad_values, origin_of
from gradsan.rules.nan_grad.runtime.story import is_spoilt
from gradsan.runtime.facts.graph import tensors_in
from gradsan.runtime.facts.peaks import Peak
from gradsan.runtime.queries.crash import Crash
from gradsan.runtime.queries.evidence import doubts

_REFUSALS = ("found invalid values", "contains either `inf`, `nan`", "should be between 0 and 1")


def diagnose(crash: Crash) -> Finding | None:
    """Torch refuses such a value, or a test of the program's own does."""
    evidence, log = crash.evidence, crash.evidence.log
    if crash.says(*_REFUSALS):
        refused = [tensor for tensor in crash.operands if Peak([tensor]).is_nan]
    else:
        tests = [n.test for n in crash.site.place.ancestors() if isinstance(n, ast.If | ast.Assert)]
        deliberate = isinstance(crash.site.place.statement, ast.Raise | ast.Assert)
        named = ast.walk(tests[0]) if deliberate and tests and tests_finiteness(tests[0]) else ()
        refused = [t for t in tensors_in(map(crash.value, named)) if Peak([t]).is_bad]
    block = log.find(refused[0]) if refused else None
    of_gradient = block and (block.gradient_of or block.born.gradient)
    if not refused or of_gradient or any(map(is_spoilt, evidence.accounts.all())):
        return None  # Bad gradients and weights have a story that began earlier.
    here = crash.here("it is refused here")
    writer = next(filter(bad_values, [*block.writes[::-1], block.born] if block else []), None)
    origin = writer and origin_of(log, writer)
    if origin and (found := blame.of_origin(evidence, origin)) and found.op.site:
        return crash.finding(
            f"{naming.culprit(found.op, found.kind)} makes the NaN or infinity that ends the run",
            found.op.site,
            found.label,
            [*found.related, here],
            kind=found.kind,
            figures=found.figures,
            help=found.advice,
            notes=doubts(found.op),
        )
    passes, step = list(log.recorded_passes)[-2:], evidence.step + 1
    if not passes or not evidence.slept:
        return None
    message = f"a NaN or infinity ends the run in step {step}"
    notes = ("the weights are still finite", suspects.next_move(evidence, step, step))
    return suspects.guess(evidence, message, passes, None, notes, crash.site, crash=here)
