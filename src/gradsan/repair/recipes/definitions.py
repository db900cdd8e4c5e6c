"""Where functions and variables are defined and used, over the user's files."""

import ast
import contextlib
import os
from collections.abc import Iterator

from gradsan.errors import GradsanError
from gradsan.repair.code import (
    Code,
    assignments_to,
    bound,
    called,
    calls,
    is_variable,
    simple_statements,
    spelled,
)
from gradsan.repair.context import RepairContext
from gradsan.source.syntax import Function, statements

_MOST_FILES = 40


def trees(context: RepairContext) -> list[ast.Module]:
    """The files that the finding names, and those beside them that they import."""
    finding, found = context.finding, dict[ast.Module, None]()
    paths = list(dict.fromkeys(p.path for p in (finding.cause, *finding.related, *finding.callers)))
    for path in paths:
        with contextlib.suppress(GradsanError, OSError):
            if len(found) < _MOST_FILES and (tree := context.code.open(path).tree) not in found:
                found[tree] = None
                paths += (new for new in _imported(tree, path) if new not in paths)
    return list(found)


def _imported(tree: ast.Module, path: str) -> Iterator[str]:
    for node in statements(tree):
        if isinstance(node, ast.Import):
            modules, up = [alias.name for alias in node.names], 0
        elif isinstance(node, ast.ImportFrom):
            stem, up = node.module or "", max(node.level - 1, 0)
            modules = [stem] if stem else [alias.name for alias in node.names]
        else:
            continue
        for module in modules:
            parts = os.path.dirname(path), *[os.pardir] * up, *module.split(".")
            yield os.path.normpath(os.path.join(*parts)) + ".py"


def functions_named(files: list[ast.Module], name: str) -> list[Function]:
    nodes = (node for tree in files for node in ast.walk(tree))
    return [node for node in nodes if isinstance(node, Function) and node.name == name]


def calls_of(files: list[ast.Module], *names: str) -> list[ast.Call]:
    return [call for tree in files for call in calls(tree, *names)]


def parameters_for(code: Code, function: Function, call: ast.Call) -> dict[ast.expr, str]:
    """The parameter that takes each argument."""
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    is_static = "staticmethod" in map(spelled, function.decorator_list)
    names = names[isinstance(code.parent(function), ast.ClassDef) and not is_static :]
    named = {each.value: each.arg for each in call.keywords if each.arg}
    return dict(zip(call.args, names, strict=False)) | named


def class_of(code: Code, node: ast.AST) -> ast.ClassDef | None:
    return next((n for n in code.above(node) if isinstance(n, ast.ClassDef)), None)


def stores(code: Code, node: ast.expr) -> list[ast.Assign]:
    """The assignments that a variable may have its value from, in its function, class or file."""
    if not is_variable(node):
        return []
    name, scope = spelled(node), code.scope(node)
    if name.startswith("self."):
        return assignments_to(ast.walk(class_of(code, node) or scope), name)
    own = assignments_to(simple_statements(scope), name)
    if own or is_parameter(scope, name):
        return own
    return assignments_to(simple_statements(code.source(node).tree), name)


def is_parameter(scope: ast.AST, name: str) -> bool:
    declared = ast.walk(scope.args) if isinstance(scope, Function) else ()
    return any(isinstance(node, ast.arg) and node.arg == name for node in declared)


def last_value(code: Code, node: ast.expr) -> ast.expr:
    """What a variable was last given above this use of it; otherwise the node itself."""
    scope, line = code.scope(node), code.statement(node).lineno
    found = [s for s in stores(code, node) if code.scope(s) is not scope or s.lineno < line]
    return found[-1].value if found else node


def default_of(code: Code, node: ast.expr) -> ast.expr:
    """The default of the parameter that this name is; otherwise the node itself."""
    scope = code.scope(node)
    if not isinstance(scope, Function):
        return node
    defaults = zip(scope.args.args[::-1], scope.args.defaults[::-1], strict=False)
    return next((value for each, value in defaults if each.arg == spelled(node)), node)


def is_defined_at(code: Code, name: str, place: ast.AST) -> bool:
    """Whether code at `place` can use the variable that this dotted name starts with."""
    root, scope = name.replace("[", ".").partition(".")[0], code.scope(place)
    line = code.statement(place).lineno
    for outer in (n for n in code.above(place) if isinstance(n, Function | ast.Module)):
        made = (n for s in statements(outer) if not isinstance(s, Function) for n in _targets(s))
        if is_parameter(outer, root) or any(
            n.id == root and (outer is not scope or n.lineno < line) for n in made
        ):
            return True
    return False


def _targets(statement: ast.stmt) -> Iterator[ast.Name]:
    for target in (*getattr(statement, "targets", ()), getattr(statement, "target", statement)):
        if isinstance(target, ast.expr):
            names = (node for node in ast.walk(target) if isinstance(node, ast.Name))
            yield from (name for name in names if isinstance(name.ctx, ast.Store))


def name_at(code: Code, name: str, place: ast.AST) -> str | None:
    """A name from a finding, such as `agent.critic.head`, as code at `place` would write it."""
    holder, parts = class_of(code, place), name.split(".")
    for start in range(1, len(parts)) if holder else ():
        attribute = f"self.{parts[start].partition('[')[0]}"
        owners = assignments_to(ast.walk(code.source(place).tree), ".".join(parts[:start]))
        is_other = any(called(s.value) != getattr(holder, "name", "") for s in owners)
        if holder and not is_other and assignments_to(ast.walk(holder), attribute):
            return ".".join(["self", *parts[start:]])
    return name if is_defined_at(code, name, place) else None


def means_the_same(code: Code, statement: ast.stmt, place: ast.stmt) -> bool:
    """Whether a copy of the statement at `place` would read and set the same variables."""
    home = code.scope(statement)
    if home is code.scope(place):
        return True
    names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)} - {"self"}
    local = any(is_parameter(home, name) or name in bound(home) for name in names)
    return not local and class_of(code, statement) is class_of(code, place) is not None
