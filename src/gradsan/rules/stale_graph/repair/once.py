"""A value that is computed once, with history, and used in every step."""

import ast
import builtins
import re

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
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes.carried import way_down
from gradsan.repair.recipes.in_place import as_constant
from gradsan.repair.recipes.leaves import drop_flag_at
from gradsan.source.syntax import unsubscripted

_MAKES_ITS_OWN = re.compile(r"rand|normal|requires_grad|Parameter|Variable")


def _constant(name: str, edits: list[Edit]) -> list[Candidate]:
    return as_constant(f"keep `{name}` as a constant", name, edits)


def detach_constant(context: RepairContext) -> list[Candidate]:
    parts = (n for n in ast.walk(context.cause) if isinstance(n, ast.Call))
    value: ast.AST = next((n for n in parts if spelled(n) == context.name), context.cause)
    value = value if isinstance(value, ast.expr) else assignment(value)[1]
    need(not isinstance(context.code.parent(value), ast.Expr))  # As `old.append(x)` is.
    edits = context.code.suffix(value, ".detach()")
    return _constant(context.name, edits)


def constant_without_grad(context: RepairContext) -> list[Candidate]:
    need(isinstance(context.statement, ast.Assign | ast.Return | ast.Expr))
    need(not is_variable(getattr(context.statement, "value", context.statement)))
    edits = context.code.under_no_grad([context.statement])
    return _constant(context.name, edits)


def detach_before_split(context: RepairContext) -> list[Candidate]:
    """The result is several tensors, as in `features.split(32)`."""
    edits = context.code.suffix(receiver(context.cause), ".detach()")
    return _constant(context.name, edits)


def detach_compared(context: RepairContext) -> list[Candidate]:
    """An old value that each step compares a new one with, as in `new_log_prob - old_log_prob`."""
    code, use = context.code, context.one("used")
    if isinstance(use, ast.BinOp) and isinstance(use.op, ast.Sub):
        sides = [use.left, use.right]
    else:
        need(context.finding.figures.get("losses"))
        sides = shaped(use, ast.Call).args[:2]
    fresh = bound(need(code.loops(use))[0])
    old = [
        x for x in sides if is_variable(unsubscripted(x)) and spelled(unsubscripted(x)) not in fresh
    ]
    need(len(old) == 1)
    edits = code.suffix(old[0], ".detach()")
    return _constant(spelled(old[0]), edits)


def _called(node: ast.AST) -> set[str]:
    """The user's own models and functions that it calls."""
    functions = (n.func for n in ast.walk(node) if isinstance(n, ast.Call))
    names = {spelled(function) for function in functions if is_variable(function)}
    return {name for name in names if "." not in name.removeprefix("self.")} - set(dir(builtins))


def detach_snapshot(context: RepairContext) -> list[Candidate]:
    """The loop calls the same model again, so the old result is a target, or an old policy."""
    code, statement = context.code, context.statement
    loops = [x for x in code.loops(context.one("needed")) if not code.holds(x, statement)]
    need(_called(statement) & _called(need(loops)[0]))
    return constant_without_grad(context)


def recompute_or_detach(context: RepairContext) -> list[Candidate]:
    """The constant usually fails its trial, by leaving a parameter without a gradient."""
    if context.finding.figures.get("comparisons"):  # Computed anew, it would equal the new value.
        return context.rivals(constant_without_grad)
    again = context.rivals(_compute_as_property, _bypass_cache, _compute_in_loop, _call_in_loop)[:1]
    near = [node for use in context.all("used") for node in (use, context.code.parent(use))]
    is_term = any(isinstance(getattr(node, "op", None), ast.Add) for node in near)
    # As a term of the loss, a constant would do nothing at all.
    return again if is_term else need(again) + context.rivals(constant_without_grad)


def _compute_in_loop(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    names = bound(statement)
    need(not _MAKES_ITS_OWN.search(spelled(assignment(statement)[1])))
    need(not names & variables(statement))
    own, outer = code.side_by_side(statement, backward := context.one("needed"))
    need(own.lineno < outer.lineno or code.holds(outer, statement))
    loop = need([x for x in code.loops(backward) if not code.holds(x, statement)])[0]
    anchor = next((s for s in loop.body if reads(s, *names)), loop.body[0])
    others = [s for s in simple_statements(code.scope(loop)) if not code.holds(loop, s)]
    need(not any(bound(s) & variables(statement) for s in others if s.lineno > statement.lineno))
    edits = code.insert_before(anchor, *code.lines([statement]))
    if not any(reads(s, *names) for s in others if s.lineno < loop.lineno):
        edits += code.cut(statement)
    return [Candidate(f"compute `{context.name}` in every step", edits, same_forward=True)]


def _call_in_loop(context: RepairContext) -> list[Candidate]:
    """A method that only computes and keeps the value is called just before the loop."""
    code, backward = context.code, context.one("needed")
    method, call = (
        shaped(code.scope(context.cause), ast.FunctionDef),
        way_down(context, backward)[-1],
    )
    statement = shaped(code.statement(call), ast.Expr)
    need(statement.value is call and called(call) == method.name != "__init__")
    kept = {name for name in bound(method) if "." in name}
    need(not kept & variables(method) and not _MAKES_ITS_OWN.search(spelled(method)))
    need(
        not any(isinstance(n, ast.AugAssign) and "." in spelled(n.target) for n in ast.walk(method))
    )
    loop = need([x for x in code.loops(backward) if not code.holds(x, statement)])[0]
    need(code.after(statement)[:1] == [loop] and not variables(call) & bound(loop))
    edits = code.move_before(statement, loop.body[0])
    return [Candidate(f"compute `{context.name}` in every step", edits, same_forward=True)]


def _compute_as_property(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    target, value = assignment(statement)
    init = shaped(code.scope(statement), ast.FunctionDef)
    name = shaped(target, ast.Attribute).attr
    need(init.name == "__init__" and spelled(target) == f"self.{name}")
    local = {a.arg for a in ast.walk(init) if isinstance(a, ast.arg)} - {"self"}
    local |= {n for n in bound(init) if "." not in n}
    need(not variables(value) & local and not _MAKES_ITS_OWN.search(spelled(value)))
    stores = [s for s in ast.walk(code.parent(init)) if isinstance(s, ast.Assign | ast.AugAssign)]
    need([s for s in stores if spelled(target) in bound(s)] == [statement])
    body = code.lines([statement], {statement: f"return {code.text(value)}"})
    lines = ["", "@property", f"def {name}(self):", *(code.unit(init) + line for line in body)]
    edits = code.cut(statement) + code.insert_after(init, *lines)
    return [Candidate(f"compute `self.{name}` whenever it is used", edits, same_forward=True)]


def _bypass_cache(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    cache = unsubscripted(assignment(statement)[0])
    need(is_variable(cache))
    tests = [s for s in code.scope(statement).body if isinstance(s, ast.If) and not s.orelse]
    guard = need([s for s in tests if reads(s.test, spelled(cache))])[0]
    if code.holds(guard, statement):
        edits = code.unwrap(guard)
    else:
        need(len(guard.body) == 1 and isinstance(guard.body[0], ast.Return))
        edits = code.delete(guard)
    return [Candidate(f"compute `{spelled(cache)}` in every call", edits, same_forward=True)]


def drop_flag_of_source(context: RepairContext) -> list[Candidate]:
    """Not if something may be differentiated with respect to it."""
    code, leaf = context.code, context.one("leaf")
    trees = [source.tree for source in (code.source(leaf), code.source(context.one("needed")))]
    gradients = [f"{name}.grad" for name in bound(code.statement(leaf))]
    need(not any(calls(tree, "grad") or reads(tree, *gradients) for tree in trees))
    return drop_flag_at(code, leaf)
