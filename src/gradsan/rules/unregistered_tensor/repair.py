"""Edits for `unregistered-tensor`."""

import ast

from gradsan.repair.code import (
    assignment,
    need,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext


def register_buffer(context: RepairContext) -> list[Candidate]:
    code, (target, value) = context.code, assignment(context.statement)
    attribute = shaped(target, ast.Attribute)
    need("requires_grad" not in spelled(value) and not isinstance(value, ast.List | ast.ListComp))
    need(not isinstance(value, ast.Constant) or value.value is None)  # A buffer may start as None.
    text = f'{code.text(attribute.value)}.register_buffer("{attribute.attr}", {code.text(value)})'
    return [Candidate(f"make `{spelled(target)}` a buffer", code.replace(context.statement, text))]


RECIPES: Recipes = {"conversion checkpoint": [register_buffer]}
