"""Edits for gradients that an optimizer has, and does not apply."""

import ast
from itertools import takewhile

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    assignment,
    bound,
    called,
    calls,
    need,
    receiver,
    shaped,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes import definitions
from gradsan.repair.recipes.clearing import (
    add_brackets,
    first_backward,
    mistaken_optimizer,
    statements_that_are,
)
from gradsan.repair.recipes.schedules import scheduler_name, step_the_scheduler, steps_of
from gradsan.source.syntax import unsubscripted

_HALVES = ("bfloat16", "float16", "half")


def move_zero_grad(context: RepairContext) -> list[Candidate]:
    code, wipe = context.code, shaped(context.statement, ast.Expr)
    step = code.statement(context.one("step"))
    need(code.scope(step) is code.scope(wipe))
    twins = statements_that_are(code, wipe, spelled(shaped(wipe.value, ast.Call).func))
    if any(s is not wipe and code.block(s) is code.block(step) for s in twins):
        return [Candidate("do not clear gradients here", code.delete(wipe))]
    own, stepping = code.side_by_side(wipe, step)
    if stepping is not step:
        edits = code.move_after(wipe, step)
    else:
        first = first_backward(code, step)
        need(first.lineno <= own.lineno)
        edits = code.move_before(wipe, first)
    return [Candidate("clear gradients only when they have been applied", edits)]


def add_step(context: RepairContext) -> list[Candidate]:
    """Not if the source has one: then the fault is in the condition that it stands under."""
    code, is_alone = context.code, context.finding.kind == "no-step"
    backward = context.statement if is_alone else code.statement(context.one("backward"))
    wipes = context.all("wipe") if is_alone else [context.cause]
    wipes = [wipe for wipe in wipes if called(wipe) == "zero_grad"]
    made = name = spelled(assignment(code.statement(context.one("optimizer")))[0])
    if wipes and name not in variables(code.scope(backward)):
        name = spelled(receiver(wipes[0]))
    need(
        not steps_of(context, name) and not steps_of(context, made) and not calls(backward, "scale")
    )
    need(definitions.is_defined_at(code, name, backward))
    edits = add_brackets(code, backward, f"{name}.step") or _new_step(code, backward, wipes, name)
    return [Candidate(f"call `{name}.step()`", edits)]


def _new_step(
    code: Editor, backward: ast.stmt, wipes: list[ast.expr | ast.stmt], name: str
) -> list[Edit]:
    """Where gradients are accumulated, it belongs where they are cleared."""
    if wipes and code.scope(wipes[0]) is code.scope(backward):
        wipe, (own, summed) = code.statement(wipes[0]), code.side_by_side(wipes[0], backward)
        if wipe.lineno > backward.lineno and (own is not wipe or summed is not backward):
            return code.insert_before(wipe, f"{name}.step()")
        need(own is wipe)
        backward = summed if isinstance(summed, ast.For | ast.While) else backward
    following = list(takewhile(lambda s: isinstance(s, ast.Expr), code.after(backward)))
    clips = [s for s in following if calls(s, "clip_grad_norm_", "clip_grad_value_")]
    if twin := mistaken_optimizer(code, following[: len(clips) + 1], "step"):
        return code.replace(twin, name)
    return code.insert_after([backward, *clips][-1], f"{name}.step()")


def clear_with_none(context: RepairContext) -> list[Candidate]:
    """`w.grad.zero_()` before the first backward."""
    call = shaped(context.statement, ast.Expr).value
    need(called(call) == "zero_")
    gradient = spelled(unsubscripted(receiver(call))).removesuffix(".data")
    need(gradient.endswith(".grad"))
    edits = context.code.replace(context.statement, f"{gradient} = None")
    return [Candidate("clear it in the way that works before the first backward", edits)]


def start_the_schedule(context: RepairContext) -> list[Candidate]:
    """A warm-up starts at 0, and nothing steps it."""
    built = shaped(context.cause, ast.Call)
    need(built is not context.one("optimizer"))
    need(not steps_of(context, scheduler_name(context.code, built)))
    steps = steps_of(context, spelled(need(built.args)[0]))
    need(len(steps) == 1)
    return step_the_scheduler(context, built, steps[0])


def keep_full_precision(context: RepairContext) -> list[Candidate]:
    """Where autocast already runs the forward in the narrow type."""
    code, call = context.code, shaped(context.cause, ast.Call)
    words = [called(call), *(spelled(x).rpartition(".")[2] for x in (*call.args, *call.keywords))]
    need(words[-1] in _HALVES and words[:-1] in ([], ["to"]))
    need(definitions.calls_of(definitions.trees(context), "autocast"))
    model, statement = receiver(call), context.statement
    alone = getattr(statement, "value", None) is call and bound(statement) <= {spelled(model)}
    edits = code.delete(statement) if alone else code.replace(call, code.operand(model))
    return [Candidate("keep the weights in float32, and leave the narrow type to autocast", edits)]
