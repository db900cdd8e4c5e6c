"""Which tensors are leaves that require grad."""

import ast
import re
from itertools import takewhile

from gradsan.findings.names import as_code, owner
from gradsan.repair.code import (
    assignment,
    called,
    keyword,
    need,
    receiver,
    shaped,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor

_PATH = re.compile(r"\w+(\.[^\W\d]\w*|\[(\d+|'[^']*')\])*")  # `model.heads['a'].layers[0]`


def unflagged(code: Editor, node: ast.AST) -> str:
    """The expression that makes a leaf, without the part that makes it require grad."""
    call = shaped(node, ast.Call)
    if called(call) in ("Parameter", "Variable"):
        return code.operand(need(call.args)[0])
    if called(call) == "requires_grad_":
        return code.operand(receiver(call))
    return f"{code.text(call.func)}({code.arguments(call, need(keyword(call, 'requires_grad')))})"


def drop_flag_at(code: Editor, node: ast.expr | ast.stmt) -> list[Candidate]:
    statement = code.statement(node)
    if isinstance(node, ast.Call) and called(node) != "requires_grad_":
        need(called(node) != "Parameter")
        edits = code.drop_argument(node, need(keyword(node, "requires_grad")))
    elif isinstance(node, ast.Call):
        alone = code.parent(node) is statement and isinstance(statement, ast.Expr)
        edits = code.delete(statement) if alone else code.replace(node, unflagged(code, node))
    else:
        need(getattr(assignment(statement)[0], "attr", "") == "requires_grad")
        edits = code.delete(statement)
    return [Candidate("drop `requires_grad`", edits, same_forward=True)]


def drop_flag(context: RepairContext) -> list[Candidate]:
    return drop_flag_at(context.code, context.cause)


def owner_of(context: RepairContext) -> str:
    """The innermost module, as code, that holds all the parameters of the finding."""
    module = as_code(owner(need(context.finding.names)))
    need(_PATH.fullmatch(module))
    return module


def run_around(code: Editor, statement: ast.stmt, belongs: set[ast.stmt]) -> list[ast.stmt]:
    before = list(takewhile(belongs.__contains__, code.before(statement)))
    return [*before[::-1], statement, *takewhile(belongs.__contains__, code.after(statement))]
