"""The statements that a loss is computed by, and running them after an update."""

import ast

from gradsan.findings.model import Edit
from gradsan.repair.code import bound, called, calls, need, reads, spelled, variables
from gradsan.repair.editor import Editor
from gradsan.semantics import operations as ops


def feeding(code: Editor, backward: ast.stmt) -> list[ast.stmt]:
    """The assignments of its block that the loss is computed by, in order."""
    wanted, found = variables(backward), []
    for statement in code.before(backward):
        if bound(statement) & wanted:
            found.append(statement)
            wanted |= variables(statement)
    return found[::-1]


def is_used(code: Editor, node: ast.expr) -> bool:
    """For its values, and not only for its shape."""
    outer = code.parent(node)
    about = ops.MEASURES | ops.DETACHES | ops.ESCAPES
    return called(outer) not in ops.LIKES and getattr(outer, "attr", "") not in about


def spoilt_by(code: Editor, saver: ast.AST, update: ast.stmt, backward: ast.stmt) -> list[ast.stmt]:
    """Those of them from the forward that saved the old weights up to the update."""
    earlier = [s for s in feeding(code, backward) if s.lineno < update.lineno]
    helper = getattr(code.scope(saver), "name", "")
    found = [s for s in earlier if code.holds(s, saver)] or [s for s in earlier if calls(s, helper)]
    model = spelled(saver.func) if isinstance(saver, ast.Call) else ""
    names: set[str] = set()
    spoilt = []
    for statement in earlier:
        if statement in need(found) or variables(statement) & (names | {model}):
            spoilt.append(statement)
            names |= bound(statement)
    return spoilt


def after_update(
    code: Editor, spoilt: list[ast.stmt], update: ast.stmt, backward: ast.stmt
) -> tuple[list[Edit], list[ast.stmt]]:
    """The edits, and the statements that are repeated, since the first loss needs them too."""
    need(all(isinstance(s, ast.Assign) and not bound(s) & variables(s) for s in spoilt))
    rest = [s for s in (*code.before(update), update) if s not in spoilt]
    kept: list[ast.stmt] = []
    for statement in reversed(spoilt):
        if any(s.lineno > statement.lineno and reads(s, *bound(statement)) for s in rest + kept):
            kept.append(statement)
    edits = [edit for statement in spoilt if statement not in kept for edit in code.cut(statement)]
    wanted = {name for s in (*feeding(code, backward), backward) for name in variables(s)}
    again = [_repeated(code, s, wanted) if s in kept else code.lines([s]) for s in spoilt]
    edits += code.insert_after(update, *(line for lines in again for line in lines))
    return edits, kept


def _repeated(code: Editor, statement: ast.stmt, wanted: set[str]) -> list[str]:
    """Of `a, b = f(x), f(y)`, only the parts that are wanted."""
    match statement:
        case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if len(names) == len(values):
            pairs = zip(map(code.text, names), map(code.text, values), strict=True)
            return [f"{name} = {value}" for name, value in pairs if name in wanted]
    return code.lines([statement])
