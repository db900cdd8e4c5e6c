"""Where gradients are cleared, and where they are applied."""

import ast
from itertools import takewhile

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    assignment,
    bound,
    called,
    calls,
    need,
    reads,
    receiver,
    shaped,
    simple_statements,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor
from gradsan.source.syntax import unsubscripted


def optimizer_of(step: ast.AST) -> str:
    """In `optimizer.step()`, or in a scaler's `step(optimizer)`."""
    need(called(step) == "step")
    arguments = shaped(step, ast.Call).args
    return spelled(arguments[0] if arguments else receiver(step))


def _statements(code: Editor, near: ast.AST, text: str) -> list[ast.stmt]:
    """Those in the same function that are `text` and nothing else, or a call of it."""
    found = (s for s in simple_statements(code.scope(near)) if isinstance(s, ast.Expr))
    return [s for s in found if spelled(getattr(s.value, "func", s.value)) == text]


def _call_it(code: Editor, near: ast.AST, method: str) -> list[Edit]:
    """`optimizer.zero_grad` without its brackets does nothing."""
    values = (shaped(s, ast.Expr).value for s in _statements(code, near, method))
    return [e for v in values if not isinstance(v, ast.Call) for e in code.suffix(v, "()")]


def _mistaken(code: Editor, candidates: list[ast.stmt], method: str) -> ast.expr | None:
    """Another optimizer, in a call of `method` that its function has twice: a copied line."""
    for call in (s.value for s in candidates if isinstance(s, ast.Expr)):
        if called(call) == method and isinstance(shaped(call, ast.Call).func, ast.Attribute):
            twins = _statements(code, call, f"{spelled(receiver(call))}.{method}")
            other = "step" if method == "zero_grad" else "zero_grad"
            if len(twins) > len(_statements(code, call, f"{spelled(receiver(call))}.{other}")) > 0:
                return receiver(call)
    return None


def _since_last_step(code: Editor, statement: ast.stmt) -> list[ast.stmt]:
    return list(takewhile(lambda s: not _steps(s), code.before(statement)))


def _steps(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and called(statement.value) == "step"


def _first_backward(code: Editor, statement: ast.stmt) -> ast.stmt:
    """Of the backward calls that feed one step."""
    earlier = [s for s in _since_last_step(code, statement) if calls(s, "backward")]
    return earlier[-1] if earlier else statement


def add_zero_grad(context: RepairContext) -> list[Candidate]:
    code, step = context.code, context.one("step")
    name = optimizer_of(step)
    if name == getattr(code.scope(context.cause), "name", ""):  # `optimizer.step(closure)`
        line = f"{spelled(receiver(step))}.zero_grad()"
        edits = code.insert_before(_first_backward(code, context.statement), line)
        return [Candidate(f"call `{line}` in the closure", edits)]
    description = f"call `{name}.zero_grad()` in every step"
    if edits := _call_it(code, step, f"{name}.zero_grad"):
        return [Candidate(description, edits)]
    lines = [f"{name}.zero_grad()"]
    if code.scope(step) is not code.scope(context.cause):
        return [Candidate(description, code.insert_after(code.statement(step), *lines))]
    backward, stepping = code.side_by_side(context.cause, step)
    outer = [s for s in _statements(code, step, f"{name}.zero_grad") if s.lineno < backward.lineno]
    outer = [s for s in outer if len(code.loops(s)) < len(code.loops(step))]
    if stepping is not code.statement(step) or stepping.lineno < backward.lineno:
        edits = code.insert_after(code.statement(step), *lines)  # It accumulates until then.
    elif twin := _mistaken(code, _since_last_step(code, backward), "zero_grad"):
        edits = code.replace(twin, name)
    elif outer:
        edits = code.move_before(outer[-1], _first_backward(code, backward))
    else:
        edits = code.insert_before(_first_backward(code, backward), *lines)
    return [Candidate(description, edits)]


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


def move_zero_grad(context: RepairContext) -> list[Candidate]:
    code, wipe = context.code, shaped(context.statement, ast.Expr)
    step = code.statement(context.one("step"))
    need(code.scope(step) is code.scope(wipe))
    twins = _statements(code, wipe, spelled(shaped(wipe.value, ast.Call).func))
    if any(s is not wipe and code.block(s) is code.block(step) for s in twins):
        return [Candidate("do not clear gradients here", code.delete(wipe))]
    own, stepping = code.side_by_side(wipe, step)
    if stepping is not step:
        edits = code.move_after(wipe, step)
    else:
        first = _first_backward(code, step)
        need(first.lineno <= own.lineno)
        edits = code.move_before(wipe, first)
    return [Candidate("clear gradients only when they have been applied", edits)]


def add_step(context: RepairContext) -> list[Candidate]:
    code, backward = context.code, context.statement
    wipes = [spelled(receiver(w)) for w in context.all("wipe") if called(w) == "zero_grad"]
    name = spelled(assignment(code.statement(context.one("optimizer")))[0])
    known = variables(code.scope(backward))
    name = name if name in known or not wipes else wipes[0]
    if not (edits := _call_it(code, backward, f"{name}.step")):
        following = list(takewhile(lambda s: isinstance(s, ast.Expr), code.after(backward)))
        clips = [s for s in following if calls(s, "clip_grad_norm_", "clip_grad_value_")]
        if twin := _mistaken(code, following[: len(clips) + 1], "step"):
            edits = code.replace(twin, name)
        else:
            edits = code.insert_after([backward, *clips][-1], f"{name}.step()")
    return [Candidate(f"call `{name}.step()`", edits)]


def clear_with_none(context: RepairContext) -> list[Candidate]:
    """`w.grad.zero_()` before the first backward."""
    call = shaped(context.statement, ast.Expr).value
    need(called(call) == "zero_")
    gradient = spelled(unsubscripted(receiver(call))).removesuffix(".data")
    need(gradient.endswith(".grad"))
    edits = context.code.replace(context.statement, f"{gradient} = None")
    return [Candidate("clear it in the way that works before the first backward", edits)]
