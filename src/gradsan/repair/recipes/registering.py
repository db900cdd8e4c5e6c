"""Making parameters known to the optimizer."""

import ast

from gradsan.repair.code import (
    Code,
    assignment,
    bound,
    called,
    calls,
    is_variable,
    need,
    reads,
    receiver,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes import definitions


def build_before_optimizer(context: RepairContext) -> list[Candidate]:
    code = context.code
    own, optimizer = code.side_by_side(context.cause, context.one("optimizer"))
    need(own is context.statement and optimizer.lineno < own.lineno)
    lists = [s for s in code.before(optimizer) if bound(s) & variables(optimizer)]
    first = [optimizer, *(s for s in lists if calls(s, "parameters", "named_parameters"))][-1]
    need(not any(bound(s) & variables(own) for s in (first, *code.between(first, own))))
    edits = code.move_before(own, first)
    return [Candidate("make these parameters before the optimizer", edits, same_forward=True)]


def optimizer_name(code: Code, built: ast.AST) -> str:
    target, value = assignment(code.statement(built))
    need(value is built and is_variable(target))
    return spelled(target)


def is_handed_on(code: Code, built: ast.AST) -> bool:
    """Whether something, such as a scheduler, may keep the optimizer or its number of groups."""
    uses = reads(code.source(built).tree, optimizer_name(code, built))
    takers = (code.parent(use) for use in uses)
    return any(
        type(x) is not ast.Attribute and called(x) not in ("step", "unscale_") for x in takers
    )


def build_optimizer_again(context: RepairContext) -> list[Candidate]:
    """After the statement that makes the new parameters, in the middle of the run."""
    code, built, place = context.code, context.one("optimizer"), context.statement
    statement = code.statement(built)
    owners = [spelled(receiver(call)) for call in calls(built, "parameters")]
    need(statement is not place and not is_handed_on(code, built) and not hasattr(place, "body"))
    need(definitions.means_the_same(code, statement, place) and statement.lineno < place.lineno)
    need(bound(place).union(variables(place)).intersection(owners) and not calls(place, *owners))
    edits = code.insert_after(place, *code.lines([statement]))
    return [Candidate("build the optimizer again, for the new parameters", edits)]
