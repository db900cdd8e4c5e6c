"""Edits for `nan-grad`."""

import ast

from gradsan.repair.code import Code, called, need, receiver, shaped, spelled
from gradsan.repair.context import Candidate, Recipes, RepairContext
from gradsan.semantics import operations as ops


def _singular(code: Code, node: ast.expr | ast.stmt) -> tuple[str, ast.expr]:
    """The operation, and the argument of it that has a singular point."""
    match node:
        case ast.BinOp(op=ast.Pow(), left=base):
            return "pow", base
        case ast.BinOp(op=ast.Div(), right=divisor) | ast.AugAssign(op=ast.Div(), value=divisor):
            return "div", divisor
    name, owner = ops.plain(called(node)), receiver(node)
    arguments = [owner] * (code.package(owner) != "torch") + shaped(node, ast.Call).args
    need(name == "div" or name == called(node) or called(node) in ops.ALIASES)  # Not in place.
    return name, need(arguments[name == "div" :])[0]


def _has_margin(argument: ast.expr) -> bool:
    match argument:
        case ast.BinOp(op=ast.Add(), right=ast.Constant(value=float(margin))):
            return margin < 1e-3
    return False


def avoid_singularity(context: RepairContext) -> list[Candidate]:
    """With two margins: if the losses tell them apart, the margin is the user's to choose."""
    code, node = context.code, context.cause
    name, argument = _singular(code, node)
    if name in ops.POLES_AT_ZERO or name in ("pow", "div"):
        need(not _has_margin(argument))
        # As an operand of `/` or `**`, a sum or a product is in brackets already.
        enclosed = isinstance(argument, ast.BinOp) and not isinstance(argument.op, ast.Pow)
        needs_brackets = not enclosed and (
            isinstance(node, ast.BinOp) or isinstance(code.parent(argument), ast.Attribute)
        )
        form = "({} + {})" if needs_brackets else "{} + {}"
        text = code.text(argument) if isinstance(argument, ast.BinOp) else code.operand(argument)
        texts = {margin: form.format(text, margin) for margin in ("1e-8", "1e-12")}
    else:
        need(name in ops.POLES_AT_ONE)
        inner = argument
        if called(inner) == "clamp" and code.package(receiver(inner)) != "torch":
            ends = [spelled(end).removesuffix(".0") for end in shaped(inner, ast.Call).args]
            inner = receiver(inner) if ends == ["-1", "1"] else inner
        texts = {m: f"{code.operand(inner)}.clamp(-1 + {m}, 1 - {m})" for m in ("1e-6", "1e-7")}
    aim = (
        "keep the divisor {} off 0"
        if name == "div"
        else f"keep `{name}` {{}} off its infinite slope"
    )
    return [
        Candidate(aim.format(margin), code.replace(argument, text))
        for margin, text in texts.items()
    ]


RECIPES: Recipes = {"singular suspects": [avoid_singularity]}
