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
from gradsan.repair.recipes.clearing import optimizer_of
from gradsan.repair.recipes.in_place import as_constant
from gradsan.repair.recipes.reordering import after_update, feeding, is_used, spoilt_by
from gradsan.source.syntax import Function


def _stage(context: RepairContext) -> tuple[ast.stmt, ast.stmt]:
    """The update and the backward that it spoils, as statements of one block."""
    code, needed = context.code, context.one("needed")
    for update in (context.cause, *context.callers):
        if code.scope(update) is code.scope(needed):
            own, other = code.side_by_side(update, needed)
            if own.lineno < other.lineno:
                return own, other
        elif isinstance(helper := code.scope(needed), Function):
            own = code.statement(update)
            if later := [s for s in code.after(own) if calls(s, helper.name)]:
                return own, later[0]
    return need(None)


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


def write_outside_the_pass(context: RepairContext) -> list[Candidate]:
    """A projection or an averaging of weights stands between the forward and its backward."""
    code, (write, backward) = context.code, _stage(context)
    need(any(code.is_unrecorded(node) for node in (context.cause, *context.callers)))
    forward = need(feeding(code, backward))[0]
    need(
        spoilt_by(code, context.one("saved"), write, backward)
        and not calls(write, "backward", "step")
    )
    need(not any(calls(s, "backward") for s in code.before(write)))
    ahead = [s for s in (forward, *code.between(forward, write)) if bound(s) & variables(write)]
    behind = code.move_after(write, context.end_of_update(backward))
    later = Candidate("make this write after the update", behind)
    if ahead:  # It writes what this step has computed.
        return [later]
    return [
        Candidate("make this write before the forward", code.move_before(write, forward)),
        later,
    ]


def detach_updated_part(context: RepairContext) -> list[Candidate]:
    """The later loss reaches nothing through the old weights that it is meant to train."""
    code, (update, backward) = context.code, _stage(context)
    need(context.finding.figures.get("leaves_behind") == 0 and not _is_shared(context, backward))
    first = need([s for s in code.before(update) if calls(s, "backward")])[0]
    theirs, spoilt = feeding(code, first), spoilt_by(code, context.one("saved"), update, backward)
    names = {name for statement in spoilt if statement in theirs for name in bound(statement)}
    own = [s for s in (*feeding(code, backward), backward) if s not in theirs]
    uses = [use for statement in own for use in reads(statement, *names) if is_used(code, use)]
    edits = [edit for use in need(uses) for edit in code.suffix(use, ".detach()")]
    edits += context.without_retain(calls(first, "backward")[0], passes=2)
    description = f"give the later loss `{spelled(uses[0])}` without its history"
    return as_constant(description, spelled(uses[0]), edits)


def forward_after_step(context: RepairContext) -> list[Candidate]:
    """Move the forward behind the update; repeat those parts that the first loss needs too."""
    code, (update, backward) = context.code, _stage(context)
    spoilt = need(spoilt_by(code, context.one("saved"), update, backward))
    edits, kept = after_update(code, spoilt, update, backward)
    verb = "repeat" if kept else "run"
    rivals = [Candidate(f"{verb} the later loss's forward after the update", edits)]
    if update is context.statement and _is_shared(context, backward):
        rivals.append(_one_update(context, update, backward))
    return rivals


def _one_update(context: RepairContext, update: ast.stmt, backward: ast.stmt) -> Candidate:
    code, name = context.code, optimizer_of(context.cause)
    later = [call for s in code.after(backward) for call in calls(s, "step")]
    again = any(optimizer_of(step) == name for step in later)
    edits = code.delete(update) if again else code.move_after(update, backward)
    first = [s for s in code.before(update) if calls(s, "backward")]
    for wipe in (s for s in code.between(update, backward) if calls(s, "zero_grad")):
        edits += code.delete(wipe) if again or not first else code.move_before(wipe, first[-1])
    return Candidate("update the weights only after both backward passes", edits)
