"""Values that are kept, or handed on, with a history that nothing needs."""

import ast

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    Unfit,
    bound,
    called,
    calls,
    is_variable,
    need,
    receiver,
    simple_statements,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, Recipe, RepairContext
from gradsan.semantics import layers
from gradsan.semantics import operations as ops
from gradsan.source.syntax import unsubscripted

_PLAIN = ops.ESCAPES | {"detach", "float", "int", "str", "len", "bool", "time"}
IF_TENSOR = "{0}.detach() if torch.is_tensor({0}) else {0}"
_KEYED = ("insert", "setdefault")
_SAME_VALUE = (ops.CONVERSIONS - set(layers.CASTS) - {"type"}) | {"clone"}


def _stored(statement: ast.stmt) -> ast.expr:
    match statement:
        case ast.Assign(targets=[target], value=ast.BinOp(left, ast.Add(), right)) if spelled(
            left
        ) == spelled(target):
            return right
        case ast.Assign(value=value) | ast.AugAssign(value=value):
            return value
        case ast.Expr(ast.Call(args=[*_, value]) as call) if called(call) in _KEYED:
            return value
        case ast.Expr(ast.Call(args=args, keywords=keywords)):
            return ast.Tuple([*args, *(k.value for k in keywords)])
    raise Unfit


def tensor_parts(value: ast.expr) -> list[ast.expr]:
    """What may be a tensor in a value, which may be a tuple, list, dict or record of several."""
    match value:
        case ast.Tuple(elts) | ast.List(elts) | ast.Dict(values=elts):
            return [part for element in elts for part in tensor_parts(element)]
        case ast.Call(args=args, keywords=keywords) if called(value)[:1].isupper():
            return [p for x in (*args, *(k.value for k in keywords)) for p in tensor_parts(x)]
        case ast.Constant() | ast.JoinedStr() | ast.Starred():
            return []
        case ast.Call(ast.Attribute(attr="float")):
            return [value]
    return [] if called(value) in _PLAIN else [value]


def _with_history(context: RepairContext, parts: list[ast.expr]) -> list[ast.expr]:
    """Of several, those computed from the value that the finding says has history, or for it."""
    if len(parts) < 2:
        return parts
    names = {name for made in context.all("made") for name in bound(context.code.statement(made))}
    sources = {name for made in context.all("made") for name in variables(made)}
    for statement in simple_statements(context.code.scope(context.cause)):
        is_call = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
        if is_call and context.code.loops(statement) and tensor_parts(_stored(statement)):
            names |= bound(statement) & sources
        value = getattr(statement, "value", None)
        if value and any(variables(part) & names for part in tensor_parts(value)):
            names |= bound(statement)
    return [part for part in parts if variables(part) & names or spelled(part) == context.name]


def detach(context: RepairContext, node: ast.expr) -> list[Edit]:
    while called(node) in _SAME_VALUE and not context.code.package(receiver(node)):
        node = receiver(node)
    return context.code.suffix(node, ".detach()")


def stores(context: RepairContext) -> list[ast.stmt]:
    return list(dict.fromkeys(map(context.code.statement, [context.cause, *context.all("store")])))


def keeping(context: RepairContext, edits: list[Edit]) -> list[Candidate]:
    retains = [edit for call in context.all("retain") for edit in context.without_retain(call)]
    description = "store the value without its history"
    return [Candidate(description, need(edits) + retains, same_forward=True)]


def detached_store(context: RepairContext) -> list[Candidate]:
    parts = [p for s in stores(context) for p in _with_history(context, tensor_parts(_stored(s)))]
    return keeping(context, [edit for part in parts for edit in detach(context, part)])


def detached_if_tensor(context: RepairContext) -> list[Candidate]:
    """For a store that takes numbers too."""
    edits = []
    for statement in stores(context):
        value = _stored(statement)
        if isinstance(statement, ast.AugAssign) or isinstance(value, ast.BinOp):
            edits += context.code.under_no_grad([statement])
            continue
        counters = [
            x for x in context.code.loops(statement) if called(getattr(x, "iter", x)) == "range"
        ]
        numbers = {spelled(loop.target) for loop in counters if isinstance(loop, ast.For)}
        for part in (part for part in tensor_parts(value) if spelled(part) not in numbers):
            if not is_variable(unsubscripted(part)):
                edits += detach(context, part) if spelled(part) == context.name else []
                continue
            edits += context.code.replace(part, IF_TENSOR.format(context.code.text(part)))
    return keeping(context, edits)


def forward_without_grad(context: RepairContext) -> list[Candidate]:
    """Around the loop that has no backward, or else around the one statement."""
    code = context.code
    loops = [x for x in code.loops(context.cause) if not calls(x, "backward", "grad", "zero_grad")]
    statement = loops[0] if loops else context.statement
    need(loops or context.finding.rule == "unused-graph")
    # A generator would leave gradients off for whoever iterates over it.
    need(not any(isinstance(n, ast.Yield | ast.YieldFrom | ast.Await) for n in ast.walk(statement)))
    need(loops or not hasattr(statement, "body"))
    return [Candidate("run it under `torch.no_grad()`", code.under_no_grad([statement]))]


DETACH_STORE: list[Recipe] = [detached_store, detached_if_tensor]
