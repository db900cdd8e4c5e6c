"""Edits for `wrong-backward`."""

import ast
from collections.abc import Callable

from gradsan.findings.model import Edit
from gradsan.repair.code import (
    bound,
    need,
    reads,
    shaped,
    spelled,
)
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.repair.editor import Editor
from gradsan.repair.recipes import definitions

_LARGEST_FACTOR = 4  # A larger one is more likely a size of this call.


def pad(context: RepairContext) -> list[Candidate]:
    """The last arguments need no gradient, and the backward leaves them out."""
    nones = ", None" * need(context.finding.figures.get("nones"))
    value = need(shaped(context.cause, ast.Return).value)
    last = value.elts[-1] if isinstance(value, ast.Tuple) else value
    edits = context.code.replace(last, context.code.text(last) + nones)
    return [Candidate("return `None` for the arguments that need no gradient", edits)]


def _returned(context: RepairContext, figure: str = "argument") -> ast.expr:
    """The gradient at the position that this figure gives."""
    need(figure in context.finding.figures)
    value, index = need(shaped(context.cause, ast.Return).value), context.finding.figures[figure]
    values = value.elts if isinstance(value, ast.Tuple) else [value]
    need(index < len(values) and not any(isinstance(each, ast.Starred) for each in values))
    need(len(values) > 1 or len(_forward(context).args.args) < 3)  # Or it stands for a tuple.
    return values[index]


def _forward(context: RepairContext) -> ast.FunctionDef:
    members = need(definitions.class_of(context.code, context.cause)).body
    return need([m for m in members if isinstance(m, ast.FunctionDef) and m.name == "forward"])[0]


def _change(context: RepairContext, change: Callable[[ast.expr], str]) -> list[Edit]:
    """Where it is computed, if it may also be `None`."""
    code, gradient = context.code, _returned(context)
    stores = definitions.stores(code, gradient)
    if any(spelled(store.value) == "None" for store in stores):
        computed = [store.value for store in stores if spelled(store.value) != "None"]
        need(len(computed) == 1 and len(reads(code.scope(gradient), spelled(gradient))) == 1)
        gradient = computed[0]
    need(not isinstance(gradient, ast.IfExp))
    return code.replace(gradient, change(gradient))


def _factor(code: Editor, node: ast.expr) -> str:
    is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div | ast.Pow)
    return code.text(node) if is_product else code.operand(node)


def chain(context: RepairContext) -> list[Candidate]:
    code = context.code
    taken = shaped(code.scope(context.cause), ast.FunctionDef).args.args
    need(context.finding.figures.get("chains") and len(taken) == 2)
    need(taken[1].arg not in bound(code.scope(context.cause)))
    edits = _change(context, lambda node: f"{taken[1].arg} * {_factor(code, node)}")
    return [Candidate("multiply by the incoming gradient", edits, same_forward=True)]


def rescale(context: RepairContext) -> list[Candidate]:
    """By the simple fraction that the experiment measured."""
    code, figures = context.code, context.finding.figures
    above, below = need(figures.get("numerator")), figures["denominator"]
    need(context.finding.severity == "warning" and max(abs(above), below) <= _LARGEST_FACTOR)
    before, after = {1: "", -1: "-"}.get(above, f"{above} * "), f" / {below}" * (below > 1)
    edits = _change(context, lambda node: f"{before}{_factor(code, node)}{after}")
    description = f"multiply the gradient by {above}{after.replace(' ', '')}"
    return [Candidate(description, edits, same_forward=True)]


def exchange(context: RepairContext) -> list[Candidate]:
    code, one, other = context.code, _returned(context), _returned(context, "other")
    edits = code.replace(one, code.text(other)) + code.replace(other, code.text(one))
    return [Candidate("return them in the order of the arguments", edits, same_forward=True)]


def restore_shape(context: RepairContext) -> list[Candidate]:
    """The forward notes the shape, since it may save no tensor that has it."""
    code, forward, figures = context.code, _forward(context), context.finding.figures
    need(figures.get("flattened") and "setup_context" not in spelled(code.parent(forward)))
    taken = [each.arg for each in forward.args.args]
    name = need(taken[figures["argument"] + 1 :])[0]
    own = need(shaped(code.scope(context.cause), ast.FunctionDef).args.args)[0].arg
    first = need(forward.body[ast.get_docstring(forward) is not None :])[0]
    edits = code.insert_before(first, f"{taken[0]}.{name}_shape = {name}.shape")
    edits += _change(context, lambda node: f"{code.operand(node)}.reshape({own}.{name}_shape)")
    return [Candidate(f"give the gradient the shape of `{name}`", edits, same_forward=True)]


RECIPES: Recipes = {
    "count": [pad],
    "ignored": [chain],
    "sign factor": [rescale],
    "swapped": [exchange],
    "shape": [restore_shape],
}
