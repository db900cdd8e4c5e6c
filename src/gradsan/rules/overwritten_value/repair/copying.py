"""Giving the saved value, or the write, memory of its own."""

import ast

from gradsan.repair.code import (
    bound,
    called,
    calls,
    need,
    reads,
    shaped,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes.in_place import same_forward, written_to
from gradsan.semantics import operations as ops


def clone_for_saver(context: RepairContext) -> list[Candidate]:
    """State that outlives the call must still be written to, so the reader gets a copy."""
    code, saver = context.code, context.one("saved")
    if context.finding.kind == "module":
        attributes = [n for n in ast.walk(saver) if isinstance(n, ast.Attribute)]
        uses: list[ast.expr] = [n for n in attributes if n.attr == "weight"]
    else:
        uses = reads(saver, spelled(shaped(written_to(context), ast.Attribute)))
    edits = [edit for use in uses for edit in code.suffix(_with_index(code, use), ".clone()")]
    return same_forward("let the forward save a copy", edits)


def _with_index(code: Editor, node: ast.expr) -> ast.expr:
    while isinstance(outer := code.parent(node), ast.Subscript) and outer.value is node:
        node = outer
    return node


def clone_slices_read(context: RepairContext) -> list[Candidate]:
    """`h[t] = f(h[t - 1])`: each slice that is read shares the version of the whole."""
    code, name = context.code, spelled(written_to(context))
    loops = [loop for loop in code.loops(context.cause) if not calls(loop, "backward")]
    region = loops[-1] if loops else context.statement
    need(code.holds(region, context.one("saved")))
    slices = (_with_index(code, use) for use in reads(region, name))
    read = [s for s in slices if isinstance(s, ast.Subscript) and isinstance(s.ctx, ast.Load)]
    edits = [edit for node in read for edit in code.suffix(node, ".clone()")]
    return same_forward(f"copy the slices of `{name}` that are read while it is filled", edits)


def clone_saved_result(context: RepairContext) -> list[Candidate]:
    """The write is in a callee, or goes through another name."""
    saver = shaped(context.one("saved"), ast.expr)
    made = context.values.of(saver)
    # A copy of the result is no help to an operation that saved its input.
    is_result = made is not None and made.operation in (*ops.SAVES_RESULT, "norm", "vector_norm")
    edits = context.code.suffix(saver, ".clone()")
    description = "hand on a copy of the saved result"
    return [Candidate(description, edits, same_forward=True, needs_trial=not is_result)]


def copy_array(context: RepairContext) -> list[Candidate]:
    need(called(context.cause) == "numpy")
    edits = context.code.suffix(shaped(context.cause, ast.expr), ".copy()")
    return same_forward("give NumPy a copy", edits)


def copy_from_array(context: RepairContext) -> list[Candidate]:
    code, read = context.code, variables(context.statement)
    shared = [
        call
        for call in calls(code.scope(context.cause), "from_numpy", "as_tensor")
        if code.holds(context.statement, call) or bound(code.statement(call)) & read
    ]
    edits = [edit for call in shared for edit in code.suffix(call, ".clone()")]
    return same_forward("give the tensor memory of its own", edits)


def stop_broadcast(context: RepairContext) -> list[Candidate]:
    edits = context.code.set_keyword(shaped(context.cause, ast.Call), "broadcast_buffers", "False")
    return same_forward("let each rank keep its own buffers", edits)
