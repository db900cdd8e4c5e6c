"""Edits for `view-write`."""

import ast

from gradsan.repair.code import (
    called,
    is_variable,
    need,
    receiver,
    shaped,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.in_place import (
    clone_before_write,
    module_out_of_place,
    out_of_place,
    same_forward,
)


def detach_out_of_place(context: RepairContext) -> list[Candidate]:
    need(called(context.cause) == "detach_" and is_variable(view := receiver(context.cause)))
    name = context.code.text(view)
    statement = shaped(context.statement, ast.Expr)
    return same_forward(
        "detach out of place", context.code.replace(statement, f"{name} = {name}.detach()")
    )


RECIPES: Recipes = {
    "write": [out_of_place, clone_before_write],
    "module": [module_out_of_place],
    "detach": [detach_out_of_place],
}
