"""Edits for `attached-tensor`."""

from gradsan.repair.code import (
    called,
    need,
    reads,
    receiver,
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


RECIPES: Recipes = {"stored": DETACH_STORE, "direct": [detach_for_taker, *RECONNECT]}
