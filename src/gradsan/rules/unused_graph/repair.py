"""Edits for `unused-graph`."""

import ast

from gradsan.repair.code import (
    need,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.leaves import quoted, result_of
from gradsan.repair.recipes.storing import forward_without_grad


def statement_without_grad(context: RepairContext) -> list[Candidate]:
    statement = context.statement
    need(isinstance(statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr))
    need(not any(isinstance(n, ast.Yield | ast.YieldFrom | ast.Await) for n in ast.walk(statement)))
    name, edits = result_of(statement), context.code.under_no_grad([statement])
    description = f"run it under `torch.no_grad()`: no gradient flows through {quoted(name)}"
    return [Candidate(description, edits, cuts=name)]


RECIPES: Recipes = {
    "forward": [forward_without_grad],
    "forward statement": [statement_without_grad],
}
