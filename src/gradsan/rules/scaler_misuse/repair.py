"""Edits for `scaler-misuse`."""

import ast
from itertools import takewhile

from gradsan.repair.code import Code, bound, called, calls, need, receiver, shaped, spelled
from gradsan.repair.context import Candidate, Recipes, RepairContext


def _turn(code: Code, node: ast.AST) -> ast.AST:
    """What runs once in each step."""
    return next(iter(code.loops(node)), code.scope(node))


def step_through_it(context: RepairContext) -> list[Candidate]:
    code, step, scaling = context.code, shaped(context.cause, ast.Call), context.one("scale")
    need(called(step) == "step" and not step.args and called(scaling) == "scale")
    scope, scaler = _turn(code, step), spelled(receiver(scaling))
    need(code.holds(scope, scaling) and shaped(context.statement, ast.Expr).value is step)
    updates = [call for call in calls(scope, "update") if spelled(receiver(call)) == scaler]
    need(updates or len([c for c in calls(scope, "step") if c.lineno >= scaling.lineno]) == 1)
    edits = code.replace(step, f"{scaler}.step({code.text(receiver(step))})")
    edits += [] if updates else code.insert_after(context.statement, f"{scaler}.update()")
    if clips := calls(scope, "clip_grad_norm_", "clip_grad_value_"):
        clip, stepping = code.side_by_side(clips[0], step)
        need(stepping is context.statement and scaling.lineno < clip.lineno < step.lineno)
        if not calls(scope, "unscale_"):
            edits += code.insert_before(clip, f"{scaler}.unscale_({code.text(receiver(step))})")
    return [Candidate(f"step through `{scaler}`", edits)]


def scale_the_loss(context: RepairContext) -> list[Candidate]:
    code, backward, step = context.code, context.cause, context.one("step")
    need(called(backward) == "backward" and not shaped(backward, ast.Call).args)
    need(code.scope(step) is code.scope(backward) and shaped(step, ast.Call).args)
    loss, scaler = receiver(backward), spelled(receiver(step))
    need(called(step) in ("step", "unscale_"))
    edits = code.replace(loss, f"{scaler}.scale({code.text(loss)})")
    return [Candidate(f"scale the loss with `{scaler}`", edits)]


def step_once(context: RepairContext) -> list[Candidate]:
    need(shaped(context.statement, ast.Expr).value is context.cause)
    return [Candidate("remove the second step", context.code.delete(context.statement))]


def update_always(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, shaped(context.statement, ast.Expr)
    if called(context.cause) == "step":
        scaler, later = spelled(receiver(context.cause)), code.after(statement)
        turn = calls(_turn(code, statement), "step", "update")
        own = [call for call in turn if spelled(getattr(call.func, "value", call)) == scaler]
        # Each other step through it must have an update of its own.
        need(sum(1 if called(call) == "step" else -1 for call in own) == 1)
        need(not any(code.holds(s, call) for s in later for call in own))
        unscaling = calls(_turn(code, statement), "unscale_")
        need(all(code.holds(code.parent(statement), call) for call in unscaling))
        line = f"{spelled(receiver(context.cause))}.update()"
        return [Candidate(f"call `{line}` after the step", code.insert_after(statement, line))]
    condition = shaped(code.parent(statement), ast.If)
    need(not code.holds(condition, context.one("crash")) and not condition.orelse)
    edits = code.move_after(statement, condition)
    return [Candidate("update the scaler in a skipped step too", edits, needs_trial=True)]


def scale_once(context: RepairContext) -> list[Candidate]:
    """Not if the scaled part has a backward of its own."""
    code, call = context.code, shaped(context.cause, ast.Call)
    need(called(call) == "scale" and len(call.args) == 1)
    need(calls(code.scope(call), "backward") in ([], [context.one("backward")]))
    whole = code.parent(call) is context.statement and call.lineno == call.end_lineno
    text = code.text(call.args[0]) if whole else code.operand(call.args[0])
    return [Candidate("scale only the whole loss", code.replace(call, text))]


def unscale_last(context: RepairContext) -> list[Candidate]:
    """With the clips that follow it, into the condition under which the scaler steps."""
    code, division = context.code, shaped(context.statement, ast.Expr)
    scaler, later = spelled(receiver(context.cause)), code.after(division)
    clips = list(takewhile(lambda s: calls(s, "clip_grad_norm_", "clip_grad_value_"), later))
    guard = shaped(need(later[len(clips) :])[0], ast.If)
    steps = [call for call in calls(guard, "step") if spelled(receiver(call)) == scaler]
    need(called(context.cause) == "unscale_" and len(steps) == 1 and not any(map(bound, clips)))
    run = [division, *clips]
    edits = code.rewrite(run, []) + code.insert_before(code.statement(steps[0]), *code.lines(run))
    return [Candidate("unscale only just before the step", edits)]


RECIPES: Recipes = {
    "scaled-twice": [scale_once],
    "unscaled-early": [unscale_last],
    "still-scaled": [step_through_it],
    "never-scaled": [scale_the_loss],
    "stepped-twice": [step_once],
    "no-update": [update_always],
}
