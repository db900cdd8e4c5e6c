"""Making parameters known to the optimizer."""

from gradsan.repair.code import (
    bound,
    calls,
    need,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext


def build_before_optimizer(context: RepairContext) -> list[Candidate]:
    code = context.code
    own, optimizer = code.side_by_side(context.cause, context.one("optimizer"))
    need(own is context.statement and optimizer.lineno < own.lineno)
    lists = [s for s in code.before(optimizer) if bound(s) & variables(optimizer)]
    first = [optimizer, *(s for s in lists if calls(s, "parameters", "named_parameters"))][-1]
    need(not any(bound(s) & variables(own) for s in (first, *code.between(first, own))))
    edits = code.move_before(own, first)
    return [Candidate("make these parameters before the optimizer", edits, same_forward=True)]
