"""Which tensors are leaves that require grad, and keeping them so while they are updated."""

import ast
import re
from itertools import takewhile

from gradsan.findings.model import Edit
from gradsan.findings.names import as_code, is_inside, owner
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
    receiver,
    shaped,
    simple_statements,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor, atom
from gradsan.repair.recipes.in_place import clone_before_write, out_of_place
from gradsan.source.syntax import unsubscripted

_NEW_LEAF = ".detach().requires_grad_()"
_PATH = re.compile(r"\w+(\.[^\W\d]\w*|\[(\d+|'[^']*')\])*")  # `model.heads['a'].layers[0]`


def _unflagged(code: Editor, node: ast.AST) -> str:
    """The expression that makes a leaf, without the part that makes it require grad."""
    call = shaped(node, ast.Call)
    if called(call) in ("Parameter", "Variable"):
        return code.operand(need(call.args)[0])
    if called(call) == "requires_grad_":
        return code.operand(receiver(call))
    return f"{code.text(call.func)}({code.arguments(call, need(keyword(call, 'requires_grad')))})"


def _drop_flag(code: Editor, node: ast.expr | ast.stmt) -> list[Candidate]:
    statement = code.statement(node)
    if isinstance(node, ast.Call) and called(node) != "requires_grad_":
        need(called(node) != "Parameter")
        edits = code.drop_argument(node, need(keyword(node, "requires_grad")))
    elif isinstance(node, ast.Call):
        alone = code.parent(node) is statement and isinstance(statement, ast.Expr)
        edits = code.delete(statement) if alone else code.replace(node, _unflagged(code, node))
    else:
        need(getattr(assignment(statement)[0], "attr", "") == "requires_grad")
        edits = code.delete(statement)
    return [Candidate("drop `requires_grad`", edits, same_forward=True)]


def drop_flag(context: RepairContext) -> list[Candidate]:
    return _drop_flag(context.code, context.cause)


def drop_flag_of_source(context: RepairContext) -> list[Candidate]:
    return _drop_flag(context.code, context.one("leaf"))


def owner_of(context: RepairContext) -> str:
    """The innermost module, as code, that holds all the parameters of the finding."""
    module = as_code(owner(need(context.finding.names)))
    need(_PATH.fullmatch(module))
    return module


def freeze(context: RepairContext) -> list[Candidate]:
    module = owner_of(context)
    places = map(context.code.statement, [context.cause, *context.callers])
    made = need(next((s for s in places if re.split(r"[.\[]", module)[0] in bound(s)), None))
    edits = context.code.insert_after(made, f"{module}.requires_grad_(False)")
    return [Candidate(f"freeze `{module}`", edits)]


def unfreeze(context: RepairContext) -> list[Candidate]:
    """All of a model is frozen, and the optimizer is given one part of it."""
    code, names = context.code, context.finding.names
    for given in calls(code.source(context.one("backward", "step")).tree, "parameters"):
        part, taker = spelled(receiver(given)), code.parent(given)
        inside = [is_inside(as_code(name), part) for name in names]
        if keyword(taker, "lr") and inside[0] and not all(inside):
            edits = code.insert_before(code.statement(taker), f"{part}.requires_grad_(True)")
            return [
                Candidate(f"unfreeze `{part}`, which is to be trained", edits, same_forward=True)
            ]
    return need(None)


def _is_differentiated(scope: ast.AST, name: str) -> bool:
    """Not the loss itself, where the flag would only silence the error."""
    inputs = [
        x for call in calls(scope, "grad") for x in (*call.args[1:2], keyword(call, "inputs"))
    ]
    inputs += [
        c.args[0]
        for c in ast.walk(scope)
        if isinstance(c, ast.Call) and c.args and keyword(c, "lr")
    ]
    return bool(reads(scope, f"{name}.grad")) or any(x and reads(x, name) for x in inputs)


def _first_use(code: Editor, name: str, last: ast.stmt) -> ast.stmt | None:
    """The first statement before `last`, in its block, that reads the same value of `name`."""
    first = None
    for earlier in code.before(last):
        if name in bound(earlier):
            break
        first = earlier if reads(earlier, name) else first
    return first


def ask_before_use(context: RepairContext) -> list[Candidate]:
    code, name, crash = context.code, context.name, context.one("crash")
    need(_is_differentiated(code.scope(crash), name))
    first = need(next(filter(None, (_first_use(code, name, s) for s in code.around(crash))), None))
    edits = code.insert_before(first, f"{name}.requires_grad_()")
    return [Candidate(f"make `{name}` require grad", edits, same_forward=True)]


def ask_for_gradient(context: RepairContext) -> list[Candidate]:
    target, value = assignment(context.statement)
    need(value is context.cause and _is_differentiated(context.code.scope(value), spelled(target)))
    edits = context.code.suffix(value, ".requires_grad_()")
    return [Candidate(f"make `{context.name}` require grad", edits, same_forward=True)]


def ask_earlier(context: RepairContext) -> list[Candidate]:
    first = need(_first_use(context.code, context.name, context.statement))
    edits = context.code.move_before(context.statement, first)
    return [Candidate("ask for the gradient before the forward", edits, same_forward=True)]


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
    text = code.spliced(whole, {leaf: _unflagged(code, leaf)})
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
    return [Candidate("make it a leaf", code.suffix(value, _NEW_LEAF), same_forward=True)]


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
    return [Candidate(f"detach `{name}`", edits, same_forward=True)]


def _run_around(code: Editor, statement: ast.stmt, belongs: set[ast.stmt]) -> list[ast.stmt]:
    before = list(takewhile(belongs.__contains__, code.before(statement)))
    return [*before[::-1], statement, *takewhile(belongs.__contains__, code.after(statement))]


def _is_write(statement: ast.stmt) -> bool:
    match statement:
        case ast.AugAssign(value=value):
            return any(name.endswith(".grad") for name in variables(value))
        case ast.Assign([ast.Subscript()]):
            return False
        case ast.Expr(value):
            return called(value).endswith("_") and called(value) != "requires_grad_"
    return False


def update_under_no_grad(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    need(not hasattr(statement, "body"))
    run = _run_around(code, statement, set(filter(_is_write, code.block(statement))))
    while isinstance(outer := code.parent(run[0]), ast.For | ast.If) and outer.body == run:
        if outer.orelse:
            break
        run = [outer]
    description = "write to the leaf under `torch.no_grad()`"
    return [Candidate(description, code.under_no_grad(run), same_forward=True)]


def set_value_or_compute(context: RepairContext) -> list[Candidate]:
    """A write that sets the leaf's value, or one that is part of the forward."""
    computing = context.rivals(out_of_place, clone_before_write)[:1]
    return context.rivals(update_under_no_grad) + computing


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
    run = _run_around(code, statement, set(filter(_is_rebinding, code.block(statement))))
    edits = code.under_no_grad(run, {s: _in_place(code, s) for s in run})
    scope = code.scope(statement)
    names = [spelled(assignment(s)[0]) for s in run]
    stale = [n for n in names if f"{n}.grad" in spelled(scope) and not _is_cleared(scope, n)]
    if stale:
        last = [s for s in code.block(statement) if reads(s, *(f"{n}.grad" for n in stale))]
        anchor = max([*last, run[-1]], key=lambda s: s.lineno)
        edits += code.insert_after(anchor, *(f"{name}.grad = None" for name in stale))
    description = f"update `{names[0]}` in place, so that it stays the leaf"
    return [Candidate(description, edits, same_forward=True)]


def new_leaf_each_step(context: RepairContext) -> list[Candidate]:
    last = _rebindings(context)[-1]
    target, value = assignment(last)
    need(spelled(target) not in _loop_variables(context.code.scope(last)))
    edits: list[Edit] = context.code.suffix(value, _NEW_LEAF)
    return [Candidate(f"make `{spelled(target)}` a leaf again", edits, same_forward=True)]


def copy_into_parameter(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    # In a forward the value is likely meant to be differentiated, and a copy would cut it.
    in_forward = getattr(code.scope(statement), "name", "") == "forward"
    need(context.finding.kind == "replaced" or not in_forward)
    edits = code.under_no_grad([statement], {statement: _in_place(code, statement)})
    return [Candidate("keep the parameter, and copy the values into it", edits, same_forward=True)]
