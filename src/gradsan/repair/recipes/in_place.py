"""Writes that spoil a saved value, or that autograd forbids: make a new tensor instead."""

import ast

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    Unfit,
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
from gradsan.repair.editor import Editor
from gradsan.repair.recipes.reordering import is_used
from gradsan.semantics import operations as ops
from gradsan.source.syntax import Function, unsubscripted

_SYMBOLS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.MatMult: "@",
    ast.Mod: "%", ast.FloorDiv: "//",
}  # fmt: skip
_HAVE_ANOTHER_FORM = (ops.DIFFERENTIABLE - ops.FILLS).union(
    ops.SCATTERS, ops.VIEWS, ops.MASKS, ops.SATURATES, ("resize", "resize_as")
)


def same_forward(description: str, edits: list[Edit]) -> list[Candidate]:
    return [Candidate(description, need(edits), same_forward=True)]


def as_constant(description: str, name: str, edits: list[Edit]) -> list[Candidate]:
    """The values stay, and the gradient ends at `name`."""
    description += f"; no gradient goes back through `{name}` from there"
    return [Candidate(description, need(edits), cuts=name, same_forward=True)]


def _may_rebind(code: Editor, statement: ast.stmt, target: ast.expr) -> bool:
    """A new tensor under the old name helps only if that name is what the code goes on to use."""
    if not is_variable(target) or code.switch(statement):
        return False
    if _shows_in_its_base(code, statement, target):
        return False
    name, scope, loops = spelled(target), code.scope(statement), code.loops(statement)
    over = [x for x in loops if isinstance(x, ast.For) and name in bound(x.target)]
    uses = reads(over[0] if over else scope, name)
    later = any(use.lineno > (statement.end_lineno or 0) for use in uses)
    is_argument = any(isinstance(n, ast.arg) and n.arg == name for n in ast.walk(scope))
    is_callers = over or (is_argument and isinstance(scope, Function))
    return _is_state(target) or later or (bool(loops) and not is_callers)


def _shows_in_its_base(code: Editor, write: ast.stmt, view: ast.expr) -> bool:
    """It is a part of a tensor that the program goes on to use whole, with what was written."""
    value = getattr(code.last_assignment(view), "value", None)
    base = value
    while isinstance(base, ast.Subscript) or called(base) in ops.VIEWS | ops.SIBLING_VIEWS:
        base = getattr(getattr(base, "func", base), "value", None)
    if base is None or base is value or not is_variable(base) or spelled(base) == spelled(view):
        return False
    later = (x for x in reads(code.scope(write), spelled(base)) if x.lineno > write.lineno)
    wholes = (x for x in later if not isinstance(code.parent(x), ast.Subscript))
    made = code.last_assignment(base)
    return any(is_used(code, x) and code.last_assignment(x) is made for x in wholes)


def _new_tensor(code: Editor, call: ast.expr) -> tuple[str, ast.expr]:
    """The call in the form that makes a new tensor, and the tensor that it wrote to."""
    call, name = shaped(call, ast.Call), called(call)
    if flag := keyword(call, "inplace"):
        return f"{code.text(call.func)}({code.arguments(call, flag)})", need(call.args)[0]
    need(name.endswith("_") and ops.plain(name) in _HAVE_ANOTHER_FORM)
    owner, name = receiver(call), name[:-1].replace("resize", "reshape")
    text, target = code.text(owner), owner
    if code.package(owner) == "torch":
        target = need(call.args)[0]
    elif called(owner).endswith("_"):
        text, target = _new_tensor(code, owner)
    method = code.spliced(call.func, {owner: text}).removesuffix(called(call)) + name
    return code.spliced(call, {call.func: method}), target


def out_of_place(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    if isinstance(statement, ast.AugAssign) and context.cause in (statement, statement.target):
        need(_may_rebind(code, statement, statement.target))
        name, symbol = code.text(statement.target), need(_SYMBOLS.get(type(statement.op)))
        value = statement.value
        tighter = isinstance(value, ast.BinOp) and isinstance(value.op, ast.Mult | ast.Div)
        bare = isinstance(value, ast.Constant) or (tighter and symbol in "+-")
        right = (
            code.text(value) if bare and value.lineno == value.end_lineno else code.operand(value)
        )
        edits = code.replace(statement, f"{name} = {name} {symbol} {right}")
    else:
        call = shaped(context.cause, ast.Call)
        while isinstance(outer := code.parent(call), ast.Attribute) and outer.attr.endswith("_"):
            call = shaped(code.parent(outer), ast.Call)
        text, target = _new_tensor(code, call)
        if isinstance(code.parent(call), ast.Expr):
            need(_may_rebind(code, statement, target))
            text = f"{code.text(target)} = {text}"
        edits = code.replace(call, text)
    return same_forward("write out of place", edits)


def written_to(context: RepairContext) -> ast.expr:
    match context.cause:
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target):
            pass
        case ast.Call(ast.Attribute(value=target)) | (ast.Subscript() as target):
            pass
        case _:
            raise Unfit
    need(is_variable(unsubscripted(target)))
    return unsubscripted(target)


def _is_state(target: ast.expr) -> bool:
    return isinstance(target, ast.Attribute) and target.attr not in ("data", "grad")


def clone_before_write(context: RepairContext) -> list[Candidate]:
    code, target = context.code, written_to(context)
    name, anchor = code.text(target), code.switch(context.cause) or context.statement
    need(_may_rebind(code, anchor, target) or _is_state(target))
    edits = code.insert_before(anchor, f"{name} = {name}.clone()")
    return same_forward(f"write to a copy of `{name}`", edits)


def module_out_of_place(context: RepairContext) -> list[Candidate]:
    edits = []
    for call in calls(context.statement, need(called(context.cause))):
        flags = [a for a in call.args if isinstance(a, ast.Constant) and a.value is True]
        if flag := keyword(call, "inplace") or next(iter(flags), None):
            edits += context.code.drop_argument(call, flag)
    return same_forward("let the module make a new tensor", edits)
