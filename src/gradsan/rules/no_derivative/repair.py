"""Edits for `no-derivative`."""

import ast

from gradsan.repair.code import (
    called,
    keyword,
    need,
    shaped,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.leaves import quoted, result_of

_MATH = "with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):"


def plain_attention(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    need(code.imports(statement, "torch") and not hasattr(statement, "body"))
    unit = code.unit(statement)
    lines = [_MATH, *(line and unit + line for line in code.lines([statement]))]
    description = "use the attention kernel that has a second derivative"
    return [Candidate(description, code.rewrite([statement], lines))]


def first_order(context: RepairContext) -> list[Candidate]:
    """An approximation that meta-learning often makes."""
    code, call = context.code, shaped(context.one("first"), ast.Call)
    need(called(call) == "grad")
    name = result_of(code.statement(call))
    edits = code.drop_argument(call, need(keyword(call, "create_graph")))
    description = f"keep to the first order: no gradient flows through {quoted(name)}"
    return [Candidate(description, edits, cuts=name, needs_trial=True)]


def either_order(context: RepairContext) -> list[Candidate]:
    return context.rivals(plain_attention, first_order)


RECIPES: Recipes = {"attention": [either_order]}
