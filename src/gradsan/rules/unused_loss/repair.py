"""Edits for `unused-loss`."""

from gradsan.repair.code import need, spelled
from gradsan.repair.context import Candidate, Recipes, RepairContext


def use_total(context: RepairContext) -> list[Candidate]:
    part, whole = context.finding.names
    need(spelled(context.cause) == part and whole.isidentifier())
    return [Candidate(f"train on `{whole}`", context.code.replace(context.cause, whole))]


RECIPES: Recipes = {"part": [use_total]}
