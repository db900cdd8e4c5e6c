"""Edits for `lost-leaf`."""

import ast

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    Unfit,
    assignment,
    bound,
    called,
    calls,
    is_variable,
    keyword,
    need,
    reads,
    shaped,
    simple_statements,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.editor import Editor, atom
from gradsan.repair.recipes.choosing import first_that_fits
from gradsan.repair.recipes.definitions import last_value
from gradsan.repair.recipes.leaves import quoted, result_of, run_around, unflagged
from gradsan.repair.recipes.registering import build_before_optimizer, build_optimizer_again
from gradsan.source.syntax import unsubscripted

_NEW_LEAF = ".detach().requires_grad_()"


def _cutting(aim: str, name: str, edits: list[Edit]) -> Candidate:
    description = f"{aim}: no gradient flows through it to what it was computed from"
    return Candidate(description, edits, cuts=name, same_forward=True)


def make_leaf_last(context: RepairContext) -> list[Candidate]:
    """`Parameter(x).to(device)` becomes `Parameter(x.to(device))`."""
    code, whole = context.code, shaped(context.cause, ast.expr)
    while True:
        outer = code.parent(whole)
        if isinstance(outer, ast.Attribute) and called(code.parent(outer)) == outer.attr:
            outer = code.parent(outer)
        elif not isinstance(outer, ast.BinOp | ast.UnaryOp):
            break
        whole = shaped(outer, ast.expr)
    flagged = [n for n in ast.walk(whole) if keyword(n, "requires_grad")]
    makers = [*calls(whole, "Parameter", "requires_grad_"), *flagged]
    leaf = shaped(need(makers)[0], ast.Call)
    need(leaf is not whole)
    text = code.spliced(whole, {leaf: unflagged(code, leaf)})
    if called(leaf) == "Parameter":
        text = f"{code.text(leaf.func)}({text})"
    else:
        text = f"{atom(text)}.requires_grad_()"
    description = "make it a leaf last, after it has been converted"
    return [Candidate(description, code.replace(whole, text), same_forward=True)]


def new_leaf_or_retain(context: RepairContext) -> list[Candidate]:
    """A tensor that is trained must be a leaf; one whose gradient is only read need not."""
    code, statement = context.code, context.statement
    value = shaped(getattr(statement, "value", None), ast.expr)
    scope = code.scope(statement)
    if isinstance(statement, ast.Return):
        need(any("grad" in spelled(place) for place in context.all("crash")))
    else:
        target = assignment(statement)[0]
        need(is_variable(target))
        name = spelled(target)
        later = [s for s in simple_statements(scope) if s.lineno > statement.lineno]
        read = any(reads(s, f"{name}.grad") for s in later)
        written = any(bound(s) & {name, f"{name}.data"} for s in later)
        if read and not written and not reads(value, name):
            edits = code.insert_after(statement, f"{name}.retain_grad()")
            return [Candidate(f"keep the gradient of `{name}`", edits, same_forward=True)]
    name = result_of(statement)
    return [_cutting(f"make {quoted(name)} a leaf", name, code.suffix(value, _NEW_LEAF))]


def detach_for_flag(context: RepairContext) -> list[Candidate]:
    match context.statement:
        case ast.Assign([ast.Attribute(tensor, "requires_grad")], ast.Constant(flag)):
            pass
        case ast.Expr(ast.Call(ast.Attribute(tensor, "requires_grad_"), [ast.Constant(flag)])):
            pass
        case _:
            raise Unfit
    need(is_variable(tensor))
    name = context.code.text(tensor)
    edits = context.code.replace(
        context.statement, f"{name} = {name}{_NEW_LEAF if flag else '.detach()'}"
    )
    return [_cutting(f"detach `{name}`", name, edits)]


def _in_place(code: Editor, statement: ast.stmt) -> str:
    target, value = assignment(statement)
    name = code.text(target)
    match value:
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right) if spelled(left) == spelled(
            target
        ):
            step = code.text(right) if right.lineno == right.end_lineno else code.operand(right)
            return f"{name} {'+' if isinstance(sign, ast.Add) else '-'}= {step}"
        case ast.Call(args=[inner, *_]) if called(value) == "Parameter":
            value = inner
    return f"{name}.copy_({code.text(value)})"


def _is_rebinding(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([target], ast.BinOp() as value) if is_variable(unsubscripted(target)):
            gradients = any(name.endswith(".grad") for name in variables(value))
            return gradients and spelled(value.left) == spelled(target)
    return False


def _is_cleared(scope: ast.AST, name: str) -> bool:
    zeroed = (spelled(call) for call in calls(scope, "zero_"))
    return (
        f"{name}.grad" in bound(scope)
        or any(text.startswith(f"{name}.grad") for text in zeroed)
        or bool(calls(scope, "zero_grad") and name in _loop_variables(scope))
    )


def _loop_variables(scope: ast.AST) -> set[str]:
    return {n for x in ast.walk(scope) if isinstance(x, ast.For) for n in bound(x.target)}


def _rebindings(context: RepairContext) -> list[ast.stmt]:
    """The cause, and the later statements of its block that rebind the same name."""
    name = spelled(assignment(context.statement)[0])
    later = (s for s in context.code.after(context.statement) if isinstance(s, ast.Assign))
    return [context.statement, *(s for s in later if bound(s) == {name})]


def update_in_place(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    need(len(_rebindings(context)) == 1)
    run = run_around(code, statement, set(filter(_is_rebinding, code.block(statement))))
    edits = code.under_no_grad(run, {s: _in_place(code, s) for s in run})
    scope = code.scope(statement)
    names = [spelled(assignment(s)[0]) for s in run]
    stale = [n for n in names if f"{n}.grad" in spelled(scope) and not _is_cleared(scope, n)]
    if stale:
        last = [s for s in code.block(statement) if reads(s, *(f"{n}.grad" for n in stale))]
        anchor = max([*last, run[-1]], key=lambda s: s.lineno)
        edits += code.insert_after(anchor, *(f"{name}.grad = None" for name in stale))
    description = f"update `{names[0]}` in place, outside the graph, so that it stays the leaf"
    return [Candidate(description, edits, cuts=", ".join(names), same_forward=True)]


def new_leaf_each_step(context: RepairContext) -> list[Candidate]:
    last = _rebindings(context)[-1]
    target, value = assignment(last)
    need(spelled(target) not in _loop_variables(context.code.scope(last)))
    name, edits = spelled(target), context.code.suffix(value, _NEW_LEAF)
    return [_cutting(f"make `{name}` a leaf again", name, edits)]


def copy_into_parameter(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    # In a forward the value is likely meant to be differentiated, and a copy would cut it.
    in_forward = getattr(code.scope(statement), "name", "") == "forward"
    need(context.finding.kind == "replaced" or not in_forward)
    edits = code.under_no_grad([statement], {statement: _in_place(code, statement)})
    name = spelled(assignment(statement)[0])
    return [_cutting(f"keep the parameter `{name}`, and copy the values into it", name, edits)]


def copy_into_rebound(context: RepairContext) -> list[Candidate]:
    """Only where the line binds the very tensor, and not a model or an optimizer that has it."""
    need(spelled(assignment(context.statement)[0]) in context.finding.names)
    return copy_into_parameter(context)


def load_in_place(context: RepairContext) -> list[Candidate]:
    """Not into a model on the meta device, which has no storage to load into."""
    code, call = context.code, shaped(context.cause, ast.Call)
    need(called(call) == "load_state_dict" and "'meta'" not in spelled(code.source(call).tree))
    edits = code.drop_argument(call, need(keyword(call, "assign")))
    return [Candidate("load the values into the parameters that the optimizer has", edits)]


def slice_the_gradient(context: RepairContext) -> list[Candidate]:
    """`grad(u, x[:, 1])[0]` becomes `grad(u, x)[0][:, 1]`."""
    code = context.code
    call = need(calls(context.one("crash"), "grad"))[0]
    given, first = need(call.args[1:])[0], shaped(code.parent(call), ast.Subscript)
    part = shaped(last_value(code, given), ast.Subscript)
    need(spelled(first.slice) == "0" and is_variable(part.value))
    need(code.scope(part) is code.scope(call))
    whole = code.text(part.value)
    text = code.spliced(first, {given: whole}) + code.text(part).removeprefix(whole)
    description = f"differentiate by all of `{whole}`, and take that part of the gradient"
    return [Candidate(description, code.replace(first, text))]


RECIPES: Recipes = {
    "replaced abandoned": [load_in_place],
    "sibling": [slice_the_gradient],
    "rebound": [update_in_place, new_leaf_each_step],
    "converted derived": [make_leaf_last, new_leaf_or_retain],
    "replaced assigned": [copy_into_parameter],
    "abandoned": [
        first_that_fits(build_before_optimizer, copy_into_rebound, build_optimizer_again)
    ],
    "flag": [detach_for_flag],
}
