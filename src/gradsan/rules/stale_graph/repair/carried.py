"""History that one step hands to the next: statistics, reused buffers, totals and lists."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gradsan.repair.code import (
    assignment,
    bound,
    called,
    is_variable,
    need,
    reads,
    receiver,
    shaped,
    simple_statements,
    spelled,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes.carried import backward_of, detach_after_backward, detach_where_updated
from gradsan.repair.recipes.storing import detached_if_tensor, detached_store
from gradsan.source.syntax import unsubscripted


def state_or_statistic(context: RepairContext) -> list[Candidate]:
    """Plain arithmetic may be a running average, which should have no gradient even in its step."""
    value = shaped(getattr(context.statement, "value", None), ast.BinOp)
    need(isinstance(context.statement, ast.Assign) and reads(value, context.name))
    between = (partial(recipe, form=0) for recipe in (detach_after_backward, detach_where_updated))
    edits = context.code.suffix(value, ".detach()") + context.without_retain(backward_of(context))
    description = f"keep `{context.name}` without any history, so that no gradient goes through it"
    statistic = Candidate(description, edits, truncates=True, cuts=context.name)
    return [*context.rivals(*between)[:1], statistic]


def _repeats_within_step(context: RepairContext, backward: ast.AST) -> bool:
    """Whether the function of the cause is called in a loop between two backward passes."""
    for caller in context.callers:
        for node in context.code.above(caller):
            if context.code.holds(node, backward) or node is context.code.scope(caller):
                break
            if isinstance(node, ast.For | ast.While | ast.ListComp | ast.GeneratorExp):
                return context.code.scope(caller) is context.code.scope(backward)
        if context.code.scope(caller) is context.code.scope(backward):
            break
    return False


def detach_buffer(context: RepairContext) -> list[Candidate]:
    code, backward, name = context.code, backward_of(context), context.name
    if _repeats_within_step(context, backward):
        name = context.seen_from(backward, name)
        edits = code.insert_after(context.end_of_update(backward), f"{name}.detach_()")
    else:
        write = need([s for s in code.around(context.cause) if not code.holds(s, backward)])[-1]
        first = next(s for s in code.block(write) if s is write or _writes_into(s, name))
        edits = code.insert_before(first, f"{name}.detach_()")
    description = f"drop the old history of `{name}` before it is filled again"
    edits += context.without_retain(backward)
    return [Candidate(description, edits, truncates=True, cuts=name)]


def _writes_into(statement: ast.stmt, name: str) -> bool:
    targets = (n for n in ast.walk(statement) if isinstance(n, ast.Subscript))
    return any(isinstance(n.ctx, ast.Store) and spelled(unsubscripted(n)) == name for n in targets)


def summand(statement: ast.stmt) -> ast.expr:
    """What `total += x` or `total = total + x` adds."""
    if isinstance(statement, ast.AugAssign):
        need(isinstance(statement.op, ast.Add))
        return statement.value
    target, value = assignment(statement)
    total = shaped(value, ast.BinOp)
    need(isinstance(total.op, ast.Add) and spelled(total.left) == spelled(target))
    return total.right


def restart_total(context: RepairContext) -> list[Candidate]:
    code, backward, name = context.code, backward_of(context), context.name
    part = summand(context.statement)
    own, other = code.side_by_side(context.cause, backward)
    uses = reads(code.statement(backward), name)
    adds = [s for s in code.block(own) if name in bound(s)]
    if own is context.statement and other is code.statement(backward) and adds == [own]:
        need(uses and is_variable(part))
        edits = [edit for use in uses for edit in code.replace(use, code.text(part))]
        edits += code.suffix(part, ".detach()") + context.without_retain(backward)
        description = f"call backward on this step's loss, not on the total `{name}`"
        return [Candidate(description, edits, cuts=name)]
    starts = [s for s in _starts(context, name) if isinstance(assignment(s)[1], ast.Constant)]
    line = code.text(need(starts)[-1])
    if other is code.statement(backward):
        edits = code.insert_before(adds[0], line)
    else:
        edits = code.insert_after(context.end_of_update(backward), line)
    return [
        Candidate(f"start `{name}` again in each step", edits + context.without_retain(backward))
    ]


def _starts(context: RepairContext, name: str) -> Iterator[ast.stmt]:
    for statement in simple_statements(context.code.scope(context.cause)):
        earlier = statement.lineno < context.statement.lineno and isinstance(statement, ast.Assign)
        if earlier and bound(statement) == {name}:
            yield statement


def empty_or_detach(context: RepairContext) -> list[Candidate]:
    """A list of one step's values is to be emptied, and a memory of old ones to be detached."""
    detached = context.rivals(detached_store, detached_if_tensor)[:1]
    # If the loss has no other way to the model, detaching ends all learning.
    return context.rivals(_empty_lists) + [replace(each, needs_trial=True) for each in detached]


def _empty_lists(context: RepairContext) -> list[Candidate]:
    code, backward = context.code, backward_of(context)
    # Lists that are filled side by side, such as actions and rewards, must stay in step.
    filled = (s.value for s in code.block(context.cause) if isinstance(s, ast.Expr))
    lists = [spelled(receiver(call)) for call in filled if called(call) == "append"]
    names = [context.seen_from(backward, name) for name in dict.fromkeys(need(lists))]
    later = [s for s in simple_statements(code.scope(backward)) if reads(s, *names)]
    last = code.block(backward)[-1]
    need(all(s.lineno <= (last.end_lineno or 0) for s in later))
    edits = code.insert_after(last, *(f"{name}.clear()" for name in names))
    return [
        Candidate(f"empty `{names[0]}` after each step", edits + context.without_retain(backward))
    ]
