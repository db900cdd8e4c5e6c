"""Edits for `resize-in-graph`."""

import ast

from gradsan.repair.code import (
    called,
    need,
    receiver,
    shaped,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.in_place import out_of_place
from gradsan.repair.recipes.storing import DETACH_STORE


def new_for_resize(context: RepairContext) -> list[Candidate]:
    """`buffer.resize_(n).zero_()` keeps nothing of the buffer but its type."""
    code, call = context.code, shaped(context.cause, ast.Call)
    whole = shaped(code.parent(code.parent(call)), ast.Call)
    need(called(call) == "resize_" and called(whole) == "zero_")
    buffer = code.text(receiver(call))
    text = f"{buffer}.new_zeros({code.arguments(call)})"
    if isinstance(code.parent(whole), ast.Expr):
        text = f"{buffer} = {text}"
    return [Candidate("make a new tensor each time", code.replace(whole, text), same_forward=True)]


def detach_before_resize(context: RepairContext) -> list[Candidate]:
    buffer = context.code.text(receiver(context.cause))
    edits = context.code.insert_before(context.statement, f"{buffer}.detach_()")
    description = f"drop the old history of `{buffer}` before it is resized"
    return [Candidate(description, edits, truncates=True, cuts=buffer, same_forward=True)]


RECIPES: Recipes = {
    "stored": DETACH_STORE,
    "buffer": [new_for_resize, detach_before_resize],
    "reshape": [out_of_place],
}
