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
    variables,
)
from gradsan.repair.editor import Editor
from gradsan.repair.recipes.clue import Candidate, Clue
from gradsan.source.syntax import unsubscripted

_SYMBOLS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.MatMult: "@",
    ast.Mod: "%", ast.FloorDiv: "//",
}  # fmt: skip
_LIBRARIES = ("torch", "F", "nn.functional", "torch.nn.functional")
_NO_OTHER_FORM = (
    "zero_", "fill_", "copy_", "normal_", "uniform_", "random_", "fill_diagonal_", "detach_",
    "requires_grad_", "bernoulli_", "set_",
)  # fmt: skip


def _keeping(description: str, edits: list[Edit]) -> list[Candidate]:
    return [Candidate(description, need(edits), same_forward=True)]


def _may_rebind(code: Editor, statement: ast.stmt, target: ast.expr) -> bool:
    """A new tensor under the old name helps only if that name is what the code goes on to use."""
    if not is_variable(target) or code.switch(statement):
        return False
    uses = reads(code.scope(statement), spelled(target))
    later = any(use.lineno > (statement.end_lineno or 0) for use in uses)
    loops = code.loops(statement)
    over = any(isinstance(x, ast.For) and spelled(x.target) == spelled(target) for x in loops)
    return isinstance(target, ast.Attribute) or later or (bool(loops) and not over)


def _new_tensor(code: Editor, call: ast.expr) -> tuple[str, ast.expr]:
    """The call in the form that makes a new tensor, and the tensor that it wrote to."""
    call, name = shaped(call, ast.Call), called(call)
    if flag := keyword(call, "inplace"):
        return f"{code.text(call.func)}({code.arguments(call, flag)})", need(call.args)[0]
    need(name.endswith("_") and name not in _NO_OTHER_FORM)
    owner, name = receiver(call), name[:-1].replace("resize", "reshape")
    text, target = code.text(owner), owner
    if spelled(owner) in _LIBRARIES:
        target = need(call.args)[0]
    elif called(owner).endswith("_"):
        text, target = _new_tensor(code, owner)
    method = code.spliced(call.func, {owner: text}).removesuffix(called(call)) + name
    return code.spliced(call, {call.func: method}), target


def out_of_place(clue: Clue) -> list[Candidate]:
    code, statement = clue.code, clue.statement
    if isinstance(statement, ast.AugAssign) and clue.cause in (statement, statement.target):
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
        call = shaped(clue.cause, ast.Call)
        while isinstance(outer := code.parent(call), ast.Attribute) and outer.attr.endswith("_"):
            call = shaped(code.parent(outer), ast.Call)
        text, target = _new_tensor(code, call)
        if isinstance(code.parent(call), ast.Expr):
            need(_may_rebind(code, statement, target))
            text = f"{code.text(target)} = {text}"
        edits = code.replace(call, text)
    return _keeping("write out of place", edits)


def _written(clue: Clue) -> ast.expr:
    match clue.cause:
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target):
            pass
        case ast.Call(ast.Attribute(value=target)) | (ast.Subscript() as target):
            pass
        case _:
            raise Unfit
    need(is_variable(unsubscripted(target)))
    return unsubscripted(target)


def clone_for_saver(clue: Clue) -> list[Candidate]:
    """State that outlives the call must still be written to, so the reader gets a copy."""
    code, saver = clue.code, clue.one("saved")
    if clue.finding.kind == "module":
        attributes = [n for n in ast.walk(saver) if isinstance(n, ast.Attribute)]
        uses: list[ast.expr] = [n for n in attributes if n.attr == "weight"]
    else:
        uses = reads(saver, spelled(shaped(_written(clue), ast.Attribute)))
    edits = [edit for use in uses for edit in code.suffix(_with_index(code, use), ".clone()")]
    return _keeping("let the forward save a copy", edits)


def _with_index(code: Editor, node: ast.expr) -> ast.expr:
    while isinstance(outer := code.parent(node), ast.Subscript) and outer.value is node:
        node = outer
    return node


def clone_slices_read(clue: Clue) -> list[Candidate]:
    """`h[t] = f(h[t - 1])`: each slice that is read shares the version of the whole."""
    code, name = clue.code, spelled(_written(clue))
    loops = [loop for loop in code.loops(clue.cause) if not calls(loop, "backward")]
    region = loops[-1] if loops else clue.statement
    need(code.holds(region, clue.one("saved")))
    slices = (_with_index(code, use) for use in reads(region, name))
    read = [s for s in slices if isinstance(s, ast.Subscript) and isinstance(s.ctx, ast.Load)]
    edits = [edit for node in read for edit in code.suffix(node, ".clone()")]
    return _keeping(f"copy the slices of `{name}` that are read while it is filled", edits)


def clone_before_write(clue: Clue) -> list[Candidate]:
    code, target = clue.code, _written(clue)
    name, anchor = code.text(target), code.switch(clue.cause) or clue.statement
    need(_may_rebind(code, anchor, target) if anchor is clue.statement else True)
    edits = code.insert_before(anchor, f"{name} = {name}.clone()")
    return _keeping(f"write to a copy of `{name}`", edits)


def clone_saved_result(clue: Clue) -> list[Candidate]:
    """The write is in a callee, or goes through another name."""
    saver = shaped(clue.one("saved"), ast.expr)
    return _keeping("hand on a copy of the saved result", clue.code.suffix(saver, ".clone()"))


def module_out_of_place(clue: Clue) -> list[Candidate]:
    edits = []
    for call in calls(clue.statement, need(called(clue.cause))):
        flags = [a for a in call.args if isinstance(a, ast.Constant) and a.value is True]
        if flag := keyword(call, "inplace") or next(iter(flags), None):
            edits += clue.code.drop_argument(call, flag)
    return _keeping("let the module make a new tensor", edits)


def copy_array(clue: Clue) -> list[Candidate]:
    need(called(clue.cause) == "numpy")
    edits = clue.code.suffix(shaped(clue.cause, ast.expr), ".copy()")
    return _keeping("give NumPy a copy", edits)


def copy_from_array(clue: Clue) -> list[Candidate]:
    code, read = clue.code, variables(clue.statement)
    shared = [
        call
        for call in calls(code.scope(clue.cause), "from_numpy", "as_tensor")
        if code.holds(clue.statement, call) or bound(code.statement(call)) & read
    ]
    edits = [edit for call in shared for edit in code.suffix(call, ".clone()")]
    return _keeping("give the tensor memory of its own", edits)


def stop_broadcast(clue: Clue) -> list[Candidate]:
    edits = clue.code.set_keyword(shaped(clue.cause, ast.Call), "broadcast_buffers", "False")
    return _keeping("let each rank keep its own buffers", edits)


def detach_out_of_place(clue: Clue) -> list[Candidate]:
    need(called(clue.cause) == "detach_" and is_variable(view := receiver(clue.cause)))
    name = clue.code.text(view)
    statement = shaped(clue.statement, ast.Expr)
    return _keeping(
        "detach out of place", clue.code.replace(statement, f"{name} = {name}.detach()")
    )
