"""Edits for `inference-tensor`."""

from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.cuts import switch_on


def no_grad_for_inference_mode(context: RepairContext) -> list[Candidate]:
    edits = context.code.replace(context.one("switch"), "torch.no_grad()")
    return [Candidate("use `no_grad` for inference mode", edits, same_forward=True)]


def leave_inference_mode(context: RepairContext) -> list[Candidate]:
    return switch_on(context.code, context.one("switch"))


RECIPES: Recipes = {"made": [no_grad_for_inference_mode, leave_inference_mode]}
