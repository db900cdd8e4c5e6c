"""Two backward passes of one step share a graph."""

import ast
import re
from itertools import takewhile

from gradsan.repair.code import (
    bound,
    called,
    calls,
    keyword,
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
from gradsan.repair.recipes.in_place import as_constant
from gradsan.repair.recipes.reordering import after_update, feeding, is_used, spoilt_by
from gradsan.repair.recipes.storing import detach, tensor_parts


def detach_shared_input(context: RepairContext) -> list[Candidate]:
    """What one of two losses takes from the other's model."""
    nodes = (node for node in ast.walk(context.cause) if isinstance(node, ast.expr))
    parts = [node for node in nodes if spelled(node) == context.name]
    if not parts:
        arguments = [p for x in getattr(context.cause, "args", ()) for p in tensor_parts(x)]
        parts = need(arguments if len(arguments) == 1 else None)
    parts += _other_uses(context, spelled(parts[0]))
    edits = [edit for part in parts for edit in detach(context, part)]
    return as_constant(f"give this loss `{context.name}` without its history", context.name, edits)


def detach_start(context: RepairContext) -> list[Candidate]:
    """A rollout needs the history of its own turns, and only starts from the shared value."""
    code, name = context.code, context.name
    loop = need(code.loops(context.cause))[0]
    edits = code.insert_before(loop, f"{name} = {name}.detach()")
    return as_constant(f"start the loop from `{name}` without its history", name, edits)


def _other_uses(context: RepairContext, name: str) -> list[ast.expr]:
    """By the same loss, as with several critics, or a critic and its penalty."""
    code, own = context.code, context.statement
    passes = [s for s in code.block(own) if calls(s, "backward") and not hasattr(s, "body")]
    losses = [[*feeding(code, each), each] for each in passes]
    mine = next((loss for loss in losses if own in loss), [])
    alone = [s for s in mine if sum(s in loss for loss in losses) == 1 and name not in bound(s)]
    uses = (use for statement in alone for use in reads(statement, name) if is_used(code, use))
    since = {code.last_assignment(use) for use in reads(context.cause, name)}
    return [
        x for x in uses if not code.holds(context.cause, x) and code.last_assignment(x) in since
    ]


def redo_forward(context: RepairContext, detaches: bool) -> list[Candidate]:
    """The later loss needs a forward whose weights were updated, as a generator's needs its
    critic's. The first pass must then leave alone the graph of what that forward is given."""
    code, made = context.code, shaped(context.one("made"), ast.Call)
    first, backward = code.side_by_side(context.one("freed"), context.one("needed"))
    need(first.lineno < backward.lineno)
    update = need([s for s in code.between(first, backward) if calls(s, "step")])[-1]
    spoilt = need(spoilt_by(code, made, update, backward))
    edits, kept = after_update(code, spoilt, update, backward)
    need(code.statement(made) in kept)
    given = (x for s in kept for x in reads(s, *variables(s)) if _is_argument(code, x))
    sources = {x: code.last_assignment(x) for x in given}
    inputs = {
        x: s for x, s in sources.items() if s and s not in spoilt and _has_history(context, x)
    }
    description = "repeat the later loss's forward after the update"
    if not detaches:
        return [Candidate(description, edits, needs_trial=bool(inputs))]
    edits += [edit for node in need(inputs) for edit in code.suffix(node, ".detach()")]
    name = spelled(next(iter(inputs)))
    description += f", and give the first loss `{name}` without its history"
    is_trained = any(context.scene.is_outdated(code.locate(s)) for s in inputs.values())
    return [Candidate(description, edits, cuts=name, needs_trial=is_trained)]


def _is_argument(code: Editor, node: ast.expr) -> bool:
    return node in getattr(code.parent(node), "args", ())


def _has_history(context: RepairContext, node: ast.expr) -> bool:
    value = context.values.of(node)
    return value is None or value.requires_grad


def drop_first_backward(context: RepairContext) -> list[Candidate]:
    """The second goes through all of the first one's loss again."""
    code, first = context.code, context.one("first", "freed")
    statement = shaped(code.statement(first), ast.Expr)
    need(statement.value is first and called(first) == "backward" and first is not context.cause)
    later = [s for s in simple_statements(code.scope(first)) if s.lineno > statement.lineno]
    until = takewhile(lambda s: s is not context.statement, later)
    need(not any(re.search(r"\.grad\b|_grad_|step", spelled(s)) for s in until))
    return [Candidate("call backward only once for this loss", code.delete(statement))]


def one_backward(context: RepairContext) -> list[Candidate]:
    code, first, second = context.code, context.cause, context.one("needed")
    for call in (first, second):
        need(called(call) == "backward" and not code.arguments(shaped(call, ast.Call)))
    own, other = code.side_by_side(first, second)
    need(own is context.statement and other is code.statement(second) and own.lineno < other.lineno)
    loss = receiver(first)
    for statement in code.between(own, other):
        need(isinstance(statement, ast.Assign) and "grad" not in spelled(statement))
        need(not bound(statement) & variables(loss))
    total = f"({code.operand(loss)} + {code.operand(receiver(second))})"
    edits = code.delete(own) + code.replace(second, f"{total}.backward()")
    return [Candidate("add the two losses, and call backward once", edits)]


def keep_graph_within_step(context: RepairContext) -> list[Candidate]:
    """Only for two passes through one forward, with no update between: nothing is stale there."""
    call = shaped(context.cause, ast.Call)
    need(called(call) in ("backward", "grad"))
    if keyword(call, "create_graph"):  # That retains it, unless it is told not to.
        edits = context.code.drop_argument(call, need(keyword(call, "retain_graph")))
    else:
        edits = context.code.set_keyword(call, "retain_graph", "True")
    return [Candidate("keep the graph for the second pass of the same step", edits)]
