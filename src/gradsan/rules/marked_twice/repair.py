"""Edits for `marked-twice`."""

from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.cuts import without_reentry


def change_checkpoints(context: RepairContext) -> list[Candidate]:
    nodes = dict.fromkeys([context.cause, *context.all("checkpoint")])
    edits = [edit for node in nodes for edit in without_reentry(context.code, node)]
    return [Candidate("use the checkpoint that runs no backward of its own", edits)]


RECIPES: Recipes = {"checkpoint": [change_checkpoints]}
