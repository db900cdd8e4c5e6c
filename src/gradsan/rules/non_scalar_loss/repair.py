"""Edits for `non-scalar-loss`."""

import ast

from gradsan.repair.code import assignment, called, need, receiver, shaped, spelled
from gradsan.repair.context import Candidate, Recipes, RepairContext


def reduce(context: RepairContext) -> list[Candidate]:
    code, call = context.code, shaped([*context.all("backward"), context.cause][0], ast.Call)
    if called(call) == "grad":
        edits = code.suffix(need(call.args)[0], ".sum()")
        return [Candidate("differentiate the sum of the outputs", edits)]
    need(called(call).endswith("backward"))  # Not a framework's call, such as `trainer.train()`.
    loss = call.args[0] if call.args else receiver(call)
    for earlier in code.before(code.statement(call)):
        if isinstance(earlier, ast.Assign) and spelled(earlier.targets[0]) == spelled(loss):
            loss = assignment(earlier)[1]
            break
    return [
        Candidate(f"take the {name} of the losses", code.suffix(loss, f".{name}()"))
        for name in ("mean", "sum")
    ]


RECIPES: Recipes = {"shape": [reduce]}
