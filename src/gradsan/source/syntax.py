"""Small questions about syntax trees."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

COLLECTING = frozenset(
    {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put"}
)
_LONGEST = 48
_USUAL = {
    "np": "numpy",
    "numpy": "numpy",
    "math": "math",
    **dict.fromkeys(("torch", "nn", "F"), "torch"),
}
Function = ast.FunctionDef | ast.AsyncFunctionDef


def spelled(node: ast.AST | None) -> str:
    """Source for a message: short, and on one line."""
    text = "" if node is None else " ".join(ast.unparse(node).split())
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def unsubscripted(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Subscript):
        node = node.value
    return node


def dotted(node: ast.AST) -> str | None:
    """`a.b.c`, if that is all the node is."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def is_variable(text: str) -> bool:
    """Whether a name from `spelled` is whole, and can be assigned to."""
    return bool(re.fullmatch(r"(?!\d)\w+(\.\w+|\[[^]]+])*", text))


def called(node: ast.AST | None) -> str:
    """The last part of the name that a call calls."""
    function = node.func if isinstance(node, ast.Call) else node
    return getattr(function, "attr", None) or getattr(function, "id", "")


def receiver(node: ast.AST | None) -> ast.expr | None:
    """The object whose method it calls."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.value if isinstance(function, ast.Attribute) else None


def operand(node: ast.AST | None) -> str:
    """The variable that a call or an attribute acts on, if it acts on a plain one."""
    inner = receiver(node) or getattr(node, "value", None)
    if isinstance(node, ast.Call) and (inner is None or package_of(inner, None)):
        inner = node.args[0] if len(node.args) == 1 else None
    text = spelled(inner) if isinstance(inner, ast.expr) else ""
    return text if is_variable(text) else ""


def targets(statement: ast.AST | None) -> list[ast.expr]:
    if isinstance(statement, ast.Assign):
        return statement.targets
    return [statement.target] if isinstance(statement, (ast.AugAssign, ast.AnnAssign)) else []


def flattened(target: ast.expr) -> Iterator[ast.expr]:
    if isinstance(target, (ast.Tuple, ast.List)):
        for element in target.elts:
            yield from flattened(element)
    else:
        yield target.value if isinstance(target, ast.Starred) else target


def statements(scope: ast.AST) -> Iterator[ast.stmt]:
    """The statements of one function or module in source order, not those of functions in it."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, (Function, ast.ClassDef, ast.expr)):
            yield from statements(child)


def stored_in(statement: ast.AST) -> list[ast.expr]:
    """What the statement assigns to, or collects into."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    call = statement.body if isinstance(statement, ast.Lambda) else call
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        return [call.func.value] if call.func.attr in COLLECTING else []
    return [part for target in targets(statement) for part in flattened(target)]


@lru_cache(maxsize=64)
def _imports(tree: ast.AST) -> dict[str, str]:
    found: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            found |= {a.asname or a.name: (node.module or "").partition(".")[0] for a in node.names}
        elif isinstance(node, ast.Import):
            tops = ((alias, alias.name.partition(".")[0]) for alias in node.names)
            found |= {alias.asname or top: top for alias, top in tops}
    return found


def package_of(node: ast.AST, tree: ast.AST | None) -> str:
    """The package that a dotted name is imported from. The usual names need no import, which may
    be in another cell, or behind a star."""
    name = (dotted(node) or "").partition(".")[0]
    return (_imports(tree).get(name) if tree else None) or _USUAL.get(name, "")
