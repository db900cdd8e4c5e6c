"""Edits for `wrong-mode`."""

import ast

from gradsan.repair.code import (
    Code,
    assignments_to,
    bound,
    calls,
    need,
    reads,
    receiver,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes import definitions
from gradsan.repair.recipes.choosing import first_that_fits
from gradsan.source.syntax import Function

_JUMPS = ast.Return | ast.Yield | ast.Continue | ast.Break


def _switched(context: RepairContext) -> str:
    """The module, unless a part of it is kept in eval mode, which `train()` would undo."""
    need(context.finding.severity == "warning" and not context.finding.figures.get("kept_in_eval"))
    return context.name


def switch_back(context: RepairContext) -> list[Candidate]:
    """After the last statement of the evaluation that uses the model, if no way goes round that."""
    code, name = context.code, _switched(context)
    rest = code.after(context.statement)
    training = context.one("forward")
    rest = rest[: next((i for i, s in enumerate(rest) if code.holds(s, training)), None)]
    last = need([s for s in rest if _uses(code, s, name)])[-1]
    for statement in rest[: rest.index(last) + 1]:
        for jump in (n for n in ast.walk(statement) if isinstance(n, _JUMPS)):
            is_inner = any(code.holds(statement, loop) for loop in code.loops(jump))
            need(is_inner and isinstance(jump, ast.Continue | ast.Break))
    line = f"{name}.train()"
    return [Candidate(f"call `{line}` afterwards", code.insert_after(last, line))]


def _uses(code: Code, statement: ast.stmt, name: str) -> bool:
    """Other than for what does not depend on its mode."""
    members = (getattr(code.parent(use), "attr", "") for use in reads(statement, name))
    return any(member not in ("train", "state_dict", "parameters") for member in members)


def switch_before_training(context: RepairContext) -> list[Candidate]:
    """Before the largest statement around the forward that does not evaluate."""
    code, name, forward = context.code, _switched(context), context.one("forward")
    need(spelled(shaped(forward, ast.Call).func) == name)
    evaluation = [context.cause, *context.callers]
    around = [s for s in code.around(forward) if not any(code.holds(s, x) for x in evaluation)]
    first = need(around)[-1]
    need(name not in bound(first))
    line = f"{name}.train()"
    return [Candidate(f"call `{line}` before training", code.insert_before(first, line))]


def pass_the_mode_on(context: RepairContext) -> list[Candidate]:
    """The class's own `train` drops its argument, so that `eval()` does nothing."""
    need(context.all("unheeded"))
    code, found = context.code, []
    for method in definitions.functions_named(definitions.trees(context), "train"):
        bare = (call for call in calls(method, "train") if spelled(call) == "super().train()")
        found += [(call, mode.arg) for call in bare for mode in method.args.args[1:2]]
    [(call, mode)] = need(found * (len(found) == 1))
    return [Candidate(f"pass `{mode}` on", code.replace(call, f"super().train({mode})"))]


def evaluate_in_eval(context: RepairContext) -> list[Candidate]:
    """Around the block that has gradients off. Not if other modules are kept in eval mode."""
    code, name = context.code, context.name
    need(not context.all("unheeded"))
    block, tree = need(code.switch(context.cause)), code.source(context.cause).tree
    need(not any(isinstance(n, ast.Return | ast.Yield | Function) for n in ast.walk(block)))
    need(not assignments_to(ast.walk(block), name) and name != "self")
    need(all(spelled(receiver(call)) == name for call in calls(tree, "eval")))
    edits = code.insert_before(block, f"{name}.eval()") + code.insert_after(
        block, f"{name}.train()"
    )
    return [Candidate(f"evaluate `{name}` in eval mode", edits)]


RECIPES: Recipes = {
    "left-in-eval": [first_that_fits(switch_back, switch_before_training)],
    "statistics": [pass_the_mode_on, evaluate_in_eval],
}
