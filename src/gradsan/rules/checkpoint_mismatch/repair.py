"""Edits for `checkpoint-mismatch`."""

import ast

from gradsan.findings.model import Edit, character_column
from gradsan.repair.code import (
    bound,
    need,
    variables,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext


def bind_loop_variables(context: RepairContext) -> list[Candidate]:
    """As defaults, they keep the values that they had when the function was made."""
    code, nested = context.code, ast.FunctionDef | ast.Lambda
    function = need(next((n for n in code.above(context.cause) if isinstance(n, nested)), None))
    declared, loop = function.args, need(code.loops(function))[-1]
    need(not (declared.vararg or declared.kwarg or declared.kwonlyargs or declared.defaults))
    own = bound(function) | {each.arg for each in declared.args}
    inside = set(ast.walk(function))
    names = (n for n in ast.walk(loop) if isinstance(n, ast.Name) and n not in inside)
    rebound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    late = need(sorted(variables(function) & rebound - own))
    source, last = code.source(function), need(declared.args)[-1]
    line = need(last.end_lineno)
    column = character_column(source.line(line), need(last.end_col_offset))
    text = "".join(f", {name}={name}" for name in late)
    description = f"bind {' and '.join(f'`{name}`' for name in late)} when the function is made"
    return [
        Candidate(
            description, [Edit(source.path, line, column, line, column, text)], same_forward=True
        )
    ]


RECIPES: Recipes = {"closure": [bind_loop_variables]}
