"""Edits for `needless-grad`."""

import re

from gradsan.repair.code import (
    bound,
    need,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.leaves import drop_flag, owner_of


def freeze(context: RepairContext) -> list[Candidate]:
    module = owner_of(context)
    places = map(context.code.statement, [context.cause, *context.callers])
    made = need(next((s for s in places if re.split(r"[.\[]", module)[0] in bound(s)), None))
    edits = context.code.insert_after(made, f"{module}.requires_grad_(False)")
    return [
        Candidate(f"freeze `{module}`: its parameters no longer get gradients", edits, cuts=module)
    ]


RECIPES: Recipes = {"tensor": [drop_flag], "parameter": [freeze]}
