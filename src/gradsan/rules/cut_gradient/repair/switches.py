"""Edits for a value that is computed while gradients are off."""

import ast

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    called,
    calls,
    need,
    shaped,
    simple_statements,
    spelled,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.recipes import definitions
from gradsan.repair.recipes.cuts import may_be_meant, switch_on
from gradsan.source.syntax import Function


def enable_in_callee(context: RepairContext) -> list[Candidate]:
    """A function takes a gradient of its own, and its caller rightly has them off."""
    code, cut = context.code, context.one("cut")
    function = shaped(code.scope(cut), ast.FunctionDef)
    need(code.holds(function, context.one("backward")) and not code.holds(function, context.cause))
    need(
        called(context.cause) == "no_grad" and not function.decorator_list and not _yields(function)
    )
    edits = code.decorate(function, "torch.enable_grad()")
    return [Candidate(f"run `{function.name}` with gradients on", edits, same_forward=True)]


def end_the_switch(context: RepairContext) -> list[Candidate]:
    """`torch.set_grad_enabled(False)` as a statement lasts beyond its block."""
    code, statement = context.code, shaped(context.statement, ast.Expr)
    need(called(statement.value) == "set_grad_enabled" and "False" in spelled(statement))
    rest, cut = need(code.after(statement)), context.one("cut")
    need(not any(code.holds(s, cut) or calls(s, "backward", "set_grad_enabled") for s in rest))
    need(not any(map(_yields, rest)) and code.parent(statement) is not code.source(statement).tree)
    edits = code.delete(statement) + code.under_no_grad(rest)
    return [Candidate("have gradients off only until the end of this block", edits)]


def yield_outside(context: RepairContext) -> list[Candidate]:
    """A generator that yields within `no_grad` leaves gradients off for its consumer."""
    code, block = context.code, shaped(context.statement, ast.With)
    *work, last = block.body
    need(work and _yields(last) and not any(map(_yields, work)))
    need(not code.holds(block, context.one("cut")))
    edits = code.move_after(shaped(last, ast.Expr), block)
    return [Candidate("yield after the block that has gradients off", edits)]


def leave_the_block_earlier(context: RepairContext) -> list[Candidate]:
    """A frozen part and then a trained one run in one block, and only the second is to leave it."""
    code, block = context.code, shaped(context.statement, ast.With)
    need(not may_be_meant(context) and not _yields(block))
    common = set.intersection(*(set(name.split(".")[:-1]) for name in need(context.finding.names)))
    first = need([s for s in block.body if calls(s, *common)])[0]
    need(code.before(first))
    run = [first, *code.after(first)]
    edits = code.rewrite(run, []) + code.insert_after(block, *code.lines(run))
    return [Candidate("run the trained part with gradients on", edits, same_forward=True)]


def gradients_on(context: RepairContext) -> list[Candidate]:
    code, statement = context.code, context.statement
    need(not _yields(statement) and not may_be_meant(context))
    [candidate] = switch_on(code, context.cause)
    function = statement if isinstance(statement, Function) else code.scope(statement)
    edits = [*candidate.edits, *_detach_for_others(context, function)]
    return [Candidate(candidate.description, edits, same_forward=True)]


def _detach_for_others(context: RepairContext, function: ast.AST) -> list[Edit]:
    """Its other callers, such as that of a bootstrapped target, count on getting a constant."""
    code, files = context.code, definitions.trees(context)
    if not isinstance(function, Function) or function.name in ("forward", "__call__"):
        return []
    own = {*context.callers, *(c for x in context.all("sum", "term") for c in ast.walk(x))}
    sites = definitions.calls_of(files, function.name)
    others = [call for call in sites if call not in own and not code.switch(call)]
    if not others or len(sites) == 1 or calls(function, "backward", "grad"):
        return []
    returned = [s.value for s in simple_statements(function) if isinstance(s, ast.Return)]
    need(len(others) < len(sites) and len(definitions.functions_named(files, function.name)) == 1)
    need(returned and all(isinstance(x, ast.Call | ast.BinOp | ast.Name) for x in returned))
    return [edit for call in others for edit in code.suffix(call, ".detach()")]


def _yields(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
