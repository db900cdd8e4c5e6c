"""Two backward passes of one step share a graph."""

import ast

from gradsan.repair.code import (
    bound,
    called,
    keyword,
    need,
    reads,
    receiver,
    shaped,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes.in_place import as_constant
from gradsan.repair.recipes.storing import detach, tensor_parts


def detach_shared_input(context: RepairContext) -> list[Candidate]:
    """What one of two losses takes from the other's model."""
    parts = reads(context.cause, context.name)
    if not parts:
        arguments = [p for x in getattr(context.cause, "args", ()) for p in tensor_parts(x)]
        parts = need(arguments if len(arguments) == 1 else None)
    edits = [edit for part in parts for edit in detach(context, part)]
    description = f"give this loss `{context.name}` without its history"
    return as_constant(description, context.name, edits)


def one_backward(context: RepairContext) -> list[Candidate]:
    code, first, second = context.code, context.cause, context.one("needed")
    for call in (first, second):
        need(called(call) == "backward" and not code.arguments(shaped(call, ast.Call)))
    own, other = code.side_by_side(first, second)
    need(own is context.statement and other is code.statement(second) and own.lineno < other.lineno)
    loss = receiver(first)
    for statement in code.between(own, other):
        need(isinstance(statement, ast.Assign) and "grad" not in spelled(statement))
        need(not bound(statement) & variables(loss))
    total = f"({code.operand(loss)} + {code.operand(receiver(second))})"
    edits = code.delete(own) + code.replace(second, f"{total}.backward()")
    return [Candidate("add the two losses, and call backward once", edits)]


def keep_graph_within_step(context: RepairContext) -> list[Candidate]:
    """Only for two passes through one forward, with no update between: nothing is stale there."""
    call = shaped(context.cause, ast.Call)
    need(called(call) in ("backward", "grad") and not keyword(call, "create_graph"))
    edits = context.code.set_keyword(call, "retain_graph", "True")
    return [Candidate("keep the graph for the second pass of the same step", edits)]
