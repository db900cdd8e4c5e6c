"""History that one step hands to the next: recurrent state, reused buffers, totals and lists."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    assignment,
    bound,
    called,
    calls,
    is_variable,
    need,
    reads,
    receiver,
    shaped,
    simple_statements,
    spelled,
    variables,
)
from gradsan.repair.recipes.clue import Candidate, Clue
from gradsan.repair.recipes.storing import detached_if_tensor, detached_store
from gradsan.source.syntax import unsubscripted

_ONE = "{0} = {0}.detach()"
_TUPLE = "{0} = tuple(part.detach() for part in {0})"
_LIST = "{0} = [part.detach() for part in {0}]"


def _state(clue: Clue) -> list[str]:
    """The variables that the causes compute from their own old values."""
    match clue.statement:
        case ast.Assign([ast.Subscript(slice=ast.Constant(str())) as entry]):
            return [clue.code.text(entry)]
    names: set[str] = set()
    for statement in map(clue.code.statement, [clue.cause, *clue.all("store")]):
        names |= bound(statement) & variables(statement)
        if isinstance(statement, ast.AugAssign):
            names |= bound(statement)
    return sorted(names or need({clue.name} & bound(clue.statement)))


def _backward(clue: Clue) -> ast.AST:
    return clue.one("needed", "retain")


def _forms(clue: Clue, names: list[str]) -> list[str]:
    """The source does not say whether the state is one tensor, so the likeliest form is first."""
    if any(isinstance(n, ast.Subscript) for n in getattr(clue.statement, "targets", ())):
        return [_ONE, _LIST]
    pair = len(names) == 1 and calls(clue.code.source(clue.cause).tree, "LSTM", "LSTMCell")
    return [_TUPLE, _ONE, _LIST] if pair else [_ONE, _TUPLE, _LIST]


def _truncating(names: list[str], edits: list[Edit]) -> list[Candidate]:
    listed = " and ".join(f"`{name}`" for name in names)
    return [Candidate(f"detach {listed} between steps", edits, truncates=True)]


def detach_after_backward(clue: Clue, form: int) -> list[Candidate]:
    """Right however often the state is updated within a step."""
    backward, names = _backward(clue), _state(clue)
    spelling = need(_forms(clue, names)[form:])[0]
    outer = [clue.seen_from(backward, name) for name in names]
    end = clue.end_of_update(backward)
    if clue.code.scope(backward) is clue.code.scope(clue.cause):
        own, other = clue.code.side_by_side(clue.cause, end)
        end = own if own.lineno > other.lineno else end
    edits = clue.code.insert_after(end, *map(spelling.format, outer))
    return _truncating(outer, edits + clue.without_retain(backward))


def detach_where_updated(clue: Clue, form: int) -> list[Candidate]:
    """For a backward that is out of reach of the state's name."""
    code, backward, names = clue.code, _backward(clue), _state(clue)
    need(code.scope(backward) is not code.scope(clue.cause))
    lines = [need(_forms(clue, names)[form:])[0].format(name) for name in names]
    last = code.statement([clue.cause, *clue.all("store")][-1])
    if all(name.startswith("self.") for name in names):
        last = code.around(last)[-1]
        if any(reads(later, *names) for later in code.after(last)):
            first = next(s for s in code.block(last) if reads(s, *names))
            guarded = [f"if {names[0]} is not None:", *(code.unit(first) + x for x in lines)]
            edits = code.insert_before(first, *guarded)
            return _truncating(names, edits + clue.without_retain(backward))
    return _truncating(names, code.insert_after(last, *lines) + clue.without_retain(backward))


def state_or_statistic(clue: Clue) -> list[Candidate]:
    """Plain arithmetic may be a running average, which should have no gradient even in its step."""
    value = shaped(getattr(clue.statement, "value", None), ast.BinOp)
    need(isinstance(clue.statement, ast.Assign) and reads(value, clue.name))
    between = (partial(recipe, form=0) for recipe in (detach_after_backward, detach_where_updated))
    edits = clue.code.suffix(value, ".detach()") + clue.without_retain(_backward(clue))
    statistic = Candidate(f"keep `{clue.name}` without any history", edits, truncates=True)
    return [*clue.rivals(*between)[:1], statistic]


def _repeats_within_step(clue: Clue, backward: ast.AST) -> bool:
    """Whether the function of the cause is called in a loop between two backward passes."""
    for caller in clue.callers:
        for node in clue.code.above(caller):
            if clue.code.holds(node, backward) or node is clue.code.scope(caller):
                break
            if isinstance(node, ast.For | ast.While | ast.ListComp | ast.GeneratorExp):
                return clue.code.scope(caller) is clue.code.scope(backward)
        if clue.code.scope(caller) is clue.code.scope(backward):
            break
    return False


def detach_buffer(clue: Clue) -> list[Candidate]:
    code, backward, name = clue.code, _backward(clue), clue.name
    if _repeats_within_step(clue, backward):
        name = clue.seen_from(backward, name)
        edits = code.insert_after(clue.end_of_update(backward), f"{name}.detach_()")
    else:
        write = need([s for s in code.around(clue.cause) if not code.holds(s, backward)])[-1]
        first = next(s for s in code.block(write) if s is write or _writes_into(s, name))
        edits = code.insert_before(first, f"{name}.detach_()")
    description = f"drop the old history of `{name}` before it is filled again"
    return [Candidate(description, edits + clue.without_retain(backward), truncates=True)]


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


def restart_total(clue: Clue) -> list[Candidate]:
    code, backward, name = clue.code, _backward(clue), clue.name
    part = summand(clue.statement)
    own, other = code.side_by_side(clue.cause, backward)
    uses = reads(code.statement(backward), name)
    adds = [s for s in code.block(own) if name in bound(s)]
    if own is clue.statement and other is code.statement(backward) and adds == [own]:
        need(uses and is_variable(part))
        edits = [edit for use in uses for edit in code.replace(use, code.text(part))]
        edits += code.suffix(part, ".detach()") + clue.without_retain(backward)
        return [Candidate(f"call backward on this step's loss, not on the total `{name}`", edits)]
    starts = [s for s in _starts(clue, name) if isinstance(assignment(s)[1], ast.Constant)]
    line = code.text(need(starts)[-1])
    if other is code.statement(backward):
        edits = code.insert_before(adds[0], line)
    else:
        edits = code.insert_after(clue.end_of_update(backward), line)
    return [Candidate(f"start `{name}` again in each step", edits + clue.without_retain(backward))]


def _starts(clue: Clue, name: str) -> Iterator[ast.stmt]:
    for statement in simple_statements(clue.code.scope(clue.cause)):
        earlier = statement.lineno < clue.statement.lineno and isinstance(statement, ast.Assign)
        if earlier and bound(statement) == {name}:
            yield statement


def empty_or_detach(clue: Clue) -> list[Candidate]:
    """A list of one step's values is to be emptied, and a memory of old ones to be detached."""
    detached = clue.rivals(detached_store, detached_if_tensor)[:1]
    # If the loss has no other way to the model, detaching ends all learning.
    return clue.rivals(_empty_lists) + [replace(each, needs_trial=True) for each in detached]


def _empty_lists(clue: Clue) -> list[Candidate]:
    code, backward = clue.code, _backward(clue)
    # Lists that are filled side by side, such as actions and rewards, must stay in step.
    filled = (s.value for s in code.block(clue.cause) if isinstance(s, ast.Expr))
    lists = [spelled(receiver(call)) for call in filled if called(call) == "append"]
    names = [clue.seen_from(backward, name) for name in dict.fromkeys(need(lists))]
    later = [s for s in simple_statements(code.scope(backward)) if reads(s, *names)]
    last = code.block(backward)[-1]
    need(all(s.lineno <= (last.end_lineno or 0) for s in later))
    edits = code.insert_after(last, *(f"{name}.clear()" for name in names))
    return [Candidate(f"empty `{names[0]}` after each step", edits + clue.without_retain(backward))]
