"""Edits for `attached-tensor`."""

import ast
from dataclasses import replace
from itertools import takewhile

from gradsan.repair.code import (
    bound,
    called,
    need,
    reads,
    receiver,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.cuts import RECONNECT
from gradsan.repair.recipes.in_place import as_constant
from gradsan.repair.recipes.storing import DETACH_STORE, detach, tensor_parts
from gradsan.semantics import operations as ops

_KEEP_A_SLOPE = (ops.DIFFERENTIABLE - ops.FLAT) | ops.CONSTRUCTORS | {"power", "float"}


def detach_for_taker(context: RepairContext) -> list[Candidate]:
    """Before NumPy or `deepcopy` gets it."""
    cause = context.cause
    if called(cause) == "numpy":
        parts = [receiver(cause)]
    else:
        arguments = getattr(cause, "args", ())
        parts = reads(cause, context.name) or [p for x in arguments[:1] for p in tensor_parts(x)]
    edits = [edit for part in need(parts) for edit in detach(context, part)]
    [candidate] = as_constant("detach it first", context.name, edits)
    return [replace(candidate, needs_trial=_comes_back(context))]


def _comes_back(context: RepairContext) -> bool:
    """Through arithmetic that torch has too, and into a new tensor: it may be meant as a loss."""
    code = context.code
    waiting: list[ast.AST] = [context.cause]
    for node in waiting:
        statement = code.statement(node)
        around = [called(x) for x in code.above(node) if code.holds(statement, x) and called(x)]
        plain = list(takewhile(lambda name: ops.plain(name) in _KEEP_A_SLOPE, around))
        if not ops.CONSTRUCTORS.isdisjoint(plain):
            return True
        if plain == around:
            later = reads(code.scope(statement), *bound(statement))
            waiting += (x for x in later if x.lineno > statement.lineno and x not in waiting)
    return False


def detach_returned(context: RepairContext) -> list[Candidate]:
    value = need(shaped(context.statement, ast.Return).value)
    parts = [part for part in tensor_parts(value) if spelled(part) == context.name]
    edits = [edit for part in parts for edit in detach(context, part)]
    return as_constant("return it detached", context.name, edits)


RECIPES: Recipes = {
    "stored": DETACH_STORE,
    "returned": [detach_returned],
    "direct": [detach_for_taker, *RECONNECT],
}
