"""Edits for `misplaced-clip`."""

import ast

from gradsan.repair.code import (
    assignments_to,
    bound,
    called,
    calls,
    need,
    reads,
    receiver,
    shaped,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes.choosing import first_that_fits
from gradsan.repair.recipes.clearing import optimizer_of

_HOOK = (
    "def configure_gradient_clipping("
    "self, optimizer, gradient_clip_val=None, gradient_clip_algorithm=None):"
)


def before_the_step(context: RepairContext) -> list[Candidate]:
    """With the loop or the condition that holds nothing but the clip. A condition that lets it run
    once in a step of several backward calls gives way to the step's own."""
    code, step, figures = context.code, context.one("step"), context.finding.figures
    need(called(step) == "step")
    clip, stepping = _movable(context, step)
    lines = code.lines([clip])
    if isinstance(clip, ast.If) and isinstance(stepping, ast.If):
        clips, backwards = need(figures.get("clips")), figures["backwards"]
        if clips < backwards:
            need(clips == 1 and not clip.orelse and not isinstance(clip.test, ast.BoolOp))
            lines = code.lines(clip.body)
    if calls(code.scope(step), "scale"):
        need(shaped(step, ast.Call).args and not calls(code.scope(step), "unscale_"))
        lines = [_unscaling(code, step), *lines]
    edits = code.cut(clip) + code.insert_before(code.statement(step), *lines)
    return [Candidate("clip just before the step", edits)]


def after_the_backward(context: RepairContext) -> list[Candidate]:
    """Where the step is in another function, and this backward is all that feeds it."""
    code, backward, figures = context.code, context.one("backward"), context.finding.figures
    need(called(backward) == "backward" and figures["backwards"] == 1 and not figures.get("scaled"))
    need(code.scope(context.one("step")) is not code.scope(backward))
    clip, own = _movable(context, backward)
    need(clip.lineno < own.lineno and shaped(own, ast.Expr).value is backward)
    need(not any(bound(statement) & variables(clip) for statement in code.between(clip, own)))
    return [Candidate("clip after the backward", code.move_after(clip, own))]


def _movable(context: RepairContext, goal: ast.AST) -> tuple[ast.stmt, ast.stmt]:
    """The statements of one block that hold nothing but the clip, and `goal`."""
    code = context.code
    clip, other = code.side_by_side(context.cause, goal)
    holders = code.around(context.cause)
    need(all(len(code.block(s)) == 1 for s in holders[: holders.index(clip)]))
    passed = code.between(*sorted([clip, other], key=lambda statement: statement.lineno))
    need(not any(reads(statement, *bound(clip)) for statement in passed))
    return clip, other


def into_lightnings_hook(context: RepairContext) -> list[Candidate]:
    """Lightning runs the backward and the step after `training_step` has returned."""
    code, clip = context.code, shaped(context.statement, ast.Expr)
    method = shaped(code.parent(clip), ast.FunctionDef)
    module = spelled(shaped(code.parent(method), ast.ClassDef))
    need(method.name == "training_step" and "LightningModule" in module)
    need("configure_gradient_clipping" not in module and "automatic_optimization" not in module)
    local = bound(method) | {each.arg for each in method.args.args}
    need(variables(clip) & local <= {"self"})
    lines = ["", _HOOK, *(code.unit(clip) + line for line in code.lines([clip]))]
    edits = code.cut(clip) + code.insert_after(method, *lines)
    return [Candidate("clip in the hook that Lightning calls before its step", edits)]


def clip_what_steps(context: RepairContext) -> list[Candidate]:
    code, clip, step = context.code, shaped(context.cause, ast.Call), context.one("step")
    need(called(clip) in ("clip_grad_norm_", "clip_grad_value_"))
    need(code.after(context.statement)[:1] == [code.statement(step)])
    name = optimizer_of(step)
    text = f'[p for group in {name}.param_groups for p in group["params"]]'
    return [Candidate(f"clip the parameters of `{name}`", code.replace(need(clip.args)[0], text))]


def _unscaling(code: Editor, step: ast.AST) -> str:
    return f"{spelled(receiver(step))}.unscale_({code.text(shaped(step, ast.Call).args[0])})"


def keep_a_list(context: RepairContext) -> list[Candidate]:
    code = context.code
    everything = ast.walk(code.source(context.cause).tree)
    stores = assignments_to(everything, context.name)
    need(len(stores) == 1)
    value = stores[0].value
    need(isinstance(value, ast.GeneratorExp) or called(value) in ("filter", "chain", "parameters"))
    text = code.text(value)
    whole = f"[{text[1:-1]}]" if isinstance(value, ast.GeneratorExp) else f"list({text})"
    return [Candidate(f"make `{context.name}` a list", code.replace(value, whole))]


def unscale_first(context: RepairContext) -> list[Candidate]:
    code, call = context.code, shaped(context.one("step"), ast.Call)
    clip, division = code.side_by_side(context.cause, call)
    need(division is code.statement(call))
    if called(call) == "unscale_":
        return [Candidate("unscale before the clip", code.move_before(division, clip))]
    need(called(call) == "step" and call.args)
    line = _unscaling(code, call)
    return [Candidate(f"call `{line}` before the clip", code.insert_before(clip, line))]


RECIPES: Recipes = {
    "early late": [before_the_step, after_the_backward, into_lightnings_hook],
    "empty": [first_that_fits(keep_a_list, clip_what_steps)],
    "other": [clip_what_steps],
    "scaled": [unscale_first],
}
