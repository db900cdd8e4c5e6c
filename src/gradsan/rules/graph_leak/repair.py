"""Edits for `graph-leak`. Those that are shown unproven go by what the run found stored."""

import ast
from dataclasses import replace
from functools import partial

from gradsan.repair.code import bound, is_variable, need, shaped, variables
from gradsan.repair.context import Candidate, Recipe, Recipes, RepairContext
from gradsan.repair.recipes.carried import DETACH_STATE
from gradsan.repair.recipes.storing import (
    DETACH_STORE,
    IF_TENSOR,
    forward_without_grad,
    keeping,
    stores,
)
from gradsan.source.syntax import unsubscripted

_ITEM = IF_TENSOR.format("v")
_COLLECTIONS = {
    "dict": f"{{{{k: {_ITEM} for k, v in {{}}.items()}}}}",
    "list": f"[{_ITEM} for v in {{}}]",
    "tuple": f"tuple({_ITEM} for v in {{}})",
}


def detach_what_was_seen(context: RepairContext) -> list[Candidate]:
    code, edits = context.code, []
    for node in context.all("tensor"):
        edits += code.suffix(shaped(node, ast.expr), ".detach()")
    for node in context.all("any"):
        need(is_variable(unsubscripted(shaped(node, ast.expr))))
        edits += code.replace(node, IF_TENSOR.format(code.text(node)))
    for form, spelling in _COLLECTIONS.items():
        for node in context.all(form):
            edits += code.replace(node, spelling.format(code.operand(shaped(node, ast.expr))))
    return keeping(context, edits)


def update_without_grad(context: RepairContext) -> list[Candidate]:
    """Arithmetic and writes in place, which then give no history whatever they are given."""
    edits = []
    for statement in stores(context):
        match statement:
            case ast.AugAssign() | ast.Assign(value=ast.BinOp()):
                pass
            case _:
                call = shaped(shaped(statement, ast.Expr).value, ast.Call)
                need(shaped(call.func, ast.Attribute).attr.endswith("_"))
        need(not any(isinstance(n, ast.Yield | ast.Await) for n in ast.walk(statement)))
        edits += context.code.under_no_grad([statement])
    return keeping(context, edits)


def clear_attribute(context: RepairContext) -> list[Candidate]:
    code, store = context.code, shaped(context.statement, ast.Assign)
    target, last = store.targets[0], code.statement(context.one("last-use"))
    need(last in code.after(store) and isinstance(last, ast.Assign | ast.AugAssign | ast.Expr))
    need(not any(bound(s) & variables(target) for s in [*code.between(store, last), last]))
    edits = code.insert_after(last, f"{code.text(target)} = None")
    return [Candidate(f"let go of `{code.text(target)}` once it is used", edits, same_forward=True)]


def drop_old_items(context: RepairContext) -> list[Candidate]:
    call = shaped(shaped(context.statement, ast.Expr).value, ast.Call)
    name = context.code.text(shaped(call.func, ast.Attribute).value)
    line = f"del {name}[:-{need(context.finding.figures.get('items_read'))}]"
    edits = context.code.insert_after(context.statement, line)
    return [Candidate(f"drop the items of `{name}` that nothing reads", edits, same_forward=True)]


def _guessed(recipe: Recipe, context: RepairContext) -> list[Candidate]:
    return [replace(candidate, needs_trial=True) for candidate in recipe(context)]


_GUESSES: list[Recipe] = [partial(_guessed, recipe) for recipe in DETACH_STORE]

RECIPES: Recipes = {
    "container-no-backward chain-no-backward": [forward_without_grad],
    "container chain container-no-backward chain-no-backward context pack-hook": [
        detach_what_was_seen
    ],
    "chain chain-no-backward": [update_without_grad],
    "container chain container-no-backward chain-no-backward context": _GUESSES,
    "state": DETACH_STATE,
    "attribute": [clear_attribute],
    "copies": [drop_old_items],
}
