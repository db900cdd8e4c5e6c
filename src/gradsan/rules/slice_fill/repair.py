"""Edits for `slice-fill`."""

import ast

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    assignment,
    bound,
    called,
    is_variable,
    need,
    reads,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.editor import Editor


def _index(node: ast.AST) -> tuple[int, ast.expr]:
    """The one dimension that `x[:, i]` selects in, and the index."""
    inner = shaped(node, ast.Subscript).slice
    parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
    chosen = [i for i, part in enumerate(parts) if spelled(part) not in (":", "...")]
    need(len(chosen) == 1 and not isinstance(parts[chosen[0]], ast.Slice))
    from_end = any(spelled(part) == "..." for part in parts[: chosen[0]])
    return chosen[0] - len(parts) * from_end, parts[chosen[0]]


def _fill(context: RepairContext) -> tuple[str, int, ast.stmt, ast.stmt]:
    """The buffer's name, the dimension, the statement that makes it, and the loop that fills it."""
    code, target = context.code, shaped(assignment(context.statement)[0], ast.Subscript)
    need(is_variable(target.value))
    name = spelled(target.value)
    for loop in code.loops(target):
        for made in code.before(loop):
            if isinstance(made, ast.Assign) and list(map(spelled, made.targets)) == [name]:
                return name, _index(target)[0], made, loop
    return need(None)


def _stack(code: Editor, name: str, dimension: int, loop: ast.stmt) -> list[Edit]:
    text = f"torch.stack({name}{f', dim={dimension}' if dimension else ''})"
    match code.after(loop):
        case [ast.Return(ast.Name() as result), *_] if result.id == name:
            return code.replace(result, text)
    return code.insert_after(loop, f"{name} = {text}")


def append_and_stack(context: RepairContext) -> list[Candidate]:
    code, (name, dimension, made, loop) = context.code, _fill(context)
    target, value = assignment(context.statement)
    need(code.parent(context.statement) is loop and len(reads(loop, name)) == 1)
    need(spelled(_index(target)[1]) in bound(shaped(loop, ast.For).target))
    need(not any(reads(statement, name) for statement in code.between(made, loop)))
    edits = code.replace(assignment(made)[1], "[]")
    edits += code.replace(context.statement, f"{name}.append({code.text(value)})")
    description = f"collect the parts of `{name}` in a list, and stack them once"
    return [Candidate(description, edits + _stack(code, name, dimension, loop))]


def unbind_and_stack(context: RepairContext) -> list[Candidate]:
    """For a loop that reads earlier slices, or does not write all of them in order."""
    code, (name, dimension, _, loop) = context.code, _fill(context)
    edits = code.insert_before(loop, f"{name} = list({name}.unbind({dimension}))")
    for use in map(code.parent, reads(loop, name)):
        if called(use) != "len" or dimension:
            where, index = _index(use)
            need(where == dimension)
            edits += code.replace(shaped(use, ast.expr), f"{name}[{code.text(index)}]")
    description = f"keep the slices of `{name}` in a list while it is filled, and stack them once"
    return [Candidate(description, edits + _stack(code, name, dimension, loop))]


RECIPES: Recipes = {"slices": [append_and_stack, unbind_and_stack]}
