"""Making tensors and layers known to their module, and to the optimizer."""

import ast

from gradsan.findings.names import is_inside
from gradsan.repair.code import (
    assignment,
    bound,
    called,
    calls,
    keyword,
    need,
    receiver,
    shaped,
    spelled,
    variables,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes.leaves import owner_of


def register_buffer(context: RepairContext) -> list[Candidate]:
    code, (target, value) = context.code, assignment(context.statement)
    attribute = shaped(target, ast.Attribute)
    need("requires_grad" not in spelled(value) and not isinstance(value, ast.List | ast.ListComp))
    text = f'{code.text(attribute.value)}.register_buffer("{attribute.attr}", {code.text(value)})'
    return [Candidate(f"make `{spelled(target)}` a buffer", code.replace(context.statement, text))]


def register_parameter(context: RepairContext) -> list[Candidate]:
    code, (target, value) = context.code, assignment(context.statement)
    text = code.text(value)
    if isinstance(value, ast.Call) and (flag := keyword(value, "requires_grad")):
        text = f"{code.text(value.func)}({code.arguments(value, flag)})"
    edits = code.replace(value, f"{code.nn(value)}.Parameter({text})")
    return [Candidate(f"make `{spelled(target)}` a parameter", edits, same_forward=True)]


def register_container(context: RepairContext, holding: str) -> list[Candidate]:
    """`holding` is "Module" or "Parameter"."""
    code, (target, value) = context.code, assignment(context.statement)
    is_dict = isinstance(value, ast.Dict | ast.DictComp) or called(value) == "dict"
    wrapper = f"{code.nn(value)}.{holding}{'Dict' if is_dict else 'List'}"
    content = "" if spelled(value) in ("[]", "{}", "list()", "dict()") else code.text(value)
    edits = code.replace(value, f"{wrapper}({content})")
    return [Candidate(f"make `{spelled(target)}` an `{wrapper}`", edits, same_forward=True)]


def build_before_optimizer(context: RepairContext) -> list[Candidate]:
    code = context.code
    own, optimizer = code.side_by_side(context.cause, context.one("optimizer"))
    need(own is context.statement and optimizer.lineno < own.lineno)
    lists = [s for s in code.before(optimizer) if bound(s) & variables(optimizer)]
    first = [optimizer, *(s for s in lists if calls(s, "parameters", "named_parameters"))][-1]
    need(not any(bound(s) & variables(own) for s in (first, *code.between(first, own))))
    edits = code.move_before(own, first)
    return [Candidate("make these parameters before the optimizer", edits, same_forward=True)]


def add_to_optimizer(context: RepairContext) -> list[Candidate]:
    code, owner = context.code, owner_of(context)
    given = need(shaped(context.cause, ast.Call).args)[0]
    need(called(given) == "parameters")
    text = f"{owner}.parameters()"
    if not is_inside(spelled(receiver(given)), owner):  # A parameter given twice is stepped twice.
        text = f"[*{code.text(given)}, *{text}]"
    edits = code.replace(given, text)
    return [Candidate(f"give `{owner}` to the optimizer", edits, same_forward=True)]


def build_in_init(context: RepairContext) -> list[Candidate]:
    code, call = context.code, shaped(context.cause, ast.Call)
    method = shaped(code.scope(call), ast.FunctionDef)
    members = shaped(code.parent(method), ast.ClassDef).body
    [init] = need([m for m in members if isinstance(m, ast.FunctionDef) and m.name == "__init__"])
    local = {a.arg for a in ast.walk(method) if isinstance(a, ast.arg)} - {"self"}
    need(not variables(call) & (local | bound(method)) and not code.loops(call))
    name = f"self.{called(call).lower()}"
    while name in spelled(code.parent(method)):
        name += "_layer"
    edits = code.insert_after(init.body[-1], f"{name} = {code.text(call)}")
    return [Candidate("make the layer once, in `__init__`", edits + code.replace(call, name))]
