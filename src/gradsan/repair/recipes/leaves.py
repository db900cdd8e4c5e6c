"""Which tensors are leaves that require grad."""

import ast
import re
from itertools import takewhile

from gradsan.findings.names import as_code, owner
from gradsan.repair.code import (
    assignment,
    bound,
    called,
    keyword,
    need,
    receiver,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, RepairContext
from gradsan.repair.editor import Editor

UNNAMED = "this value"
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
    name = _flagged(statement)
    description = f"drop `requires_grad`: {quoted(name)} no longer gets a gradient"
    return [Candidate(description, edits, cuts=name, same_forward=True)]


def _flagged(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign([ast.Attribute(tensor, "requires_grad")]) | ast.Assign([tensor]):
            return spelled(tensor)
        case ast.Expr(ast.Call(ast.Attribute(tensor, "requires_grad_"))):
            return spelled(tensor)
    return UNNAMED


def quoted(name: str) -> str:
    return name if name == UNNAMED else f"`{name}`"


def result_of(statement: ast.stmt) -> str:
    """The user's name for what a statement computes."""
    return ", ".join(sorted(bound(statement))) or UNNAMED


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
