"""Edits for `leaf-write`."""

import ast
from dataclasses import replace

from gradsan.repair.code import (
    called,
    need,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.in_place import (
    clone_before_write,
    module_out_of_place,
    out_of_place,
    written_to,
)
from gradsan.repair.recipes.leaves import drop_flag, run_around


def _is_write(statement: ast.stmt) -> bool:
    match statement:
        case ast.AugAssign(value=value):
            return any(name.endswith(".grad") for name in variables(value))
        case ast.Assign([ast.Subscript()]):
            return False
        case ast.Expr(value):
            return called(value).endswith("_") and called(value) != "requires_grad_"
    return False


def update_under_no_grad(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    need(not hasattr(statement, "body"))
    run = run_around(code, statement, set(filter(_is_write, code.block(statement))))
    while isinstance(outer := code.parent(run[0]), ast.For | ast.If) and outer.body == run:
        if outer.orelse:
            break
        run = [outer]
    description = "write to the leaf under `torch.no_grad()`"
    return [Candidate(description, code.under_no_grad(run), same_forward=True)]


def set_value_or_compute(context: RepairContext) -> list[Candidate]:
    """A write that sets the leaf's value, or one that is part of the forward."""
    setting = context.rivals(update_under_no_grad)
    computing = context.rivals(out_of_place, clone_before_write)[:1]
    if not _is_part_of_the_model(context):
        return setting + computing * (context.finding.kind == "write")
    # Under `no_grad`, the write would change the leaf for good, and drop the value's gradient.
    return computing + [replace(each, needs_trial=True) for each in setting]


def _is_part_of_the_model(context: RepairContext) -> bool:
    scopes = (context.code.scope(node) for node in (context.cause, *context.callers))
    if any(getattr(scope, "name", "") == "forward" for scope in scopes):
        return True
    written = getattr(context.statement, "value", None)
    value = written and not isinstance(context.statement, ast.Expr) and context.values.of(written)
    leaf = {context.name, spelled(written_to(context))} if value else set()
    return bool(value and value.requires_grad and not leaf & variables(written or context.cause))


RECIPES: Recipes = {
    "buffer": [drop_flag],
    "module": [module_out_of_place],
    "update write": [set_value_or_compute],
}
