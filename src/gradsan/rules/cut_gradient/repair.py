"""Edits for `cut-gradient`."""

import ast

from gradsan.findings.names import as_code, is_inside
from gradsan.repair.code import (
    assignment,
    bound,
    called,
    calls,
    keyword,
    need,
    reads,
    receiver,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes.cuts import RECONNECT, create_graph, switch_on


def unfreeze(context: RepairContext) -> list[Candidate]:
    """All of a model is frozen, and the optimizer is given one part of it."""
    code, names = context.code, context.finding.names
    for given in calls(code.source(context.one("backward", "step")).tree, "parameters"):
        part, taker = spelled(receiver(given)), code.parent(given)
        inside = [is_inside(as_code(name), part) for name in names]
        if keyword(taker, "lr") and inside[0] and not all(inside):
            edits = code.insert_before(code.statement(taker), f"{part}.requires_grad_(True)")
            return [
                Candidate(f"unfreeze `{part}`, which is to be trained", edits, same_forward=True)
            ]
    return need(None)


def _is_differentiated(scope: ast.AST, name: str) -> bool:
    """Not the loss itself, where the flag would only silence the error."""
    inputs = [
        x for call in calls(scope, "grad") for x in (*call.args[1:2], keyword(call, "inputs"))
    ]
    inputs += [
        c.args[0]
        for c in ast.walk(scope)
        if isinstance(c, ast.Call) and c.args and keyword(c, "lr")
    ]
    return bool(reads(scope, f"{name}.grad")) or any(x and reads(x, name) for x in inputs)


def _first_use(code: Editor, name: str, last: ast.stmt) -> ast.stmt | None:
    """The first statement before `last`, in its block, that reads the same value of `name`."""
    first = None
    for earlier in code.before(last):
        if name in bound(earlier):
            break
        first = earlier if reads(earlier, name) else first
    return first


def ask_before_use(context: RepairContext) -> list[Candidate]:
    code, name, crash = context.code, context.name, context.one("crash")
    need(_is_differentiated(code.scope(crash), name))
    first = need(next(filter(None, (_first_use(code, name, s) for s in code.around(crash))), None))
    edits = code.insert_before(first, f"{name}.requires_grad_()")
    return [Candidate(f"make `{name}` require grad", edits, same_forward=True)]


def ask_for_gradient(context: RepairContext) -> list[Candidate]:
    target, value = assignment(context.statement)
    need(value is context.cause and _is_differentiated(context.code.scope(value), spelled(target)))
    edits = context.code.suffix(value, ".requires_grad_()")
    return [Candidate(f"make `{context.name}` require grad", edits, same_forward=True)]


def ask_earlier(context: RepairContext) -> list[Candidate]:
    first = need(_first_use(context.code, context.name, context.statement))
    edits = context.code.move_before(context.statement, first)
    return [Candidate("ask for the gradient before the forward", edits, same_forward=True)]


def write_through(context: RepairContext) -> list[Candidate]:
    """`buffer.detach()[i] = x` becomes `buffer[i] = x`."""
    code, cause = context.code, context.cause
    target = cause.targets[0] if isinstance(cause, ast.Assign) else getattr(cause, "target", cause)
    alias = receiver(target) if isinstance(target, ast.Call) else getattr(target, "value", target)
    need(called(alias) == "detach" or getattr(alias, "attr", "") == "data")
    tensor = receiver(alias) if called(alias) else shaped(alias, ast.Attribute).value
    edits = code.replace(alias, code.text(tensor))
    return [Candidate("write into the tensor itself", edits, same_forward=True)]


def reparameterise(context: RepairContext) -> list[Candidate]:
    need(
        called(context.cause) == "sample"
        and not calls(context.code.scope(context.cause), "log_prob")
    )
    method = shaped(context.cause, ast.Call).func
    edits = context.code.replace(method, f"{context.code.operand(receiver(context.cause))}.rsample")
    return [Candidate("sample with a gradient", edits)]


def gradients_on(context: RepairContext) -> list[Candidate]:
    return switch_on(context.code, context.cause)


RECIPES: Recipes = {
    "alias-write": [write_through],
    "number copy numpy data detach state-dict": RECONNECT,
    "no-create-graph": [create_graph],
    "sample": [reparameterise],
    "no-grad": [gradients_on],
    "never-asked": [ask_before_use, ask_for_gradient],
    "frozen": [unfreeze],
    "too-late": [ask_earlier],
}
