"""Edits for `batch-mixing`."""

import ast

from gradsan.repair.code import called, need, receiver, shaped, spelled
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.axes import other_axis


def transpose(context: RepairContext) -> list[Candidate]:
    code, call, figures = context.code, shaped(context.cause, ast.Call), context.finding.figures
    need("axis" in figures and called(call) in ("view", "reshape") and not code.package(call.func))
    swap = f"transpose({figures['axis']}, {figures['other_axis']})"
    edits = code.replace(call, f"{code.operand(receiver(call))}.{swap}.contiguous()")
    return [Candidate("exchange the two axes", edits)]


def batch_first(context: RepairContext) -> list[Candidate]:
    need(context.finding.figures)
    edits = context.code.set_keyword(shaped(context.cause, ast.Call), "batch_first", "True")
    return [Candidate("have the layer take the batch first", edits)]


def interleave(context: RepairContext) -> list[Candidate]:
    code, call, figures = context.code, shaped(context.cause, ast.Call), context.finding.figures
    need("tiled_axis" in figures and called(call) == "repeat")
    axis, counts = figures["tiled_axis"], [i for i, x in enumerate(call.args) if spelled(x) != "1"]
    need(counts == [axis] and not isinstance(call.args[axis], ast.Starred | ast.Tuple | ast.List))
    text = f"{code.operand(receiver(call))}.repeat_interleave({code.text(call.args[axis])}, {axis})"
    return [Candidate("keep the copies of each sample together", code.replace(call, text))]


RECIPES: Recipes = {
    "reshape": [transpose, interleave],
    "sequence": [batch_first],
    "axis": [other_axis],
}
