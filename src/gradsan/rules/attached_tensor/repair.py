"""Edits for `attached-tensor`."""

import ast

from gradsan.repair.code import (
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


def detach_for_taker(context: RepairContext) -> list[Candidate]:
    """Before NumPy or `deepcopy` gets it."""
    cause = context.cause
    if called(cause) == "numpy":
        parts = [receiver(cause)]
    else:
        arguments = getattr(cause, "args", ())
        parts = reads(cause, context.name) or [p for x in arguments[:1] for p in tensor_parts(x)]
    edits = [edit for part in need(parts) for edit in detach(context, part)]
    return as_constant("detach it first", context.name, edits)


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
