"""A softmax over the wrong axis."""

import ast

from gradsan.repair.code import called, keyword, need, reads, shaped, spelled
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes import definitions


def other_axis(context: RepairContext) -> list[Candidate]:
    """The only other one that has several elements. It is set in the call, or in the layer."""
    code, call, figures = context.code, shaped(context.cause, ast.Call), context.finding.figures
    need(context.finding.severity == "warning" and "other_axis" in figures)
    if called(call) != "softmax":
        need(len(reads(code.source(call).tree, spelled(call.func))) == 1)
        call = shaped(definitions.last_value(code, call.func), ast.Call)
        need(called(call) == "Softmax")
    given = keyword(call, "dim")
    axis = given.value if given else need(call.args)[-1]
    need(spelled(axis).lstrip("-").isdecimal())
    edits = code.replace(axis, str(figures["other_axis"]))
    return [Candidate(f"normalise over dimension {figures['other_axis']}", edits)]
