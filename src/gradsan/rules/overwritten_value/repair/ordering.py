"""An update comes between a forward and its backward."""

import ast

from gradsan.repair.code import (
    bound,
    called,
    calls,
    need,
    reads,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes.clearing import optimizer_of
from gradsan.repair.recipes.in_place import as_constant
from gradsan.semantics import operations as ops
from gradsan.source.syntax import Function


def _stage(context: RepairContext) -> tuple[ast.stmt, ast.stmt]:
    """The update and the backward that it spoils, as statements of one block."""
    code, needed = context.code, context.one("needed")
    for update in (context.cause, *context.callers):
        if update is context.cause and code.scope(update) is code.scope(needed):
            own, other = code.side_by_side(update, needed)
            if own.lineno < other.lineno:
                return own, other
        elif isinstance(helper := code.scope(needed), Function):
            own = code.statement(update)
            if later := [s for s in code.after(own) if calls(s, helper.name)]:
                return own, later[0]
    return need(None)


def _feeding(code: Editor, backward: ast.stmt) -> list[ast.stmt]:
    """The assignments of its block that the loss is computed by, in order."""
    wanted, found = variables(backward), []
    for statement in code.before(backward):
        if bound(statement) & wanted:
            found.append(statement)
            wanted |= variables(statement)
    return found[::-1]


def _spoilt(context: RepairContext, update: ast.stmt, backward: ast.stmt) -> list[ast.stmt]:
    """Those of them from the forward that saved the old weights up to the update."""
    code, saver = context.code, context.one("saved")
    feeding = [s for s in _feeding(code, backward) if s.lineno < update.lineno]
    helper = getattr(code.scope(saver), "name", "")
    found = [s for s in feeding if code.holds(s, saver)] or [s for s in feeding if calls(s, helper)]
    model = spelled(saver.func) if isinstance(saver, ast.Call) else ""
    names: set[str] = set()
    spoilt = []
    for statement in feeding:
        if statement in need(found) or variables(statement) & (names | {model}):
            spoilt.append(statement)
            names |= bound(statement)
    return spoilt


def _is_shared(context: RepairContext, backward: ast.stmt) -> bool:
    """Whether the later loss is meant to train the updated weights too."""
    steps = [call for s in context.code.after(backward) for call in calls(s, "step")]
    again = called(context.cause) == "step" and any(
        optimizer_of(step) == optimizer_of(context.cause) for step in steps
    )
    return again or bool(context.finding.figures.get("shared_leaves"))


def step_after_backward(context: RepairContext) -> list[Candidate]:
    """The step stands before the only backward."""
    code, (update, backward) = context.code, _stage(context)
    need(update is context.statement and not any(calls(s, "backward") for s in code.before(update)))
    need(not any(calls(s, "step") for s in code.between(update, backward)))
    return [Candidate("step after the backward", code.move_after(update, backward))]


def detach_updated_part(context: RepairContext) -> list[Candidate]:
    """The later loss reaches nothing through the old weights that it is meant to train."""
    code, (update, backward) = context.code, _stage(context)
    need(context.finding.figures.get("leaves_behind") == 0 and not _is_shared(context, backward))
    first = need([s for s in code.before(update) if calls(s, "backward")])[0]
    theirs, spoilt = _feeding(code, first), _spoilt(context, update, backward)
    names = {name for statement in spoilt if statement in theirs for name in bound(statement)}
    own = [s for s in (*_feeding(code, backward), backward) if s not in theirs]
    uses = [use for statement in own for use in reads(statement, *names) if _is_used(code, use)]
    edits = [edit for use in need(uses) for edit in code.suffix(use, ".detach()")]
    edits += context.without_retain(calls(first, "backward")[0], passes=2)
    description = f"give the later loss `{spelled(uses[0])}` without its history"
    return as_constant(description, spelled(uses[0]), edits)


def _is_used(code: Editor, node: ast.expr) -> bool:
    """For its values, and not only for its shape."""
    outer = code.parent(node)
    about = ops.MEASURES | ops.DETACHES | ops.ESCAPES
    return called(outer) not in ops.LIKES and getattr(outer, "attr", "") not in about


def forward_after_step(context: RepairContext) -> list[Candidate]:
    """Move the forward behind the update; repeat those parts that the first loss needs too."""
    code, (update, backward) = context.code, _stage(context)
    spoilt = need(_spoilt(context, update, backward))
    need(all(isinstance(s, ast.Assign) and not bound(s) & variables(s) for s in spoilt))
    rest = [s for s in (*code.before(update), update) if s not in spoilt]
    kept: list[ast.stmt] = []
    for statement in reversed(spoilt):
        if any(s.lineno > statement.lineno and reads(s, *bound(statement)) for s in rest + kept):
            kept.append(statement)
    edits = [edit for statement in spoilt if statement not in kept for edit in code.cut(statement)]
    wanted = {name for s in (*_feeding(code, backward), backward) for name in variables(s)}
    again = [_repeated(code, s, wanted) if s in kept else code.lines([s]) for s in spoilt]
    edits += code.insert_after(update, *(line for lines in again for line in lines))
    verb = "repeat" if kept else "run"
    rivals = [Candidate(f"{verb} the later loss's forward after the update", edits)]
    if update is context.statement and _is_shared(context, backward):
        rivals.append(_one_update(context, update, backward))
    return rivals


def _repeated(code: Editor, statement: ast.stmt, wanted: set[str]) -> list[str]:
    """Of `a, b = f(x), f(y)`, only the parts that are wanted."""
    match statement:
        case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if len(names) == len(values):
            pairs = zip(map(code.text, names), map(code.text, values), strict=True)
            return [f"{name} = {value}" for name, value in pairs if name in wanted]
    return code.lines([statement])


def _one_update(context: RepairContext, update: ast.stmt, backward: ast.stmt) -> Candidate:
    code, name = context.code, optimizer_of(context.cause)
    later = [call for s in code.after(backward) for call in calls(s, "step")]
    again = any(optimizer_of(step) == name for step in later)
    edits = code.delete(update) if again else code.move_after(update, backward)
    first = [s for s in code.before(update) if calls(s, "backward")]
    for wipe in (s for s in code.between(update, backward) if calls(s, "zero_grad")):
        edits += code.delete(wipe) if again or not first else code.move_before(wipe, first[-1])
    return Candidate("update the weights only after both backward passes", edits)
