"""Edits for `uncleared-grad`."""

import ast
from itertools import takewhile

from gradsan.findings.names import owner
from gradsan.repair.code import (
    bound,
    called,
    calls,
    keyword,
    need,
    reads,
    receiver,
    shaped,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.recipes.choosing import first_that_fits
from gradsan.repair.recipes.clearing import (
    add_brackets,
    first_backward,
    mistaken_optimizer,
    optimizer_of,
    since_last_step,
    statements_that_are,
)


def add_zero_grad(context: RepairContext) -> list[Candidate]:
    code, step = context.code, context.one("step")
    name = optimizer_of(step)
    if name == getattr(code.scope(context.cause), "name", ""):  # `optimizer.step(closure)`
        line = f"{spelled(receiver(step))}.zero_grad()"
        edits = code.insert_before(first_backward(code, context.statement), line)
        return [Candidate(f"call `{line}` in the closure", edits)]
    description = f"call `{name}.zero_grad()` in every step"
    if edits := add_brackets(code, step, f"{name}.zero_grad"):
        return [Candidate(description, edits)]
    lines = [f"{name}.zero_grad()"]
    is_leftover = context.finding.kind == "leftover"  # Clearing after the step is no help then.
    if code.scope(step) is not code.scope(context.cause):
        need(not is_leftover)
        return [Candidate(description, code.insert_after(code.statement(step), *lines))]
    backward, stepping = code.side_by_side(context.cause, step)
    outer = [
        s
        for s in statements_that_are(code, step, f"{name}.zero_grad")
        if s.lineno < backward.lineno
    ]
    outer = [s for s in outer if len(code.loops(s)) < len(code.loops(step))]
    if stepping is not code.statement(step) or stepping.lineno < backward.lineno:
        need(not is_leftover)
        edits = code.insert_after(code.statement(step), *lines)  # It accumulates until then.
    elif twin := mistaken_optimizer(code, since_last_step(code, backward), "zero_grad"):
        edits = code.replace(twin, name)
    elif outer:
        edits = code.move_before(outer[-1], first_backward(code, backward))
    else:
        edits = code.insert_before(first_backward(code, backward), *lines)
    return [Candidate(description, edits)]


def limit_stray_backward(context: RepairContext) -> list[Candidate]:
    """Where gradients are accumulated, there is no moment at which to clear the stray part."""
    code, stray = context.code, shaped(context.one("stray"), ast.Call)
    need(called(stray) == "backward" and not stray.args and not keyword(stray, "inputs"))
    receiver(stray)
    following = takewhile(lambda s: not calls(s, "backward"), code.after(code.statement(stray)))
    owners = {optimizer_of(call) for statement in following for call in calls(statement, "step")}
    need(len(owners) == 1 and optimizer_of(context.one("step")) not in owners)
    [name] = owners
    weights = f'[p for g in {name}.param_groups for p in g["params"] if p.requires_grad]'
    others = owner(context.finding.names) or context.name
    description = f"give this gradient only to the weights of `{name}`, and none to `{others}`"
    return [Candidate(description, code.set_keyword(stray, "inputs", weights), cuts=others)]


def clear_by_hand(context: RepairContext) -> list[Candidate]:
    """After updates such as `w -= rate * w.grad`."""
    code, update = context.code, context.code.statement(context.one("step"))
    need(not calls(update, "step"))
    region = next(iter(code.loops(update)), None) or code.scope(update)
    read = sorted({n for n in variables(region) if n.endswith(".grad")})
    zeroed = " ".join(spelled(call) for call in calls(region, "zero_"))
    stale = need([n for n in read if n not in bound(region) and n not in zeroed])
    last = need([s for s in region.body if reads(s, *stale)])[-1]
    need(not calls(last, "backward"))
    edits = code.insert_after(last, *(f"{name} = None" for name in stale))
    return [Candidate(f"clear `{stale[0]}` after each update", edits)]


RECIPES: Recipes = {
    "reapplied": [add_zero_grad, clear_by_hand],
    "leftover": [first_that_fits(add_zero_grad, clear_by_hand, limit_stray_backward)],
}
