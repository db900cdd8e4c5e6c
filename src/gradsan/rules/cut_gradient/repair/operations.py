"""Edits of the one operation that passes no gradient."""

import ast

from gradsan.repair.code import (
    assignment,
    bound,
    called,
    calls,
    is_variable,
    keyword,
    need,
    reads,
    receiver,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import atom
from gradsan.repair.recipes import definitions
from gradsan.repair.recipes.cuts import reconnect, without_reentry
from gradsan.repair.recipes.leaves import drop_flag_at

_ROUNDINGS = ("round", "floor", "ceil", "trunc")


def write_through(context: RepairContext) -> list[Candidate]:
    """`buffer.detach()[i] = x` becomes `buffer[i] = x`, which needs a buffer with no past."""
    code, cause = context.code, context.cause
    target = cause.targets[0] if isinstance(cause, ast.Assign) else getattr(cause, "target", cause)
    alias = receiver(target) if isinstance(target, ast.Call) else getattr(target, "value", target)
    need(called(alias) == "detach" or getattr(alias, "attr", "") == "data")
    tensor = receiver(alias) if called(alias) else shaped(alias, ast.Attribute).value
    edits, made = code.replace(alias, code.text(tensor)), definitions.last_value(code, tensor)
    need(called(made) != "Parameter")
    if keyword(made, "requires_grad") or called(made) == "requires_grad_":
        edits += drop_flag_at(code, made)[0].edits
    steps = [loop for loop in code.loops(cause) if calls(loop, "backward")]
    is_new = code.holds(steps[0] if steps else code.scope(cause), made) and made is not tensor
    if steps and not is_new:
        first = need([s for s in steps[0].body if reads(s, spelled(tensor))])[0]
        need(code.holds(first, cause))
        edits += code.insert_before(first, f"{code.text(tensor)}.detach_()")
    doubtful = not (steps or is_new)
    return [
        Candidate("write into the tensor itself", edits, same_forward=True, needs_trial=doubtful)
    ]


def reparameterise(context: RepairContext) -> list[Candidate]:
    need(
        called(context.cause) == "sample"
        and not calls(context.code.scope(context.cause), "log_prob")
    )
    method = shaped(context.cause, ast.Call).func
    edits = context.code.replace(method, f"{context.code.operand(receiver(context.cause))}.rsample")
    return [Candidate("sample with a gradient", edits)]


def change_checkpoint(context: RepairContext) -> list[Candidate]:
    description = "use the checkpoint that needs no input with a gradient"
    return [Candidate(description, without_reentry(context.code, context.cause), same_forward=True)]


def unwrap(context: RepairContext) -> list[Candidate]:
    """Not for a module's attribute, which has to be a parameter."""
    need(called(context.cause) in ("Parameter", "Variable"))
    need(not any("." in name for name in bound(context.statement)))
    return reconnect(context, lists=False, careful=False)


def without_copy(context: RepairContext) -> list[Candidate]:
    """Only the parameters of the copy are taken, and nothing writes to them."""
    code, copy = context.code, shaped(context.cause, ast.Call)
    taken = getattr(code.parent(copy), "attr", "")
    need(called(copy) == "deepcopy" and taken in ("parameters", "named_parameters"))
    for node in ast.walk(code.scope(copy)):
        writes = isinstance(node, ast.AugAssign) or called(node).endswith("_")
        need(not writes and called(node) != "step" and getattr(node, "attr", "") != "data")
    edits = code.replace(copy, code.operand(copy.args[0]))
    return [Candidate("start from the parameters themselves", edits, same_forward=True)]


def straight_through(context: RepairContext) -> list[Candidate]:
    """A scaled sign stands for its input, or the sign alone does: both are in use."""
    code, call = context.code, shaped(context.cause, ast.Call)
    need(called(call) in (*_ROUNDINGS, "sign") and not call.keywords)
    operand = need(call.args)[0] if code.package(call.func) == "torch" else receiver(call)
    need(not any(isinstance(node, ast.Call) for node in ast.walk(operand)))  # It is run again.
    outer, wholes = code.parent(call), list[ast.expr]([call])
    if called(call) == "sign" and isinstance(outer, ast.BinOp) and isinstance(outer.op, ast.Mult):
        factor = outer.left if outer.right is call else outer.right
        need(not reads(factor, spelled(operand)))
        is_constant = isinstance(definitions.last_value(code, factor), ast.Constant)
        wholes = [outer, call] if is_constant else wholes
    x, candidates = code.operand(operand), []
    for whole in wholes:
        text = f"{code.operand(whole)}.detach() + ({x} - {x}.detach())"
        edits = code.replace(whole, text if code.parent(whole) is context.statement else atom(text))
        candidates.append(
            Candidate(f"pass the gradient straight through `{spelled(whole)}`", edits)
        )
    return candidates


def past_the_codebook(context: RepairContext) -> list[Candidate]:
    """`q = book[cdist(z, book).argmin(1)]`, where another term brings `q` and `z` together."""
    code, (target, value) = context.code, assignment(context.statement)
    distances = definitions.last_value(code, receiver(context.cause))
    need(called(context.cause) == "argmin" and called(distances) == "cdist")
    lookup = (
        value.slice if isinstance(value, ast.Subscript) else need(shaped(value, ast.Call).args)[0]
    )
    source, name = need(shaped(distances, ast.Call).args)[0], spelled(target)
    need(lookup is context.cause and is_variable(source))
    term, z = context.one("term"), spelled(source)
    later = code.after(context.statement)
    uses = [use for statement in later for use in reads(statement, name)]
    need(code.statement(term) in later and not reads(term, z))
    need(not any(bound(statement) & {z, name} for statement in later))
    taught = (use for use in uses if not code.holds(term, use))
    need(any(reads(code.parent(use), z) for use in taught))
    text = f"{name}.detach() + ({z} - {z}.detach())"
    edits = [
        edit
        for use in reads(term, name)
        for edit in code.replace(
            use, text if isinstance(code.parent(use), ast.Call) else atom(text)
        )
    ]
    description = f"pass this term's gradient straight through to `{z}`; `{name}` no longer gets it"
    return [Candidate(description, need(edits), cuts=name)]
