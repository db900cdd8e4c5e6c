"""History that one step hands to the next: statistics, reused buffers, totals and lists."""

import ast
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gradsan.repair.code import (
    assignment,
    assignments_to,
    bound,
    called,
    calls,
    is_variable,
    keyword,
    need,
    reads,
    receiver,
    shaped,
    simple_statements,
    spelled,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes.carried import (
    backward_of,
    detach_after_backward,
    detach_where_updated,
    repeats_within_step,
    way_down,
)
from gradsan.repair.recipes.reordering import is_used
from gradsan.repair.recipes.storing import detached_store
from gradsan.source.syntax import unsubscripted


def _statistic(context: RepairContext) -> Candidate:
    target, value = assignment(context.statement)
    name = context.code.text(target)
    need(isinstance(value, ast.BinOp) and spelled(target) in map(spelled, ast.walk(value)))
    edits = context.code.suffix(value, ".detach()") + context.without_retain(backward_of(context))
    description = f"keep `{name}` without any history, so that no gradient goes through it"
    return Candidate(description, edits, truncates=True, cuts=name)


def running_average(context: RepairContext) -> list[Candidate]:
    """It should have no gradient even in its own step, unless the loss has no other way."""
    need(not repeats_within_step(context, backward_of(context)))
    need(
        all(context.code.holds(x, backward_of(context)) for x in context.code.loops(context.cause))
    )
    target, value = assignment(context.statement)
    match value:
        case ast.BinOp(ast.BinOp(a, ast.Mult(), b), ast.Add(), ast.BinOp(c, ast.Mult(), d)):
            need(sum(spelled(part) == spelled(target) for part in ast.walk(value)) == 1)
            need(any(_add_up_to_one(one, other) for one in (a, b) for other in (c, d)))
            return [_statistic(context)]
    return []


def _add_up_to_one(one: ast.expr, other: ast.expr) -> bool:
    match one, other:
        case ast.Constant(float(first)), ast.Constant(float(second)):
            return math.isclose(first + second, 1)
        case (ast.BinOp(ast.Constant(1), ast.Sub(), rate), rest) | (
            rest,
            ast.BinOp(ast.Constant(1), ast.Sub(), rate),
        ):
            return spelled(rate) == spelled(rest)
    return False


def state_or_statistic(context: RepairContext) -> list[Candidate]:
    """Other arithmetic may be a statistic too, but truncating takes less away."""
    statistic = replace(_statistic(context), needs_trial=True)
    between = (partial(recipe, form=0) for recipe in (detach_after_backward, detach_where_updated))
    return [*context.rivals(*between)[:1], statistic]


def detach_buffer(context: RepairContext) -> list[Candidate]:
    code, backward, name = context.code, backward_of(context), context.name
    # A loss that does not go through its own step's write takes the history of the last one.
    top = way_down(context, backward)[-1]
    is_last = (
        code.scope(top) is code.scope(backward) and top.lineno > code.statement(backward).lineno
    )
    is_read_first = is_last or context.scene.runs(code.locate(context.statement)) == 0
    if repeats_within_step(context, backward):
        name, is_read_first = context.seen_from(backward, name), False
        edits = code.insert_after(context.end_of_update(backward), f"{name}.detach_()")
    else:
        write = need([s for s in code.around(context.cause) if not code.holds(s, backward)])[-1]
        first = next(s for s in code.block(write) if s is write or _writes_into(s, name))
        edits = code.insert_before(first, f"{name}.detach_()")
    description = f"drop the old history of `{name}` before it is filled again"
    edits += context.without_retain(backward)
    return [Candidate(description, edits, truncates=True, cuts=name, needs_trial=is_read_first)]


def store_for_later_steps(context: RepairContext) -> list[Candidate]:
    """Their losses take the values, and no longer train what computed them."""
    description = f"store the values in `{context.name}` without their history"
    found = context.rivals(detached_store)
    return [replace(x, description=description, truncates=True, cuts=context.name) for x in found]


def store_in_memory(context: RepairContext) -> list[Candidate]:
    """Not for a buffer that its own step reads once it is filled: that trains through it."""
    code, write, backward = context.code, context.statement, backward_of(context)
    is_near = code.scope(backward) is code.scope(write)
    end = code.statement(backward).lineno if is_near else math.inf
    uses = (x for x in reads(code.scope(write), context.name) if is_used(code, x))
    later = [x for x in uses if (write.end_lineno or 0) < x.lineno <= end]
    need(all(_writes_into(code.statement(x), context.name) for x in later))
    return store_for_later_steps(context)


def detach_when_set(context: RepairContext) -> list[Candidate]:
    """`register_buffer(name, value)` or `setattr`, wherever the function sets that name."""
    code, call = context.code, shaped(shaped(context.statement, ast.Expr).value, ast.Call)
    need(called(call) in ("register_buffer", "setattr"))
    need(not repeats_within_step(context, backward_of(context)))
    position = 1 + (called(call) == "setattr")
    key = list(map(spelled, call.args[:position]))
    same = (x for x in calls(code.scope(call), called(call)) if x.args[position:])
    values = [x.args[position] for x in same if list(map(spelled, x.args[:position])) == key]
    edits = [edit for value in need(values) for edit in code.suffix(value, ".detach()")]
    name = code.text(values[-1])
    description = f"store `{name}` without its history, so that no gradient goes through it"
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
    starts = [s for s in _starts(context, name) if _is_fixed(assignment(s)[1])]
    line = code.text(need(starts)[-1])
    if other is code.statement(backward):
        edits = code.insert_before(adds[0], line)
    else:
        end = context.end_of_update(backward)
        edits = code.insert_after([end, *(s for s in code.after(end) if reads(s, name))][-1], line)
    return [
        Candidate(f"start `{name}` again in each step", edits + context.without_retain(backward))
    ]


def _is_fixed(value: ast.expr) -> bool:
    match value:
        case ast.Call(args=[ast.Constant() | ast.Tuple([])]):
            return called(value) in ("zeros", "tensor")
    return isinstance(value, ast.Constant)


def _starts(context: RepairContext, name: str) -> Iterator[ast.stmt]:
    for statement in simple_statements(context.code.scope(context.cause)):
        earlier = statement.lineno < context.statement.lineno and isinstance(statement, ast.Assign)
        if earlier and bound(statement) == {name}:
            yield statement


def new_default_list(context: RepairContext) -> list[Candidate]:
    """The list is a default argument, which Python makes only once."""
    code, name = context.code, context.name
    function = shaped(code.scope(context.cause), ast.FunctionDef)
    pairs = zip(reversed(function.args.args), reversed(function.args.defaults), strict=False)
    default = need([value for argument, value in pairs if argument.arg == name])[0]
    need(not shaped(default, ast.List).elts)
    first = function.body[ast.get_docstring(function) is not None]
    edits = code.insert_before(first, f"{name} = [] if {name} is None else {name}")
    return [Candidate(f"make `{name}` anew in each call", code.replace(default, "None") + edits)]


def empty_or_detach(context: RepairContext) -> list[Candidate]:
    """A list of one step's values is to be emptied, and a memory of old ones to be detached."""
    return context.rivals(_empty_lists, store_for_later_steps)


def _is_trimmed(tree: ast.AST, name: str) -> bool:
    """A list from which the oldest items are dropped is a memory."""
    pops = (call for call in calls(tree, "pop", "popleft") if reads(call.func, name))
    makers = [s.value for s in assignments_to(ast.walk(tree), name)]
    return any(pops) or any(keyword(x, "maxlen") or type(x) is ast.Subscript for x in makers)


def _empty_lists(context: RepairContext) -> list[Candidate]:
    code, backward = context.code, backward_of(context)
    # Lists that are filled side by side, such as actions and rewards, must stay in step.
    filled = (s.value for s in code.block(context.cause) if isinstance(s, ast.Expr))
    lists = [spelled(receiver(call)) for call in filled if called(call) == "append"]
    names = [context.seen_from(backward, name) for name in dict.fromkeys(need(lists))]
    need(not any(_is_trimmed(code.source(context.cause).tree, name) for name in lists[:1]))
    later = [s for s in simple_statements(code.scope(backward)) if reads(s, *names)]
    last = code.block(backward)[-1]
    need(all(s.lineno <= (last.end_lineno or 0) for s in later))
    lines = [f"{name}.clear()" for name in names]
    if isinstance(last, ast.Return):
        need(not reads(last, *names))
        edits = code.insert_before(last, *lines)
    else:
        edits = code.insert_after(last, *lines)
    return [
        Candidate(f"empty `{names[0]}` after each step", edits + context.without_retain(backward))
    ]
