"""Where gradients are cleared, and where they are applied."""

import ast
from itertools import takewhile

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    called,
    calls,
    need,
    receiver,
    shaped,
    simple_statements,
    spelled,
)
from gradsan.repair.editor import Editor


def optimizer_of(step: ast.AST) -> str:
    """In `optimizer.step()`, or in a scaler's `step(optimizer)`."""
    need(called(step) == "step")
    arguments = shaped(step, ast.Call).args
    return spelled(arguments[0] if arguments else receiver(step))


def statements_that_are(code: Editor, near: ast.AST, text: str) -> list[ast.stmt]:
    """Those in the same function that are `text` and nothing else, or a call of it."""
    found = (s for s in simple_statements(code.scope(near)) if isinstance(s, ast.Expr))
    return [s for s in found if spelled(getattr(s.value, "func", s.value)) == text]


def add_brackets(code: Editor, near: ast.AST, method: str) -> list[Edit]:
    """`optimizer.zero_grad` without its brackets does nothing."""
    values = (shaped(s, ast.Expr).value for s in statements_that_are(code, near, method))
    return [e for v in values if not isinstance(v, ast.Call) for e in code.suffix(v, "()")]


def mistaken_optimizer(code: Editor, candidates: list[ast.stmt], method: str) -> ast.expr | None:
    """Another optimizer, in a call of `method` that its function has twice: a copied line."""
    for call in (s.value for s in candidates if isinstance(s, ast.Expr)):
        if called(call) == method and isinstance(shaped(call, ast.Call).func, ast.Attribute):
            twins = statements_that_are(code, call, f"{spelled(receiver(call))}.{method}")
            other = "step" if method == "zero_grad" else "zero_grad"
            if (
                len(twins)
                > len(statements_that_are(code, call, f"{spelled(receiver(call))}.{other}"))
                > 0
            ):
                return receiver(call)
    return None


def since_last_step(code: Editor, statement: ast.stmt) -> list[ast.stmt]:
    return list(takewhile(lambda s: not _steps(s), code.before(statement)))


def _steps(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and called(statement.value) == "step"


def first_backward(code: Editor, statement: ast.stmt) -> ast.stmt:
    """Of the backward calls that feed one step."""
    earlier = [s for s in since_last_step(code, statement) if calls(s, "backward")]
    return earlier[-1] if earlier else statement
