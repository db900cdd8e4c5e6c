"""Edits for `batch-mixing`."""

import ast

from gradsan.repair.code import called, keyword, need, reads, receiver, shaped, spelled
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes import definitions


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


def other_axis(context: RepairContext) -> list[Candidate]:
    """The only other one that has several elements. It is set in the call, or in the layer."""
    code, call, figures = context.code, shaped(context.cause, ast.Call), context.finding.figures
    need(context.finding.severity == "warning" and "other_axis" in figures)
    if called(call) != "softmax":
        need(len(reads(code.source(call).tree, spelled(call.func))) == 1)
        call = shaped(definitions.last_value(code, call.func), ast.Call)
        need(called(call) == "Softmax")
    given = keyword(call, "dim")
    axis = shaped(given.value if given else need(call.args)[-1], ast.Constant)
    edits = code.replace(axis, str(figures["other_axis"]))
    return [Candidate(f"normalise over dimension {figures['other_axis']}", edits)]


RECIPES: Recipes = {
    "reshape": [transpose, interleave],
    "sequence": [batch_first],
    "axis": [other_axis],
}
